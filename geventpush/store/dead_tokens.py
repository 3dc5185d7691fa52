"""Tokens that a provider called gone, or refused. Settling records them, and the feeder skips them.

The record of a token that was only refused has `until_ms`. It is left out of the lists from which
operators clean their databases.
"""

from collections.abc import Iterator, Sequence

import msgspec

from geventpush.model.devices import DeadToken
from geventpush.store.shard import Shard

_AT_ONCE = 1000

_decode = msgspec.msgpack.Decoder(DeadToken).decode


def scan(shard: Shard) -> Iterator[tuple[bytes, DeadToken]]:
    """Yield each digest with its record.

    As with any SCAN, one may come twice if others are removed meanwhile.
    """
    cursor = None
    while cursor != 0:
        cursor, found = shard.command("hscan", shard.keys.dead, cursor or 0, count=_AT_ONCE)
        yield from ((digest, _decode(record)) for digest, record in found.items())


def oldest_after(
    shard: Shard, retired_ms: int, digest: bytes, most: int
) -> list[tuple[int, bytes, DeadToken | None]]:
    """Return up to `most` (time, digest, record) after the given position, in that order.

    The record is None for a token that has been revived or was only refused.
    """
    index = shard.keys.dead_since
    ties = shard.command("zcount", index, retired_ms, retired_ms)
    found = shard.command(
        "zrangebyscore", index, retired_ms, "+inf", 0, most + ties, withscores=True
    )
    later = [(int(at), each) for each, at in found if (at, each) > (retired_ms, digest)][:most]
    known = records(shard, [each for _, each in later])
    return [
        (at, each, record if record and record.until_ms is None else None)
        for (at, each), record in zip(later, known, strict=True)
    ]


def records(shard: Shard, digests: Sequence[bytes]) -> Iterator[DeadToken | None]:
    for start in range(0, len(digests), _AT_ONCE):
        for record in shard.command("hmget", shard.keys.dead, digests[start : start + _AT_ONCE]):
            yield _decode(record) if record else None


def revive(shard: Shard, digests: Sequence[bytes]) -> int:
    """Forget that these tokens are dead. Return how many were."""
    revived = 0
    for start in range(0, len(digests), _AT_ONCE):
        chunk = digests[start : start + _AT_ONCE]
        removals = [("hdel", shard.keys.dead, *chunk), ("zrem", shard.keys.dead_since, *chunk)]
        revived += shard.pipeline(removals)[0]
    return revived
