"""Handles one row: starts its campaign, does what staff ask for, and writes progress back."""

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from geventpush.backoffice import rows
from geventpush.backoffice.rows import RowClaim
from geventpush.backoffice.table import CampaignTable, Row
from geventpush.errors import InputError, UnreachableError
from geventpush.logs import log
from geventpush.operations import control, editing, planning
from geventpush.operations.submit import queue
from geventpush.operations.workspace import Workspace
from geventpush.store import progress, runs
from geventpush.store.shard import Shard

_MAX_ERROR_LENGTH = 2000
_LOST = (
    "Redis has lost this campaign, of which some or all may have gone out. It will not be sent"
    " again. To send it anyway, copy it to a new row."
)
_ENDED = "This row's campaign has ended, and is not sent again. Copy it to a new row."
_CHANGED = "The row changed after it was taken, so it is paused. Set `ready` to apply the change."
_EDIT_LOST = (
    "Redis has lost this campaign's latest edit, as at a restore, so it is paused. Set `ready` to"
    " apply this row's message and rate again."
)
_EDITED_ELSEWHERE = (
    "The campaign was edited elsewhere, and this row does not show what is sent."
    " Setting `ready` would replace that edit with this row's message, rate and time."
)
_EDITED_BESIDE_CHANGE = f"{_EDITED_ELSEWHERE} The row's own change still waits for `ready`."


class RowSync:
    def __init__(self, workspace: Workspace, table: CampaignTable, row: Row) -> None:
        self.id = row["id"]
        self._workspace = workspace
        self._table = table
        self._row = row
        self._request = rows.request_of(row)
        self._claim = rows.claim_of(row)
        self._cells = rows.cells_digest(row)

    def is_new(self) -> bool:
        return self._request == "ready" and (self._claim is None or self._never_queued(self._claim))

    def is_idle(self) -> bool:
        """Whether the row only waits for its time, untouched by staff."""
        return (
            self._row["synced_state"] == "scheduled"
            and self._request is None
            and self._claim is not None
            and rows.has_cells(self._row, self._claim.cells)
        )

    def start(self) -> None:
        """Check a new row and queue its campaign.

        Raise UnreachableError if it should be retried.
        """
        try:
            planned = self._draft()
            shard = self._workspace.shard(planned.app)
        except InputError as error:
            if self._table.is_unchanged(self._row):
                self._refuse(error)
            return
        except UnreachableError as error:
            cell = _error_cell(f"{error} It will be tried again.")
            self._table.update(self._row, {"error": cell})
            raise
        if not self._table.is_unchanged(self._row):
            # Staff changed the row while its query was tried, so the next poll starts afresh.
            return
        name, fingerprint = planned.campaign.id, planned.plan.fingerprint
        claim = RowClaim(str(self.id), shard.app, name, fingerprint, self._cells, shard.epoch())
        # The row is marked after the slow checks, so that one withdrawn meanwhile is not sent.
        mark = {"taken": claim.encode(), "synced_state": "ready", "error": None}
        if not self._table.update(self._row, mark):
            return
        try:
            # Allow a time just past: staff often set it to now, and daemons may have been down.
            submission = queue(self._workspace, planned, within_grace=True)
        except InputError as error:
            self._refuse(error, taken=None)
            return
        if submission.is_new:
            warnings = submission.warnings
            log.info("backoffice.taken", app=shard.app, run=name, row=self.id, warnings=warnings)
        self._write_progress(claim)

    def follow(self) -> None:
        """Bring a row that is not new and its campaign into step."""
        claim = self._claim
        if claim is None:  # The row is a copy of a live one, and has no campaign of its own.
            self._table.update(self._row, {"synced_state": None})
        elif self._never_queued(claim):
            return  # Staff withdrew the row just as it was taken.
        elif not runs.has_content(self._shard(claim), claim.campaign, claim.fingerprint):
            self._refuse(_LOST)
        else:
            self._apply_request(claim)

    def _draft(self) -> planning.Planned:
        campaign, settings = rows.to_campaign(self._row), self._workspace.settings
        planned = planning.plan_campaign(settings, campaign, Path())
        if not self._claim and runs.was_submitted(self._workspace.shard(planned.app), campaign.id):
            raise InputError(
                f"The id `{campaign.id}` belongs to another campaign. Set a new `campaign_id`."
            )
        return dataclasses.replace(planned, plan=replace(planned.plan, origin=str(self.id)))

    def _apply_request(self, claim: RowClaim) -> None:
        """Do what staff have asked for in the row.

        Anything unclear pauses the campaign, since a push cannot be taken back.
        """
        request = self._request
        if request == "cancelled":
            self._stop(control.cancel, claim)
        elif request == "ready" and claim.epoch is None:
            self._edit_and_resume(replace(claim, cells=self._cells))
        elif not rows.has_cells(self._row, claim.cells):
            self._pause_with_error(replace(claim, cells=self._cells), _CHANGED)
        elif request in ("paused", "draft"):
            self._stop(control.pause, claim)
        elif request not in (None, "ready"):
            words = f"{request!r} is no state to ask for, so it is paused."
            self._pause_with_error(claim, f"{words} Set `ready`, `paused` or `cancelled`.")
        else:
            self._write_progress(claim)

    def _stop(self, action: Callable[[Workspace, str, str], object], claim: RowClaim) -> None:
        with suppress(InputError):  # The campaign has ended, as the row is about to show.
            action(self._workspace, claim.campaign, claim.app)
        self._write_progress(claim)

    def _pause_with_error(self, claim: RowClaim, why: object) -> None:
        # Write the request in the row first, as staff would, so that it outlasts this daemon.
        changes = {"state": "paused", "error": _error_cell(why), "taken": claim.encode()}
        if self._table.update(self._row, changes):
            self._stop(control.pause, claim)

    def _shard(self, claim: RowClaim) -> Shard:
        return Shard(self._workspace.link, claim.app)

    def _never_queued(self, claim: RowClaim) -> bool:
        """Whether the row is marked but not queued: its daemon died in between, or is at work."""
        shard = self._shard(claim)
        return (
            claim.epoch is not None
            and not runs.has_content(shard, claim.campaign, claim.fingerprint)
            and claim.epoch == shard.epoch()
        )

    def _edit_and_resume(self, claim: RowClaim) -> None:
        status = progress.status_of(self._shard(claim), claim.campaign)
        if not (status and status.is_live):
            self._write_progress(claim, error=_ENDED)
            return
        try:
            content = rows.to_campaign(self._row)
            edited, _ = editing.edit(self._workspace, claim.campaign, claim.app, content, Path())
        except InputError as error:
            self._pause_with_error(claim, error)
            return
        claim = replace(claim, revision=min(run.revision for run in edited))
        # Write the row first, or a second daemon might resume what a canary has paused again.
        if self._write_progress(claim, error=None, state="sending", synced_state="sending"):
            with suppress(InputError):
                control.resume(self._workspace, claim.campaign, claim.app, force=False)

    def _write_progress(self, claim: RowClaim, **overrides: object) -> bool:
        """Write the campaign's state and counts into the row. Return whether it was written."""
        campaign = progress.status_of_submitted(self._shard(claim), claim.campaign)
        if campaign.revision > claim.revision and not overrides:
            claim = self._show_edit(claim)
        elif campaign.revision < claim.revision and campaign.is_live and not overrides:
            self._pause_with_error(replace(claim, revision=campaign.revision), _EDIT_LOST)
            return False
        changes = rows.progress_of(campaign, self._workspace.latest_of(campaign))
        # If the run has been swept, the row's counts are all that is left, so they stay.
        if not campaign.created_ms:
            changes = {name: changes[name] for name in ("state", "synced_state", "reason")}
        # Write `taken` only if it differs, or this could undo another daemon's `_show_edit`.
        if (taken := replace(claim, epoch=None)) != rows.claim_of(self._row):
            changes["taken"] = taken.encode()
        changes |= overrides
        # Write all cells or none, since another daemon may have written other counts meanwhile.
        return not changes.items() <= self._row.items() and self._table.update(self._row, changes)

    def _show_edit(self, claim: RowClaim) -> RowClaim:
        """Copy an edit that was made by command or over HTTP into the row. Return the new claim."""
        plan = runs.plan_of(self._shard(claim), claim.campaign)
        if plan is None or not self._table.is_unchanged(self._row):
            return claim
        claim = replace(claim, revision=plan.revision)
        # With any other error, the row holds a change by staff that is not applied yet.
        may_overwrite = self._row["error"] in (None, _EDITED_ELSEWHERE)
        with suppress(InputError):  # A column cannot hold the text, or the row is no campaign.
            if not (cells := rows.cells_showing(plan, self._row)):
                return claim
            if may_overwrite:
                shown = replace(claim, cells=rows.digest_after(self._row, cells))
                changes = cells | {"error": None, "taken": shown.encode()}
                return shown if self._table.update(self._row, changes) else claim
        error = _EDITED_ELSEWHERE if may_overwrite else _EDITED_BESIDE_CHANGE
        self._table.update(self._row, {"error": error})
        return claim

    def _refuse(self, why: object, **more: object) -> None:
        changes = {"state": "error", "synced_state": None, "error": _error_cell(why), **more}
        if self._table.update(self._row, changes):
            log.warning("backoffice.refused", row=self.id, reason=str(why))


def _error_cell(error: object) -> str:
    """Fit an error into the `error` column: short, and with no NUL, which PostgreSQL refuses."""
    return str(error)[:_MAX_ERROR_LENGTH].replace("\0", "?").encode(errors="replace").decode()
