"""The exercises, in the book's order. Each has three files of its name in files/."""

from torch.nn.functional import silu

from vecadd.exercises import kernel_marks, part_one_marks, part_two_marks
from vecadd.exercises.exercise import Exercise, KernelExercise
from vecadd.kinds.operation import Operation

_FOUR = {"elements_per_thread": 4}
_WIDE = {"elements_per_thread": 8, "alignment": 16}
_ONE_WARP = {"block": 32, "elements_per_thread": 32}
_SWIGLU = Operation(lambda a, b: silu(a) * b, rtol=2e-3, atol=1e-4)

ALL: tuple[Exercise, ...] = (
    Exercise("floor_us", 1, part_one_marks.floor_us),
    Exercise("residual", 1, part_one_marks.residual),
    KernelExercise("first_kernel", 2, kernel_marks.first_kernel),
    KernelExercise("coalesce", 2, kernel_marks.coalesce, _FOUR),
    Exercise("honest_timer", 3, part_one_marks.honest_timer),
    Exercise("verdict", 3, part_one_marks.verdict),
    KernelExercise(
        "pairs", 4, kernel_marks.pairs, {"elements_per_thread": 2, "alignment": 4}
    ),
    Exercise("little", 4, part_one_marks.little),
    KernelExercise("tail", 5, kernel_marks.tail, _WIDE),
    KernelExercise("any_slice", 5, kernel_marks.any_slice, {"elements_per_thread": 8}),
    KernelExercise("any_grid", 6, kernel_marks.any_grid, {"grid": "resident"}),
    KernelExercise("four_billion", 6, kernel_marks.four_billion, _WIDE),
    KernelExercise("masks", 7, kernel_marks.masks),
    KernelExercise("odd_length", 7, kernel_marks.odd_length, _short_by=1),
    Exercise("estimate_us", 8, part_one_marks.estimate_us),
    KernelExercise("to_the_roof", 8, kernel_marks.to_the_roof, _FOUR),
    Exercise("count_sectors", 9, part_two_marks.count_sectors),
    Exercise("read_counters", 9, part_two_marks.read_counters),
    Exercise("graph_gain", 10, part_two_marks.graph_gain),
    KernelExercise(
        "wait_first", 10, kernel_marks.wait_first, {"dependent_launch": True}
    ),
    Exercise("wavefronts", 11, part_two_marks.wavefronts),
    Exercise("swizzle", 11, part_two_marks.swizzle),
    Exercise("most_to_gain", 12, part_two_marks.most_to_gain),
    KernelExercise("one_warp", 12, kernel_marks.one_warp, _WIDE | _ONE_WARP),
    Exercise("fusion_gain", 13, part_two_marks.fusion_gain),
    KernelExercise("swiglu", 13, kernel_marks.swiglu, _WIDE, operation=_SWIGLU),
    Exercise("counterexample", 14, part_two_marks.counterexample),
    KernelExercise("three_bugs", 14, kernel_marks.four_billion, _WIDE),
    Exercise("guarded", 15, part_two_marks.guarded),
    Exercise("runs_on", 15, part_two_marks.runs_on),
)


def get(name: str) -> Exercise:
    """The exercise of that name."""
    for exercise in ALL:
        if exercise.name == name:
            return exercise
    names = ", ".join(exercise.name for exercise in ALL)
    raise ValueError(f"there is no exercise {name!r}; there are {names}")
