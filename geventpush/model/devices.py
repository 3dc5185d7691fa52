"""Devices in bulk. They are held as columns, since an object for each would cost too much.

These structs are stored in Redis as MessagePack maps: a field may be added with a default,
but none may be renamed or change its meaning.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, repeat, zip_longest
from operator import itemgetter
from typing import Any, Literal

from msgspec import Struct, ValidationError, convert, msgpack
from msgspec.structs import replace
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from geventpush.model.outcome import Outcome

DIGEST_BYTES = 8
CELL_BYTES = 50
"""About what a cell takes in memory beyond its content. Limits in bytes count it too."""

PUSH_COLUMN = "push"

Cell = int | str | None
Target = Literal["token", "topic", "condition"]
"""What a device's token names. It is never guessed from the token's text, since then whoever
registers a token could have a push sent to a whole topic."""


class Page(Struct, omit_defaults=True):
    """Audience rows as they were read, by lower-case column name."""

    columns: dict[str, list[Any]]
    faults: dict[int, str] = {}
    """Rows that the reader could not make sense of, by position."""
    read_ms: int = 0
    """When a query's page was read. A file or a list has 0."""

    def __len__(self) -> int:
        return len(self.columns["id"])

    def cut(self, start: int, stop: int) -> "Page":
        return Page(
            {name: cells[start:stop] for name, cells in self.columns.items()},
            {at - start: fault for at, fault in self.faults.items() if start <= at < stop},
        )


class Devices(Struct, omit_defaults=True):
    """Some devices, as columns. Any column but `ids` is empty if it is unknown or not kept."""

    ids: list[Cell]
    user_ids: list[Cell] = []
    digests: bytes = b""
    tokens: list[str] = []
    registered_at: list[Cell] = []
    others: dict[str, list[Any]] = {}
    """The audience's further columns, for templates and stages."""
    spellings: list[str | None] = []
    """Each token as the audience has it, where that differs from `tokens`."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def push_numbers(self) -> list[int]:
        """The urgent push that each device belongs to, as a key of `Job.pushes`."""
        return self.others[PUSH_COLUMN]

    def size(self) -> int:
        """About how many bytes they take in memory."""
        return len(msgpack.encode(self)) + CELL_BYTES * len(self) * (4 + len(self.others))

    def columns(self, platform: str | None) -> dict[str, list[Any]]:
        """Their columns by name, as the audience gave them."""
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
        return self._select(lambda cells: picked(cells, positions))

    def without(self, positions: Iterable[int]) -> "Devices":
        if not (dropped := list(positions)):
            return self
        is_kept = [True] * len(self)
        for position in dropped:
            is_kept[position] = False
        return self._select(lambda cells: list(compress(cells, is_kept)))

    def _select(self, choose: Callable[[Sequence[Any]], list[Any]]) -> "Devices":
        return Devices(
            choose(self.ids),
            choose(self.user_ids),
            array("Q", choose(array("Q", self.digests))).tobytes(),
            choose(self.tokens),
            choose(self.registered_at),
            {name: choose(cells) for name, cells in self.others.items()},
            choose(self.spellings),
        )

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
    """What a push needs beyond any other if it came through gorush's API."""

    notif_id: str = ""
    text: str = ""
    waiter: str = ""
    """The name of an HTTP request that waits for the outcomes, if one does."""
    has_hook: bool = False
    target: Target = "token"
    spellings: dict[str, str] = {}
    """Each token as the caller wrote it, where that differs from our spelling."""


class UrgentMessage(Struct, array_like=True):
    """What an urgent push has in place of a plan."""

    message: bytes
    """The message as JSON, since its numbers may not fit MessagePack."""
    collapse_id: str
    ends_ms: int
    gorush: GorushMeta | None = None
    category: str | None = None
    """A push without one, such as a login code, is bound by no opt-out, cap or quiet hours."""

    @property
    def target(self) -> Target:
        return self.gorush.target if self.gorush else "token"

    @property
    def is_awaited(self) -> bool:
        """Whether a caller holds its HTTP request open until the outcomes are known."""
        return bool(self.gorush and self.gorush.waiter)


class Job(Struct, omit_defaults=True):
    """Up to `batch_size` devices of one lane, which share a history."""

    devices: Devices
    attempts: int = 0
    reason: str | None = None
    """Why they wait: what the provider last said of them, or the stage that deferred them."""
    troubled_at: int | None = None
    """When they were caught in what looked like an outage."""
    refused_in_round: int | None = None
    """The run's round in which they were refused, if their lane was still proving its settings."""
    read_ms: int = 0
    """When their rows were read, if their run rechecks its audience."""
    pushes: dict[int, UrgentMessage] = {}
    """The messages of urgent devices, by `Devices.push_numbers`."""
    variant: str | None = None
    """Their arm, if their run is an experiment."""
    after_test: bool = False
    """Whether they are outside the test, and get its winner."""

    def with_devices(self, devices: Devices, **history: Any) -> "Job":
        """A job for some of these devices, which carries only their own urgent messages."""
        pushes = {n: self.pushes[n] for n in devices.push_numbers} if self.pushes else {}
        return replace(self, devices=devices, pushes=pushes, **history)


class Ending(Struct, omit_defaults=True):
    """Devices that ended the same way."""

    platform: str | None
    outcome: Outcome
    devices: Devices
    reason: str | None = None
    attempts: int = 0
    variant: str | None = None
    """As in `Job`, like the next."""
    after_test: bool = False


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
    """A set of digests, packed into buckets. Python's own would take 800 MB for ten million."""

    def __init__(self) -> None:
        self._buckets: dict[bytes, bytearray] = defaultdict(bytearray)

    def __contains__(self, digest: bytes) -> bool:
        # `in` would first try the digest as a number, which takes several times as long.
        return self._buckets[digest[:2]].find(digest) >= 0

    def add(self, digest: bytes) -> None:
        self._buckets[digest[:2]] += digest


def are_all(column: Sequence[Any], shape: object) -> bool:
    """Whether a column has the given type. This is several times faster than a Python loop."""
    try:
        convert(column, shape)
    except ValidationError:
        return False
    return True


def picked(column: Sequence[Any], positions: Sequence[int]) -> list[Any]:
    if not column:
        return []
    if len(positions) < 2:  # For these, `itemgetter` would give no tuple.
        return [column[position] for position in positions]
    return list(itemgetter(*positions)(column))  # This is faster than the loop.


def split_digests(packed: bytes) -> list[bytes]:
    return [packed[at : at + DIGEST_BYTES] for at in range(0, len(packed), DIGEST_BYTES)]


def digest_tokens(provider: str, tokens: Iterable[str]) -> list[bytes]:
    """Hash each token. The provider is the seed, so a row of the wrong platform hides none."""
    seed = xxh3_64_intdigest(provider.encode())
    return list(map(xxh3_64_digest, map(str.encode, tokens), repeat(seed)))
