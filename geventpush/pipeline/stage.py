"""What a stage is: a function that keeps, ends or defers each of one provider's devices."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, TypeVar

from geventpush.model.categories import Categories
from geventpush.model.devices import Devices, Job
from geventpush.model.outcome import Outcome
from geventpush.model.pages import FedPage
from geventpush.model.references import Sign
from geventpush.model.run import Plan
from geventpush.pipeline.look_ups import LookUps
from geventpush.providers import CleanToken
from geventpush.providers.base import Provider
from geventpush.providers.envelopes import Envelope

Context = TypeVar("Context")


class Ended(NamedTuple):
    outcome: Outcome
    reason: str | None
    devices: Devices


class Deferred(NamedTuple):
    """Devices that wait in Redis. Each group becomes a job, so a stage makes few of them."""

    until_ms: int
    devices: Devices
    reason: str | None = None


class Split(NamedTuple):
    """A stage's answer. Each device that it was given stands in exactly one part."""

    kept: Devices
    ended: Sequence[Ended] = ()
    deferred: Sequence[Deferred] = ()


@dataclass(frozen=True, slots=True)
class FeedContext:
    provider: str
    clean_token: CleanToken
    plan: Plan | None
    """Urgent pushes have no plan."""
    look_ups: LookUps
    now_ms: int
    page: FedPage
    """The page being built, on which a stage notes what must be stored beside the devices."""


@dataclass(frozen=True, slots=True)
class SendContext:
    run: str
    kind: type[Provider]
    plan: Plan | None
    """Urgent pushes have no plan. Their messages are in `job.pushes`."""
    job: Job
    look_ups: LookUps
    now_ms: int
    categories: Categories
    clean_token: CleanToken
    ends_ms: float = math.inf
    """When the job's devices expire."""
    provider: Provider | None = None
    """The opened provider. A dry run reads no keys, and so has none."""
    sign: Sign | None = None
    """Makes the references of a tracked campaign. None if the settings have no secret."""
    envelopes: dict[int, Envelope] = field(default_factory=dict)
    """The decoded messages of urgent pushes, by push number. `check_messages` fills it."""


def run_stages(
    stages: Iterable[Callable[[Devices, Context], Split]], devices: Devices, context: Context
) -> Split:
    """Pass the devices through the stages in order. Each stage gets what the one before it kept."""
    ended: list[Ended] = []
    deferred: list[Deferred] = []
    for stage in stages:
        if devices:
            split = stage(devices, context)
            devices = split.kept
            ended += split.ended
            deferred += split.deferred
    return Split(devices, ended, deferred)


def end_some(
    devices: Devices, outcome: Outcome, positions: Mapping[str | None, Sequence[int]]
) -> Split:
    """End the devices at the positions, which are given by reason, and keep the others."""
    ended = [Ended(outcome, reason, devices.pick(at)) for reason, at in positions.items() if at]
    return Split(devices.without(chain.from_iterable(positions.values())), ended)
