"""The routes of /v1/results, /v1/dead-tokens and /v1/daemons."""

from functools import partial

from geventpush.documents import convert
from geventpush.model.status import DaemonFacts
from geventpush.model.timestamps import epoch_ms
from geventpush.model.urgent import MAX_ENTRY_BYTES
from geventpush.operations import paging, tokens
from geventpush.operations.results import DeviceResult, Filter
from geventpush.web.routing import BODY, Body, Call, Route, read_cursor, route_in, write_cursor
from geventpush.web.v1 import schemas
from geventpush.web.v1.schemas import AppQuery, Listing

ROUTES: list[Route] = []
route = partial(route_in, ROUTES)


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
