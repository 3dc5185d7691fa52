"""Devices in bulk. They are held as columns, since an object for each would cost too much.

These structs are stored in Redis as MessagePack maps: a field may be added with a default,
but none may be renamed or change its meaning.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import repeat, zip_longest
from typing import Any, Literal

from msgspec import Struct, ValidationError, convert, msgpack
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from geventpush.model.outcome import Outcome

DIGEST_BYTES = 8
CELL_BYTES = 50
"""About what a cell takes in memory beyond its content. Limits in bytes count it too."""

Cell = int | str | None
Target = Literal["token", "topic", "condition"]
"""Never read from a token's text, or whoever registers one could have a topic sent to."""


class Page(Struct, omit_defaults=True):
    """Audience rows as they were read, by lower-case column name."""

    columns: dict[str, list[Any]]
    faults: dict[int, str] = {}
    """Rows that the reader could not make sense of, by position."""

    def __len__(self) -> int:
        return len(self.columns["id"])

    def cut(self, start: int, stop: int) -> "Page":
        return Page(
            {name: cells[start:stop] for name, cells in self.columns.items()},
            {at - start: fault for at, fault in self.faults.items() if start <= at < stop},
        )


class Devices(Struct, omit_defaults=True):
    """Every column but `ids` is empty where it is unknown or not kept."""

    ids: list[Cell]
    user_ids: list[Cell] = []
    digests: bytes = b""
    tokens: list[str] = []
    registered_at: list[Cell] = []
    others: dict[str, list[Any]] = {}
    """The audience's further columns, for templates. Urgent devices have just `push`."""
    spellings: list[str | None] = []
    """Each token as the audience has it, where that differs from `tokens`."""

    def __len__(self) -> int:
        return len(self.ids)

    def size(self) -> int:
        """About how many bytes they take in memory."""
        return len(msgpack.encode(self)) + CELL_BYTES * len(self) * (4 + len(self.others))

    def columns(self, platform: str | None) -> dict[str, list[Any]]:
        """As they were on their page."""
        own: dict[str, list[Any]] = {
            "id": self.ids,
            "token": self.tokens,
            "platform": [platform] * len(self),
            "user_id": self.user_ids,
            "registered_at": self.registered_at,
        }
        return {name: cells for name, cells in own.items() if cells} | self.others

    def stored_tokens(self) -> list[str]:
        """The tokens as the audience spelled them."""
        return [given or token for token, given in zip_longest(self.tokens, self.spellings)]

    def digest(self, position: int) -> bytes:
        return self.digests[position * DIGEST_BYTES : (position + 1) * DIGEST_BYTES]

    def cut(self, start: int, stop: int) -> "Devices":
        if (start, stop) == (0, len(self)):
            return self
        return Devices(
            self.ids[start:stop],
            self.user_ids[start:stop],
            self.digests[start * DIGEST_BYTES : stop * DIGEST_BYTES],
            self.tokens[start:stop],
            self.registered_at[start:stop],
            {name: cells[start:stop] for name, cells in self.others.items()},
            self.spellings[start:stop],
        )

    def pick(self, positions: Sequence[int]) -> "Devices":
        return Devices(
            picked(self.ids, positions),
            picked(self.user_ids, positions),
            b"".join(map(self.digest, positions)) if self.digests else b"",
            picked(self.tokens, positions),
            picked(self.registered_at, positions),
            {name: picked(cells, positions) for name, cells in self.others.items()},
            picked(self.spellings, positions),
        )

    def without(self, positions: Iterable[int]) -> "Devices":
        dropped = set(positions)
        return self.pick([n for n in range(len(self)) if n not in dropped]) if dropped else self

    def without_tokens(self) -> "Devices":
        return Devices(self.ids, self.user_ids, self.digests)

    def dead_token(
        self, position: int, platform: str, reason: str, run: str, since_ms: int
    ) -> "DeadToken":
        """The record that keeps later runs from sending to the device at `position`."""
        user_id = self.user_ids[position] if self.user_ids else None
        token, row = self.tokens[position], self.ids[position]
        spelling = self.spellings[position] if self.spellings else None
        return DeadToken(platform, token, row, user_id, reason, run, since_ms, spelling=spelling)


class GorushMeta(Struct, frozen=True, omit_defaults=True):
    """What a push that came through gorush's API has beyond any other."""

    notif_id: str = ""
    text: str = ""
    waiter: str = ""
    """Names a request that waits for the outcomes."""
    has_hook: bool = False
    target: Target = "token"
    spellings: dict[str, str] = {}
    """By token: as the caller wrote it, where that differs."""


class UrgentMessage(Struct, array_like=True):
    """What an urgent push has in place of a plan."""

    message: bytes
    """As JSON, whose numbers may not fit MessagePack."""
    collapse_id: str
    ends_ms: int
    relay: GorushMeta | None = None


class Job(Struct, omit_defaults=True):
    """Up to `batch_size` devices of one lane, which share a history."""

    devices: Devices
    attempts: int = 0
    reason: str | None = None
    """What the provider last said of them."""
    troubled_at: int | None = None
    """When they were caught in what looked like an outage."""
    refused_in_round: int | None = None
    """They were refused before their lane had proved its settings, after so many resumes."""
    pushes: dict[int, UrgentMessage] = {}
    """Of urgent devices, by their `push` column."""


class Ending(Struct, omit_defaults=True):
    """Devices that ended the same way."""

    platform: str | None
    outcome: Outcome
    devices: Devices
    reason: str | None = None
    attempts: int = 0


class LedgerEntry(Struct, omit_defaults=True):
    at_ms: int
    endings: list[Ending]
    revision: int = 1
    undecodable_job: bytes | None = None


class DeadToken(Struct, omit_defaults=True):
    platform: str
    token: str
    id: Cell
    user_id: Cell
    reason: str
    run: str
    dead_since_ms: int
    until_ms: int | None = None
    """Set if the token was only refused, and is not known to be gone: when to try it again."""
    spelling: str | None = None
    """The token as the audience had it, if that differs."""


class DigestSet:
    """Packed by their first two bytes, since a set of ten million would take most of a gigabyte."""

    def __init__(self) -> None:
        self._buckets: dict[bytes, bytearray] = defaultdict(bytearray)

    def __contains__(self, digest: bytes) -> bool:
        return digest in self._buckets[digest[:2]]

    def add(self, digest: bytes) -> None:
        self._buckets[digest[:2]] += digest


def are_all(column: Sequence[Any], shape: object) -> bool:
    """Several times faster than a look at each cell's type from Python."""
    try:
        convert(column, shape)
    except ValidationError:
        return False
    return True


def picked(column: list[Any], positions: Sequence[int]) -> list[Any]:
    return [column[position] for position in positions] if column else []


def digest_tokens(provider: str, tokens: Iterable[str]) -> list[bytes]:
    """Seeded by provider, so that a token under the wrong platform cannot shadow the right row."""
    seed = xxh3_64_intdigest(provider.encode())
    return list(map(xxh3_64_digest, map(str.encode, tokens), repeat(seed)))
