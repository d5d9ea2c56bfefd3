"""Every kernel in the project, with a call that compiles it."""

import json
import re
from functools import partial
from pathlib import Path

import torch

import vecadd
from vecadd import exercises, kernels
from vecadd.decoding.matrix import Matrix
from vecadd.decoding.sizes import Sizes
from vecadd.decoding.step import DecodingStep
from vecadd.decoding.weights import Layer, Weights
from vecadd.exercises.host_exercise import HostExercise
from vecadd.exercises.kernel_exercise import KernelExercise
from vecadd.experiments import assortment, suspects
from vecadd.experiments import kernels as examples
from vecadd.experiments.to_float import project_to_float
from vecadd.kernel_types.kernel import preset_of
from vecadd.kernels import matvecs, softmaxes, sums, triton_attention
from vecadd.kernels.softmaxes.triton_online import triton_online
from vecadd.kernels.softmaxes.triton_row import triton_row
from vecadd.kernels.transformer import adamw, float8, gate, norm, norm_backward
from vecadd.launching.capture import captured
from vecadd.launching.routing import Route
from vecadd.timing import probes, triton_peers

# Those that do not take (a, b, c, n): how many arrays they take, and then what numbers.
SIGNATURES = {
    **dict.fromkeys(probes.PIPES.values(), (1, ())),
    **dict.fromkeys(probes.TOUCHES.values(), (1, (15, 1, 1))),
    probes.copy: (2, (4,)),
    examples.phased: (2, (4,)),
}


def kernels_in(thing):
    if isinstance(thing, dict):
        thing = list(thing.values())
    if isinstance(thing, list | tuple):
        return [kernel for item in thing for kernel in kernels_in(item)]
    return [thing] if isinstance(thing, vecadd.Kernel) else []


def every_kernel():
    modules = kernels, examples, suspects, probes
    named = [v for m in modules for k, v in vars(m).items() if not k.startswith("_")]
    found = kernels_in(named) + list(kernels.triton_autotuned.candidates)
    for exercise in exercises.ALL:
        if isinstance(exercise, KernelExercise):
            found += [
                exercise._load(exercise._path(p)) for p in ("starter", "solution")
            ]
    return list(dict.fromkeys(found))


def binary_of(kernel, target):
    if kernel not in SIGNATURES:
        return preset_of(kernel).launch(16, kernel.dtypes[0], target).binary
    launches, (arrays, numbers) = [], SIGNATURES[kernel]
    with captured(Route(launches.append, target)):
        kernel[1, 16](*(torch.zeros(16) for _ in range(arrays)), *numbers)
    return launches[0].binary


def _zeros(*shape, dtype=torch.float16):
    return torch.zeros(shape, dtype=dtype, device="cuda")


def _rows_of(cols, dtype=torch.float16):
    return (
        _zeros(3, cols, dtype=dtype),
        _zeros(3, cols, dtype=dtype),
        _zeros(cols, dtype=dtype),
    )


def _part_three():
    x, residual, w = _rows_of(4096)
    single = x.float()
    for run in (*sums.RUNGS.values(), sums.sum_serial):
        yield partial(run, single.ravel())
    for run in (softmaxes.warp_per_row, softmaxes.online, softmaxes.in_registers):
        yield partial(run, x)
    if torch.cuda.get_device_capability() >= (9, 0):
        yield partial(softmaxes.cluster_per_row, x)
    for run in (triton_row, triton_online, gate.silu_and_mul):
        yield from (
            partial(run, each) for each in (x, single.bfloat16(), _zeros(3, 778))
        )
    yield partial(norm.forward, x, residual, w, 1e-6)
    yield partial(norm_backward.backward, x, x, residual, w, 1e-6)
    yield partial(adamw.adamw, *(single.clone() for _ in range(4)), 1)
    yield partial(float8.to_float8, x, _zeros(1, dtype=torch.float32))
    peers = triton_peers
    pdl = torch.cuda.get_device_capability() >= (9, 0)
    both = {"PDL": "signal first" if pdl else None, "launch_pdl": pdl}
    yield partial(peers.add[(3,)], x, x, x, x.numel(), 4096, **both)
    yield partial(peers.sum_chunks[(1,)], single, single, 4096, 4096, **both)
    yield partial(peers.softmax_held[(3,)], x, x, 3, 4096, 1, 4096, **both)
    yield partial(peers.softmax_online[(3,)], x, x, 4096, 1024, **both)
    yield partial(peers.add_rms_norm[(3,)], x, x, w, x, x, 4096, 1e-6, 4096, **both)


def _weights(size, dtype, bits):
    sizes, gain = Sizes(1, 128, 128, 2, 1, size, 8), _zeros(128, dtype=dtype)
    qkv, out, gate_up, down, head = (
        Matrix.of(_zeros(*shape, dtype=dtype), bits) for shape in sizes.matrices
    )
    layers = (Layer(gain, qkv, out, gain, gate_up, down),)
    table, turns = _zeros(8, 128, dtype=dtype), _zeros(16, size // 2, 2).float()
    return Weights(sizes, table, layers, gain, head, turns, 1e-5)


def _part_four():
    w, x, gain = _zeros(8, 576), _zeros(576), _zeros(576)
    yield from (partial(run, w, x) for run in matvecs.LADDER.values())
    for bits in (8, 4):
        y = _zeros(8, dtype=torch.float32)
        yield partial(project_to_float, Matrix.of(w, bits), x, gain, 1e-5, y)
    for dtype, size, forms in (torch.float16, 64, (16, 8)), (torch.bfloat16, 128, (4,)):
        for bits in forms:
            step = DecodingStep(_weights(size, dtype, bits))
            yield from (partial(step.launch, split) for split in (False, True))
        cache = _zeros(16, 1, size, dtype=dtype)
        q, index = _zeros(2, size, dtype=dtype), _zeros(1, dtype=torch.int32)
        yield partial(triton_attention.attend, q, cache, cache, index, index, q)


def _tuned():
    for dtype in (torch.float16, torch.bfloat16, torch.float32):
        square = _zeros(4096, 4096, dtype=dtype)
        for other in (square, square.T, square[0], square[:, :1]):
            yield partial(vecadd.add, square, other)
        yield partial(vecadd.add, square[::2, ::3], square.T[::2, ::3])
        yield partial(vecadd.sum, square)
        for cols in (777, 4096, 2**17, 2**22):
            yield partial(vecadd.softmax, _zeros(3, cols, dtype=dtype))
            yield partial(vecadd.add_rms_norm, *_rows_of(cols, dtype), 1e-6)


def host_calls():
    """Calls of all the host code. Make them under `captured`, on meta tensors."""
    yield from _part_three()
    yield from _part_four()
    yield from _tuned()
    for case in assortment.CASES:
        yield partial(case.run, *case.inputs(case.n))
    for exercise in (x for x in exercises.ALL if isinstance(x, HostExercise)):
        given = exercise.inputs(**exercise._problem.timed)
        given = given if isinstance(given, tuple) else (given,)
        yield partial(exercise._load(exercise._path("solution")), *given)


def cuda_cells():
    """The source of each %%cuda cell in the chapters that is one kernel."""
    for path in sorted((Path(__file__).parents[2] / "chapters").glob("*.ipynb")):
        for cell in json.loads(path.read_text())["cells"]:
            head, _, body = "".join(cell["source"]).partition("\n")
            if head.startswith("%%cuda") and len(re.findall("__global__", body)) == 1:
                yield body
