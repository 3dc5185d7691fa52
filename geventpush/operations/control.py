"""Pauses, resumes and cancels campaigns.

`wanted` is the id of a run or of a campaign. Each function returns the runs that it acted on.
"""

from geventpush.errors import ConflictError
from geventpush.model.status import RunStatus, State
from geventpush.operations.workspace import Workspace
from geventpush.store import lanes, runs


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
