"""The tickets that wait for their receipts. Settling a slice stores them."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from geventpush.model.devices import DeadToken
from geventpush.model.tickets import KEPT_MS, Tickets
from geventpush.store.shard import Shard

MAX_BYTES = 256 * 2**20
"""For one app and provider. That is about two million devices."""
_SLICES_A_CLAIM = 300
_BYTES_A_CLAIM = 100_000
_SLICES_A_SCAN = 20

_decode = msgspec.msgpack.Decoder(Tickets).decode


class Stored(NamedTuple):
    """One slice's tickets as they were read."""

    provider: str
    name: str
    sha: str
    tickets: Tickets


def limits(tickets: Tickets) -> dict[str, int]:
    """The arguments of `keep_tickets` in lua/lib_tickets.lua."""
    return {"wait_ms": tickets.wait_ms, "kept_ms": KEPT_MS, "max_bytes": MAX_BYTES}


def claim(shard: Shard, provider: str, lease_ms: int) -> tuple[int, list[Stored]]:
    """Return the time, and some tickets that are due. They are due again after `lease_ms`."""
    args = {"lease_ms": lease_ms, "most": _SLICES_A_CLAIM, "enough_bytes": _BYTES_A_CLAIM}
    now_ms, names, blobs = shard.script("claim_tickets", {"provider": provider, **args})
    return now_ms, [_read(provider, *each) for each in zip(names, blobs, strict=True)]


def settle(
    shard: Shard,
    stored: Stored,
    rest: Tickets,
    due_ms: int | None = None,
    retired: Mapping[bytes, DeadToken] | None = None,
) -> bool:
    """Keep only `rest`, and retire tokens. False if the tickets changed after they were read."""
    blobs = [msgspec.msgpack.encode(rest) if rest.ids else b""]
    for digest, record in (retired or {}).items():
        blobs += [digest, msgspec.msgpack.encode(record)]
    args = {"provider": stored.provider, "name": stored.name, "sha": stored.sha}
    changes = {"due_ms": due_ms, "retired": len(retired or ())}
    return bool(shard.script("settle_tickets", args | changes, blobs=blobs))


def scan(shard: Shard, provider: str) -> Iterator[Stored]:
    cursor, keys = None, shard.keys_of(provider=provider)
    while cursor != 0:
        cursor, due = shard.command("zscan", keys.tickets_due, cursor or 0, count=_SLICES_A_SCAN)
        for name, _ in due:
            if stored := find(shard, provider, name.decode()):
                yield stored


def find(shard: Shard, provider: str, name: str) -> Stored | None:
    blob = shard.command("hget", shard.keys_of(provider=provider).tickets, name)
    return _read(provider, name.encode(), blob) if blob else None


def _read(provider: str, name: bytes, blob: bytes) -> Stored:
    sha = hashlib.sha1(blob, usedforsecurity=False).hexdigest()
    return Stored(provider, name.decode(), sha, _decode(blob))
