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


class CredentialError(Exception):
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
        """Raises CredentialError. The wait for the lock is bounded by the deadline of `_obtain`."""
        with self._lock:
            if self._token is not None and self.is_current(self._token):
                return self._token
            if self._failure and time.monotonic() < self._failure[0]:
                raise CredentialError(self._failure[1])
            try:
                token, self._good_until = self._obtain(self._token if self._rejected else None)
            except CredentialError as error:
                self._failure = (time.monotonic() + _FAILURE_LASTS_S, error.verdict)
                raise
            self._token, self._rejected = token, False
            return token

    def is_current(self, token: str) -> bool:
        return token == self._token and not self._rejected and clock.now() < self._good_until

    def reject(self, token: str) -> None:
        """The provider refused it. Does nothing if another greenlet has already replaced it."""
        if token == self._token:
            self._rejected = True

    @abstractmethod
    def _obtain(self, rejected: str | None) -> tuple[str, float]:
        """A token, and the epoch second at which to renew it."""
