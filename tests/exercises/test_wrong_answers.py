"""Likely mistakes and short cuts fail for the right reason, and detours do not."""

import pytest
from helpers import cuda, why_not

from vecadd import exercises
from vecadd.exercises.exercise import file_of, load_answer
from vecadd.kernels import float4, half2, naive, triton_add

SHARE, LENGTH = (
    "the work must be divided among the threads",
    "the kernel must accept every length",
)
ADD = "c[i] = a[i] + b[i];"
EVERY_BLOCK = f"for (i = threadIdx.x; i < n; i += blockDim.x) {ADD}"
STRIDED = f"for (; i < n; i += (long long)gridDim.x * blockDim.x) {ADD}"
ONE_EACH = f"if (i < n) {ADD}"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.sweep)


@pytest.fixture
def edited(tmp_path):
    def edited(name, old, new, part="solution", **options):
        """The answer that this change to the exercise's file makes."""
        exercise = exercises.get(name)
        text = file_of(exercise, part).read_text()
        assert old in text
        path = tmp_path / file_of(exercise, part).name
        path.write_text(text.replace(old, new))
        return load_answer(exercise, path, **options)

    return edited


def first_missed(name, kernel):
    """Without the checker, which takes most of a grade's time."""
    return next(
        (p.name for p in exercises.get(name)._points(kernel) if not p.met), None
    )


@pytest.mark.parametrize(
    ("name", "body", "options", "expected"),
    [
        ("coalesce", EVERY_BLOCK, {"elements_per_thread": 4}, SHARE),
        ("coalesce", f"if (!blockIdx.x) {EVERY_BLOCK}", {}, SHARE),
        slow("any_grid", f"if (!i) for (; i < n; i++) {ADD}", {"grid": 8}, SHARE),
        ("tail", STRIDED, {"grid": 1}, SHARE),
        ("coalesce", ONE_EACH, {}, "each thread must handle 4 elements"),
        ("coalesce", STRIDED, {"elements_per_thread": 4}, None),
        ("coalesce", STRIDED, {"elements_per_thread": 4, "alignment": 16}, None),
        ("first_kernel", STRIDED, {}, None),
        ("first_kernel", STRIDED, {"grid": 64}, "each thread must handle 1 element"),
        (
            "first_kernel",
            f"for (long long k = i *= 2; i < k + 2 && i < n; i++) {ADD}",
            {},
            "each thread must handle 1 element",
        ),
        ("first_kernel", ONE_EACH, {"length": "int"}, LENGTH),
        ("first_kernel", ONE_EACH, {"length": "unsigned"}, LENGTH),
        ("first_kernel", ONE_EACH, {"length": "size_t", "block": 100}, None),
        ("any_grid", STRIDED, {"length": "int", "grid": "resident"}, LENGTH),
        (
            "any_grid",
            f"for (; i < n; i += 256 * 32) {ADD}",
            {"grid": 32},
            "the kernel must write each element exactly once, on a grid of any size",
        ),
        (
            "any_grid",
            "long long each = (n - 1) / (gridDim.x * 256ll) + 1, end = (i + 1) * each;"
            f"for (i *= each; i < end && i < n; i++) {ADD}",
            {"grid": "resident"},
            "the memory accesses must be coalesced",
        ),
    ],
    ids=lambda x: x if x in [e.name for e in exercises.ALL] else "",
)
def test_a_kernel_is_judged_by_what_it_does(name, body, options, expected):
    assert first_missed(name, cuda(body, **options)) == expected


@pytest.mark.parametrize(
    ("name", "kernel", "expected"),
    [
        ("pairs", naive, "the kernel must load and store 4 bytes at a time"),
        ("to_the_roof", half2, "every load must be 2 bytes wide"),
        ("any_slice", float4, "the kernel must accept any slice without a copy"),
        ("three_bugs", naive, "the kernel must load 16 bytes at a time"),
    ],
)
def test_the_right_sum_alone_does_not_pass(name, kernel, expected):
    assert first_missed(name, kernel) == expected


@pytest.mark.parametrize("name", ["tail", "four_billion", "three_bugs", "swiglu"])
def test_an_int_is_not_every_length(name, edited):
    assert first_missed(name, edited(name, "long long n", "int n")) == LENGTH


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        (
            "wait_first",
            "(b + i)",
            "(a + i)",
            "the kernel must prefetch both inputs before the wait",
        ),
        (
            "wait_first",
            "(b + i)",
            "(c + i)",
            "the kernel must prefetch both inputs before the wait",
        ),
        (
            "wait_first",
            "(b + i)",
            "(b)",
            "the kernel must prefetch both inputs before the wait",
        ),
        ("wait_first", 'asm volatile("griddepcontrol.launch_dependents;");', "", None),
        (
            "any_slice",
            "bits % 16 == 0",
            "bits % 16 == 0 && n % 8 == 0",
            "the kernel must load and store 16 bytes at a time at an odd length",
        ),
    ],
)
def test_a_solution_with_one_change(name, old, new, expected, edited):
    assert first_missed(name, edited(name, old, new)) == expected


def test_loading_an_element_again_puts_no_more_in_flight(edited):
    again = "for (int k = 0; k < 8; k++) *(volatile short*)(a + min(first, n - 1));"
    kernel = edited("to_the_roof", "  for (int k", f"{again} for (int k", "starter")
    assert not exercises.get("to_the_roof")._points(kernel)[-1].met


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("coalesce", EVERY_BLOCK),
        ("first_kernel", f"for (i = 0; i < n; i++) {ADD}"),
    ],
)
def test_a_loop_over_the_array_gets_a_lesson_and_the_checkers_warning(name, body):
    grade = exercises.get(name).grade(cuda(body, elements_per_thread=4))
    assert why_not(grade) == SHARE and "use its own index" in repr(grade)
    for shown in (repr(grade), grade._repr_html_()):
        assert "warning: race" in shown and "passed" not in shown


def test_leaving_an_option_out_does_not_change_the_task(edited):
    early = edited("wait_first", "", "", "starter", dependent_launch=False)
    assert why_not(exercises.get("wait_first").grade(early)) == "race"
    assert why_not(exercises.get("any_grid").grade(naive)) == "unwritten"
    grade = exercises.get("first_kernel").grade(triton_add)
    assert why_not(grade) == "your answer must be a CUDA kernel for float16"


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        (
            "honest_timer",
            "gpu.flush()",
            "pass",
            "your timer must start each call with a cold cache",
        ),
        (
            "honest_timer",
            "gpu.flush()",
            "gpu.flush(); gpu.synchronize()",
            "your timer must leave out the host's time",
        ),
        (
            "honest_timer",
            "median(times)",
            "sum(times) / 21",
            "a few slow calls must not change the result",
        ),
        (
            "honest_timer",
            "    call()\n    times = []\n    for _ in range(21)",
            "    times = []\n    for _ in range(1)",
            "your timer must leave out the first call",
        ),
        (
            "honest_timer",
            "median(times)",
            "100",
            "your timer must leave out the first call",
        ),
        (
            "guarded",
            "raise ValueError",
            "raise RuntimeError",
            "your function must refuse tensors of different shapes",
        ),
        (
            "guarded",
            "launch(plain(a), plain(b), c)",
            "x, y = plain(a), plain(b)\n"
            "        launch(x, y if x is a else y.clone(), c)",
            "your function must copy only the input that needs it",
        ),
    ],
)
def test_a_function_is_told_which_trap_it_fell_into(name, old, new, expected, edited):
    assert why_not(exercises.get(name).grade(edited(name, old, new))) == expected


@pytest.mark.parametrize(
    ("name", "answer", "expected"),
    [
        ("little", lambda *_: 1 / 0, "your code must run without an error"),
        ("counterexample", lambda: (2, 2.5), "your code must run without an error"),
        (
            "wavefronts",
            lambda x: x.clear() or 1,
            "your function must count bank conflicts",
        ),
        (
            "residual",
            lambda x, y, out: out.copy_(x).add_(y, alpha=2),
            "your function must move 6 bytes for each element",
        ),
        (
            "residual",
            lambda x, y, c: (
                x[0] + 1,
                c.numpy().__setitem__(..., x.numpy() + 2 * y.numpy()),
            ),
            "your function must move 6 bytes for each element",
        ),
        ("argmax", lambda x: x.argmax(), "your function must launch a kernel"),
        (
            "argmax",
            naive,
            "your answer must be a Python function that launches kernels",
        ),
    ],
)
def test_a_function_that_dodges_the_task(name, answer, expected):
    assert why_not(exercises.get(name).grade(answer)) == expected


TORCHS = "your kernels must do all the work"
WIDE_INDEX = "the result must be right when the index needs more than 32 bits"
ROW = "tl.program_id(0).to(tl.int64)"


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        slow("argmax", "return best", "return x.argmax()", TORCHS),
        slow("argmax", "return best", "return best.fill_(int(best))", TORCHS),
        slow("argmax", "p.at[j] > top", "p.at[j] >= top", "wrong-result"),
        slow("argmax", "half top = p.at[0]", "half top = 0", "wrong-result"),
        slow(
            "argmax",
            "    to_index[",
            "    find_key[blocks, 256](x, len(x), best)\n    to_index[",
            "your kernels must read x only once",
        ),
        slow(
            "argmax",
            "(x + i);",
            "(x + int(i));",
            "the offsets must stay in bounds to the end of a very large array",
        ),
        slow("argmax", "half value, long long i", "half value, unsigned i", WIDE_INDEX),
        slow("argmax", "(top, i + place)", "(top, int(i + place))", WIDE_INDEX),
        ("column_sums", "return sums", "return x.sum(0, dtype=sums.dtype)", TORCHS),
        slow("column_sums", "  __syncthreads();\n", "", "race"),
        slow("column_sums", "x + row * cols", "x + int(row * cols)", "index-overflow"),
        slow("cross_entropy", ROW, "tl.program_id(0)", "index-overflow"),
        slow("cross_entropy", "-65504.0", '-float("inf")', "wrong-result"),
        slow(
            "cross_entropy",
            "    return",
            "    row_loss[(rows,)](logits, targets, losses, cols, 4096)\n    return",
            "your kernels must read each logit only once",
        ),
        slow("causal_softmax", ROW, "tl.program_id(0)", "index-overflow"),
        slow(
            "causal_softmax",
            "j, whole_vectors)",
            "j, j < keys)",
            "your kernels must load at most 60% of the scores",
        ),
        slow("causal_softmax", "x - tl.max(x)", "x", "wrong-result"),
        slow("quantise_rows", ROW, "tl.program_id(0)", "index-overflow"),
        slow("quantise_rows", "libdevice.rint", "", "wrong-result"),
        slow(
            "quantise_rows",
            "out, scales\n",
            "out, x.float().abs().amax(1) / 127\n",
            TORCHS,
        ),
        slow("gate_backward", ROW, "tl.program_id(0)", "index-overflow"),
        slow(
            "gate_backward",
            "tl.sigmoid(gate)",
            "tl.exp(gate) / (1 + tl.exp(gate))",
            "wrong-result",
        ),
        slow("rotary", ROW, "tl.program_id(0)", "index-overflow"),
        slow(
            "rotary",
            "rotate[grid](x, cos, sin, x.stride(0), heads, pairs)",
            "y = x.clone(); rotate[grid](y, cos, sin, y.stride(0), heads, pairs)\n"
            "    x.copy_(y)",
            TORCHS,
        ),
        slow("causal_conv", "long long i =", "int i =", "index-overflow"),
        slow("causal_conv", "t >= 4 - k", "i >= (4 - k) * vectors", "wrong-result"),
        slow(
            "causal_conv", "8, 16", "8, 1", "your kernels must load x at most 1.5 times"
        ),
        slow(
            "causal_conv",
            "8, 16",
            "8, 2048",
            "the predicted bandwidth must reach 70% of the ceiling",
        ),
    ],
    ids=lambda x: x if x in [e.name for e in exercises.ALL] else "",
)
def test_host_code_with_one_fault(name, old, new, expected, edited):
    grade = exercises.get(name).grade(edited(name, old, new))
    assert why_not(grade) == expected, grade
