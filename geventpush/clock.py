"""The time as Redis tells it, for what providers see: signatures and expiry dates.

A daemon's heartbeat sets it, so that a host whose own clock is off does no harm.
"""

import time

SKEW_WORTH_A_WORD_S = 5


class _Clock:
    def __init__(self) -> None:
        self._start: float | None = None

    def now(self) -> float:
        """Seconds since the epoch."""
        return time.time() if self._start is None else self._start + time.monotonic()

    def set(self, now_ms: int) -> None:
        self._start = now_ms / 1000 - time.monotonic()


clock = _Clock()


def describe_skew(redis_now_s: float) -> str | None:
    ahead_s = time.time() - redis_now_s
    if abs(ahead_s) < SKEW_WORTH_A_WORD_S:
        return None
    return (
        f"This host's clock is {abs(ahead_s):,.0f} s {'ahead of' if ahead_s > 0 else 'behind'}"
        " Redis's. Schedules and signatures go by Redis's, so make sure that it is the right one."
    )
