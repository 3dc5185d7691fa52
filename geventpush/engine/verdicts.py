"""Adjusts a slice's verdicts in the light of each other, before the judge places its devices."""

from dataclasses import replace
from math import inf

from geventpush.model.devices import Job
from geventpush.model.outcome import Action, Verdicts
from geventpush.model.slices import Lease

HOLD_AFTER_REFUSALS = 100
REFUSALS_PER_ACCEPTANCE = 20
"""With more than this, the few accepted are likely the developers' own phones."""
MAX_DELAYS = 4
"""Each different delay becomes a job of its own."""
_CLOSE_ENOUGH = 1.25
_SEVERAL_DEVICES = 3
_MANY_DEVICES = 10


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


def escalated(verdicts: Verdicts, lease: Lease, job: Job) -> Verdicts:
    """Give verdicts their `if_common` action, where so many share it that it is the provider's."""
    actions = []
    refused = sum(each.if_common is Action.HOLD for each in verdicts.values())
    accepted = len(job.devices) - len(verdicts)
    if refused >= HOLD_AFTER_REFUSALS and refused > accepted * REFUSALS_PER_ACCEPTANCE:
        actions.append(Action.HOLD)
    if _is_over_projects_quota(verdicts, lease, job):
        actions.append(Action.THROTTLE)
    return verdicts | {
        at: replace(each, action=action)
        for action in actions
        for at, each in verdicts.items()
        if each.if_common is action
    }


def _is_over_projects_quota(verdicts: Verdicts, lease: Lease, job: Job) -> bool:
    tokens = job.devices.tokens
    delayed = [tokens[at] for at, each in verdicts.items() if each.if_common is Action.THROTTLE]
    if not delayed or job.attempts:  # a retry gathers the devices that were over their own quota
        return False
    share, devices = len(delayed) / len(tokens), len(set(delayed))
    if share > 0.5:
        return devices >= _SEVERAL_DEVICES or bool(lease.provider_failures)
    return share >= 0.1 and devices >= _MANY_DEVICES
