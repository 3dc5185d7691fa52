"""The routes of /v1/users. Each calls the same operation as the matching `users` command."""

from functools import partial
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote_to_bytes

import falcon
from msgspec import Meta, structs

from geventpush.documents import convert
from geventpush.errors import InputError
from geventpush.operations import consent
from geventpush.operations.erase import Erased, erase
from geventpush.operations.user_facts import UserReport
from geventpush.operations.user_report import report_on_user
from geventpush.web.routing import BODY, Body, Call, Route, route_in
from geventpush.web.v1.schemas import AppsQuery

ROUTES: list[Route] = []
route = partial(route_in, ROUTES)

_MAX_BODY_BYTES = 4096


class OptIn(AppsQuery, frozen=True):
    category: Annotated[str, Meta(description="By default, the general opt-out.")] | None = None


class OptOut(OptIn, frozen=True):
    until: Annotated[str, Meta(description="A time, or a duration such as `30d`.")] | None = None


Options = TypeVar("Options", OptIn, OptOut)


@route("PUT", "/users/{id}/opt-out", Body(OptOut, {"until": "30d"}, _MAX_BODY_BYTES, False))
def opt_out(call: Call[OptOut]) -> consent.OptedOut:
    """Stop sending to a user. The options may be in the query or in the body."""
    given = _options(call)
    workspace = call.context.workspace()
    return consent.opt_out(workspace, given.app, [_user(call)], given.category, given.until)


@route("DELETE", "/users/{id}/opt-out", Body(OptIn, {}, _MAX_BODY_BYTES, False))
def opt_in(call: Call[OptIn]) -> consent.OptedIn:
    """Lift a user's general opt-out, or that of one category. Their others stay."""
    given = _options(call)
    return consent.opt_in(call.context.workspace(), given.app, [_user(call)], given.category)


@route("GET", "/users/{id}")
def read_user(call: Call[AppsQuery]) -> UserReport:
    """Say why a user got nothing: their devices, opt-outs, caps, what waits, and results."""
    with call.context.searching():
        return report_on_user(call.context.workspace(), call.query.app, _user(call))


@route("DELETE", "/users/{id}")
def erase_user(call: Call[AppsQuery]) -> Erased:
    """Opt a user out, and remove their ids, tokens and columns from Redis for good."""
    with call.context.searching():
        return erase(call.context.workspace(), call.query.app, _user(call))


def keep_id_escaped(request: falcon.Request) -> None:
    """Route by the path as it was sent, so that a slash in a user's id does not split it."""
    if request.path.startswith("/v1/users/"):
        request.path = request.env["RAW_URI"].partition("?")[0]


def _user(call: Call[Any]) -> str:
    try:
        return unquote_to_bytes(call.id.encode("latin-1")).decode()
    except UnicodeError:
        raise InputError("The user's id is not UTF-8. Percent-encode it as that.", "id") from None


def _options(call: Call[Options]) -> Options:
    if not call.body.strip():
        return call.query
    body = call.parse(lambda raw: convert(raw, type(call.query), BODY))
    asked = {key: value for key, value in structs.asdict(call.query).items() if value is not None}
    for key, value in asked.items():
        if getattr(body, key) not in (None, value):
            raise InputError(f"The query and the body differ in `{key}`. Give it once.", key)
    return structs.replace(body, **asked)
