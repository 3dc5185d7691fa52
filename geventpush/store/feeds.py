"""The store's calls for feeding: lease a run's feed, read where it stands, and commit a page."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import msgspec

from geventpush.errors import InputError
from geventpush.model.devices import DIGEST_BYTES, Page
from geventpush.model.pages import FedPage
from geventpush.model.run import Plan
from geventpush.model.schedule import Timing
from geventpush.store import gate, runs
from geventpush.store.pages import file_digests, pack_rows
from geventpush.store.shard import Shard, new_token

_MOST_CLAIMED = 20
_FILED_BYTES = 2500 * DIGEST_BYTES
"""How many bytes of a page's digests one script files, while the run has seen few tokens."""
_LARGE_SET = 1_000_000
"""The pieces are halved once a run has seen this many tokens, and again at twice as many."""


class FeedPosition(msgspec.Struct, frozen=True):
    """Where a run's feed stands, as lua/open_feed.lua reports it."""

    step: str
    """A value that changes with every commit, so that each page is committed once."""
    pages: int
    """How many pages were uploaded. It is 0 for a query."""
    pending: int
    is_closing: bool
    """The run is cancelled or expired, and its rows are read only to be counted."""
    queued_bytes: int
    """The size of all the app's queued jobs."""
    now_ms: int
    cron_moment: int | None = None
    """The next occurrence, if this is a cron campaign, which starts runs instead of reading
    rows."""
    is_after_winner: bool = False
    """The winner is chosen, and no canary keeps anyone back."""


@dataclass(frozen=True, slots=True)
class Feed:
    run: str
    plan: Plan
    position: FeedPosition
    cursor: bytes


def claim(shard: Shard, feeding: Iterable[str], lease_ms: int, room: int) -> list[str]:
    """Renew the leases of the feeds in `feeding`, and return up to `room` runs newly leased."""
    args = {"feeding": list(feeding), "lease_ms": lease_ms, "most": min(room, _MOST_CLAIMED)}
    return [run.decode() for run in shard.script("claim_feeds", args)]


def release(shard: Shard, run: str) -> None:
    """Give up a feed's lease, so that another daemon can take it at once."""
    file_digests(shard, run)  # The next feeder may be of version 0.2, which would not.
    shard.command("zadd", shard.keys.feeds, {run: 0}, xx=True)


def open_feed(shard: Shard, run: str) -> Feed | None:
    """Start the run if it is due. Return None if this daemon has no rows to read for it now."""
    if not (reply := gate.script(shard, "open_feed", {"run": run})):
        return None
    position, plan, cursor = reply
    return Feed(
        run,
        msgspec.json.decode(plan, type=Plan),
        msgspec.json.decode(position, type=FeedPosition),
        cursor,
    )


def read_staged(shard: Shard, feed: Feed) -> tuple[Page, bytes | None] | None:
    """Return the next uploaded page and the cursor after it, which is None after the last.

    Return None instead if another feeder has just committed that page.
    """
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


def commit(shard: Shard, feed: Feed, page: FedPage, next_cursor: bytes | None) -> bool:
    """Store a page's jobs and the next cursor together. False if another feeder came first.

    The page's digests are left for `file_digests`, or else for the next look-up.
    """
    plan, position = feed.plan, feed.position
    if position.is_after_winner:
        # The test's users could not be read in time. The reserve gives them the winner's times.
        page = replace(page, jobs=[queued._replace(awaits="winner") for queued in page.jobs])
    rows = pack_rows(shard, feed.run, page, position.now_ms, plan.revision)
    args = {
        **rows.args,
        "step": position.step,
        "next_step": new_token(),
        "is_last": next_cursor is None,
        "staged_page": str(int(feed.cursor or 0)) if position.pages else None,
        "fallback_zone": page.fallback_zone,
        "piece_bytes": _FILED_BYTES,
        "large_set": _LARGE_SET,
    }
    blobs = [next_cursor or b"", page.digests, *rows.blobs]
    return bool(shard.script("commit_page", args, blobs=blobs, more_keys=rows.lanes))


def fire(shard: Shard, feed: Feed, run: str, plan: Plan, following: Timing) -> bool:
    """Start `run` as an occurrence of the cron campaign of `feed`.

    `plan` must have passed `gate.admit`. If several daemons try, only one gets True.
    """
    args = {
        "run": run,
        "campaign": feed.run,
        "step": feed.position.step,
        "fields": runs.new_fields(plan, feed.position.pages),
        "following": runs.cron_fields(following),
    }
    return bool(runs.change(shard, "fire", args, plan, shard.keys_of(feed.run).run))
