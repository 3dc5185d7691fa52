"""The time by Redis's clock, for the signatures and expiry dates that providers see.

A daemon's heartbeat sets it, so that a host whose own clock is off does no harm.
"""

import time

WARN_AT_SKEW_S = 5


class _Clock:
    def __init__(self) -> None:
        self._start: float | None = None

    def now(self) -> float:
        """Return seconds since the epoch. Until `set` is called, this is the host's own time."""
        return time.time() if self._start is None else self._start + time.monotonic()

    def set(self, now_ms: int) -> None:
        self._start = now_ms / 1000 - time.monotonic()


clock = _Clock()


def describe_skew(redis_now_s: float) -> str | None:
    """Return a warning if this host's clock is far from Redis's, else None."""
    ahead_s = time.time() - redis_now_s
    if abs(ahead_s) < WARN_AT_SKEW_S:
        return None
    return (
        f"This host's clock is {abs(ahead_s):,.0f} s {'ahead of' if ahead_s > 0 else 'behind'}"
        " Redis's. Schedules and signatures go by Redis's, so make sure that it is the right one."
    )
