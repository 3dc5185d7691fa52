"""`push_list`, and how its entries become jobs without being lost or doubled on the way."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from geventpush.errors import BacklogError, UnreachableError
from geventpush.model.gorush import GorushReport
from geventpush.model.pages import FedPage
from geventpush.model.timestamps import iso
from geventpush.model.urgent import MAX_ENTRY_BYTES, URGENT_RUN, Cancel
from geventpush.model.waiting import WaitingPush, digest_key
from geventpush.store import gorush
from geventpush.store.pages import pack_rows
from geventpush.store.shard import Shard, new_token

ENTRIES_AT_ONCE = 200
"""With 500, committing a batch can hold Redis for over 20 ms when a million pushes wait."""
MAX_REJECTED_BYTES = 8192
MAX_WAITING = 1_000_000


class NotAListError(UnreachableError):
    """Another program has written `push_list` with a command that made it no list."""

    def __init__(self, shard: Shard, kind: bytes) -> None:
        key = shard.keys.push_list
        super().__init__(
            f"The key {key} must be a list, and is a {kind.decode()}, so the app `{shard.app}`"
            " takes no urgent pushes. Delete that key, and make its writer use RPUSH."
        )


@dataclass(frozen=True, slots=True)
class PushBatch:
    """Entries taken from `push_list`, which stay in Redis until `commit`."""

    step: str
    now_ms: int
    entries: list[bytes]

    @property
    def is_full(self) -> bool:
        """Whether the batch reached a limit, so that more entries are likely waiting."""
        return (
            len(self.entries) == ENTRIES_AT_ONCE or sum(map(len, self.entries)) >= MAX_ENTRY_BYTES
        )


@dataclass(frozen=True, slots=True)
class Rejection:
    entry: bytes
    reason: str

    def pack(self, now_ms: int) -> bytes:
        """Return it as the list of rejected pushes shows it."""
        entry = self.entry[:MAX_REJECTED_BYTES].decode(errors="replace")
        return msgspec.json.encode({"time": iso(now_ms), "reason": self.reason, "entry": entry})


@dataclass(frozen=True, slots=True)
class Effects:
    """All that a batch does."""

    page: FedPage
    changes: Sequence[WaitingPush | Cancel]
    """What it does to the waiting pushes, in order."""
    ids: Sequence[str]
    rejections: Sequence[Rejection]
    devices: int
    """How many devices leave the list's share of the backlog."""


def add(
    shard: Shard,
    entries: Sequence[bytes],
    devices: int,
    *,
    max_backlog: int | None = None,
    report: GorushReport | None = None,
) -> int:
    """Append all the entries to `push_list`, or none.

    Return the backlog: how many urgent devices wait, these included.
    """
    args = {
        "run": URGENT_RUN,
        "devices": devices,
        "max_entries": MAX_WAITING,
        "max_backlog": max_backlog,
        "report": gorush.pack(report),
    }
    marker = shard.keys.pushed(new_token())
    answer, backlog = shard.script("push", args, blobs=entries, more_keys=[marker])
    if answer == b"type":
        raise NotAListError(shard, backlog)
    if answer == b"list":
        raise BacklogError(
            f"{MAX_WAITING:,} pushes wait in {shard.keys.push_list}. Check that a daemon is alive."
        )
    if answer == b"backlog":
        raise BacklogError(
            f"{backlog:,} urgent devices wait to be sent, and `http.max_backlog` is"
            f" {max_backlog:,}. Nothing is stored. Try again shortly."
        )
    return int(backlog)


def take(shard: Shard) -> PushBatch | None:
    """Return the batch that waits to be committed, or else a new one from `push_list`."""
    args = {"token": new_token(), "most": ENTRIES_AT_ONCE, "entry_bytes": MAX_ENTRY_BYTES}
    reply = shard.script("take_pushes", args)
    if isinstance(reply, bytes):
        raise NotAListError(shard, reply)
    return PushBatch(reply[0].decode(), reply[1], reply[2]) if reply else None


def used_ids(shard: Shard, ids: list[str], now_ms: int) -> set[str]:
    """Return those of `ids` that a push has used within the last 24 hours."""
    ends = shard.command("zmscore", shard.keys.push_ids, ids) if ids else []
    return {name for name, end in zip(ids, ends, strict=True) if end and end > now_ms}


def commit(shard: Shard, taken: PushBatch, effects: Effects, retention_ms: int) -> bool:
    """Replace the batch with its effects. False if another daemon came first, or it was edited."""
    rows = pack_rows(shard, URGENT_RUN, effects.page, taken.now_ms, revision=1)
    changes, records = pack_changes(effects.changes)
    args = {
        **rows.args,
        **changes,
        "step": taken.step,
        "token": new_token(),
        "ids": effects.ids,
        "devices": effects.devices,
        "rejected": len(effects.rejections),
        "retention_ms": retention_ms,
        "report": gorush.pack(gorush.report_on_page(effects.page)),
    }
    blobs = [*records, *rows.blobs, *(each.pack(taken.now_ms) for each in effects.rejections)]
    return bool(shard.script("commit_pushes", args, blobs=blobs, more_keys=rows.lanes))


def pack_changes(changes: Sequence[WaitingPush | Cancel]) -> tuple[dict[str, object], list[bytes]]:
    """Return their net effect as lua/lib_waiting.lua takes it: the last change of a key wins."""
    plain: list[tuple[WaitingPush, str | None]] = []
    last: dict[str, WaitingPush | Cancel] = {}
    for each in changes:
        if isinstance(each, Cancel):
            last[digest_key(each.cancel)] = each
        elif digest := each.key_digest:
            last[digest] = each
        else:
            plain.append((each, None))
    added = plain + [(each, key) for key, each in last.items() if isinstance(each, WaitingPush)]
    packed = [(each.id, str(each.due_ms), digest or False) for each, digest in added]
    records = [msgspec.json.encode(each) for each, _ in added]
    return {"digests": list(last), "added": packed}, records


def check_list(shard: Shard) -> None:
    if (kind := shard.command("type", shard.keys.push_list)) not in (b"list", b"none"):
        raise NotAListError(shard, kind)


def length(shard: Shard, key: str) -> int:
    """Return the length of a public list, or 0 if another program has given it another type."""
    return int(shard.command("llen", key)) if shard.command("type", key) == b"list" else 0
