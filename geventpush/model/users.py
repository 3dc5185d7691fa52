"""Who a device belongs to. A user is a `user_id`; a row without one is a user of its own.

Redis knows users only by a 64-bit digest, so an opt-out can outlive the erasure of everything else.
"""

import re
import uuid
from collections import defaultdict
from collections.abc import Iterable
from itertools import repeat

from xxhash import xxh3_64_digest

from geventpush.model.cooperative import give_way
from geventpush.model.devices import Cell, Devices, are_all, split_digests

_SEED = 0x7573657273
"""Part of the stored format: with another seed, every opt-out would be lost."""
UUID = re.compile(r"[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}")
_UUID_LENGTH = 36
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
    names: Iterable[bytes]
    if not devices.user_ids:
        may_be_uuids = min(map(len, devices.tokens), default=0) <= _UUID_LENGTH
        names = map(_digested if may_be_uuids else str.encode, devices.tokens)
    elif are_all(devices.user_ids, list[int]):
        names = map(b"%d".__mod__, devices.user_ids)
    else:
        rows = zip(map(_digested, devices.user_ids), devices.tokens, strict=True)
        names = (name or _digested(token) for name, token in rows)
    return b"".join(map(xxh3_64_digest, names, repeat(_SEED)))


class UserCount:
    """Counts distinct users exactly, in about 8 bytes for each device that it is given."""

    def __init__(self) -> None:
        self._buckets: dict[int, bytearray] = defaultdict(bytearray)

    def add(self, devices: Devices) -> None:
        """Count their users. The ledger keeps few tokens, so a token's digest stands in for it."""
        if not devices.digests:  # These rows have no valid token.
            digests = [digest_user(user) for user in devices.user_ids if user_name(user)]
        elif not devices.user_ids:
            digests = split_digests(devices.digests)
        elif are_all(devices.user_ids, list[int]):
            digests = split_digests(digest_users(devices))
        else:
            rows = enumerate(devices.user_ids)
            digests = [digest_user(u) if user_name(u) else devices.digest(at) for at, u in rows]
        for digest in digests:
            self._buckets[digest[0]] += digest

    def __int__(self) -> int:
        count = 0
        for bucket in self._buckets.values():
            count += len(set(memoryview(bucket).cast("Q")))
            give_way()
        return count
