"""Edits a campaign: changes its messages and its rate, and moves it if it has not started."""

from pathlib import Path

from msgspec.structs import replace

from geventpush.errors import ConflictError, InputError
from geventpush.model.campaign import Campaign, digest_of_part
from geventpush.model.edits import Changes
from geventpush.model.run import RETRY_MARK, Approval, Plan, campaign_of
from geventpush.model.status import RunStatus
from geventpush.model.timestamps import utc
from geventpush.operations import planning
from geventpush.operations.control import live_runs
from geventpush.operations.workspace import Workspace
from geventpush.store import drafts, runs, uploads
from geventpush.store.shard import Shard

_EDIT_TRIES = 5


def edit(
    workspace: Workspace,
    wanted: str,
    app: str | None,
    content: Campaign | Changes,
    folder: Path,
    approved: tuple[Approval, drafts.Change] | None = None,
) -> tuple[list[RunStatus], bool]:
    """Give every waiting device the new message and rate, and the campaign its new schedule.

    Return the runs, and whether anything changed. The edit of the first run also closes the draft
    that is `approved`, and nothing is edited if that draft has changed.
    """
    if content.id not in (None, campaign_of(wanted)):
        raise InputError(
            f"The new content has the id `{content.id}`, not `{wanted}`. Make the two agree.", "id"
        )
    live = live_runs(workspace.find(wanted, app or content.app), "edit")
    shard = workspace.shard(live[0].app)
    if content.app not in (None, shard.app):
        raise _cannot_change("app")
    if isinstance(content, Campaign) and (plan := runs.plan_of(shard, live[0].id)):
        refuse_other_changes(workspace, replace(content, app=shard.app), plan, folder)
    has_changed, (approval, draft) = False, approved or (None, None)
    # Repeat until nothing differs, since a cron run or another edit may come in between.
    for _ in range(_EDIT_TRIES):
        plans = {status.id: runs.plan_of(shard, status.id) for status in live if status.is_live}
        revision = 1 + max((plan.revision for plan in plans.values() if plan), default=0)
        edits = []
        for run, old in plans.items():
            if not old:
                continue
            new = edited(old, content)
            if run == live[0].id:  # The others are runs that its cron has started already.
                new = moved(shard, live[0], new, content)
            if new.fingerprint != old.fingerprint or approval not in (None, old.approval):
                new = replace(new, revision=revision, approval=approval or old.approval)
                if new.has_live_activity and new.variants != old.variants:
                    new = replace(new, state_at_ms=shard.now_ms())
                edits.append((run, old, new))
        if not edits:
            return live, has_changed
        for _, _, new in edits:
            planning.check_message(new)
        for run, old, new in edits:
            entry = workspace.entry("edit")
            has_changed |= runs.edit(shard, run, old, new, entry, None if has_changed else draft)
        live = [s for s in workspace.find(wanted, shard.app) if s.is_live or s.id in plans]
        if not has_changed:
            live_runs(live, "edit")  # This raises if it has ended meanwhile.
    raise ConflictError(f"Someone else keeps editing `{wanted}`. Try again.")


def edited(plan: Plan, content: Campaign | Changes) -> Plan:
    rate = plan.rate if content.rate is None else content.rate.limit
    if plan.experiment is None:
        message = (
            content.applied_to(plan.message) if isinstance(content, Changes) else content.message
        )
        if message.channel != plan.message.channel:
            raise _cannot_change("audience")
        return replace(plan, message=message, rate=rate)
    new = (
        content.applied_to_variants(plan.experiment)
        if isinstance(content, Changes)
        else content.experiment()
    )
    assert new  # The fixed parts of a whole campaign were compared.
    experiment = replace(plan.experiment, variants=new.variants, shared=new.shared)
    return replace(plan, message=new.variants[0].message, experiment=experiment, rate=rate)


def moved(shard: Shard, run: RunStatus, plan: Plan, content: Campaign | Changes) -> Plan:
    """Return the run's plan with the content's schedule, or raise if that cannot be changed."""
    # A retry and a cron campaign's run have times of their own, which no file names.
    campaign = plan if campaign_of(run.id) == run.id else runs.plan_of(shard, campaign_of(run.id))
    if isinstance(content, Campaign):
        schedule = content.schedule
    elif content.schedule:
        schedule = content.applied_to_schedule(campaign or plan)
    else:
        return plan
    timing = schedule.timing() if schedule else None
    digest = digest_of_part(timing) if timing else None
    if digest in (each.fixed_parts.get("schedule") for each in (plan, campaign or plan)):
        return plan
    if why := _why_it_cannot_move(run, plan):
        raise ConflictError(f"This changes `schedule`, and {why}", "schedule")
    if not (schedule and timing and digest):
        words = "This changes `schedule`, and an edit cannot remove it. Give the new time."
        raise InputError(words, "schedule")
    if bool(timing.cron) != run.is_cron:
        raise InputError(
            "This changes `schedule`, and an edit cannot add or remove `cron`. Cancel the campaign"
            " and make a new one.",
            "schedule",
        )
    parts = plan.fixed_parts | {"schedule": digest}
    new = replace(plan, timing=timing, zone_is_named=not schedule.has_offset, fixed_parts=parts)
    # A paused run whose time has passed may still be given more `grace`.
    old = plan.timing
    if not (timing.cron or (old and (old.at_ms, old.last_ms) == (timing.at_ms, timing.last_ms))):
        now_ms = shard.now_ms()
        planning.refuse_if_past(new, now_ms, "Set a later time.")
        # A local-time run would start at once, and so could not be moved back.
        if timing.at_ms + timing.grace_ms < now_ms:
            raise InputError(
                f"`schedule.at` is past by more than `grace` in {timing.zone}, so the devices there"
                " would expire. Set a later time.",
                "schedule.at",
            )
    return new


def _why_it_cannot_move(run: RunStatus, plan: Plan) -> str | None:
    if RETRY_MARK in run.id:
        return f"`{campaign_of(run.id)}` has started and ended. Its retry cannot be moved."
    if campaign_of(run.id) != run.id:
        return (
            f"`{run.id}` is a run that its cron has started. To move the later runs, edit"
            f" `{campaign_of(run.id)}`."
        )
    if not (run.started_ms or run.total or run.total_final):
        return None
    when = f" at {utc(run.started_ms)}" if run.started_ms else ""
    if plan.timing and plan.timing.local:
        when += ", since local time begins in the earliest zone"
    return (
        f"`{run.id}` has already started{when}. Only a campaign that has not started can be moved."
        " Put the schedule back, or cancel the campaign and make a new one."
    )


def refuse_other_changes(workspace: Workspace, new: Campaign, old: Plan, folder: Path) -> None:
    """Raise InputError if `new` differs from `old` in more than messages, rate and schedule."""
    parts = new.fixed_parts()
    for key in {**old.fixed_parts, **parts}:
        if key != "schedule" and old.fixed_parts.get(key) != parts.get(key):
            raise _cannot_change(key)
    if new.audience.sql is None and new.audience.segment is None:
        rows = planning.plan_campaign(workspace.settings, new, folder).rows
        if uploads.digest_rows(rows) != old.rows_digest:
            raise _cannot_change("audience")


def _cannot_change(key: str) -> InputError:
    return InputError(
        f"This changes `{key}`, and an edit can change only `message`, `rate`, `schedule` and"
        " the variants' messages. Put it back, or cancel the campaign and make a new one.",
        key,
    )
