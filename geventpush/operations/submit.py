"""Submits a campaign: stores its rows and creates its run, both or neither."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from geventpush.errors import ConflictError
from geventpush.model.campaign import Campaign
from geventpush.model.status import RunStatus
from geventpush.operations import planning
from geventpush.operations.goals import try_goal
from geventpush.operations.planning import Planned
from geventpush.operations.warnings import warnings_at_first
from geventpush.operations.workspace import Workspace
from geventpush.store import drafts, progress, runs, uploads


@dataclass(frozen=True, slots=True)
class Submission:
    status: RunStatus
    is_new: bool
    warnings: list[str]


def submit(workspace: Workspace, campaign: Campaign, folder: Path) -> Submission:
    """Check the campaign and queue it. A relative CSV path starts at `folder`."""
    return queue(workspace, planning.plan_campaign(workspace.settings, campaign, folder))


def queue(
    workspace: Workspace,
    planned: Planned,
    draft: drafts.Change | None = None,
    *,
    within_grace: bool = False,
) -> Submission:
    """Queue a checked campaign, and in the same step close the `draft` that it comes from.

    A scheduled time in the past is refused, unless `within_grace` is set and its grace still lasts.
    """
    shard, name, timing = workspace.shard(planned.app), planned.campaign.id, planned.plan.timing
    not_after_ms = None
    if timing and not timing.cron:
        not_after_ms = timing.last_ms + (timing.grace_ms if within_grace else 0)
    of_goal = try_goal(workspace.settings, planned.app, planned.plan)
    staged = uploads.upload(shard, planned.rows)
    plan = replace(planned.plan, rows_digest=staged.digest)
    entry = workspace.entry("submit")
    answer = runs.create(
        shard, name, plan, staged, not_after_ms=not_after_ms, entry=entry, draft=draft
    )
    if answer == "past" and timing:
        raise planning.already_past(timing)
    if answer == "different":
        raise ConflictError(
            f"The id `{name}` belongs to a campaign with other content, and nothing was queued."
            " To send this one, give it a new `id`. To change the message, rate or time of one"
            " that has not ended, `edit` it.",
            "id",
        )
    status = progress.status_of_submitted(shard, name)
    if answer == "same":
        return Submission(workspace.latest_of(status), is_new=False, warnings=[])
    return Submission(status, is_new=True, warnings=[*warnings_at_first(planned), *of_goal])
