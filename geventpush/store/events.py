"""Each run's log of events. It has a device's first open and first receipt, and goes with the run.

An event knows its device only by the digest of its token. The run's ledger has the rest.
"""

import struct
from array import array
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from geventpush.model.cooperative import give_way
from geventpush.model.devices import Cell, DigestSet, Ending, split_digests
from geventpush.model.erasure import BLANK_DIGEST
from geventpush.model.events import Event, EventKind
from geventpush.model.outcome import Outcome
from geventpush.store import ledger
from geventpush.store.shard import Shard

_KINDS = list(EventKind)
_CODES = {kind: code for code, kind in enumerate(_KINDS)}
_RECORD = struct.Struct("<8sBq")
"""An event as it is stored: its device, the code of its kind, and its time."""
_BUCKET_BYTES = 2
_PAGE_EVENTS = 60
_PAGES_AT_ONCE = 200
_RECORDED_AT_ONCE = 500


class Owner(NamedTuple):
    """What the ledger says of the device that an event is about."""

    id: Cell
    user_id: Cell
    platform: str | None
    variant: str | None


def record(shard: Shard, run: str, events: Sequence[Event]) -> Counter[EventKind] | None:
    """Store the events, and count those that were new. Return None if the run is no longer kept."""
    sizes = {"record_bytes": _RECORD.size, "page_bytes": _PAGE_EVENTS * _RECORD.size}
    args, new = {"run": run, "kinds": _KINDS, **sizes}, Counter[EventKind]()
    for start in range(0, len(events), _RECORDED_AT_ONCE):
        some = events[start : start + _RECORDED_AT_ONCE]
        records = b"".join([_RECORD.pack(device, _CODES[kind], at) for kind, device, at in some])
        if (codes := shard.script("record_events", args, blobs=[records])) is None:
            return None
        new.update(_KINDS[code] for code in codes)
    return new


def lengths(shard: Shard) -> dict[str, int]:
    """How many events are logged, for each run that has any."""
    found = shard.command("zrange", shard.keys.runs_with_events, 0, -1, withscores=True)
    return {run.decode(): int(length) for run, length in found}


def read(shard: Shard, run: str, start: int = 0) -> Iterator[Event]:
    """Yield the log from the event of that number on. The first is 0, and no number ever moves."""
    for _, records in _stretches(shard, run, start):
        for device, code, at_ms in _RECORD.iter_unpack(records):
            yield Event(_KINDS[code], device, at_ms)


def owners(shard: Shard, run: str, devices: Collection[bytes]) -> dict[bytes, Owner]:
    """Find the devices in the ledger. One that is pending or erased is left out.

    This may read the whole ledger, so ask for many at once.
    """
    wanted, found = set(array("Q", b"".join(set(devices) - {BLANK_DIGEST}))), {}
    for entry in ledger.entries(shard, run) if wanted else ():
        for ending in filter(may_have_arrived, entry.endings):
            theirs, digests = ending.devices, array("Q", ending.devices.digests)
            hits = wanted.intersection(digests)
            for at in [at for at, digest in enumerate(digests) if digest in hits] if hits else ():
                user_id = theirs.user_ids[at] if theirs.user_ids else None
                owner = Owner(theirs.ids[at], user_id, ending.platform, ending.variant)
                found[theirs.digest(at)] = owner
            wanted -= hits
        if not wanted:
            break
        give_way()
    return found


class DevicesWith:
    """A run's devices that have an event of one kind, to look up during a walk of its ledger."""

    def __init__(self, shard: Shard, run: str, kind: EventKind) -> None:
        self._digests, self._is_empty = DigestSet(), True
        wanted = _CODES[kind]
        for _, records in _stretches(shard, run, 0):
            for device, code, _ in _RECORD.iter_unpack(records):
                if code == wanted and device != BLANK_DIGEST:
                    self._digests.add(device)
                    self._is_empty = False

    def positions_in(self, ending: Ending) -> list[int]:
        if self._is_empty or not may_have_arrived(ending):
            return []
        digests = split_digests(ending.devices.digests)
        return [at for at, digest in enumerate(digests) if digest in self._digests]


def kinds_of(shard: Shard, run: str, device: bytes) -> list[EventKind]:
    known = shard.command("hget", shard.keys_of(run).events_seen, device[:_BUCKET_BYTES]) or b""
    return [kind for kind, code in _CODES.items() if device + bytes([code]) in known]


def erase(shard: Shard, devices: Collection[bytes]) -> int:
    """Blank the devices in every run's log, and return how many events they had."""
    erased = 0
    for run in lengths(shard):
        theirs = [d + bytes([_CODES[kind]]) for d in devices for kind in kinds_of(shard, run, d)]
        for first, records in _stretches(shard, run, 0) if theirs else ():
            for identity in filter(records.__contains__, theirs):
                page, at = divmod(first + records.index(identity) // _RECORD.size, _PAGE_EVENTS)
                args = {"run": run, "page": page, "offset": at * _RECORD.size}
                erased += shard.script("erase_event", args, blobs=[identity])
    return erased


def _stretches(shard: Shard, run: str, start: int) -> Iterator[tuple[int, bytes]]:
    """Yield the log's records some thousands at a time, each with the number of the first."""
    while True:
        page, skipped = divmod(start, _PAGE_EVENTS)
        pages = shard.command("lrange", shard.keys_of(run).events, page, page + _PAGES_AT_ONCE - 1)
        records = b"".join(pages)[skipped * _RECORD.size :]
        yield start, records
        if len(pages) < _PAGES_AT_ONCE:
            return
        start += len(records) // _RECORD.size
        give_way()


def may_have_arrived(ending: Ending) -> bool:
    """False for rows that were never sent to. A duplicate shares its digest with one that was."""
    return ending.outcome is not Outcome.SKIPPED or ending.attempts > 0
