"""Input that would run away gets an answer, in a process whose memory is capped."""

import os
import signal
import subprocess
import sys
import threading

import pytest
from helpers import cuda

import vecadd
from vecadd.compiling import worker

ADD = "if (i < n) c[i] = a[i] + b[i];"
DOUBLING = "#define M0 i++;\n" + "".join(
    f"#define M{k + 1} M{k} M{k}\n" for k in range(31)
)
# No count of words sees this one coming.
NESTED = "#define TWICE(x) x x\n" + cuda("TWICE(" * 31 + "i++;" + ")" * 31).source
CAPPED = """import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (3 << 29, 3 << 29))
from vecadd.cli import main
sys.exit(main(sys.argv[1:]))"""
RUNAWAYS = {
    "loop.cu": (
        cuda("while (n > 1024 && *(volatile short*)a != 9);" + ADD).source,
        1,
        "endless",
    ),
    "count.cu": (
        cuda(
            "for (unsigned k = 1; n > 1024 && k; k += 2) *(volatile half*)(c + i % n) "
            "= __ushort_as_half(k);" + ADD
        ).source,
        1,
        "endless",
    ),
    "macros.cu": (DOUBLING + cuda("M31").source, 2, "limit of 2,000,000 words"),
    "signs.py": ("x = " + "-" * 50_000 + "1", 2, "limit of 200 levels"),
    "chain.py": ("x = y" + ".z" * 900, 2, "limit of 200 levels"),
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_gets_an_answer(name, tmp_path):
    text, status, words = RUNAWAYS[name]
    (tmp_path / name).write_text(text)
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, "check", str(tmp_path / name)],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, words in done.stdout + done.stderr) == (status, True), done
    assert "Traceback" not in done.stderr


def test_the_compiler_is_stopped_at_its_limit_and_serves_again(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(worker, "MOST_SECONDS", 2)
        with pytest.raises(vecadd.CompileError, match="multiplies the code"):
            vecadd.CudaKernel(NESTED).ptx()
    assert "add" in cuda(ADD + "// after the limit").ptx()


def test_a_compiler_out_of_memory_names_the_limit():
    with pytest.raises(vecadd.CompileError, match="multiplies the code"):
        vecadd.CudaKernel(NESTED).ptx()


def test_the_compiler_hears_ctrl_c():
    cuda(ADD + "// before Ctrl-C").ptx()
    worker._workers[os.getpid()].child._process.send_signal(signal.SIGSTOP)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        vecadd.CudaKernel(NESTED).ptx()
    assert "add" in cuda(ADD + "// after Ctrl-C").ptx()
