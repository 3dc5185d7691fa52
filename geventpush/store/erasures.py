"""The digests of erased users and of their tokens, by which daemons blank their later rows."""

from collections.abc import Collection, Sequence

import msgspec

from geventpush.model.devices import DIGEST_BYTES, split_digests
from geventpush.store import opt_outs
from geventpush.store.pages import PIECE_BYTES
from geventpush.store.shard import Shard

MAX_TOKENS = 1000
"""How many of one user's tokens are marked."""


class _Mark(msgspec.Struct, array_like=True):
    """What an erasure has stored beside the user's own digest, so that an opt-in can undo it."""

    tokens: bytes = b""
    opted_out: bytes = b""
    """The digests of the users that the tokens name in rows without a `user_id`."""


def mark(shard: Shard, user: bytes, tokens: Collection[bytes], aliases: Collection[bytes]) -> None:
    """Mark the user and the digests of their tokens, and opt out the users that those name."""
    old, others = _read(shard, user), [each for each in aliases if each != user][:MAX_TOKENS]
    ends = opt_outs.ends_of(shard, others, None)
    added = [alias for alias, end in zip(others, ends, strict=True) if not end]
    marked = list(dict.fromkeys([*split_digests(old.tokens), *tokens]))[:MAX_TOKENS]
    new = _Mark(b"".join(marked), b"".join({*split_digests(old.opted_out), *added}))
    blobs = [user, msgspec.msgpack.encode(new), new.tokens]
    opt_outs.add(shard, [user], None, None)
    shard.script("mark_erased", {}, blobs=blobs)
    if added:
        opt_outs.add(shard, added, None, None)


def tokens_of(shard: Shard, user: bytes) -> list[bytes]:
    """The token digests that earlier erasures of the user have marked."""
    return split_digests(_read(shard, user).tokens)


def lift(shard: Shard, users: Sequence[bytes]) -> None:
    for user in [users[at] for at in among(shard, b"".join(users))]:
        old = _read(shard, user)
        opt_outs.remove(shard, split_digests(old.opted_out), None)
        shard.command("hdel", shard.keys.erased, user, *split_digests(old.tokens))


def has_any(shard: Shard) -> bool:
    return bool(shard.command("exists", shard.keys.erased))


def among(shard: Shard, digests: bytes) -> list[int]:
    """The positions of the packed digests that are marked."""
    found: list[int] = []
    for start in range(0, len(digests), PIECE_BYTES):
        positions = shard.script("find_erased", {}, blobs=[digests[start : start + PIECE_BYTES]])
        found += (start // DIGEST_BYTES + at for at in positions)
    return found


def _read(shard: Shard, user: bytes) -> _Mark:
    packed = shard.command("hget", shard.keys.erased, user)
    return msgspec.msgpack.decode(packed, type=_Mark) if packed else _Mark()
