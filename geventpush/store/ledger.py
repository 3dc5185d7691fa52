"""The ledger, which has each device's outcome in one entry for each slice, and its retention."""

from collections.abc import Iterator

import msgspec

from geventpush.model.devices import Ending, LedgerEntry
from geventpush.model.urgent import URGENT_RUN
from geventpush.settings import SenderSettings
from geventpush.store.shard import Shard

MAX_RUNS_KEPT = 10_000
URGENT_SHARE_OF_RESULTS = 0.1
"""The share of `max_results` that urgent pushes keep. Sent singly, they take more room each."""
_ENTRIES_AT_ONCE = 10
_URGENT_ENTRIES_AT_ONCE = 500

_decode = msgspec.msgpack.Decoder(LedgerEntry).decode


def pack(
    at_ms: int, endings: list[Ending], revision: int, undecodable_job: bytes | None = None
) -> bytes:
    """Encode a ledger entry for a script. It is empty if no device ended."""
    entry = LedgerEntry(at_ms, endings, revision, undecodable_job)
    return msgspec.msgpack.encode(entry) if endings else b""


def entries(shard: Shard, run: str) -> Iterator[LedgerEntry]:
    return (entry for _, entry in numbered_entries(shard, run, 0))


def numbered_entries(shard: Shard, run: str, start: int) -> Iterator[tuple[int, LedgerEntry]]:
    start, blobs = read_packed(shard, run, start)
    while blobs:
        yield from enumerate(map(_decode, blobs), start)
        start, blobs = read_packed(shard, run, start + len(blobs))


def read_packed(shard: Shard, run: str, start: int) -> tuple[int, list[bytes]]:
    """Read a few entries from that number on. Return the number of the first, and the entries."""
    if run != URGENT_RUN:  # No script is used, since long entries pass through Lua slowly.
        last = start + _ENTRIES_AT_ONCE - 1
        return start, shard.command("lrange", shard.keys_of(run).ledger, start, last)
    args = {"run": run, "start": start, "most": _URGENT_ENTRIES_AT_ONCE}
    start, blobs = shard.script("read_ledger", args)
    return start, blobs


def trim_urgent(shard: Shard, settings: SenderSettings) -> None:
    """Drop the urgent run's oldest entries. That run never ends, so it is never swept whole."""
    while True:
        counts = shard.command(
            "hmget", shard.keys_of(URGENT_RUN).run, "total", "pending", "trimmed_devices"
        )
        total, pending, trimmed = (int(count or 0) for count in counts)
        excess = total - pending - trimmed - settings.max_results * URGENT_SHARE_OF_RESULTS
        oldest_kept_ms = shard.now_ms() - settings.retention.ms
        start, blobs = read_packed(shard, URGENT_RUN, 0)
        dropped = devices = 0
        for entry in map(_decode, blobs):
            if entry.at_ms > oldest_kept_ms and devices >= excess:
                break
            dropped += 1
            devices += sum(len(ending.devices) for ending in entry.endings)
        args = {"run": URGENT_RUN, "start": start, "entries": dropped, "devices": devices}
        if not (dropped and shard.script("trim_ledger", args)):
            return


def sweep(shard: Shard, settings: SenderSettings) -> list[str]:
    """Remove all that is past its retention, in short steps.

    Return the names of the runs removed.
    """
    args = {
        "retention_ms": settings.retention.ms,
        "dead_retention_ms": settings.dead_token_retention.ms,
        "max_runs": MAX_RUNS_KEPT,
        "max_devices": settings.max_results,
    }
    swept = []
    while True:
        removed, run = shard.script("trim", args)
        if run and shard.script("sweep_run", {"run": run.decode()}):
            swept.append(run.decode())
        if not (removed or run):
            return swept
