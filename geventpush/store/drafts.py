"""Reads and changes drafts. A change applies only if the draft is as its caller read it."""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from geventpush.errors import ConflictError
from geventpush.model.drafts import Count, CountState, Draft, DraftState
from geventpush.model.history import Entry
from geventpush.store.history import Packed, pack
from geventpush.store.shard import Shard, new_token

MAX_OPEN_DRAFTS = 1000
COUNT_LEASE_MS = 10_000
_ABANDONED = "The daemon that was counting has stopped. Count again."


class DraftMovedError(ConflictError):
    def __init__(self, name: str) -> None:
        super().__init__(f"The draft `{name}` has just changed. Read it again.", "revision")


class Change(msgspec.Struct, frozen=True, omit_defaults=True):
    """What lua/lib_drafts.lua needs to replace a draft."""

    id: str
    old_token: str
    revision: int
    record: str
    """The draft as JSON, or empty to delete it."""
    is_open: bool
    history: Packed | None = None
    authors: list[str] = []
    """Those of a draft that is being deleted."""


class Stored(NamedTuple):
    """What Redis has under a draft's id."""

    id: str
    draft: Draft | None
    revision: int
    """A deleted draft keeps it, so that a new one cannot pass for what an approver has read."""
    token: str
    authors: list[str]
    """A deleted draft keeps them too, or one who saved its text again would be its only author."""

    def change_to(self, draft: Draft | None, entry: Entry | None) -> Change:
        """Describe the change that stores `draft`, or with None deletes it, and records `entry`."""
        packed = pack(entry) if entry else None
        if draft is None:
            return Change(self.id, self.token, self.revision, "", False, packed, self.authors)
        record = msgspec.json.encode(replace(draft, count=None)).decode()
        is_open = draft.state is not DraftState.APPROVED
        return Change(self.id, self.token, draft.revision, record, is_open, packed)


def read(shard: Shard, name: str) -> Stored:
    fields = ["record", "revision", "token", "count", "counter_ends", "authors"]
    record, revision, token, blob, ends_ms, earlier = shard.command(
        "hmget", shard.keys_of(name).draft, fields
    )
    draft = msgspec.json.decode(record, type=Draft) if record else None
    if draft and blob:
        count = msgspec.json.decode(blob, type=Count)
        if count.state is CountState.COUNTING and int(ends_ms) <= shard.now_ms():
            count = replace(count, state=CountState.FAILED, error=_ABANDONED)
        draft = replace(draft, count=count)
    authors = draft.authors if draft else msgspec.json.decode(earlier or b"[]")
    return Stored(name, draft, int(revision or 0), (token or b"").decode(), authors)


def open_ids(shard: Shard) -> dict[str, float]:
    """The drafts that are not approved, each with a number that is higher for a later change."""
    found = shard.command("zrange", shard.keys.drafts, 0, -1, withscores=True)
    return {name.decode(): ends_ms for name, ends_ms in found}


def all_ids(shard: Shard) -> list[str]:
    indexes = (shard.keys.drafts, shard.keys.closed_drafts)
    found = shard.pipeline([("zrange", index, 0, -1) for index in indexes])
    return [name.decode() for names in found for name in names]


def change(shard: Shard, draft: Change) -> None:
    """Apply the change. Raise DraftMovedError if another came first."""
    args = {"run": draft.id, "token": new_token(), "draft": draft, "max_open": MAX_OPEN_DRAFTS}
    answer = shard.script("change_draft", args)
    if answer == b"moved":
        raise DraftMovedError(draft.id)
    if answer == b"crowded":
        raise ConflictError(
            f"`{shard.app}` has {MAX_OPEN_DRAFTS:,} drafts, which is the limit. Delete some."
        )


def store_count(
    shard: Shard, name: str, count: Count, token: str, *, is_first: bool = False
) -> bool:
    """Store a count or its progress. False if the draft has changed, or another is counting it."""
    lease_ms = COUNT_LEASE_MS if count.state is CountState.COUNTING else 0
    return _count(shard, name, count, token=token, lease_ms=lease_ms, is_first=is_first)


def note_seen(shard: Shard, name: str, count: Count, who: str) -> None:
    _count(shard, name, count, seen_by=who)


def count_seen_by(shard: Shard, name: str, who: str) -> Count | None:
    blob = shard.command("hget", shard.keys_of(name).draft, f"seen.{who}")
    return msgspec.json.decode(blob, type=Count) if blob else None


def _count(shard: Shard, name: str, count: Count, **args: object) -> bool:
    args |= {"run": name, "revision": count.revision}
    return bool(shard.script("count_draft", args, blobs=[msgspec.json.encode(count)]))
