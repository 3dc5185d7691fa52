"""The ledger, which has each device's outcome in one entry for each slice."""

from collections.abc import Iterator

import msgspec

from geventpush.model.devices import Ending, LedgerEntry
from geventpush.model.urgent import URGENT_RUN
from geventpush.store.shard import Shard

_ENTRIES_AT_ONCE = 10
_URGENT_ENTRIES_AT_ONCE = 500

decode = msgspec.msgpack.Decoder(LedgerEntry).decode


def pack(
    at_ms: int, endings: list[Ending], revision: int, undecodable_job: bytes | None = None
) -> bytes:
    """Encode a ledger entry for a script. It is empty if no device ended."""
    entry = LedgerEntry(at_ms, endings, revision, undecodable_job)
    return msgspec.msgpack.encode(entry) if endings else b""


def entries(shard: Shard, run: str, start: int = 0) -> Iterator[LedgerEntry]:
    return (entry for _, entry in numbered_entries(shard, run, start))


def numbered_entries(shard: Shard, run: str, start: int) -> Iterator[tuple[int, LedgerEntry]]:
    start, blobs = read_packed(shard, run, start)
    while blobs:
        yield from enumerate(map(decode, blobs), start)
        start, blobs = read_packed(shard, run, start + len(blobs))


def read_packed(shard: Shard, run: str, start: int) -> tuple[int, list[bytes]]:
    """Read a few entries from that number on. Return the number of the first, and the entries."""
    if run != URGENT_RUN:  # No script is used, since long entries pass through Lua slowly.
        last = start + _ENTRIES_AT_ONCE - 1
        return start, shard.command("lrange", shard.keys_of(run).ledger, start, last)
    args = {"run": run, "start": start, "most": _URGENT_ENTRIES_AT_ONCE}
    start, blobs = shard.script("read_ledger", args)
    return start, blobs
