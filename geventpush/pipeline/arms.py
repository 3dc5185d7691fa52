"""Shares a run's users out: among the variants, the control group, the canary and those who wait.

A hash of the campaign's id and the user gives each user a point between 0 and 1. That line is cut
into one stretch for each group, so every device, retry and daemon finds the same one.
"""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, repeat
from typing import NamedTuple

from geventpush.model.devices import Devices
from geventpush.model.experiment import CONTROL
from geventpush.model.pages import Awaited
from geventpush.model.run import Plan
from geventpush.model.users import draw_users

_DRAWS = 2**64


class Group(NamedTuple):
    """Users who are treated alike. The first two fields are those of a `Job`."""

    variant: str | None = None
    after_test: bool = False
    awaits: Awaited | None = None


def assign(devices: Devices, plan: Plan | None) -> list[tuple[Group, Devices]]:
    """Split the devices by their users' groups. An empty group is left out."""
    if not (plan and (plan.experiment or plan.canary_share)):
        return [(Group(), devices)]
    groups, shares = zip(*_stretches(plan), strict=True)
    bounds = [round(end * _DRAWS) for end in accumulate(shares[:-1])]
    positions: list[list[int]] = [[] for _ in groups]
    for at, stretch in enumerate(map(bisect_right, repeat(bounds), draw_users(devices, plan.seed))):
        positions[stretch].append(at)
    return [(group, devices.pick(at)) for group, at in zip(groups, positions, strict=True) if at]


def _stretches(plan: Plan) -> Iterator[tuple[Group, float]]:
    """Each group with its share. Their order is part of the stored format, like the hash."""
    experiment = plan.experiment
    shares: dict[str | None, float] = dict(experiment.arms.items()) if experiment else {None: 1}
    if control := shares.pop(CONTROL, 0):
        yield Group(CONTROL), control
    tested = sum(shares.values())
    # The canary takes the same part of each variant, so it says nothing of a user's arm.
    first = plan.canary_share / tested if plan.canary_share else 1
    for name, share in shares.items():
        yield Group(name), share * first
        if plan.canary_share:
            yield Group(name, awaits="canary"), share * (1 - first)
    if experiment and experiment.winner:
        name = experiment.earlier_winner
        yield Group(name, True, None if name else "winner"), 1 - control - tested
