"""A page of rows once it is sorted: what the feeder and the intake hand to the store."""

from dataclasses import dataclass, field
from typing import NamedTuple

from geventpush.model.devices import Ending, Job
from geventpush.model.reports import Report


class Queued(NamedTuple):
    provider: str
    job: Job
    due_ms: int | None = None
    """By default, when its run is."""
    ends_ms: int | None = None
    """By default, `expires_after` later."""


@dataclass(slots=True)
class SortedPage:
    """Every row of a page is in one job or one ending."""

    jobs: list[Queued] = field(default_factory=list)
    endings: list[Ending] = field(default_factory=list)
    digests: bytes = b""
    revived: bytes = b""
    fallback_zone: int = 0
    report: Report | None = None
