"""Who a device belongs to. A user is a `user_id`; a row without one is a user of its own.

Redis knows users only by a 64-bit digest, so an opt-out can outlive the erasure of everything else.
"""

import re
import uuid
from collections import defaultdict
from collections.abc import Iterable
from itertools import repeat
from typing import Annotated, Any

from msgspec import Meta
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from geventpush.model.cooperative import give_way
from geventpush.model.devices import Cell, Devices, are_all, split_digests

_SEED = 0x7573657273
"""Part of the stored format: with another seed, every opt-out would be lost."""
UUID = re.compile(r"[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}")
_UUID_LENGTH = 36
_FLAGS = 2**25
_FLAGS_A_TURN = 2**18
_SMALL_NUMBERS = list[Annotated[int, Meta(ge=0, lt=_FLAGS)]]
_LARGE_NUMBERS = list[Annotated[int, Meta(ge=_FLAGS)]]
_DIGITS = re.compile(r"0|[1-9][0-9]{0,8}")
_BARE_UUID = re.compile(r"[0-9A-Fa-f]{32}")


def user_name(cell: Cell) -> str:
    """The one spelling of a user id, so that 42 and "42" are one user. Empty if there is none."""
    text = "" if cell is None else str(cell).strip()
    return text.lower() if len(text) == _UUID_LENGTH and UUID.fullmatch(text) else text


def spellings_of_user(name: str) -> list[str]:
    """Every way in which a table may write that user's id. Only a UUID has several."""
    if not _BARE_UUID.fullmatch(bare := _digested(name).decode()):
        return [name]
    hyphenated = str(uuid.UUID(bare))
    return list(dict.fromkeys([name, hyphenated, hyphenated.upper(), bare, bare.upper()]))


def digest_user(user: Cell) -> bytes:
    return xxh3_64_digest(_digested(user), _SEED)


def _digested(cell: Cell) -> bytes:
    """What a user's digest is made of. A UUID loses its hyphens, which a binary column lacks."""
    text = "" if cell is None else str(cell).strip()
    if len(text) in (32, _UUID_LENGTH) and _BARE_UUID.fullmatch(bare := text.replace("-", "")):
        text = bare.lower()
    return text.encode(errors="replace")


def digest_users(devices: Devices) -> bytes:
    """The packed digest of each device's user. A device without a `user_id` goes by its token."""
    return b"".join(map(xxh3_64_digest, _digested_users(devices), repeat(_SEED)))


def draw_users(devices: Devices, seed: int) -> Iterable[int]:
    """A number below 2**64 for each device's user, evenly spread. Seeds give unrelated ones."""
    return map(xxh3_64_intdigest, _digested_users(devices), repeat(seed))


def _digested_users(devices: Devices) -> Iterable[bytes]:
    names: Iterable[bytes]
    if not devices.user_ids:
        may_be_uuids = min(map(len, devices.tokens), default=0) <= _UUID_LENGTH
        names = map(_digested if may_be_uuids else str.encode, devices.tokens)
    elif are_all(devices.user_ids, list[int]):
        names = map(b"%d".__mod__, devices.user_ids)
    else:
        rows = zip(map(_digested, devices.user_ids), devices.tokens, strict=True)
        names = (name or _digested(token) for name, token in rows)
    return names


class UserCount:
    """Counts distinct users exactly.

    A small whole number, which is the usual id, sets a flag at that position. Any other user takes
    ten times as long, and 8 bytes for each device. If no user is in two groups, they can be counted
    by group too, from 1 to 255.
    """

    def __init__(self) -> None:
        self._flags = bytearray()
        self._buckets: dict[int, dict[int, bytearray]] = defaultdict(lambda: defaultdict(bytearray))

    def add(self, devices: Devices, group: int = 1) -> None:
        """Count their users. The ledger keeps few tokens, so a token's digest stands in for it."""
        numbers: list[Any] = devices.user_ids
        digests = [] if numbers else split_digests(devices.digests)
        if numbers and are_all(numbers, _LARGE_NUMBERS):
            numbers, digests = [], split_digests(digest_users(devices))
        elif not are_all(numbers, _SMALL_NUMBERS):
            numbers = []
            for at, name in enumerate(map(user_name, devices.user_ids)):
                if _DIGITS.fullmatch(name) and int(name) < _FLAGS:
                    numbers.append(int(name))
                elif digest := digest_user(name) if name else devices.digest(at):
                    digests.append(digest)
        self._flags += bytes(max(max(numbers, default=0) + 1 - len(self._flags), 0))
        flags, buckets = self._flags, self._buckets[group]
        for number in numbers:
            flags[number] = group
        for digest in digests:
            buckets[digest[0]] += digest

    def __int__(self) -> int:
        return sum(map(self.in_group, list(self._buckets)))

    def in_group(self, group: int) -> int:
        count = self._flags.count(group)
        for bucket in self._buckets[group].values():
            count += len(_as_set(bucket))
            give_way()
        return count

    def count_not_in(self, other: "UserCount") -> int:
        """How many of these users the other count lacks. Both must have only the first group."""
        count = 0
        for at in range(0, len(self._flags), _FLAGS_A_TURN):
            count += (self._flags_as_bits(at) & ~other._flags_as_bits(at)).bit_count()
            give_way()
        for first, bucket in self._buckets[1].items():
            count += len(_as_set(bucket) - _as_set(other._buckets[1][first]))
            give_way()
        return count

    def _flags_as_bits(self, start: int) -> int:
        return int.from_bytes(self._flags[start : start + _FLAGS_A_TURN], "little")


def _as_set(bucket: bytearray) -> set[int]:
    return set(memoryview(bucket).cast("Q"))
