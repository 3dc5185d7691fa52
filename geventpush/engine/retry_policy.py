"""How long a device waits before its next attempt."""

import random
from dataclasses import replace
from math import inf

from geventpush.model.outcome import Verdict, Verdicts
from geventpush.model.slices import Lease

MAX_RETRY_DELAY_S = 3600
MAX_DELAYS = 4
"""The most different delays in one slice, since each becomes a job of its own."""
_USUAL_RETRY_DELAY_S = 10
_LAST_TRY_S = 60
_CLOSE_ENOUGH = 1.25


def delay_after(verdict: Verdict, lease: Lease, attempts: int, setting_s: float | None) -> float:
    """The wait in seconds, after `attempts` earlier attempts. `setting_s` is `retry_delay`.

    `Retry-After` wins. Otherwise the delay doubles with each attempt, and without the setting, a
    campaign waits at least as long as the provider's manual advises.
    """
    if verdict.retry_after_s is not None:
        return verdict.retry_after_s
    first_s = _USUAL_RETRY_DELAY_S if setting_s is None else setting_s
    delay_s = jittered(min(first_s * 2**attempts, MAX_RETRY_DELAY_S))
    if setting_s is not None or lease.is_urgent:  # A login code is useless 15 minutes later.
        return delay_s
    advised_s = jittered(verdict.advised_delay_s)
    left_s = (lease.devices_expire_at - lease.claimed_at) / 1000
    if advised_s + _LAST_TRY_S > left_s:  # The devices would expire before their retry.
        advised_s = min(advised_s, left_s / 2)
    return max(delay_s, advised_s)


def jittered(seconds: float) -> float:
    """Add up to a quarter. It never shortens, since Google asks for at least ten seconds."""
    return seconds * random.uniform(1, 1.25)


def with_few_delays(verdicts: Verdicts) -> Verdicts:
    """Round each `Retry-After` up to another of the slice, so that at most MAX_DELAYS are left."""
    asked = {each.retry_after_s for each in verdicts.values() if each.retry_after_s is not None}
    if len(asked) < 2:
        return verdicts
    longest_first, stretch = sorted(asked, reverse=True), _CLOSE_ENOUGH
    while len(set((rounded := _round_up(longest_first, stretch)).values())) > MAX_DELAYS:
        stretch *= _CLOSE_ENOUGH
    return verdicts | {
        at: replace(each, retry_after_s=rounded[each.retry_after_s])
        for at, each in verdicts.items()
        if each.retry_after_s is not None
    }


def _round_up(longest_first: list[float], stretch: float) -> dict[float, float]:
    """Map each delay to the longest one that is at most `stretch` times as long, plus a second."""
    rounded, bucket = {}, inf
    for delay in longest_first:
        if bucket > delay * stretch + 1:
            bucket = delay
        rounded[delay] = bucket
    return rounded
