"""Pauses, resumes, cancels and edits campaigns.

`wanted` is the id of a run or of a campaign. Each function returns the runs that it acted on.
"""

from pathlib import Path

from msgspec.structs import replace

from geventpush.errors import ConflictError, InputError
from geventpush.model.campaign import Campaign
from geventpush.model.edits import Changes
from geventpush.model.run import Approval, Plan, campaign_of
from geventpush.model.status import RunStatus, State
from geventpush.operations import planning
from geventpush.operations.workspace import Workspace
from geventpush.store import drafts, lanes, runs, uploads

_EDIT_TRIES = 5


def pause(workspace: Workspace, wanted: str, app: str | None) -> list[RunStatus]:
    return _change(workspace, wanted, app, "pause", cause="person", reason="Paused by a person.")


def resume(
    workspace: Workspace, wanted: str, app: str | None, *, force: bool, allows_growth: bool = True
) -> list[RunStatus]:
    """Without `allows_growth`, a run that has outgrown its approval stays paused."""
    return _change(workspace, wanted, app, "resume", force=force, allows_growth=allows_growth)


def cancel(workspace: Workspace, wanted: str, app: str | None) -> list[RunStatus]:
    return _change(workspace, wanted, app, "cancel")


def _change(
    workspace: Workspace, wanted: str, app: str | None, action: str, **details: str | bool
) -> list[RunStatus]:
    """Apply the action to each live run.

    Repeating an action is no error. Acting on a campaign that has ended raises ConflictError.
    """
    found = workspace.find(wanted, app)
    cancelled = [status for status in found if status.state is State.CANCELLED]
    if action == "cancel" and cancelled and not any(status.is_live for status in found):
        return cancelled[-1:]
    live = live_runs(found, action)
    if action == "resume" and all(run.paused_by == "all" and not run.holds for run in live):
        raise ConflictError(f"{live[0].reason} They go on together, with `resume --all`.")
    shard = workspace.shard(live[0].app)
    entry = workspace.entry(action, "With force." if details.get("force") else None)
    for status in live:
        runs.control(shard, status.id, action, history=entry, **details)
        for provider in status.lanes if details.get("force") else ():
            lanes.end_quota_wait(shard, provider)
    if live[0].is_cron:  # A cron campaign may have started a run meanwhile.
        for status in workspace.find(wanted, shard.app):
            if status.is_live and all(status.id != known.id for known in live):
                runs.control(shard, status.id, action, history=entry, **details)
                live.append(status)
    return [workspace.refresh(status) for status in live]


def live_runs(found: list[RunStatus], action: str) -> list[RunStatus]:
    """Return the runs that can still be changed, or raise ConflictError if there are none."""
    latest = found[-1]
    if latest.is_urgent:
        raise ConflictError(f"Urgent pushes are no campaign, so there is nothing to {action}.")
    if live := [status for status in found if status.is_live]:
        return live
    raise ConflictError(f"`{latest.id}` is {latest.state}, so there is nothing to {action}.")


def edit(
    workspace: Workspace,
    wanted: str,
    app: str | None,
    content: Campaign | Changes,
    folder: Path,
    approved: tuple[Approval, drafts.Change] | None = None,
) -> tuple[list[RunStatus], bool]:
    """Give every waiting device the new message and rate.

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
        edits = [
            (run, old, replace(new, revision=revision, approval=approval or old.approval))
            for run, old in plans.items()
            if old
            for new in [edited(old, content)]
            if new.fingerprint != old.fingerprint or approval not in (None, old.approval)
        ]
        if not edits:
            return live, has_changed
        for _, _, new in edits:
            planning.check_message(new)
        for run, old, new in edits:
            has_changed |= runs.edit(
                shard, run, old, new, workspace.entry("edit"), None if has_changed else draft
            )
        live = [s for s in workspace.find(wanted, shard.app) if s.is_live or s.id in plans]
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


def refuse_other_changes(workspace: Workspace, new: Campaign, old: Plan, folder: Path) -> None:
    """Raise InputError if `new` differs from `old` in more than its message and rate."""
    parts = new.fixed_parts()
    for key in {**old.fixed_parts, **parts}:
        if old.fixed_parts.get(key) != parts.get(key):
            raise _cannot_change(key)
    if new.audience.sql is None and new.audience.segment is None:
        rows = planning.plan_campaign(workspace.settings, new, folder).rows
        if uploads.digest_rows(rows) != old.rows_digest:
            raise _cannot_change("audience")


def _cannot_change(key: str) -> InputError:
    return InputError(
        f"This changes `{key}`, and an edit can change only `message`, `rate` and the"
        " variants' messages. Put it back, or cancel the campaign and make a new one.",
        key,
    )
