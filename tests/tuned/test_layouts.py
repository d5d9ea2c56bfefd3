"""`vecadd.add` on every kind of view: the sum, and nothing else, is written."""

import math

import pytest
import torch
from helpers import any_bits, assert_same, bits, special_pairs
from hypothesis import given, settings
from hypothesis import strategies as st

import vecadd
from vecadd.tuned import axes, eager
from vecadd.tuned.choice import choose
from vecadd.tuned.shapes import allocate

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]

# The kernel that each should get, and then a, b and out.
CASES = {
    "dense": ("flat", lambda n: (n(3, 3001), n(3, 3001), n(3, 3001))),
    "offsets": ("flat", lambda n: (n(9009)[1:-8], n(9009)[3:-6], n(9009)[6:-3])),
    "scalar": ("flat", lambda n: (n(), n(70, 33), n(70, 33))),
    "all transposed": ("flat", lambda n: (n(9, 7).T, n(9, 7).T, n(9, 7).T)),
    "row": ("rows", lambda n: (n(37, 72), n(72), n(37, 72))),
    "column": ("rows", lambda n: (n(5, 1), n(5, 2101), n(5, 2101))),
    "outer sum": ("rows", lambda n: (n(3, 5, 1), n(3, 1, 40), n(3, 5, 40))),
    "odd slices": (
        "rows",
        lambda n: (n(7, 2201)[:, 3:2104], n(2101), n(7, 2103)[:, 1:-1]),
    ),
    "a turned": ("tiles", lambda n: (n(200, 136).T, n(136, 200), n(136, 200))),
    "b turned, odd": ("tiles", lambda n: (n(131, 71), n(71, 131).T, n(131, 71))),
    "out turned": ("tiles", lambda n: (n(70, 90), n(70, 90), n(90, 70).T)),
    "turned + column": ("tiles", lambda n: (n(3, 72, 16).mT, n(16, 1), n(3, 16, 72))),
    "narrow": ("tiles", lambda n: (n(2, 5, 600).mT, n(5), n(2, 600, 5))),
    "short rows": ("general", lambda n: (n(1001, 3), n(3), n(1001, 3))),
    "stepped out": ("general", lambda n: (n(2500), n(7500)[::3], n(5000)[1::2])),
    "three orders": (
        "general",
        lambda n: (n(9, 9, 9).mT, n(9, 9, 9).permute(2, 1, 0), n(9, 9, 9)),
    ),
}


def operands(case, device, dtype=torch.float16):
    seeds = iter(range(3))
    return CASES[case][1](lambda *shape: any_bits(shape, device, dtype, next(seeds)))


def whole(x):
    """All of the memory that `x` is a view of."""
    count = x.untyped_storage().nbytes() // x.itemsize
    return x.as_strided((count,), (1,), 0)


def assert_writes_only_the_sum(a, b, out):
    expected = whole(out).clone()
    expected.as_strided(out.shape, out.stride(), out.storage_offset()).copy_(a + b)
    others = [whole(x) for x in (a, b) if whole(x).data_ptr() != whole(out).data_ptr()]
    before = [x.clone() for x in others]
    assert vecadd.add(a, b, out=out) is out
    assert_same(whole(out), expected)
    assert all(map(torch.equal, map(bits, others), map(bits, before)))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_layout(case, dtype, device):
    a, b, out = operands(case, device, dtype)
    assert choose(a, b, out).kernel.name == f"add_{CASES[case][0]}"
    assert_writes_only_the_sum(a, b, out)


@pytest.mark.parametrize("case", ["odd slices", "b turned, odd", "three orders"])
def test_with_64_bit_indices(case, device, monkeypatch):
    monkeypatch.setattr(axes, "MOST_FOR_32_BITS", 0)
    monkeypatch.setattr(eager, "_prepared", {})
    a, b, out = operands(case, device)
    assert "size_t" in choose(a, b, out).options[-1]
    assert_writes_only_the_sum(a, b, out)


@pytest.mark.parametrize("dtype", DTYPES[:3], ids=str)
def test_special_values_in_each_kernel(dtype, device):
    a, b = (x.view(24, 24) for x in special_pairs(dtype, device))
    for x, y in ((a, b), (a, b[0]), (a.T.contiguous().T, b), (a[:, ::2], b[:, ::2])):
        assert_writes_only_the_sum(x, y, torch.empty(x.shape).to(x))


@st.composite
def views(draw, shape, device, dtype, may_broadcast):
    """A tensor of that shape, or one that broadcasts to it, laid out in any way."""
    if may_broadcast and draw(st.booleans()):
        shape = [draw(st.sampled_from([size, 1])) for size in shape]
        shape = shape[draw(st.integers(0, len(shape))) :]
    usual = list(reversed(range(len(shape))))
    order = draw(st.just(usual) | st.permutations(usual))
    strides, size = [0] * len(shape), draw(st.sampled_from([1, 1, 1, 1, 1, 2]))
    for axis in order:
        strides[axis] = size
        size = size * shape[axis] + draw(st.sampled_from([0, 0, 0, 1, 8]))
    offset = draw(st.sampled_from([0, 0, 8]) | st.integers(0, 70))
    memory = any_bits([size + offset + 8], device, dtype, draw(st.integers(0, 999)))
    return memory.as_strided(shape, strides, offset)


shapes = st.lists(
    st.sampled_from([8, 16, 72, 520, 1031]) | st.integers(1, 70), min_size=1, max_size=4
).filter(lambda shape: math.prod(shape) <= 60_000)


@settings(max_examples=200)
@given(data=st.data(), shape=shapes, dtype=st.sampled_from(DTYPES[:1] * 3 + DTYPES[:3]))
def test_any_shapes_strides_offsets_and_aliasing(device, data, shape, dtype):
    a, b = (data.draw(views(shape, device, dtype, True)) for _ in "ab")
    shape = torch.broadcast_shapes(a.shape, b.shape)
    apart = data.draw(views(shape, device, dtype, False))
    in_place = [x for x in (a, b) if x.shape == shape]
    assert_writes_only_the_sum(a, b, data.draw(st.sampled_from([apart, *in_place])))


def test_every_pair_of_offsets(device):
    a, b, c = (any_bits([200], device, seed=seed) for seed in range(3))
    for i in range(8):
        for j in range(8):
            k, n = (5 * i + j) % 8, 100 + i
            assert_writes_only_the_sum(a[i : i + n], b[j : j + n], c[k : k + n])


def test_two_halves_of_one_array_do_not_overlap(device):
    x = any_bits([6, 4202], device)
    assert_writes_only_the_sum(x[:, :2101], x[:, 2101:], x[:, 2101:])


def test_many_axes(device):
    a, b = (any_bits([2] * 12, device, seed=seed) for seed in (1, 2))
    a = a.permute(*reversed(range(12)))
    assert_writes_only_the_sum(a, b, torch.empty_like(b))


@pytest.mark.parametrize("case", CASES)
def test_a_new_result_is_laid_out_as_torch_lays_it_out(case, device):
    a, b, _ = operands(case, device)
    result = vecadd.add(a, b)
    assert_same(result, a + b)
    assert result.stride() == (a + b).stride()


@pytest.mark.parametrize(("p", "q"), [((0, 3), (3,)), ((1,), (0,)), ((2, 1), (1, 0))])
def test_an_empty_broadcast(p, q, device):
    a, b = torch.ones(p, device=device), torch.ones(q, device=device)
    assert vecadd.add(a, b).shape == (a + b).shape


BAD = {
    "shapes": (lambda x: (x[:6].view(2, 3), x[:2], None), r"\(2, 3\).*\(2,\).*broadc"),
    "out too small": (lambda x: (x[:4], x[:1], x[8:9]), r"\(4,\) but out .* \(1,\)"),
    "out too large": (lambda x: (x[:1], x[:1], x[8:12]), r"\(1,\) but out .* \(4,\)"),
    "a row of out": (lambda x: (x.view(4, 4), x[:4], x.view(4, 4)), "overlaps b"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_broken_rule_of_broadcasting(case, device):
    x = torch.arange(16.0, device=device)
    with pytest.raises(ValueError, match=BAD[case][1]):
        vecadd.add(*BAD[case][0](x))
    assert x.tolist() == list(range(16))


def test_a_geometry_that_passed_once_is_still_checked_for_overlap(device):
    x = torch.arange(1024.0, device=device)
    for a, b in ((x[:64], x[64:128]), (x[:64].view(8, 8).T, x[64:128].view(8, 8))):
        vecadd.add(a, b, out=x[512:576].view(a.shape))
        for start, name in ((32, "a"), (96, "b")):
            with pytest.raises(ValueError, match=f"partly overlaps {name}"):
                vecadd.add(a, b, out=x[start : start + 64].view(a.shape))
    with pytest.raises(ValueError, match="partly overlaps a"):
        vecadd.add(a, b, out=x[:64].view(8, 8))
    assert x[:512].tolist() == list(range(512))


def test_each_kind_of_call_is_prepared_once(device, monkeypatch):
    monkeypatch.setattr(eager, "_prepared", {})
    a, b, c = (any_bits([77], device, seed=seed) for seed in range(3))
    for _ in range(3):
        for operands in ((a, b, c), (a, b, None), (a, b, a), (a, a, c)):
            vecadd.add(*operands)
    assert len(eager._prepared[77]) == 3


@st.composite
def operand_of(draw, shape):
    """Stored in any order, with gaps, and broadcast by expanding or by its shape."""
    shape = shape[draw(st.sampled_from([0, 0, 0, 1, 2])) :]
    own = [draw(st.sampled_from([size, size, size, 1])) for size in shape]
    order = draw(st.permutations(range(len(own))))
    step = draw(st.sampled_from([1, 1, 2]))
    stored = torch.empty([*(own[d] for d in order), step], device="meta")[..., 0]
    x = stored.permute([order.index(d) for d in range(len(own))])
    x = x.expand(shape) if draw(st.booleans()) else x
    return torch.empty_strided(x.shape, x.stride())


@settings(max_examples=600)
@given(st.data(), st.lists(st.integers(0, 4), max_size=5))
def test_a_new_result_has_torchs_strides(data, shape):
    a, b = (data.draw(operand_of(shape)) for _ in "ab")
    assert allocate(a, b).stride() == (a + b).stride()


def test_an_expanded_bias_takes_the_order_of_the_other_input(device):
    x = torch.ones(2, 3, 4, 5, device=device).to(memory_format=torch.channels_last)
    bias = torch.ones(3, 1, 1, device=device).expand_as(x)
    assert vecadd.add(bias, x).stride() == x.stride()
