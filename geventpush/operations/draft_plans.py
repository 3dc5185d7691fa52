"""From a draft to the plan that approving it would store: a new campaign's, or an edited one."""

import dataclasses
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import msgspec

from geventpush.documents import Table
from geventpush.errors import ConflictError, InputError
from geventpush.model.audience import Audience, check_named_audience
from geventpush.model.campaign import Campaign, digest_of, parse_campaign
from geventpush.model.devices import Page
from geventpush.model.edits import Changes, parse_replacement
from geventpush.model.status import RunStatus
from geventpush.operations import control, editing, planning
from geventpush.operations.planning import Planned
from geventpush.operations.workspace import Workspace
from geventpush.store import contents, runs

_SOURCE = "the draft"


@dataclass(frozen=True, slots=True)
class PlannedDraft:
    planned: Planned
    content: Campaign | Changes
    live: RunStatus | None = None
    """The run that the draft edits, if it is an edit."""

    @property
    def query_digest(self) -> str:
        return digest_of(self.planned.plan.query)[:16]


def plan_draft(
    workspace: Workspace, app: str, name: str, written: Table, *, is_edit: bool
) -> PlannedDraft:
    """Check a draft as `send` or `edit` would. An InputError names the field at fault."""
    raw = check_named_audience({**written, "id": name})
    if is_edit:
        return _plan_edit(workspace, app, name, raw)
    campaign = parse_campaign(raw, _SOURCE, app)
    planned = planning.plan_campaign(workspace.settings, campaign, Path())
    planning.refuse_if_past(planned.plan, workspace.shard(app).now_ms())
    return PlannedDraft(planned, campaign)


def _plan_edit(workspace: Workspace, app: str, name: str, raw: Table) -> PlannedDraft:
    shard = workspace.shard(app)
    try:
        live = control.live_runs(workspace.find(name, app), "edit")[0]
    except InputError as error:
        raise ConflictError(f"{error} To send it anew, give the draft another id.", "id") from None
    if (old := runs.plan_of(shard, live.id)) is None:
        raise ConflictError(f"`{live.id}` has ended, so there is nothing to edit.", "id")
    content: Campaign | Changes
    if "audience" in raw:
        content = parse_campaign(raw, _SOURCE, app)
        editing.refuse_other_changes(workspace, content, old, Path())
    else:
        content = parse_replacement(raw, _SOURCE)
    plan = editing.moved(shard, live, editing.edited(old, content), content)
    planning.check_message(plan)
    channel = plan.message.channel
    audience = Audience(channel=channel) if channel else Audience(devices=[])
    if query := plan.query:
        audience = Audience(sql=query.sql, params=query.params, database=query.database)
    audience = msgspec.structs.replace(audience, platform=plan.default_platform)
    # Only the audience of this stand-in matters, since the run's own plan replaces its plan.
    stand_in = Campaign(name, audience, plan.message, app, track=plan.track)
    planned = planning.plan_campaign(workspace.settings, stand_in, Path())
    if not query:
        staged = contents.staged_pages(shard, live.id)
        rows = (msgspec.msgpack.decode(blob, type=Page) for _, blob in staged)
        first = list(islice(rows, 1))
        planned = dataclasses.replace(planned, first=first, rows=chain(first, rows))
    return PlannedDraft(dataclasses.replace(planned, plan=plan), content, live)
