"""Accepted pushes whose receipts are still to be fetched."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from geventpush.model.devices import Devices, picked

KEPT_MS = 86_400_000
"""How long a receipt is asked for. Providers forget them after a day."""


class Tickets(Struct, omit_defaults=True):
    """One slice's tickets. A ticket is the id by which a provider gives a push's receipt later.

    It is stored in Redis as MessagePack, so no field may be renamed.
    """

    run: str
    sent_ms: int
    wait_ms: int
    """How long after `sent_ms` the receipts are first asked for."""
    ids: list[str]
    devices: Devices
    """The device of each id, with what it takes to retire its token."""
    round: int = 0
    """The run's round at the time. Receipts from before a hold was lifted cannot hold it again."""

    def without(self, positions: Iterable[int]) -> Self:
        dropped = set(positions)
        kept = [at for at in range(len(self.ids)) if at not in dropped]
        return replace(self, ids=picked(self.ids, kept), devices=self.devices.pick(kept))
