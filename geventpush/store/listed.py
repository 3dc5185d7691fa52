"""Reads and replaces the entries of `push_list` that no daemon has applied yet.

A push moves from the end of the list to its head, then to the intake, and then to the waiting
pushes or to jobs. A search that goes the same way never misses it.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from geventpush.errors import InputError
from geventpush.model.urgent import Cancel, CheckedPush, parse_entry, unpack_checked
from geventpush.store.shard import Shard, new_token

_ENTRIES_AT_ONCE = 200


class Listed(NamedTuple):
    number: int
    text: bytes

    def read(self) -> CheckedPush | Cancel | None:
        """Return what the entry says, or None if it is malformed or was dropped."""
        with suppress(InputError, msgspec.DecodeError, UnicodeError):
            read = unpack_checked(self.text) or parse_entry(self.text)
            return read if isinstance(read, CheckedPush | Cancel) else CheckedPush(read)
        return None


def entries(shard: Shard, words: Sequence[str] | None = None) -> Iterator[Listed]:
    """Yield the entries, newest first. With `words`, only those that have one or a JSON escape."""
    args = {"before": None, "most": _ENTRIES_AT_ONCE, "words": words and [*words, "\\"]}
    while args["before"] != -1:
        args["before"], *found = shard.script("read_listed", args)
        yield from map(Listed, found[-2::-2], found[::-2])


def replace(shard: Shard, entry: Listed, text: bytes) -> bool:
    """Put `text` in the entry's place. Return False if a daemon has applied the entry by now."""
    args = {"number": entry.number, "token": (token := new_token())}
    blobs, marker = [entry.text, text], shard.keys.pushed(token)
    return bool(shard.script("replace_listed", args, blobs=blobs, more_keys=[marker]))
