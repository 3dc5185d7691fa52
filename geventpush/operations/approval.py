"""Approves a draft. One script closes the draft and submits or edits its campaign."""

import dataclasses
from pathlib import Path

from msgspec.structs import replace

from geventpush.errors import ConflictError, ForbiddenError
from geventpush.model.drafts import Count, CountState, Draft, DraftState
from geventpush.model.run import Approval
from geventpush.model.status import RunStatus
from geventpush.operations import control
from geventpush.operations.draft_counts import DraftCounter
from geventpush.operations.draft_plans import PlannedDraft, plan_draft
from geventpush.operations.drafts import check_revision, entry_about, find
from geventpush.operations.submit import queue
from geventpush.operations.workspace import Workspace
from geventpush.store import drafts, runs
from geventpush.store.drafts import Stored

_COUNT_WAIT_S = 10


@dataclasses.dataclass(frozen=True, slots=True)
class Approver:
    workspace: Workspace
    counter: DraftCounter
    is_admin: bool
    """An admin needs no approval, and so may approve what they wrote."""

    def approve(self, name: str, app: str | None, revision: int, devices: int | None) -> RunStatus:
        """Approve that revision, for `devices` if given. Approving it again does nothing."""
        draft, stored = find(self.workspace, name, app)
        check_revision(draft, revision)
        if self.workspace.who in draft.authors and not self.is_admin:
            raise ForbiddenError("You wrote some of this draft, so someone else must approve it.")
        if draft.state is DraftState.REJECTED:
            raise ConflictError(f"{draft.decided_by} rejected this revision. Save a new one first.")
        if draft.state is DraftState.OPEN:
            try:
                self._submit(draft, stored, devices)
            except ConflictError:
                # Someone else may have approved it at the same moment.
                latest, _ = find(self.workspace, name, draft.app)
                check_revision(latest, revision)
                if latest.state is not DraftState.APPROVED:
                    raise
        return self.workspace.latest(name, draft.app)

    def _submit(self, draft: Draft, stored: Stored, devices: int | None) -> None:
        workspace, who = self.workspace, self.workspace.who
        count = self._count_seen(draft)
        checked = self._plan(draft)
        if count.query_digest != checked.query_digest:
            raise ConflictError("The segment has changed since it was counted. Count it again.")
        if devices not in (None, count.devices):
            raise ConflictError(
                f"The count is {count.devices:,} devices, and not {devices:,}. Look at it again.",
                "devices",
            )
        approval = Approval(who, draft.authors, draft.revision, count.rows, count.devices)
        approved = replace(draft, state=DraftState.APPROVED, decided_by=who, note=None)
        entry = entry_about(workspace, draft, "approve", f"For {count.devices:,} devices.")
        change = stored.change_to(approved, entry)
        if draft.is_edit:
            content, both = checked.content, (approval, change)
            if not control.edit(workspace, draft.id, draft.app, content, Path(), both)[1]:
                raise ConflictError(f"`{draft.id}` has ended, so there is nothing to edit.")
            return
        plan = replace(checked.planned.plan, approval=approval)
        if not queue(workspace, dataclasses.replace(checked.planned, plan=plan), change).is_new:
            raise ConflictError(f"`{draft.id}` has been submitted without this draft. Delete it.")

    def _plan(self, draft: Draft) -> PlannedDraft:
        return plan_draft(
            self.workspace, draft.app, draft.id, draft.campaign, is_edit=draft.is_edit
        )

    def _count_seen(self, draft: Draft) -> Count:
        """The count that a preview last showed the approver, or else the latest, or a new one."""
        shard = self.workspace.shard(draft.app)
        count = drafts.count_seen_by(shard, draft.id, self.workspace.who) or draft.count
        if count is None or count.state is not CountState.DONE:
            count = self.counter.count(self.workspace, draft, self._plan(draft), _COUNT_WAIT_S)
        if count.state is not CountState.DONE:
            raise ConflictError(count.error or "It is still being counted. Approve it after that.")
        return count


def is_author(workspace: Workspace, run: RunStatus) -> bool:
    """Whether the caller wrote some of the draft that the run came from."""
    plan = runs.plan_of(workspace.shard(run.app), run.id)
    return bool(plan and plan.approval and workspace.who in plan.approval.authors)
