"""Walks, in short steps, through all that Redis holds of rows, and rewrites single values.

Only the search for one user and their erasure need this. Daemons may change anything meanwhile, so
a value is replaced only if it is still the one that was read.
"""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import product
from typing import Literal, NamedTuple, get_args

import msgspec

from geventpush.model.gorush import Failure, Feedback, Receipt
from geventpush.model.pages import Awaited
from geventpush.model.run import Plan
from geventpush.model.slices import Lease
from geventpush.model.urgent import URGENT_RUN
from geventpush.store import ledger, runs
from geventpush.store.shard import Shard

Place = Literal["ledger", "staged", "jobs"]
Stored = Iterator[tuple[int | str, bytes]]
"""Packed values, each with its number or field."""

_SMALL_AT_ONCE = 500
_LARGE_AT_ONCE = 10
_PUSHES_AT_ONCE = 100


class Slot(NamedTuple):
    """Where some devices of a job wait. `due_ms` is None while a daemon holds them."""

    provider: str
    job: str
    positions: range
    due_ms: int | None
    ends_ms: int
    awaits: Awaited | None = None


class _LeaseOfJob(Lease, frozen=True):
    job: str = ""


def ledger_entries(shard: Shard, run: str) -> Stored:
    """Yield the entries that the ledger has now, from the latest back."""
    keys = shard.keys_of(run)
    # In this order, so that a trim between the two can only make the range too long.
    length, trimmed = shard.pipeline([("llen", keys.ledger), ("hget", keys.run, "trimmed")])
    step = _SMALL_AT_ONCE if run == URGENT_RUN else _LARGE_AT_ONCE
    first = int(trimmed or 0)
    for start in reversed(range(first, first + length, step)):
        window: list[tuple[int, bytes]] = []
        while (wanted := window[-1][0] + 1 if window else start) < min(
            start + step, first + length
        ):
            number, blobs = ledger.read_packed(shard, run, wanted)
            if not blobs:
                break
            window += enumerate(blobs, number)
        yield from reversed([each for each in window if each[0] < start + step])


def staged_pages(shard: Shard, run: str, first: int = 0) -> Stored:
    key = shard.keys_of(run).staged
    for number in sorted(map(int, shard.command("hkeys", key))):
        if number >= first and (blob := shard.command("hget", key, number)):
            yield str(number), blob


def next_page(shard: Shard, run: str) -> int:
    """The number of the first staged page that the run has not read."""
    return int(shard.command("hget", shard.keys_of(run).run, "cursor") or 0)


def jobs(shard: Shard, run: str) -> Stored:
    cursor, count = None, _PUSHES_AT_ONCE if run == URGENT_RUN else _LARGE_AT_ONCE
    while cursor != 0:
        cursor, found = shard.command("hscan", shard.keys_of(run).jobs, cursor or 0, count=count)
        yield from ((name.decode(), blob) for name, blob in found.items() if name.isdigit())


def slots(shard: Shard, run: str, providers: Collection[str], of: Collection[str]) -> list[Slot]:
    """Find the parts of those jobs that are not settled."""
    found = []
    for provider, awaits in product(providers, (*get_args(Awaited), None)):
        cursor, lane = None, shard.keys_of(run, provider).queue(awaits)
        while cursor != 0:
            cursor, entries = shard.command("zscan", lane, cursor or 0, count=_SMALL_AT_ONCE)
            for entry, due_ms in entries:
                job, *numbers = entry.decode().split(":")
                if job in of:
                    offset, count, _, ends_ms = map(int, numbers)
                    positions = range(offset, offset + count)
                    found.append(Slot(provider, job, positions, int(due_ms), ends_ms, awaits))
    return [*(slot for slot in leased_slots(shard, run) if slot.job in of), *found]


def leased_slots(shard: Shard, run: str) -> list[Slot]:
    records = shard.command("hvals", shard.keys.leases)
    return [
        Slot(
            lease.provider,
            lease.job,
            range(lease.offset, lease.offset + lease.count),
            None,
            lease.devices_expire_at,
        )
        for lease in (msgspec.json.decode(each, type=_LeaseOfJob) for each in records)
        if lease.run == run
    ]


def rewrite(
    shard: Shard,
    run: str,
    place: Place,
    at: int | str,
    blob: bytes | None,
    change: Callable[[bytes], bytes | None],
) -> None:
    """Store what `change` makes of the value. It returns None for one that needs no change."""
    while blob and (new := change(blob)):
        sha = hashlib.sha1(blob, usedforsecurity=False).hexdigest()
        args = {"run": run, "place": place, "at": at, "sha": sha}
        blob = shard.script("rewrite", args, blobs=[new])


def rewrite_plan(
    shard: Shard, run: str, change: Callable[[Plan], Sequence[tuple[object, object]]]
) -> bool:
    """Replace parts of the plan, each given as its old and new value. Return whether there are any.

    A run that has not ended keeps its plan until it ends.
    """
    while plan := runs.plan_of(shard, run):
        stored = shard.command("hget", shard.keys_of(run).run, "erased_parts")
        parts = msgspec.json.decode(stored or b"[]", type=list[tuple[str, str]])
        text = msgspec.json.encode(plan).decode()
        for old, new in parts:
            text = text.replace(old, new)
        if not (changes := change(msgspec.json.decode(text, type=Plan))):
            return bool(parts and change(plan))
        parts += [(_as_text(old), _as_text(new)) for old, new in changes]
        args = {"run": run, "parts": _as_text(parts), "old_parts": stored and stored.decode()}
        if shard.script("erase_from_plan", args):
            return True
    return False


def _as_text(value: object) -> str:
    return msgspec.json.encode(value).decode()


def drop_cursor(shard: Shard, run: str) -> None:
    """Remove an ended run's cursor. An older release left a row's id there if it gave up a feed."""
    shard.command("hdel", shard.keys_of(run).run, "cursor")


def drop_push_ids(shard: Shard, ids: Collection[str]) -> None:
    if ids:
        shard.command("zrem", shard.keys.push_ids, *ids)


def drop_reports(shard: Shard, find: Callable[[list[Failure]], Collection[int]]) -> None:
    """Drop gorush's feedback and receipts for the failures at the positions that `find` gives."""
    cursor = None
    while cursor != 0:
        cursor, found = shard.command(
            "zscan", shard.keys.feedback, cursor or 0, count=_SMALL_AT_ONCE
        )
        decoded = (msgspec.json.decode(each, type=tuple[int, str, Feedback]) for each, _ in found)
        if theirs := find([feedback.failure for *_, feedback in decoded]):
            shard.command("zrem", shard.keys.feedback, *(found[at][0] for at in theirs))
    key, after = shard.keys.receipts, b"-"
    newest = shard.command("xrevrange", key, count=1)
    while newest and (
        entries := shard.command("xrange", key, after, newest[0][0], count=_PUSHES_AT_ONCE)
    ):
        after = b"(" + entries[-1][0]
        failures = [
            (name, failure)
            for name, fields in entries
            for receipt in msgspec.json.decode(fields[b"receipts"], type=list[Receipt])
            for failure in receipt.failures
        ]
        if theirs := find([failure for _, failure in failures]):
            shard.command("xdel", key, *{failures[at][0] for at in theirs})
