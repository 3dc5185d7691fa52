"""A page of rows after the pipeline: what the feeder and the intake hand to the store."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from geventpush.model.devices import Ending, Job, UrgentMessage

Awaited = Literal["canary", "winner"]


class Queued(NamedTuple):
    provider: str
    job: Job
    due_ms: int | None = None
    """When it may be sent. By default, when its run is due."""
    ends_ms: int | None = None
    """When its devices expire. By default, `expires_after` later than it is due."""
    awaits: Awaited | None = None
    """What must come first. Until then the job waits in a reserve, beside its lane."""


@dataclass(slots=True)
class FedPage:
    """Every row of a page is in one job or one ending."""

    jobs: list[Queued] = field(default_factory=list)
    endings: list[Ending] = field(default_factory=list)
    digests: bytes = b""
    """The token digests of the jobs' devices, by which later pages find duplicates."""
    revived: bytes = b""
    """The digests of dead tokens that a row has registered again."""
    fallback_zone: int = 0
    """How many devices of a local-time campaign have no valid `timezone`."""
    pushes: dict[int, UrgentMessage] = field(default_factory=dict)
    """The messages of urgent devices, by `Devices.push_numbers`."""
