"""Shows or cancels the push that waits under a key, even one that is still in `push_list`."""

from collections.abc import Iterator
from typing import Any, TypedDict

import msgspec

from geventpush.errors import InputError, NotFoundError
from geventpush.model.sections import to_written
from geventpush.model.timestamps import iso
from geventpush.model.urgent import DROPPED, Cancel, UrgentPush, key_name
from geventpush.model.waiting import WaitingPush
from geventpush.store import listed, pushes, waiting
from geventpush.store.listed import Listed
from geventpush.store.shard import Shard
from geventpush.store.waiting import CancelResult


class ShownPush(TypedDict):
    """A push that waits. Of `devices`, `users` and `segment`, two are null."""

    key: str | None
    id: int | str | None
    due_at: str
    deferred: bool
    expires_at: str
    devices: list[dict[str, Any]] | None
    users: list[int | str] | None
    segment: str | None
    channel: str | None
    params: dict[str, Any]
    category: str | None
    message: dict[str, Any]


def cancel(shard: Shard, key: str | int) -> CancelResult:
    """After "cancelled", the key's latest push never goes."""
    name = _checked(key)
    dropped = [
        push
        for entry, push in _listed_under(shard, name)
        if isinstance(push, UrgentPush) and listed.replace(shard, entry, DROPPED)
    ]
    return waiting.cancel(shard, name, dropped)


def show(shard: Shard, key: str | int) -> ShownPush:
    """Raises NotFoundError if no push waits under the key."""
    name = _checked(key)
    latest = next((push for _, push in _listed_under(shard, name)), None)
    if isinstance(latest, UrgentPush):
        return shown(as_if_taken(latest, shard.now_ms()))
    found = waiting.find(shard, name)
    if isinstance(found, WaitingPush) and not latest:
        return shown(found)
    why = "It came due, and has left." if found is True else "It was cancelled, or never pushed."
    raise NotFoundError(f"No push waits under the key `{name}`. {why}")


def as_if_taken(push: UrgentPush, now_ms: int) -> WaitingPush:
    """Return an entry of `push_list` with the times that it would get if a daemon took it now."""
    return WaitingPush("", push, due_ms := push.due_ms(now_ms), push.ends_ms(due_ms))


def shown(found: WaitingPush) -> ShownPush:
    push, latest_ms = found.push, 253_402_300_799_000  # An unchecked entry may name any year.
    return ShownPush(
        key=None if push.key is None else key_name(push.key, "key"),
        id=push.id,
        due_at=iso(min(found.due_ms, latest_ms)),
        deferred=found.deferred,
        expires_at=iso(min(found.ends_ms, latest_ms)),
        devices=msgspec.to_builtins(push.devices) or None,
        users=push.users or None,
        segment=push.segment,
        channel=push.channel,
        params=push.params,
        category=push.category,
        message=to_written(push.message),
    )


def _checked(key: str | int) -> str:
    try:
        return key_name(key, "key")
    except ValueError as error:
        raise InputError(f"{error}.", "key") from None


def _listed_under(shard: Shard, name: str) -> Iterator[tuple[Listed, UrgentPush | Cancel]]:
    """Yield the entries that will act on the key, newest first. One with a used `id` will not."""
    for entry in listed.entries(shard, [name]):
        read = entry.read()
        if isinstance(read, Cancel):
            if key_name(read.cancel, "cancel") == name:
                yield entry, read
        elif read and read.push.key is not None and key_name(read.push.key, "key") == name:
            id = read.push.id
            if id is None or not pushes.used_ids(shard, [str(id)], shard.now_ms()):
                yield entry, read.push
