"""Adjusts a slice's verdicts in the light of each other, before the judge places its devices."""

from dataclasses import replace
from math import inf

from geventpush.model.outcome import Action, Verdicts

MAX_DELAYS = 4
"""Each different delay becomes a job of its own."""
_CLOSE_ENOUGH = 1.25


def with_few_delays(verdicts: Verdicts) -> Verdicts:
    """Round each `Retry-After` up to another of the slice, so that at most MAX_DELAYS are left."""
    asked = {each.retry_after_s for each in verdicts.values() if each.retry_after_s is not None}
    if len(asked) < 2:
        return verdicts
    longest_first, stretch = sorted(asked, reverse=True), _CLOSE_ENOUGH
    while len(set((rounded := _round_up(longest_first, stretch)).values())) > MAX_DELAYS:
        stretch *= _CLOSE_ENOUGH
    return {
        at: each
        if each.retry_after_s is None
        else replace(each, retry_after_s=rounded[each.retry_after_s])
        for at, each in verdicts.items()
    }


def _round_up(longest_first: list[float], stretch: float) -> dict[float, float]:
    """Map each delay to the longest one that is at most `stretch` times as long, plus a second."""
    rounded, bucket = {}, inf
    for delay in longest_first:
        if bucket > delay * stretch + 1:
            bucket = delay
        rounded[delay] = bucket
    return rounded


def escalated(verdicts: Verdicts, action: Action) -> Verdicts:
    """Give `action` to the verdicts that name it as their `if_common`."""
    return {
        at: replace(each, action=action) if each.if_common is action else each
        for at, each in verdicts.items()
    }
