"""Times `vecadd run` from the command to its report. book/running.md quotes this."""

import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

PROGRAM = Path(__file__).with_name("add.cu")
RUNS = [(n,) for n in (1000, 10**6, 10**7, 5 * 10**7)] + [(2**20, 256), (2**20, 1)]
_ROW = "{:>12}" * 5


def resident_bytes(pid: int) -> int:
    """Of a process and all that it has started. One just forked shares its own."""
    with suppress(OSError, IndexError):
        own = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
        tasks = Path(f"/proc/{pid}/task").glob("*/children")
        children = (int(k) for each in tasks for k in each.read_text().split())
        others = (k for k in children if _command(k) != _command(pid))
        return 1024 * int(own) + sum(map(resident_bytes, others))
    return 0


def _command(pid: int) -> bytes:
    return Path(f"/proc/{pid}/cmdline").read_bytes()


def main() -> None:
    """One line for each run. The arrays are the host's three."""
    print(_ROW.format("elements", "threads", "seconds", "peak MB", "arrays MB"))
    for arguments in RUNS:
        command = [sys.executable, "-m", "vecadd", "run", str(PROGRAM), "--"]
        start, peak = time.monotonic(), 0
        with subprocess.Popen(
            [*command, *map(str, arguments)], stdout=subprocess.DEVNULL
        ) as run:
            while run.poll() is None:
                peak = max(peak, resident_bytes(run.pid))
                time.sleep(0.05)
        if run.returncode:
            raise SystemExit(f"the run with {arguments} did not pass")
        n, seconds = arguments[0], f"{time.monotonic() - start:.1f}"
        print(_ROW.format(n, arguments[-1], seconds, peak // 10**6, 12 * n // 10**6))


if __name__ == "__main__":
    main()
