import pytest
from helpers import assert_same, cuda, pair

import vecadd

SOURCE = cuda("if (i < n) c[i] = a[i] + b[i];").source


@pytest.fixture
def shell():
    module = pytest.importorskip("IPython.core.interactiveshell")
    shell = module.InteractiveShell.instance()
    shell.run_line_magic("load_ext", "vecadd")
    yield shell
    module.InteractiveShell.clear_instance()


def test_a_cell_becomes_a_kernel(shell):
    shell.run_cell("%%cuda\n" + SOURCE)
    shell.run_cell("%%cuda mine --block 64 --alignment 4 --grid resident\n" + SOURCE)
    a, b = pair(100)
    assert_same(shell.user_ns["k"](a, b), a + b)
    mine = shell.user_ns["mine"]
    assert (mine.label, mine.block, mine.alignment, mine.grid) == (
        "mine",
        64,
        4,
        "resident",
    )


def test_findings_count_the_lines_of_the_cell(shell):
    shell.run_cell("%%cuda\n" + SOURCE.replace("i < n", "i <= n"))
    assert vecadd.check(shell.user_ns["k"]).errors[0].line == 5


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%%cuda k\n" + SOURCE.replace("b[i]", "oops"), "cell.cu(5): error"),
        ("%%cuda k --block 0\n" + SOURCE, "block is 0"),
        ("%%cuda k --threads 8\n" + SOURCE, "unrecognized arguments: --threads"),
        ("%%cuda 2k\n" + SOURCE, "'2k' cannot be the name"),
    ],
    ids=range(4),
)
def test_an_error_has_no_traceback_and_keeps_the_old_kernel(
    shell, capsys, cell, message
):
    shell.user_ns["k"] = "old"
    assert not shell.run_cell(cell).success
    said = "".join(capsys.readouterr())
    assert message in said and "Traceback" not in said
    assert shell.user_ns["k"] == "old"


def test_an_operation_comes_from_a_variable(shell, capsys):
    source = SOURCE.replace("const __half* b, ", "").replace("b[i]", "a[i]")
    assert not shell.run_cell("%%cuda --operation twice\n" + source).success
    assert "no variable twice" in "".join(capsys.readouterr())
    shell.user_ns["twice"] = vecadd.Operation(lambda a: 2 * a)
    shell.run_cell("%%cuda --operation twice\n" + source)
    assert vecadd.check(shell.user_ns["k"]).passed


PROGRAM = """#include <stdio.h>
__global__ void say(int* x) { printf("%d\\n", x ? *x : 7); }
int main(int, char** words) {
  say<<<1, 1>>>(nullptr);
  cudaDeviceSynchronize();
  cudaMalloc(&words, 8);
}
"""


@pytest.mark.parametrize(
    "where", ["--simulate", pytest.param("", marks=pytest.mark.gpu)]
)
def test_a_cell_with_main_is_run(shell, capsys, where):
    shell.run_cell(f"%%cuda report --run {where} -- one\n" + PROGRAM)
    report = shell.user_ns["report"]
    assert report.passed and capsys.readouterr().out.startswith("7\n")
    assert (report.output, report.simulated) == ("7\n", bool(where))
    assert [(f.kind, f.line) for f in report.findings] == [("leak", 7)] * bool(where)
