"""Approves a draft, or a run's growth past its approval. Both take someone who wrote none of it.

One script closes the draft and submits or edits its campaign.
"""

import dataclasses
from pathlib import Path

from msgspec.structs import replace

from geventpush.errors import ConflictError, ForbiddenError
from geventpush.model.drafts import Count, CountState, Draft, DraftState
from geventpush.model.run import Approval
from geventpush.model.status import RunStatus
from geventpush.operations import control, editing
from geventpush.operations.draft_counts import DraftCounter
from geventpush.operations.draft_plans import PlannedDraft, plan_draft
from geventpush.operations.drafts import authors_of_run, check_revision, entry_about, find
from geventpush.operations.submit import queue
from geventpush.operations.workspace import Workspace
from geventpush.store import drafts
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
        if self._is_among(draft.authors):
            raise ForbiddenError(
                f"You wrote some of `{name}`, as its history shows. Someone else must approve it."
            )
        if draft.state is DraftState.REJECTED:
            raise ConflictError(f"It was rejected by {draft.decided_by}. Save a new revision.")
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

    def resume(self, wanted: str, app: str | None, *, force: bool) -> None:
        """Resume the campaign's runs. To let one outgrow its approval is to approve it."""
        live = [run for run in self.workspace.find(wanted, app) if run.is_live]
        may_grow = not any(self._is_among(self._authors_of(run)) for run in live)
        for run in control.resume(self.workspace, wanted, app, force=force, allows_growth=may_grow):
            if run.paused_by == "growth" and not may_grow:
                raise ForbiddenError(
                    f"`{run.id}` has outgrown its approval and stays paused. You wrote some of it,"
                    " so someone else must resume it."
                )

    def _authors_of(self, run: RunStatus) -> list[str]:
        return authors_of_run(self.workspace.shard(run.app), run.id)

    def _is_among(self, authors: list[str]) -> bool:
        """Case is ignored, since a person may have a key and also sign in through the proxy."""
        return not self.is_admin and self.workspace.who.lower() in map(str.lower, authors)

    def _submit(self, draft: Draft, stored: Stored, devices: int | None) -> None:
        workspace, who = self.workspace, self.workspace.who
        count = self._count_seen(draft, devices)
        checked = self._plan(draft)
        if count.query_digest != checked.query_digest:
            raise ConflictError("The segment has changed since it was counted. Preview it again.")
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
            if not editing.edit(workspace, draft.id, draft.app, content, Path(), both)[1]:
                raise ConflictError(f"`{draft.id}` has ended, so there is nothing to edit.")
            return
        plan = replace(checked.planned.plan, approval=approval)
        if not queue(workspace, dataclasses.replace(checked.planned, plan=plan), change).is_new:
            raise ConflictError(f"`{draft.id}` has been submitted without this draft. Delete it.")

    def _plan(self, draft: Draft) -> PlannedDraft:
        return plan_draft(
            self.workspace, draft.app, draft.id, draft.campaign, is_edit=draft.is_edit
        )

    def _count_seen(self, draft: Draft, devices: int | None) -> Count:
        """The count that the approver was shown, or else the latest, or a new one.

        One who names other `devices` than they were shown must have read a later count.
        """
        seen = drafts.count_seen_by(self.workspace.shard(draft.app), draft.id, self.workspace.who)
        count = seen if seen and devices in (None, seen.devices) else draft.count
        if count is None or count.state is not CountState.DONE:
            count = self.counter.count(self.workspace, draft, self._plan(draft), _COUNT_WAIT_S)
        if count.state is not CountState.DONE:
            raise ConflictError(count.error or "It is still being counted. Approve it after that.")
        return count
