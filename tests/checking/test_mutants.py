"""The checker passes no mutant of a right kernel that is not itself right."""

import pytest
import torch
from checking.mutants import EQUIVALENT, drawn, verdict

MUTANTS, QUICK = drawn(), 16


@pytest.mark.parametrize(
    "mutant",
    [
        pytest.param(each, marks=[pytest.mark.sweep] * (k >= QUICK), id=str(k))
        for k, each in enumerate(MUTANTS)
    ],
)
def test_a_mutant_passes_just_when_it_is_equivalent(mutant, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    found = verdict(mutant)
    assert found != "not checked", str(mutant)
    assert (found == "survived") == (str(mutant) in EQUIVALENT), (found, str(mutant))


def test_every_reason_is_for_a_mutant_that_is_drawn():
    assert set(EQUIVALENT) <= set(map(str, MUTANTS))
