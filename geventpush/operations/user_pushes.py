"""One user's part in the urgent pushes that are not jobs: those that wait, and the rejected ones.

Pushes wait in `push_list`, in the intake and among the waiting pushes, which are all scanned in
short steps. A push moves on to the jobs of `@urgent`, so call these before searching those.

A push is a user's if its `users`, `devices` or `params` name them. Other segments' pushes cannot be
told apart before they are due.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from geventpush.model.cooperative import give_way
from geventpush.model.urgent import DROPPED, CheckedPush, UrgentPush, unpack_checked
from geventpush.model.waiting import WaitingPush
from geventpush.operations.keyed_pushes import ShownPush, as_if_taken, shown
from geventpush.operations.person import Person
from geventpush.operations.results import digests_of
from geventpush.operations.user_facts import RejectedPush
from geventpush.store import listed, pushes, waiting
from geventpush.store.shard import Shard

_BEFORE_A_TOKEN = re.compile(r'"token"\s*:\s*')


def waiting_for(shard: Shard, person: Person) -> list[ShownPush]:
    """Return the pushes that wait for the user, the earliest first."""
    now_ms, is_wanted = shard.now_ms(), person.is_mentioned_in
    entries = (entry.read() for entry in listed.entries(shard) if is_wanted(entry.text))
    found = [as_if_taken(each.push, now_ms) for each in entries if isinstance(each, CheckedPush)]
    found += waiting.scan(shard, is_wanted)
    own = [each for each in found if _push_without(person, each.push) is not each.push]
    return [shown(each) for each in sorted(own, key=lambda each: each.due_ms)]


def rejected_for(shard: Shard, person: Person) -> Iterator[RejectedPush]:
    """Yield the user's rejected pushes. A malformed one counts if it mentions them anywhere."""
    for record in map(msgspec.json.decode, _rejected(shard)):
        if _entry_without(person, listed.Listed(0, record["entry"].encode())) is not None:
            yield RejectedPush(shard.app, record["time"], record["reason"])


def erase_user(
    shard: Shard, person: Person, on_found: Callable[[UrgentPush, UrgentPush | None], None]
) -> int:
    """Remove the user from every push that waits, and return from how many.

    A push that has other users or devices still goes to those. `on_found` is given each push and
    what is left of it, before that is stored.
    """

    def is_wanted(entry: bytes) -> bool:
        # A token may be known only by its digest, and an escape may hide anything.
        return b'"token"' in entry or b"\\" in entry or person.is_mentioned_in(entry)

    erased = 0
    for entry in listed.entries(shard):
        if is_wanted(entry.text) and (text := _entry_without(person, entry)) is not None:
            if isinstance(read := entry.read(), CheckedPush):
                on_found(read.push, _push_without(person, read.push))
            erased += listed.replace(shard, entry, text)
    for each in waiting.scan(shard, is_wanted):
        if (rest := _push_without(person, each.push)) is not each.push:
            on_found(each.push, rest)
            times, deferred = (each.due_ms, each.ends_ms), each.deferred
            new = WaitingPush.new(rest, *times, deferred=deferred) if rest else None
            erased += waiting.replace(shard, each, new)
    for record in _rejected(shard):
        if _has_a_trace(person, msgspec.json.decode(record)["entry"].encode()):
            shard.command("lrem", shard.keys.rejected, 0, record)
    return erased


def _rejected(shard: Shard) -> list[bytes]:
    is_there = pushes.length(shard, shard.keys.rejected)
    return shard.command("lrange", shard.keys.rejected, 0, -1) if is_there else []


def _push_without(person: Person, push: UrgentPush) -> UrgentPush | None:
    """Return the push itself if it is not theirs, None if only theirs, or else the rest."""
    if person.params_about(push.params):
        return None
    users = [user for user in push.users if not person.is_named_by(user)]
    theirs = set(person.among_devices(push.devices) if push.devices else ())
    if len(users) == len(push.users) and not theirs:
        return push
    devices = [device for at, device in enumerate(push.devices) if at not in theirs]
    return replace(push, users=users, devices=devices) if users or devices else None


def _entry_without(person: Person, entry: listed.Listed) -> bytes | None:
    """Return what takes the entry's place, or None if it is not the user's."""
    if (read := entry.read()) is None:
        return DROPPED if _has_a_trace(person, entry.text) else None
    if not isinstance(read, CheckedPush) or (rest := _push_without(person, read.push)) is read.push:
        return None
    if rest is None:
        return DROPPED
    if not unpack_checked(entry.text):
        return rest.as_entry()
    gorush = read.gorush
    if gorush:
        kept = {device.token for device in rest.devices}
        spellings = {a: b for a, b in gorush.spellings.items() if a in kept or b in kept}
        gorush = replace(gorush, spellings=spellings)
    return CheckedPush(rest, gorush).pack()


def _has_a_trace(person: Person, entry: bytes) -> bool:
    """Whether an entry that may be malformed has their id, or their token in any spelling."""
    digests = (digest for token in _tokens_in(entry) for digest in digests_of(token))
    return person.is_mentioned_in(entry) or not person.token_digests.isdisjoint(digests)


def _tokens_in(entry: bytes) -> Iterator[str]:
    """Yield each `token` that can be read. A browser's subscription may be a table."""
    text = entry.decode(errors="replace")
    for found in _BEFORE_A_TOKEN.finditer(text):
        give_way()
        with suppress(ValueError, RecursionError):
            token, _ = json.JSONDecoder().raw_decode(text, found.end())
            yield token if isinstance(token, str) else json.dumps(token)
