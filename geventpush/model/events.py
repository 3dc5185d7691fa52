"""What apps tell of a tracked push. An event is no outcome, and changes none of a run's books."""

from typing import NamedTuple

from geventpush.units import Choice


class EventKind(Choice):
    """The order is part of the stored format, so a new kind goes last."""

    OPENED = "opened"
    RECEIVED = "received"


class Event(NamedTuple):
    kind: EventKind
    device: bytes
    """The digest of the device's token, as in the ledger. `BLANK_DIGEST` once it is erased."""
    at_ms: int
    """When a daemon was told."""
