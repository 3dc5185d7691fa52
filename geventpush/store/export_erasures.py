"""Erasures that the export's tables still need. They have plain ids, since SQL must match those.

Each is named by its user's digest and a random token, so a later erasure of that user finds it.
"""

from collections.abc import Collection

import msgspec

from geventpush.errors import ConflictError
from geventpush.store.shard import Shard, new_token

MAX_WAITING = 100_000
KEPT_DAYS = 30
_APPLIED_AT_ONCE = 20
_SCANNED_AT_ONCE = 1000


class Erasure(msgspec.Struct, frozen=True, omit_defaults=True):
    """Finds one user's rows in the export's tables."""

    user_ids: frozenset[str] = frozenset()
    rows: frozenset[tuple[str, str]] = frozenset()
    """The run and the id of each row that has no `user_id`."""
    tokens: frozenset[str] = frozenset()

    def __or__(self, other: "Erasure") -> "Erasure":
        return Erasure(
            self.user_ids | other.user_ids, self.rows | other.rows, self.tokens | other.tokens
        )


_decode = msgspec.json.Decoder(Erasure).decode


def add(shard: Shard, user: bytes, erasure: Erasure) -> None:
    """Leave the erasure of the user with that digest for a daemon to apply."""
    if count(shard) >= MAX_WAITING:
        raise ConflictError(
            f"{MAX_WAITING:,} erasures wait for the export's database, which is the limit."
            " Mend what `geventpush status` names, and erase this user again."
        )
    key, name = shard.keys.export_erasures, f"{user.hex()} {new_token()}"
    packed = msgspec.json.encode(erasure)
    shard.pipeline([("hset", key, name, packed), ("expire", key, KEPT_DAYS * 86400)])


def count(shard: Shard) -> int:
    return int(shard.command("hlen", shard.keys.export_erasures))


def some(shard: Shard) -> dict[bytes, Erasure]:
    """Return a few of the erasures, by name."""
    flat = shard.command("hrandfield", shard.keys.export_erasures, _APPLIED_AT_ONCE, True)
    return dict(zip(flat[::2], map(_decode, flat[1::2]), strict=True))


def of_user(shard: Shard, user: bytes) -> dict[bytes, Erasure]:
    """Return the erasures of the user with that digest, by name."""
    cursor, found = None, dict[bytes, Erasure]()
    while cursor != 0:
        cursor, page = shard.command(
            "hscan", shard.keys.export_erasures, cursor or 0, f"{user.hex()} *", _SCANNED_AT_ONCE
        )
        found |= {name: _decode(packed) for name, packed in page.items()}
    return found


def drop(shard: Shard, names: Collection[bytes]) -> None:
    if names:
        shard.command("hdel", shard.keys.export_erasures, *names)
