"""How small a difference an experiment could show, which a dry run says before anything is sent."""

from collections.abc import Mapping

from msgspec import Struct

from geventpush.model.analysis import pairs_of
from geventpush.model.experiment import CONTROL
from geventpush.model.statistics import detectable_rate

BASE_RATES = (0.01, 0.05, 0.2)


class Detectable(Struct, frozen=True):
    """If `against` has the rate `base`, then `arm` must be `difference` higher to show it.

    `difference` is None if the arms are too small to show any.
    """

    arm: str
    against: str
    base: float
    difference: float | None


def detectable(users: Mapping[str, float]) -> list[Detectable]:
    """For the smallest variant against the control group, and for the two smallest variants."""
    pairs = pairs_of(list(users))
    smallest_first = sorted(pairs, key=lambda pair: users[pair[0]] + users[pair[1]])
    with_control = [pair for pair in smallest_first if CONTROL in pair]
    among_variants = [pair for pair in smallest_first if CONTROL not in pair]
    found = []
    for arm, against in with_control[:1] + among_variants[:1]:
        for base in BASE_RATES:
            rate = detectable_rate(base, users[against], users[arm], len(pairs))
            found.append(Detectable(arm, against, base, rate and round(rate - base, 6)))
    return found
