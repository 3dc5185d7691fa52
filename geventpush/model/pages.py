"""A page of rows once it is sorted: what the feeder and the intake hand to the store."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from geventpush.model.devices import Ending, Job
from geventpush.model.gorush import GorushReport


class Queued(NamedTuple):
    provider: str
    job: Job
    due_ms: int | None = None
    """By default, when its run is."""
    ends_ms: int | None = None
    """By default, `expires_after` later."""


@dataclass(slots=True)
class FedPage:
    """Every row of a page is in one job or one ending."""

    jobs: list[Queued] = field(default_factory=list)
    endings: list[Ending] = field(default_factory=list)
    digests: bytes = b""
    revived: bytes = b""
    unread_zones: Counter[str] = field(default_factory=Counter)
    """The `timezone` cells that are empty or no zone, with how many devices have each."""
    report: GorushReport | None = None

    @property
    def fallback_zone(self) -> int:
        return self.unread_zones.total()
