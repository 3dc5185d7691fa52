"""A push that waits: for its time, for a look-up of its devices, or under a key."""

import secrets
from enum import IntEnum
from typing import Self

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from geventpush.model.urgent import UrgentPush, key_name


class Recipients(IntEnum):
    """How a push names whom it is for. Each kind has its own queues, so none delays another."""

    DEVICES = 1
    USERS = 2
    SEGMENT = 3

    @classmethod
    def of(cls, push: UrgentPush) -> "Recipients":
        if not push.needs_look_up:
            return cls.DEVICES
        return cls.USERS if push.users else cls.SEGMENT


class WaitingPush(Struct, frozen=True, array_like=True):
    """It is stored as JSON, and never changes. A changed push is a new one, with a new `id`."""

    id: str
    """Unique. Its first digit is the number of its queue in lua/lib_waiting.lua."""
    push: UrgentPush
    due_ms: int
    ends_ms: int
    deferred: bool = False
    """Whether it came due in its devices' quiet hours, and `due_ms` is now their morning."""

    @classmethod
    def new(cls, push: UrgentPush, due_ms: int, ends_ms: int, *, deferred: bool = False) -> Self:
        queue = Recipients.of(push) + (0 if push.key is None else len(Recipients))
        return cls(f"{queue}{secrets.token_hex(8)}", push, due_ms, ends_ms, deferred)

    def deferred_to(self, morning_ms: int) -> Self:
        """Return the push that waits in its place. A Live Activity keeps its first time."""
        push = replace(self.push, message=self.push.message.stamped(self.due_ms))
        return self.new(push, morning_ms, self.ends_ms, deferred=True)

    @property
    def key_digest(self) -> str | None:
        return None if self.push.key is None else digest_key(self.push.key)


def digest_key(key: str | int) -> str:
    """Redis remembers a key only by this, since a key such as `cart-42` may name a user."""
    return xxh3_128_hexdigest(key_name(key, "key").encode())
