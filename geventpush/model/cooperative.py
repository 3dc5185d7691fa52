"""Lets long computations share the gevent loop, and lets greenlets share their results.

Both work in threads and in programs without gevent too, since they use only `time.sleep` and
`threading.Lock`, which the daemon has patched.
"""

import random
import threading
import time
from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Keys = TypeVarTuple("Keys")


class TimeSlicer:
    """Times the turns of long computations.

    Twenty computations that share one block the loop no longer than a single one does.
    """

    def __init__(self, turn_s: float, rest_s: float) -> None:
        self._turn_s, self._rest_s = turn_s, rest_s
        self._turn_ends = 0.0
        self._rest_ends = 0.0

    def give_way(self) -> None:
        """Call this between steps. Once the turn is used up, the rest of the daemon runs."""
        if time.monotonic() < self._turn_ends:
            return
        self._rest_ends = time.monotonic() + self._rest_s
        while time.monotonic() < self._rest_ends:
            # The random part decides who goes next, so that nobody waits for long.
            time.sleep(self._rest_s * (1 + random.random()))
        self._turn_ends = time.monotonic() + self._turn_s


give_way = TimeSlicer(turn_s=0.003, rest_s=0.0005).give_way


def computed_once(size: int) -> Callable[[Callable[[*Keys], T]], Callable[[*Keys], T]]:
    """Like `lru_cache`, but callers that come during the computation wait for its result."""

    def decorate(compute: Callable[[*Keys], T]) -> Callable[[*Keys], T]:
        @lru_cache(size)
        def slot(_: Hashable) -> tuple[threading.Lock, list[T]]:
            return threading.Lock(), []

        @wraps(compute)
        def cached(*keys: *Keys) -> T:
            lock, result = slot(keys)
            if not result:
                with lock:  # It is held for one computation, which does no I/O.
                    if not result:
                        result.append(compute(*keys))
            return result[0]

        return cached

    return decorate
