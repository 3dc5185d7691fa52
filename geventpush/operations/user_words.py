"""Says in plain words why a user's push waits, how it ended, or why there is none."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from geventpush.model.devices import Job
from geventpush.model.experiment import CONTROL
from geventpush.model.outcome import Outcome
from geventpush.model.run import RETRY_MARK, Plan
from geventpush.model.status import RunStatus, State
from geventpush.model.timestamps import epoch_ms, utc, utc_of_iso
from geventpush.operations.keyed_pushes import ShownPush
from geventpush.operations.user_facts import UserReport
from geventpush.pipeline.caps import CAPPED
from geventpush.pipeline.dedupe import DUPLICATE, RECENTLY_REFUSED, RETIRED
from geventpush.pipeline.opt_outs import OPTED_OUT
from geventpush.pipeline.quiet_hours import QUIET_HOURS
from geventpush.pipeline.recheck import LEFT_AUDIENCE
from geventpush.store.contents import Slot

_SKIPS = {
    OPTED_OUT: "They had opted out.",
    CAPPED: "They were capped: the category's cap was used up.",
    CONTROL: "They are in the campaign's control group, which gets nothing.",
    DUPLICATE: "Another row of the audience had the same token, and stood for this one.",
    RETIRED: "The token is dead: its provider had called it gone.",
    RECENTLY_REFUSED: "Its provider had recently refused the token.",
    LEFT_AUDIENCE: "They had left the audience by the time that it was due.",
    "no devices": "They had no device.",
    "no such provider": "The app has no provider for the device's platform.",
}
_OUTCOMES = {
    Outcome.ACCEPTED: "The provider accepted it. Whether it is shown is up to the device.",
    Outcome.DEAD: "The token is dead, as when the app has been removed",
    Outcome.FAILED: "It failed",
    Outcome.SKIPPED: "It was skipped",
    Outcome.EXPIRED: "It expired before it could be sent",
    Outcome.CANCELLED: "The run was cancelled before it came to this device",
    Outcome.UNKNOWN: "It may or may not have gone out",
}


class Wait(NamedTuple):
    cause: str
    why: str
    until_ms: int | None = None


_NO_DAEMON = Wait("no daemon", "No daemon is alive to send it.")


def why_ended(outcome: Outcome, reason: str | None, variant: str | None) -> str:
    arm = f" Their variant was `{variant}`." if variant and variant != CONTROL else ""
    if outcome is Outcome.SKIPPED and reason in _SKIPS:
        return _SKIPS[reason] + arm
    return _OUTCOMES[outcome].rstrip(".") + (f" ({reason})." if reason else ".") + arm


def why_unreleased(
    push: ShownPush, urgent: RunStatus | None, now_ms: int, *, has_daemon: bool
) -> Wait:
    """Explain an urgent push that is not a job yet."""
    if (due_ms := epoch_ms(datetime.fromisoformat(push["due_at"]))) > now_ms:
        key = f", under the key `{push['key']}`" if push["key"] else ""
        if push["deferred"]:
            why = f"A push is deferred for their quiet hours, until {utc(due_ms)}{key}."
            return Wait(QUIET_HOURS, why, due_ms)
        return Wait("scheduled", f"A push is scheduled for {utc(due_ms)}{key}.", due_ms)
    if not has_daemon:
        return _NO_DAEMON
    if urgent and not push["devices"] and "database" in urgent.outages:
        return Wait("outage", urgent.outages["database"])
    return Wait("not yet read", "The push is due, and no daemon has taken it yet.")


def why_unread(status: RunStatus, plan: Plan, *, has_daemon: bool) -> Wait:
    """Explain a row of an audience that the run has not read so far."""
    if stop := _why_stopped(status):
        return stop
    if status.state is State.SCHEDULED and status.due_ms > status.read_ms:
        what = "Its next run is" if status.is_cron else "It is"
        local = ", by each device's own clock" if plan.timing and plan.timing.local else ""
        return Wait(
            "scheduled", f"{what} scheduled for {utc(status.due_ms)}{local}.", status.due_ms
        )
    if not has_daemon:
        return _NO_DAEMON
    trouble = status.outages.get("database", "")
    return Wait("not yet read", f"The run has not yet read their row. {trouble}".strip())


def why_queued(status: RunStatus, job: Job, slot: Slot, *, has_daemon: bool) -> Wait:
    """Explain a device that is in a job."""
    if stop := _why_stopped(status, slot.provider):
        return stop
    if slot.awaits == "canary":
        return Wait("canary", "They are not in the canary, so it waits until the run is resumed.")
    if slot.awaits == "winner" and not status.winner:
        when = f"at {utc(status.winner_due_ms)}" if status.winner_due_ms else "after the test"
        why = f"They are not in the test, so it waits for the winner, which is chosen {when}."
        return Wait("winner", why, status.winner_due_ms)
    if slot.due_ms and slot.due_ms > status.read_ms:
        return _why_later(job, slot.due_ms, slot.ends_ms)
    if not has_daemon:
        return _NO_DAEMON
    if slot.due_ms is None:
        return Wait("in flight", "A daemon is sending it now.")
    for name in (slot.provider, "database", "settings"):
        if name in status.outages:
            return Wait("outage", f"The run waits for {name}. {status.outages[name]}")
    return Wait("queued", "It is queued, and waits for its turn under the rates.")


def _why_stopped(status: RunStatus, provider: str = "") -> Wait | None:
    if status.state is State.CANCELLED:
        return Wait("cancelled", "The run is cancelled, so it will not be sent.")
    if provider in status.holds:
        return Wait(
            "held", f"{provider} is held until someone resumes it. {status.holds[provider]}"
        )
    if status.state is State.PAUSED:
        return Wait("paused", f"The run is paused. {status.reason or ''}".strip())
    return None


def _why_later(job: Job, due_ms: int, ends_ms: int) -> Wait:
    at = utc(due_ms)
    if job.reason == QUIET_HOURS:
        wait = Wait(QUIET_HOURS, f"It is deferred for their quiet hours, until {at}.", due_ms)
    elif job.reason:
        wait = Wait("retry", f"It will be tried again at {at} ({job.reason}).", due_ms)
    else:
        wait = Wait("wave", f"It waits for the wave of their time zone, at {at}.", due_ms)
    if due_ms >= ends_ms:
        why = f"It waits ({job.reason or 'for its time'}), and will expire unsent at {at}."
        return wait._replace(why=why)
    return wait


def why_missed(status: RunStatus, plan: Plan, *, is_erased: bool) -> str:
    if is_erased:
        return "It has no row of theirs, or their erasure has blanked it."
    if plan.columns and "user_id" not in plan.columns:
        return "Its audience has no `user_id`, and none of their known tokens."
    if RETRY_MARK in status.id:
        return "It retries only devices that failed, and has none of theirs."
    return f"They {'were' if status.is_over else 'are'} not in its audience."


def summarise(report: UserReport) -> list[str]:
    """The short answer: what stops pushes to the user now, what waits, and what happened last."""
    lines = list(_obstacles(report))
    lines += dict.fromkeys(f"`{each.run}` is pending. {each.why}" for each in report.waiting[:3])
    for push in report.rejected[:1]:
        if not report.results or push.time > report.results[0].time:
            lines.append(f"The latest urgent push that names them was rejected. {push.reason}")
    if report.results:
        last = report.results[0]
        lines.append(f"Their latest result is from `{last.run}`. {last.why}")
    elif not (report.waiting or report.rejected or report.erased_in):
        runs = len(report.not_in_audience)
        lines.append(
            "They are not in the audience of any run that was searched, and no urgent push for"
            " them is on record."
            if runs
            else "No run or urgent push for them is on record."
        )
    return lines


def _obstacles(report: UserReport) -> Iterator[str]:
    def in_app(app: str) -> str:
        return f" in {app}" if len(report.apps) > 1 else ""

    for app in report.erased_in:
        yield f"They were erased{in_app(app)}, so their results are blank."
    dead = {each.token for each in report.dead_tokens}
    is_token = any(each.user_id is None for each in report.results)
    if report.devices == [] and not (dead or is_token):
        yield "They have no device: the [users] query gives no row for them."
    elif report.devices and all(d.token in dead or not d.is_valid for d in report.devices):
        yield "They have no device that can be reached: every token is dead or invalid."
    elif dead:
        yield f"Campaigns skip {len(dead)} of their tokens as dead."
    for each in report.opt_outs:
        what = f"`{each.category}`" if each.category else "all campaigns and categories"
        end = f" until {utc_of_iso(each.until)}" if each.until else ""
        yield f"They have opted out of {what}{in_app(each.app)}{end}."
    full = sorted((each for each in report.caps if each.room_at), key=lambda cap: cap.room_at or "")
    for cap in {(each.app, each.category): each for each in full}.values():
        yield (
            f"They are capped in `{cap.category}`{in_app(cap.app)} by {cap.cap}, and have room"
            f" again at {utc_of_iso(cap.room_at or '')}."
        )
