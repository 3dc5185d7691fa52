"""The pushes that wait in Redis for their time or for a look-up, and how they stop waiting."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec

from geventpush.errors import BacklogError
from geventpush.model.pages import FedPage
from geventpush.model.urgent import URGENT_RUN, UrgentPush
from geventpush.model.waiting import Recipients, WaitingPush, digest_key
from geventpush.store.pages import pack_rows
from geventpush.store.pushes import Rejection, pack_changes
from geventpush.store.shard import Shard, new_token

MAX_WAITING_PUSHES = 5_000_000
KEY_LIFE_MS = 7 * 86_400_000
"""How long after its push has gone a key's cancel still answers `too_late`."""
MAX_RELEASED_KEYS = 5_000_000
LEASE_MS = 600
"""A daemon that dies after taking a push delays it by this much."""
QUEUES = tuple(f"due_{kind.name.lower()}{end}" for end in ("", "_keyed") for kind in Recipients)
"""The queues' names in RedisKeys."""

_RESERVE = 1.1
"""Pushes that go now may pass the limits by a tenth, so that delayed ones cannot shut them out."""
_BYTES_AT_ONCE = 2**18
_SCANNED_AT_ONCE = 500
_TROUBLE_SHOWN_MS = 4000

CancelResult = Literal["cancelled", "too_late", "not_found"]

_decode = msgspec.json.Decoder(WaitingPush).decode


class Room(NamedTuple):
    """How much of the limits the waiting pushes use, as the larger of two fractions."""

    used: float

    def refusal(self, push: UrgentPush) -> BacklogError | None:
        if not push.waits or self.used < (1 if push.is_timed else _RESERVE):
            return None
        return BacklogError(
            f"The waiting pushes have reached `sender.max_queued`, or {MAX_WAITING_PUSHES:,}."
            " This one is not stored. Cancel some, raise that setting, or try again later."
        )


def count(shard: Shard) -> int:
    return int(shard.command("hlen", shard.keys.waiting))


def summary(shard: Shard) -> tuple[int, str | None]:
    """Return how many pushes wait, and why some that are due cannot be looked up, if so."""
    keys = shard.keys
    pushes, trouble = shard.pipeline([("hlen", keys.waiting), ("get", keys.waiting_trouble)])
    id, _, reason = (trouble or b"").decode().partition(" ")
    return pushes, reason if trouble and shard.command("hexists", keys.waiting, id) else None


def room(shard: Shard, max_bytes: float) -> Room:
    reads = [("hlen", shard.keys.waiting), ("hget", shard.keys.meta, "waiting_bytes")]
    pushes, size = shard.pipeline(reads)
    return Room(max(pushes / MAX_WAITING_PUSHES, int(size or 0) / max_bytes))


def take_due(
    shard: Shard, most: Mapping[Recipients, int]
) -> tuple[int, dict[Recipients, list[WaitingPush]]]:
    """Lease up to `most` due pushes of each kind. Return Redis's time too, if there are any."""
    args = {"kinds": list(most.items()), "most_bytes": _BYTES_AT_ONCE, "lease_ms": LEASE_MS}
    now_ms, *found = shard.script("take_due", args) or [0]
    taken = zip(most, found, strict=False)
    return now_ms, {kind: list(map(_decode, records)) for kind, records in taken if records}


def postpone(
    shard: Shard, pushes: Sequence[WaitingPush], delay_ms: int, trouble: str | None = None
) -> None:
    """Let no daemon take them for `delay_ms`. The urgent run's status shows `trouble`."""
    ids = [each.id for each in pushes]
    args = {"ids": ids, "delay_ms": delay_ms, "trouble": trouble, "trouble_ms": _TROUBLE_SHOWN_MS}
    shard.script("postpone_pushes", args)


def release(
    shard: Shard,
    pushes: Sequence[WaitingPush],
    page: FedPage,
    rejections: Sequence[Rejection],
    now_ms: int,
    retention_ms: int,
) -> set[str]:
    """Replace the pushes with their page. If some no longer wait, only return their ids."""
    rows = pack_rows(shard, URGENT_RUN, page, now_ms, revision=1)
    args = {
        **rows.args,
        "ids": [each.id for each in pushes],
        "digests": [digest for each in pushes if (digest := each.key_digest)],
        "key_life_ms": KEY_LIFE_MS,
        "max_keys": MAX_RELEASED_KEYS,
        "rejected": len(rejections),
        "retention_ms": retention_ms,
    }
    blobs = [*rows.blobs, *(each.pack(now_ms) for each in rejections)]
    gone = shard.script("release_pushes", args, blobs=blobs, more_keys=rows.lanes)
    return {id.decode() for id in gone}


def cancel(shard: Shard, key: str, dropped: Sequence[UrgentPush]) -> CancelResult:
    """Cancel the key's push. `dropped` are those that the caller has taken out of `push_list`."""
    ids = [str(push.id) for push in dropped if push.id is not None]
    args = {"digest": digest_key(key), "was_listed": bool(dropped), "ids": ids}
    answer = shard.script("cancel_push", args, more_keys=[shard.keys.pushed(new_token())])
    result: CancelResult = answer.decode()
    return result


def find(shard: Shard, key: str) -> WaitingPush | bool:
    """Return the push that waits under the key, or else whether its last one was released."""
    found = shard.script("find_push", {"digest": digest_key(key)})
    return _decode(found) if isinstance(found, bytes) else bool(found)


def scan(shard: Shard, is_wanted: Callable[[bytes], bool]) -> Iterator[WaitingPush]:
    """Yield each waiting push whose JSON passes the test."""
    seen, cursor = set[bytes](), None
    while cursor != 0:
        cursor, found = shard.command(
            "hscan", shard.keys.waiting, cursor or 0, count=_SCANNED_AT_ONCE
        )
        for id, record in found.items():
            if id not in seen and is_wanted(record):
                seen.add(id)
                yield _decode(record)


def replace(shard: Shard, old: WaitingPush, new: WaitingPush | None) -> bool:
    """Remove a push, and let `new` wait in its place. Return False if it no longer waited."""
    changes, records = pack_changes([new] if new else [])
    args = changes | {"id": old.id, "digests": [old.key_digest] if old.key_digest else []}
    return bool(shard.script("replace_waiting", args, blobs=records))
