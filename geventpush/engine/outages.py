"""Tells a provider's outage from the trouble of some devices.

See "Back-off" in docs/run-state.md.
"""

from geventpush.engine.retry_policy import jittered
from geventpush.engine.verdicts import NOT_SENT, TROUBLE, SliceVerdicts
from geventpush.model.outcome import Action
from geventpush.model.slices import Backoff

MAX_BACKOFF_S = 30
SURELY_AN_OUTAGE = 100
"""So many failed requests in one slice are an outage, whatever the history of their devices."""
_TAIL = 10
_SEVERAL_DEVICES = 3
_MANY_DEVICES = 10


def backoff_for(verdicts: SliceVerdicts, devices_per_request: int) -> Backoff | None:
    """How long the whole provider should wait, if it should. That costs no device an attempt."""
    cause = verdicts.commonest(Action.THROTTLE) or verdicts.commonest(Action.UNREACHABLE)
    if not cause and _is_outage(verdicts, devices_per_request):
        cause = verdicts.commonest(*TROUBLE)
    if not cause:
        return None
    usual_s = jittered(min(2.0 ** min(verdicts.lease.provider_failures, 10), MAX_BACKOFF_S))
    delay_ms = round((cause.retry_after_s or usual_s) * 1000)
    reason = f"{cause.reason}: {cause.detail}" if cause.detail else cause.reason
    return Backoff(delay_ms, reason, restart_ramp=cause.action is Action.THROTTLE)


def is_over_project_quota(verdicts: SliceVerdicts) -> bool:
    """Whether so many devices are told to slow down that the quota must be the whole project's."""
    delayed = [
        verdicts.job.devices.tokens[at] for at in verdicts.positions_that_may(Action.THROTTLE)
    ]
    if not delayed or verdicts.job.attempts:  # A retry gathers devices that were over their own.
        return False
    share, devices = len(delayed) / verdicts.size, len(set(delayed))
    if share > 0.5:
        return devices >= _SEVERAL_DEVICES or bool(verdicts.lease.provider_failures)
    return share >= 0.1 and devices >= _MANY_DEVICES


def have_others_passed(verdicts: SliceVerdicts) -> bool:
    """Whether the provider has answered others since these devices last met trouble.

    If so, the trouble is likely their own.
    """
    troubled_at = verdicts.job.troubled_at
    return troubled_at is not None and troubled_at < verdicts.lease.provider_ok_at


def needs_second_look(verdicts: SliceVerdicts) -> bool:
    """Whether these are a few urgent devices on their first try, which cannot show an outage.

    Otherwise one urgent push that fails once would back every campaign off.
    """
    is_first_try = not verdicts.job.attempts and verdicts.job.troubled_at is None
    return verdicts.lease.is_urgent and is_first_try and verdicts.size < _TAIL


def _is_outage(verdicts: SliceVerdicts, devices_per_request: int) -> bool:
    troubled = verdicts.count(*TROUBLE)
    is_most = 2 * troubled > verdicts.size - verdicts.count(*NOT_SENT)
    is_sure = is_most and troubled >= SURELY_AN_OUTAGE * devices_per_request
    if verdicts.lease.provider_failures or is_sure:
        return is_most
    if verdicts.job.attempts or have_others_passed(verdicts) or needs_second_look(verdicts):
        return False
    # An outage that begins in mid-slice shows only in the last requests.
    tail = map(verdicts.by_position.get, range(verdicts.size)[-_TAIL:])
    return is_most or all(verdict and verdict.action in TROUBLE for verdict in tail)
