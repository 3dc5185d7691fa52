"""The routes of /v1. Each calls the same operation as the matching command.

A handler's name, docstring and annotations become its entry in the OpenAPI document.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast, get_args, get_type_hints

from geventpush.documents import Table, convert
from geventpush.errors import NotFoundError
from geventpush.model.audience import check_named_audience
from geventpush.model.campaign import Campaign, parse_campaign
from geventpush.model.edits import Changes, parse_changes
from geventpush.model.history import Entry
from geventpush.model.message import Message
from geventpush.model.report import Report
from geventpush.model.sections import to_written
from geventpush.model.status import DaemonFacts, RunStatus, Status
from geventpush.model.timestamps import epoch_ms
from geventpush.model.urgent import MAX_ENTRY_BYTES
from geventpush.operations import control, editing, paging, planning, run_list, tokens
from geventpush.operations.choose_winner import choose_winner
from geventpush.operations.content import content_of
from geventpush.operations.history import history_of
from geventpush.operations.report import build_report, find_run
from geventpush.operations.results import DeviceResult, Filter
from geventpush.operations.retry import retry
from geventpush.operations.submit import queue
from geventpush.operations.user_counts import with_user_counts
from geventpush.store import runs
from geventpush.store.timeline import Timeline, timeline
from geventpush.web import schemas
from geventpush.web.routing import BODY, Body, Call, Route, read_cursor, write_cursor
from geventpush.web.schemas import AppQuery, Listing

Handler = TypeVar("Handler", bound=Callable[[Call[Any]], object])

ROUTES: list[Route] = []
_DEVICE = {"platform": "apns", "token": "0a1b2c3d", "user_id": 42}
_CAMPAIGN = {"id": "sale", "audience": {"devices": [_DEVICE]}, "message": {"title": "Sale"}}


def route(
    method: str,
    path: str,
    body: Body | None = None,
    statuses: tuple[int, ...] = (200,),
    routes: list[Route] = ROUTES,
) -> Callable[[Handler], Handler]:
    """Add the decorated handler to `routes`. The first of `statuses` is the usual one."""

    def add(handler: Handler) -> Handler:
        (query,) = get_args(get_type_hints(handler)["call"])
        routes.append(Route(method, f"/v1{path}", handler, query, body, statuses))
        return handler

    return add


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


@route("GET", "/results")
def list_results(call: Call[schemas.ResultQuery]) -> Listing[DeviceResult]:
    """Find what happened to devices. A pending device has no result yet."""
    query, after = call.query, read_cursor(call.query.cursor, paging.ResultCursor)
    since_ms = epoch_ms(query.since) if query.since else 0
    where = Filter(query.user, query.token, query.outcome, query.id, since_ms)
    workspace, campaign = call.context.workspace(), query.campaign
    rows, after = paging.page_of_results(workspace, campaign, query.app, where, after, query.limit)
    return Listing(rows, write_cursor(after))


@route("GET", "/dead-tokens")
def list_dead_tokens(call: Call[schemas.DeadTokenQuery]) -> Listing[tokens.RetiredToken]:
    """List the tokens that a provider called gone, from the earliest."""
    query, after = call.query, read_cursor(call.query.cursor, paging.TokenCursor)
    since_ms = max(epoch_ms(query.since), 0) if query.since else 0
    workspace = call.context.workspace()
    rows, after = paging.page_of_retired(workspace, query.app, since_ms, after, query.limit)
    return Listing(rows, write_cursor(after))


@route(
    "POST", "/dead-tokens/revive", Body(schemas.Tokens, {"tokens": ["0a1b2c3d"]}, MAX_ENTRY_BYTES)
)
def revive_tokens(call: Call[AppQuery]) -> schemas.Revived:
    """Let campaigns send to those tokens again."""
    given = call.parse(lambda raw: convert(raw, schemas.Tokens, BODY)).tokens
    return schemas.Revived(tokens.revive_tokens(call.context.workspace(), call.query.app, given))


@route("GET", "/daemons")
def list_daemons(call: Call[AppQuery]) -> Listing[DaemonFacts]:
    """List the daemons that are alive."""
    return Listing(call.context.workspace().daemons(call.query.app))
