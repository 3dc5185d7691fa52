"""Keeps the stages' word on a slice fresh, so that an opt-out holds within a second."""

import math
import time
from collections.abc import Callable
from typing import Self

import gevent

from geventpush.engine.guard import surviving
from geventpush.engine.heartbeat import PERMIT_S

_CONFIRM_EVERY_S = 0.3


class Clearance:
    """Leave from the stages to start a slice's requests. It lapses unless it is confirmed.

    Enter it before the stages run. Most slices are over before the first confirmation is due. Once
    it has lapsed, the unsent devices are handed back, and pass through the stages again.
    """

    def __init__(self, still_holds: Callable[[], bool]) -> None:
        self._still_holds = still_holds
        self._began = time.monotonic()
        self._until = self._began + PERMIT_S
        self._deadline = math.inf
        self._is_over = False

    def __enter__(self) -> Self:
        self._confirmer = gevent.spawn_later(_CONFIRM_EVERY_S, self._keep_confirming)
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        if not self._confirmer:  # It has not begun. One that has may be in the middle of a call.
            self._confirmer.kill(block=False)

    def limit_to(self, seconds: float) -> None:
        """Let it last no longer than this from its beginning, however often it is confirmed."""
        self._deadline = min(self._deadline, self._began + seconds)

    def limit_to_another(self, seconds: float) -> None:
        """Like `limit_to`, but counted from now."""
        self._deadline = min(self._deadline, time.monotonic() + seconds)

    def is_valid(self) -> bool:
        return time.monotonic() < min(self._until, self._deadline)

    def _keep_confirming(self) -> None:
        with surviving("clearance"):
            while not self._is_over:
                asked_at = time.monotonic()
                if not self._still_holds():
                    self._until = 0
                    return
                self._until = asked_at + PERMIT_S
                gevent.sleep(_CONFIRM_EVERY_S)
