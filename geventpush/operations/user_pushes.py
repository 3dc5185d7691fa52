"""One user's part in the urgent pushes that are not jobs yet.

`waiting_for` lists what waits for the user, and `erase_user` removes the user from all of it. Both
cover `push_list`, the intake and the waiting pushes, and scan them in short steps. `erase_user`
also covers the list of rejected pushes. A push moves on to the jobs of `@urgent`, so call these
before searching those.

A push is a user's if its `users` has their id, or one of its `devices` has their id, or one of
their tokens and no `user_id`. A segment's push is theirs if a parameter has their id, and a name
like `user` or `customer_id`. Other segments' pushes cannot be told apart before they are due.
"""

import re
from collections.abc import Callable, Collection

import msgspec
from msgspec.structs import replace

from geventpush.model.devices import Cell
from geventpush.model.urgent import DROPPED, CheckedPush, Device, UrgentPush, unpack_checked
from geventpush.model.users import user_name
from geventpush.operations.keyed_pushes import ShownPush, as_if_taken, shown
from geventpush.store import listed, pushes, waiting
from geventpush.store.shard import Shard

NAMES_A_USER = re.compile(r"(?i)user|customer|member|account|person|^uid$")


def waiting_for(shard: Shard, user: Cell, tokens: Collection[str] = ()) -> list[ShownPush]:
    """Return the pushes that wait for the user, the earliest first."""
    person, now_ms = _Person(user, tokens), shard.now_ms()
    entries = (entry.read() for entry in listed.entries(shard) if person.may_be_in(entry.text))
    found = [as_if_taken(each.push, now_ms) for each in entries if isinstance(each, CheckedPush)]
    found += waiting.scan(shard, person.may_be_in)
    own = [each for each in found if person.without(each.push) is not each.push]
    return [shown(each) for each in sorted(own, key=lambda each: each.due_ms)]


def erase_user(
    shard: Shard,
    user: Cell,
    tokens: Collection[str] = (),
    on_found: Callable[[UrgentPush, UrgentPush | None], None] = lambda _push, _rest: None,
) -> int:
    """Remove the user from every push that waits, and return from how many.

    A push that has other users or devices still goes to those. `tokens` are the user's known
    tokens, by which devices without a `user_id` are found. `on_found` is given each push and what
    is left of it, before that is stored.
    """
    person, erased = _Person(user, tokens), 0
    for entry in listed.entries(shard):
        if person.may_be_in(entry.text) and (text := _without(person, entry)) is not None:
            if isinstance(read := entry.read(), CheckedPush):
                on_found(read.push, person.without(read.push))
            erased += listed.replace(shard, entry, text)
    for each in waiting.scan(shard, person.may_be_in):
        if (rest := person.without(each.push)) is not each.push:
            on_found(each.push, rest)
            erased += waiting.replace(shard, each, rest)
    if pushes.length(shard, shard.keys.rejected):
        for record in shard.command("lrange", shard.keys.rejected, 0, -1):
            if person.is_named_in(msgspec.json.decode(record)["entry"]):
                shard.command("lrem", shard.keys.rejected, 0, record)
    return erased


class _Person:
    def __init__(self, user: Cell, tokens: Collection[str]) -> None:
        self._name = user_name(user)
        self._tokens = {token.lower() for token in tokens if token}
        self._words = [word for word in (self._name.lower(), *self._tokens) if word]
        either = "|".join(map(re.escape, self._words))
        self._whole_word = re.compile(rf"(?<![^\W_])(?:{either})(?![^\W_])")

    def may_be_in(self, entry: bytes) -> bool:
        """A quick test, which spares most entries the parser. An escape may hide anything."""
        return b"\\" in entry or self.is_named_in(entry.decode(errors="replace"))

    def is_named_in(self, text: str) -> bool:
        """Whether the id or a token stands anywhere in the text, as a whole word."""
        text = text.replace("\\/", "/").lower()
        return any(word in text for word in self._words) and bool(self._whole_word.search(text))

    def without(self, push: UrgentPush) -> UrgentPush | None:
        """Return the push itself if it is not theirs, None if only theirs, or else the rest."""
        if any(NAMES_A_USER.search(name) and self._is(push.params[name]) for name in push.params):
            return None
        users = [user for user in push.users if not self._is(user)]
        devices = [device for device in push.devices if not self._owns(device)]
        if (len(users), len(devices)) == (len(push.users), len(push.devices)):
            return push
        return replace(push, users=users, devices=devices) if users or devices else None

    def _is(self, cell: object) -> bool:
        return cell is not None and user_name(str(cell)) == self._name

    def _owns(self, device: Device) -> bool:
        if user := user_name(device.user_id):
            return self._is(user)
        return self._is(device.token) or device.token.lower() in self._tokens


def _without(person: _Person, entry: listed.Listed) -> bytes | None:
    """Return what takes the entry's place, or None if it is not the user's."""
    if (read := entry.read()) is None:
        return DROPPED if person.is_named_in(entry.text.decode(errors="replace")) else None
    if not isinstance(read, CheckedPush) or (rest := person.without(read.push)) is read.push:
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
