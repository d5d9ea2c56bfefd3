"""Likely wrong answers to chapter 20's exercises, and right ones of other designs."""

import pytest
from helpers import edited_answer, why_not

from vecadd import exercises
from vecadd.kernels.matvecs import vectorised_kernel

pytestmark = pytest.mark.sweep
SKIPS = "your kernels must skip the rows of w for which x is zero"
HALF_SUMS = {
    "float* sums,\n": "half* sums,\n",
    "const float* sums": "const half* sums",
    "dtype=torch.float32": "dtype=torch.float16",
    "+ i, sum[j])": "+ i, half(sum[j]))",
}


def rows_of_a_warp(count):
    return {
        "ROWS = 4": f"ROWS = {count}",
        "(rows + 15) // 16": f"-(-rows // {4 * count})",
        "if (row < rows) y": "if (row < rows && lane < 8 * ROWS) y",
    }


WRONG = {
    "small_batch": {
        "no reuse of x": (rows_of_a_warp(1), "must reach 55%"),
        "rows past the end": ({"min(top + r, rows - 1)": "(top + r)"}, "out-of-bounds"),
        "transposed result": (
            {"y[lane / ROWS * rows + row]": "y[row * 8 + lane / ROWS]"},
            "wrong-result",
        ),
        "float16 products": (
            {"+= a[r][j] * b[j]": "+= float(half(a[r][j]) * half(b[j]))"},
            "wrong-result",
        ),
        "float16 sums": (
            {"+= a[r][j] * b[j]": "= half(sums[k * ROWS + r] + a[r][j] * b[j])"},
            "wrong-result",
        ),
        "an int offset": (
            {"w[min(": "w[int(8 * min(", "1) * vectors + i]": "1) * vectors) / 8 + i]"},
            "overflow",
        ),
        "at most 4,096 columns": (
            {"i < vectors;": "i < min(vectors, 512ll);"},
            "wrong-result",
        ),
    },
    "transposed_product": {
        "loads every row": ({"if (factor[r] != 0)": "if (row + r < rows)"}, SKIPS),
        "skips negative elements": (
            {"factor[r] != 0": "factor[r] > 0"},
            "wrong-result",
        ),
        "skips small elements": (
            {"factor[r] != 0": "fabsf(factor[r]) > 1e-5f"},
            "wrong-result",
        ),
        "float16 atomics": (HALF_SUMS, "wrong-result"),
        "float16 products": (
            {
                "factor[r] * float(((half*)&vector[r])[j])": (
                    "float(half(factor[r]) * ((half*)&vector[r])[j])"
                )
            },
            "wrong-result",
        ),
        "no atomics": (
            {"atomicAdd(sums + j * vectors + i, ": "sums[j * vectors + i] += ("},
            "race",
        ),
        "sums not zeroed": ({"new_zeros": "new_empty"}, "uninitialised"),
        "no split": (
            {"top + 256": "top + rows", "(rows + 255) // 256 * ": ""},
            "must reach 60%",
        ),
    },
}


def graded(name, edits, folder):
    """Grade the exercise's solution, after making the edits in it."""
    path = edited_answer(folder, name, edits.items(), once=True)
    return exercises.get(name).grade(path)


@pytest.mark.parametrize(
    ("name", "edits", "reason"),
    [
        pytest.param(name, *case, id=f"{name}: {label}")
        for name, cases in WRONG.items()
        for label, case in cases.items()
    ],
)
def test_a_wrong_answer_fails_for_its_reason(name, edits, reason, tmp_path):
    grade = graded(name, edits, tmp_path)
    assert not grade.passed
    assert reason in why_not(grade), grade


@pytest.mark.parametrize(
    ("name", "edits"),
    [
        ("small_batch", rows_of_a_warp(2)),
        (
            "transposed_product",
            {
                "row += 8": "row++",
                "r < 8; r++)\n      factor": "r < 1; r++)\n      factor",
                "r < 8; r++)  //": "r < 1; r++)  //",
                "r < 8; r++)\n      for": "r < 1; r++)\n      for",
            },
        ),
    ],
    ids=["two rows for each warp", "one row at a time"],
)
def test_a_plainer_answer_passes(name, edits, tmp_path):
    grade = graded(name, edits, tmp_path)
    assert grade.passed, grade


def test_the_chapters_kernel_for_each_token_reads_the_matrix_too_often():
    def small_batch(w, x):
        (rows, cols), y = w.shape, w.new_empty(8, len(w))
        for k in range(8):
            vectorised_kernel[-(-rows // 4), (32, 4)](w, x[k], y[k], rows, cols // 8)
        return y

    grade = exercises.get("small_batch").grade(small_batch)
    assert why_not(grade) == "your kernels must read w only once"
