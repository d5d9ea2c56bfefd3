"""The `vecadd` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import io
import json
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from vecadd.display.report import Report

# Only the requested command is imported, since most commands need torch.
COMMANDS = {
    "doctor": "Say what works on this machine, and how to mend what does not.",
    "check": "Find the inputs on which a kernel is wrong, and say where and why.",
    "run": "Run a whole CUDA program or Triton script with no GPU, and find its bugs.",
    "bench": "Time the ladder and a kernel of your own, or vecadd.add and its peers.",
    "generate": "Write text with a Llama on the book's kernels, and give its speed.",
    "exercise": "List the book's exercises, show one, or grade an answer to it.",
    "grade": "Grade a whole class's answers to the exercises.",
    "export": "Write a kernel as one file for a GPU MODE leaderboard.",
    "record": "Run the book's experiments on this GPU, and merge them into its record.",
}
_STOP_SIGNALS = [k for k in signal.Signals if k.name in ("SIGTERM", "SIGHUP")]


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command. Returns 0, or 1 if it found a fault, or 2 if it could not run."""
    words = sys.argv[1:] if argv is None else argv
    # SIGTERM and SIGHUP are handled like Ctrl-C, so that the command cleans up first.
    old = {k: signal.signal(k, signal.default_int_handler) for k in _STOP_SIGNALS}
    try:
        return _main(words)
    except KeyboardInterrupt:  # which may come while torch is being imported
        print(f"\n{' '.join(['vecadd', *words[:1]])}: interrupted", file=sys.stderr)
        return 130
    finally:
        for number, handler in old.items():
            signal.signal(number, handler)


def _main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="vecadd", description="The tools of Vector Add at the Speed of Memory."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:
            import_module(f"vecadd.cli.{name}").configure(command)
    own = argv.index("--") if "--" in argv and argv[0] == "run" else len(argv)
    options = parser.parse_args(argv[:own])
    options.arguments = argv[own + 1 :]  # for the program that is run
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no ✓
        sys.stdout.reconfigure(errors="replace")
    try:
        status: int = import_module(f"vecadd.cli.{options.command}").run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141  # as if SIGPIPE had ended the command
    except (RuntimeError, ValueError, TypeError, OSError) as error:
        print(f"vecadd {options.command}: {error}", file=sys.stderr)
        if options.command in ("check", "exercise", "run") and options.json:
            report = Report("", "", [], [str(error)], checked=False).as_json()
            never_ran = (
                {"output": "", "status": None} if options.command == "run" else {}
            )
            print(json.dumps(report | never_ran))
        return 2
    return status
