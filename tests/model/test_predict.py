"""The model, held against what two cards measured."""

import json
from dataclasses import replace

import pytest
import torch
from helpers import cuda

import vecadd
from vecadd import experiments
from vecadd.experiments.kernels import PACKED, fused, scattered
from vecadd.experiments.modelling import SWEEP
from vecadd.kernels import float4, grid_stride, half2, naive, triton_add
from vecadd.model.cards import Probes
from vecadd.model.predict import model
from vecadd.records import store

pytestmark = pytest.mark.usefixtures("recorded")


def test_within_a_fifth_for_every_rung_and_block_size(any_card):
    measured = experiments.sweep_by_size()
    for kernel in SWEEP:
        for n in (4096**2, 8192**2, 16384**2):
            time_us = measured.row(kernel=kernel.label, n=n)["time_us"]
            assert vecadd.predict(kernel, n).time_us == pytest.approx(time_us, rel=0.2)


def test_it_reads_nothing_but_the_probes():
    record = store.book_record()
    probes = {name: record.experiments[name] for name in ("ceilings", "block_costs")}
    bare = Probes.of(replace(record, experiments=probes))
    assert model(half2, 2**24, torch.float16, bare) == vecadd.predict(half2, 2**24)
    with pytest.raises(vecadd.RecordError, match="--only ceilings"):
        Probes.of(replace(record, experiments={}))


@pytest.mark.parametrize(
    ("kernel", "n", "limit"),
    [
        (float4, 1000, "launch"),
        (naive.replace(block=64), 2**26, "block dispatch"),
        (naive, 2**26, "bytes in flight"),
        (grid_stride.replace(grid=66), 2**26, "bytes in flight"),
        (float4.replace(shared_bytes=120_000), 2**26, "bytes in flight"),
        (grid_stride.replace(grid=10**6), 2**26, "block dispatch"),
        (triton_add, 2**26, "DRAM"),
        (PACKED[2, 8], 2**26, "DRAM"),
        (fused, 2**26, "DRAM"),
    ],
    ids=repr,
)
def test_it_names_the_limit(kernel, n, limit):
    assert vecadd.predict(kernel, n).limit == limit


def test_its_occupancy_is_the_drivers():
    rungs = {kernel.label: kernel for kernel in (naive, half2, float4)}
    for row in experiments.block_sizes().rows[:-1]:
        kernel = rungs[row["rung"]].replace(block=row["block"])
        predicted = vecadd.predict(kernel)
        assert predicted.blocks_per_sm == row["blocks_per_sm"]
        assert predicted.kib_in_flight == pytest.approx(row["kib_in_flight"])


def test_bytes_are_those_of_the_sectors_and_of_every_input():
    dram = {k: vecadd.predict(k).limits["DRAM"] for k in (naive, scattered, fused)}
    assert dram[scattered] > 1.9 * dram[naive]
    assert dram[fused] / dram[naive] == pytest.approx(4 / 3, rel=0.01)


def test_it_is_always_labelled():
    predicted = vecadd.predict(naive)
    for shown in (repr(predicted), predicted._repr_html_()):
        assert "A prediction, not a measurement" in shown and "H100" in shown
    assert json.loads(json.dumps(predicted.as_json()))["limit"] == predicted.limit


def test_bad_input():
    with pytest.raises(TypeError, match="predict takes a kernel"):
        vecadd.predict(vecadd.add)
    with pytest.raises(ValueError, match="n is 0"):
        vecadd.predict(naive, 0)
    with pytest.raises(ValueError, match="300,000 bytes of shared memory"):
        vecadd.predict(naive.replace(shared_bytes=300_000))
    with pytest.raises(ValueError, match="writes only 12% of its output"):
        vecadd.predict(naive.replace(elements_per_thread=8))
    with pytest.raises(vecadd.BadAccess):
        vecadd.predict(cuda("c[i + 1] = a[i];"))
