"""Keeps HTTP requests from starving the senders, which share their gevent loop and core."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

import gevent
from gevent.lock import Semaphore
from gevent.threadpool import ThreadPool

T = TypeVar("T")

TURN_S = 0.004
"""How long all requests together may keep the loop."""
YIELD_S = 3 * TURN_S
"""How long the rest of the daemon may then keep the loop, if it has work."""
_IDLE_ROUND_S = 0.0002
HEAVY_BYTES = 32 * 2**10
_ONE_ROUND_S = 1e-6  # sleep(0) may return before the loop has polled the sockets.
_GIL_TURN_S = 0.0005


class Pacer:
    def __init__(self) -> None:
        self._turn_ends = 0.0
        self._next_turn = Semaphore()
        self._heavy_allowed_at = 0.0
        self._heavy = Semaphore()
        self._thread = ThreadPool(1)

    def take_turn(self) -> None:
        """Wait if the requests have used up their turn. Call it whenever a request wakes.

        `max_connections` bounds the wait.
        """
        if time.monotonic() < self._turn_ends:
            return
        with self._next_turn:
            if time.monotonic() > self._turn_ends:
                _give_way()
                self._turn_ends = time.monotonic() + TURN_S

    def compute(self, size: int, work: Callable[[], T]) -> T:
        """Run `work`, which does no I/O, for a body of `size` bytes.

        For a large body it runs on a thread, so that the loop keeps turning. That thread then rests
        for as long as it worked.
        """
        if size < HEAVY_BYTES:
            return work()
        with self._heavy:
            gevent.sleep(max(self._heavy_allowed_at - time.monotonic(), 0))
            began = time.monotonic()
            result: T | Exception = self._thread.apply(_run_on_thread, (work,))
            self._heavy_allowed_at = 2 * time.monotonic() - began
        if isinstance(result, Exception):
            raise result
        return result


def _give_way() -> None:
    """Let other greenlets run, until the loop is idle or `YIELD_S` has passed."""
    began = now = time.monotonic()
    while now - began < YIELD_S:
        gevent.sleep(_ONE_ROUND_S)
        last, now = now, time.monotonic()
        if now - last < _IDLE_ROUND_S:
            return


def _run_on_thread(work: Callable[[], T]) -> T | Exception:
    """Return the result of `work`, or its error."""
    usual = sys.getswitchinterval()
    # The loop waits this long for the GIL after each of its system calls.
    sys.setswitchinterval(_GIL_TURN_S)
    try:
        return work()
    except Exception as error:  # noqa: BLE001 (the pool would print it)
        return error
    finally:
        sys.setswitchinterval(usual)
