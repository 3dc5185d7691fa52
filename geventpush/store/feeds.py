"""The feeder's side of the store."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from geventpush.errors import InputError
from geventpush.model.devices import DIGEST_BYTES, DeadToken, Ending, Job, Page
from geventpush.model.reports import Report
from geventpush.model.run import Plan
from geventpush.model.schedule import Timing
from geventpush.model.slices import count_outcomes, count_reasons
from geventpush.store import dead_tokens, ledger, runs
from geventpush.store.shard import Shard, new_token

_MOST_CLAIMED = 20
_PIECE_BYTES = 1250 * DIGEST_BYTES
"""How much of a page one script looks up or files."""


class Position(msgspec.Struct, frozen=True):
    step: str
    """Changes with every commit, so that a page is committed once."""
    pages: int
    pending: int
    is_closing: bool
    queued_bytes: int
    now_ms: int
    cron_moment: int | None = None
    """Of a cron campaign, which has no rows of its own: its next occurrence."""


@dataclass(frozen=True, slots=True)
class Feed:
    run: str
    plan: Plan
    position: Position
    cursor: bytes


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


def claim(shard: Shard, feeding: Iterable[str], lease_ms: int, room: int) -> list[str]:
    args = {"feeding": list(feeding), "lease_ms": lease_ms, "most": min(room, _MOST_CLAIMED)}
    return [run.decode() for run in shard.script("claim_feeds", args)]


def release(shard: Shard, run: str) -> None:
    _file_digests(shard, run)  # the next feeder may be of a release that does not know of them
    shard.command("zadd", shard.keys.feeds, {run: 0}, xx=True)


def open_feed(shard: Shard, run: str) -> Feed | None:
    if not (reply := shard.script("open_feed", {"run": run})):
        return None
    position, plan, cursor = reply
    return Feed(
        run,
        msgspec.json.decode(plan, type=Plan),
        msgspec.json.decode(position, type=Position),
        cursor,
    )


def read_staged(shard: Shard, feed: Feed) -> tuple[Page, bytes | None] | None:
    """Like a SQL audience's `read`. None if another feeder has just committed that page."""
    if not feed.position.pages:
        return Page({"id": [], "token": []}), None
    number, staged = int(feed.cursor or 0), shard.keys_of(feed.plan.staged_by or feed.run).staged
    blob, step = shard.pipeline(
        [("hget", staged, number), ("hget", shard.keys_of(feed.run).run, "step")]
    )
    if step != feed.position.step.encode():
        return None
    if blob is None:
        raise InputError("Redis lost part of the uploaded audience. Cancel the campaign.")
    following = number + 1
    return (
        msgspec.msgpack.decode(blob, type=Page),
        str(following).encode() if following < feed.position.pages else None,
    )


def look_up(shard: Shard, run: str, digests: bytes) -> tuple[list[int], dict[int, DeadToken]]:
    """The positions that the run has seen before, and those that are retired."""
    seen: list[int] = []
    dead: list[int] = []
    for start in range(0, len(digests), _PIECE_BYTES):
        piece, first = digests[start : start + _PIECE_BYTES], start // DIGEST_BYTES
        while not (found := shard.script("look_up", {"run": run}, blobs=[piece])):
            _file_digests(shard, run)  # which a feeder that died has left
        seen += (first + at for at in found[0])
        dead += (first + at for at in found[1])
    of_dead = [digests[at * DIGEST_BYTES : (at + 1) * DIGEST_BYTES] for at in dead]
    records = zip(dead, dead_tokens.records(shard, of_dead), strict=True)
    return seen, {at: record for at, record in records if record}


def _file_digests(shard: Shard, run: str) -> None:
    while shard.script("file_digests", {"run": run}):
        pass


def commit(shard: Shard, feed: Feed, page: SortedPage, next_cursor: bytes | None) -> bool:
    plan, position = feed.plan, feed.position
    rows = pack_rows(shard, feed.run, page, position.now_ms, plan.revision)
    args = {
        **rows.args,
        "step": position.step,
        "next_step": new_token(),
        "is_last": next_cursor is None,
        "staged_page": str(int(feed.cursor or 0)) if position.pages else None,
        "fallback_zone": page.fallback_zone,
        "piece_bytes": _PIECE_BYTES,
    }
    blobs = [next_cursor or b"", page.digests, *rows.blobs]
    is_committed = bool(shard.script("commit_page", args, blobs=blobs, more_keys=rows.lanes))
    _file_digests(shard, feed.run)
    return is_committed


class PackedRows(NamedTuple):
    """What lua/lib_pages.lua takes."""

    args: dict[str, Any]
    blobs: Sequence[bytes]
    lanes: list[str]


def pack_rows(shard: Shard, run: str, page: SortedPage, now_ms: int, revision: int) -> PackedRows:
    providers = list({queued.provider for queued in page.jobs})
    jobs = [
        {"provider": name, "lane": providers.index(name) + 1, "count": len(job.devices)}
        | {key: at for key, at in (("due", due_ms), ("ends", ends_ms)) if at is not None}
        for name, job, due_ms, ends_ms in page.jobs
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
    return PackedRows(args, blobs, [shard.keys_of(run, name).lane for name in providers])


def fire(shard: Shard, feed: Feed, run: str, plan: Plan, following: Timing) -> bool:
    """Start `run` for the cron campaign of `feed`. Of all who try, one succeeds."""
    args = {
        "run": feed.run,
        "name": run,
        "token": new_token(),
        "step": feed.position.step,
        "fields": runs.new_fields(plan, feed.position.pages),
        "following": runs.cron_fields(following),
    }
    blobs = [msgspec.json.encode(plan)]
    return bool(shard.script("fire", args, blobs=blobs, more_keys=[shard.keys_of(run).run]))
