"""The routes of /v1/campaigns."""

from functools import partial
from pathlib import Path
from typing import Any, cast

from geventpush.documents import Table, convert
from geventpush.errors import NotFoundError
from geventpush.model.audience import check_named_audience
from geventpush.model.campaign import Campaign, parse_campaign
from geventpush.model.edits import Changes, parse_changes
from geventpush.model.history import Entry
from geventpush.model.message import Message
from geventpush.model.report import Report
from geventpush.model.sections import to_written
from geventpush.model.status import RunStatus, Status
from geventpush.model.timestamps import epoch_ms
from geventpush.model.urgent import MAX_ENTRY_BYTES
from geventpush.operations import control, editing, planning, run_list
from geventpush.operations.choose_winner import choose_winner
from geventpush.operations.content import content_of
from geventpush.operations.history import history_of
from geventpush.operations.report import build_report, find_run
from geventpush.operations.retry import retry
from geventpush.operations.submit import queue
from geventpush.operations.user_counts import with_user_counts
from geventpush.store import runs
from geventpush.store.timeline import Timeline, timeline
from geventpush.web.routing import BODY, Body, Call, Route, read_cursor, route_in, write_cursor
from geventpush.web.v1 import schemas
from geventpush.web.v1.schemas import AppQuery, Listing

ROUTES: list[Route] = []
route = partial(route_in, ROUTES)

_DEVICE = {"platform": "apns", "token": "0a1b2c3d", "user_id": 42}
_CAMPAIGN = {"id": "sale", "audience": {"devices": [_DEVICE]}, "message": {"title": "Sale"}}


@route("POST", "/campaigns", Body(Campaign, _CAMPAIGN), (201, 200))
def submit_campaign(call: Call[AppQuery]) -> schemas.Submitted:
    """Submit a campaign. The same id and content again sends nothing, and answers 200."""
    workspace = call.context.workspace()
    campaign = call.parse(
        lambda raw: parse_campaign(check_named_audience(raw), BODY, call.query.app)
    )

    def plan() -> planning.Planned:
        return planning.plan_campaign(workspace.settings, campaign, Path())

    with call.context.submitting():
        is_query = campaign.audience.segment is not None
        submission = queue(workspace, plan() if is_query else call.compute(plan))
    if not submission.is_new:
        call.response.status = 200
    return {**submission.status.public(), "warnings": submission.warnings}


@route("GET", "/campaigns")
def list_campaigns(call: Call[schemas.RunQuery]) -> schemas.RunListing:
    """Search the runs. The sending come first, then the paused, the scheduled and the ended."""
    query, after = call.query, read_cursor(call.query.cursor, run_list.Place)
    where = run_list.RunFilter(
        text=query.q.strip(),
        campaign=query.campaign,
        state=query.state,
        kind=query.kind,
        since_ms=epoch_ms(query.since) if query.since else None,
        until_ms=epoch_ms(query.until) if query.until else None,
        is_held=query.held,
        is_upcoming=query.upcoming,
    )
    page = run_list.page_of_runs(call.context.workspace(), query.app, where, after, query.limit)
    items = [run.public() for run in page.statuses]
    return schemas.RunListing(items, write_cursor(page.next), page.total)


@route("GET", "/campaigns/{id}")
def read_campaign(call: Call[AppQuery]) -> Status:
    """Read a run by its `address`, or a campaign's latest run."""
    context = call.context
    return with_user_counts(context.workspace(), _latest(call), context.searching).public()


@route("PATCH", "/campaigns/{id}", Body(Changes, {"message": {"title": "Sale!"}}, MAX_ENTRY_BYTES))
def edit_campaign(call: Call[AppQuery]) -> Status:
    """Change the message, the rate or, before the start, the schedule. Keys not named stay."""
    changes = call.parse(lambda raw: parse_changes(raw, BODY))
    workspace = call.context.workspace()
    with call.context.submitting():
        (run, *_), _ = editing.edit(workspace, call.id, call.query.app, changes, Path())
    return workspace.latest(call.id, run.app).public()


@route("POST", "/campaigns/{id}/pause")
def pause_campaign(call: Call[AppQuery]) -> Status:
    """Stop sending within a second, and keep the rest."""
    control.pause(call.context.workspace(), call.id, call.query.app)
    return _latest(call).public()


@route("POST", "/campaigns/{id}/resume")
def resume_campaign(call: Call[schemas.ResumeQuery]) -> Status:
    """Go on after a pause, a canary or a hold."""
    call.context.approver().resume(call.id, call.query.app, force=call.query.force)
    return _latest(call).public()


@route("POST", "/campaigns/{id}/cancel")
def cancel_campaign(call: Call[AppQuery]) -> Status:
    """Stop sending within a second, for good."""
    control.cancel(call.context.workspace(), call.id, call.query.app)
    return _latest(call).public()


@route("POST", "/campaigns/{id}/retry", statuses=(201,))
def retry_campaign(call: Call[AppQuery]) -> Status:
    """Start a new run for the devices that failed."""
    return retry(call.context.workspace(), call.id, call.query.app).public()


@route(
    "POST", "/campaigns/{id}/winner", Body(schemas.WinnerChoice, {"variant": "a"}, MAX_ENTRY_BYTES)
)
def choose_campaign_winner(call: Call[AppQuery]) -> Status:
    """Choose the winner now, and send it to those who wait for it."""
    variant = call.parse(lambda raw: convert(raw, schemas.WinnerChoice, BODY)).variant
    return choose_winner(call.context.workspace(), call.id, call.query.app, variant).public()


@route("GET", "/campaigns/{id}/timeline")
def read_timeline(call: Call[AppQuery]) -> Timeline:
    """Read a run's sends over time. `refused` are the dead, the failed and the unknown."""
    status = _latest(call)
    return timeline(call.context.shard(status.app), status)


@route("GET", "/campaigns/{id}/report")
def read_report(call: Call[schemas.ReportQuery]) -> Report:
    """Read what a campaign achieved. Each call reads all its results, and runs the goal's SQL."""
    workspace = call.context.workspace()
    status = find_run(workspace, call.id, call.query.app)
    with call.context.reporting():
        return build_report(workspace, workspace.refresh(status), call.query.by)


@route("GET", "/campaigns/{id}/message")
def read_message(call: Call[schemas.MessageQuery]) -> Message:
    """Read a run's message, as it is after any edits and before personal text is filled in."""
    status = _latest(call)
    if plan := runs.plan_of(call.context.shard(status.app), status.id):
        name = call.query.variant or (status.winner.name if status.winner else None)
        if name and name not in plan.variants:
            raise NotFoundError(f"`{status.id}` has no variant {name[:100]!r}.", "variant")
        # The type is for the OpenAPI document.
        return cast(Message, to_written(plan.for_variant(name).message))
    raise NotFoundError("The messages of urgent pushes are not kept.")


@route("GET", "/campaigns/{id}/content")
def read_content(call: Call[AppQuery]) -> Table:
    """Read a campaign as a draft would have it. Only a segment is given as its `audience`."""
    return content_of(call.context.workspace(), call.id, call.query.app)


@route("GET", "/campaigns/{id}/history")
def read_history(call: Call[AppQuery]) -> Listing[Entry]:
    """List who did what to a campaign and its draft, oldest first, with each revision's text."""
    return Listing(history_of(call.context.workspace(), call.id, call.query.app))


def _latest(call: Call[Any]) -> RunStatus:
    return call.context.workspace().latest(call.id, call.query.app)
