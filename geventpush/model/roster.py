"""Counts the users of one arm, each once however many devices and conversions they have."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from geventpush.model.cooperative import give_way
from geventpush.model.devices import Cell, Devices
from geventpush.model.erasure import identities
from geventpush.model.users import digest_user

_BUCKET_SHIFT = 54
"""The top ten bits of a user's number choose their bucket."""


def user_numbers(user_ids: Iterable[Cell]) -> "array[int]":
    """The numbers by which a roster knows those users."""
    return array("Q", b"".join(map(digest_user, user_ids)))


class _Buckets(defaultdict[int, "array[int]"]):
    """Users' numbers, with repeats, in 8 bytes each. A set would take ten times as much."""

    def __init__(self) -> None:
        super().__init__(partial(array, "Q"))

    def add(self, devices: Devices) -> None:
        for user in array("Q", identities(devices)):
            self[user >> _BUCKET_SHIFT].append(user)


class Roster:
    """Add the arm's devices, then `close` it, and then add conversions."""

    def __init__(self) -> None:
        self.users = self.reached = self.opened = 0
        self.value = 0.0
        self._reached, self._unreached, self._opened = _Buckets(), _Buckets(), _Buckets()
        self._sorted = array("Q")
        self._has_converted = bytearray()

    def add(self, devices: Devices, *, is_reached: bool = False) -> None:
        (self._reached if is_reached else self._unreached).add(devices)

    def add_opened(self, devices: Devices) -> None:
        self._opened.add(devices)

    def close(self) -> None:
        for bucket in sorted({*self._reached, *self._unreached}):
            reached = set(self._reached.pop(bucket, ()))
            self.reached += len(reached)
            self.opened += len(set(self._opened.pop(bucket, ())))
            self._sorted.extend(sorted(reached.union(self._unreached.pop(bucket, ()))))
            give_way()
        self.users = len(self._sorted)
        self._has_converted = bytearray(self.users)

    def add_conversion(self, user: int, value: float) -> bool:
        """Count it, or return False if the user is not in this arm."""
        at = bisect_left(self._sorted, user)
        if at == self.users or self._sorted[at] != user:
            return False
        self._has_converted[at] = 1
        self.value += value
        return True

    @property
    def converted(self) -> int:
        return self._has_converted.count(1)
