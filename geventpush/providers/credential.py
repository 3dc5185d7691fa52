"""A bearer token that is renewed once, however many greenlets find it stale."""

import time
from abc import ABC, abstractmethod

from gevent.lock import Semaphore

from geventpush.clock import clock
from geventpush.model.outcome import Verdict

_FAILURE_LASTS_S = 1.0
_RENEW_EARLY_S = 300


def usable_for(life_s: float) -> float:
    """How long to use a granted token before renewing it."""
    return life_s - min(_RENEW_EARLY_S, life_s / 4)


class VerdictError(Exception):
    """Signing in or connecting failed. `verdict` applies to every device that needed it."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict.detail)
        self.verdict = verdict


class Credential(ABC):
    def __init__(self) -> None:
        self._token: str | None = None
        self._good_until = 0.0
        self._rejected = False
        self._failure: tuple[float, Verdict] | None = None
        self._lock = Semaphore()

    def current(self) -> str:
        """Return a valid token, or raise VerdictError. A failure is repeated for a second.

        The deadline of `_obtain` bounds the wait for the lock.
        """
        with self._lock:
            if self._token is not None and self.is_current(self._token):
                return self._token
            if self._failure and time.monotonic() < self._failure[0]:
                raise VerdictError(self._failure[1])
            try:
                token, self._good_until = self._obtain(self._token if self._rejected else None)
            except VerdictError as error:
                self._failure = (time.monotonic() + _FAILURE_LASTS_S, error.verdict)
                raise
            self._token, self._rejected = token, False
            return token

    def is_current(self, token: str) -> bool:
        return token == self._token and not self._rejected and clock.now() < self._good_until

    def reject(self, token: str) -> None:
        """Note that the provider refused a token, unless another greenlet has replaced it since."""
        if token == self._token:
            self._rejected = True

    @abstractmethod
    def _obtain(self, rejected: str | None) -> tuple[str, float]:
        """Return a token other than `rejected`, and the epoch second at which to renew it."""
