"""Describes a card to host code. Separate from cards.py, which must not need torch."""

from vecadd.launching.routing import Target
from vecadd.model.cards import Probes
from vecadd.model.known import GivenCard, known_probes


def target_for(card: GivenCard | None) -> Target:
    """Return the `Target` of a card, which is given as it is to `predict`.

    Nothing is measured. With no card, the target is the simulator's small one.
    """
    return Target() if card is None else target_of(known_probes(card))


def target_of(probes: Probes) -> Target:
    """Return the `Target` that host code uses to compile and to size its grids."""
    card = probes.card
    return Target(
        card.arch,
        card.sms,
        probes.most_shared_bytes,
        lambda launch: card.sms * probes.blocks_per_sm(launch),
        card,
    )
