"""What campaigns and urgent pushes share on their way in: looking rows up, and packing them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from geventpush.model.devices import DIGEST_BYTES, DeadToken
from geventpush.model.pages import FedPage
from geventpush.model.run import RETRY_MARK
from geventpush.model.slices import count_outcomes, count_reasons
from geventpush.model.urgent import URGENT_RUN
from geventpush.store import dead_tokens, ledger
from geventpush.store.shard import Shard

PIECE_BYTES = 1250 * DIGEST_BYTES
"""How many bytes of a page's digests one script looks up, to keep scripts short."""
TEST_RUN = "@test"
"""The run's name in a test with `--to-user`, which stores nothing."""


def look_up_rows(shard: Shard, run: str, digests: bytes) -> tuple[list[int], dict[int, DeadToken]]:
    """The positions that the run has seen before, and the records of tokens not to send to.

    A token that was only refused is kept from campaigns alone. An urgent push and a test
    ignore its record. A retry ends it, since that follows a change of the settings.
    """
    seen, records = _look_up(shard, run, digests)
    if run in (TEST_RUN, URGENT_RUN):
        return seen, {at: each for at, each in records.items() if each.until_ms is None}
    if RETRY_MARK in run:
        records |= {at: replace(each, until_ms=0) for at, each in records.items() if each.until_ms}
    return seen, records


def _look_up(shard: Shard, run: str, digests: bytes) -> tuple[list[int], dict[int, DeadToken]]:
    starts = range(0, len(digests), PIECE_BYTES)
    pieces = [digests[start : start + PIECE_BYTES] for start in starts]
    while not all(found := shard.script_for_each("look_up", {"run": run}, pieces)):
        file_digests(shard, run)  # The feeder that committed them did not.
    seen: list[int] = []
    dead: list[int] = []
    for start, (seen_here, dead_here) in zip(starts, found, strict=True):
        seen += (start // DIGEST_BYTES + at for at in seen_here)
        dead += (start // DIGEST_BYTES + at for at in dead_here)
    of_dead = [digests[at * DIGEST_BYTES : (at + 1) * DIGEST_BYTES] for at in dead]
    records = zip(dead, dead_tokens.records(shard, of_dead), strict=True)
    return seen, {at: record for at, record in records if record}


def file_digests(shard: Shard, run: str) -> None:
    while shard.script("file_digests", {"run": run}):
        pass


class PackedRows(NamedTuple):
    """A page as lua/lib_pages.lua takes it."""

    args: dict[str, Any]
    blobs: Sequence[bytes]
    lanes: list[str]


def pack_rows(shard: Shard, run: str, page: FedPage, now_ms: int, revision: int) -> PackedRows:
    lanes = list({(queued.provider, queued.awaits) for queued in page.jobs})
    jobs = [
        {"provider": name, "lane": lanes.index((name, awaits)) + 1, "count": len(job.devices)}
        | {key: at for key, at in (("due", due_ms), ("ends", ends_ms)) if at is not None}
        | ({"awaits": awaits} if awaits else {})
        for name, job, due_ms, ends_ms, awaits in page.jobs
    ]
    outcomes = count_outcomes(page.endings)
    args = {
        "run": run,
        "rows": outcomes.total() + sum(len(queued.job.devices) for queued in page.jobs),
        "outcomes": outcomes,
        "reasons": count_reasons(page.endings),
        "jobs": jobs,
    }
    blobs = [
        page.revived,
        ledger.pack(now_ms, page.endings, revision),
        *(msgspec.msgpack.encode(queued.job) for queued in page.jobs),
    ]
    return PackedRows(args, blobs, [shard.keys_of(run, name).queue(of) for name, of in lanes])
