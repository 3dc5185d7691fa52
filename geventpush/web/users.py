"""The routes of /v1/users. Each calls the same operation as the matching `users` command."""

from functools import partial
from typing import Annotated, TypeVar

from msgspec import Meta, Struct, structs

from geventpush.documents import convert
from geventpush.errors import InputError
from geventpush.operations import consent
from geventpush.web import api
from geventpush.web.routing import BODY, Body, Call, Route

ROUTES: list[Route] = []
route = partial(api.route, routes=ROUTES)

_MAX_BODY_BYTES = 4096


class UserQuery(Struct, frozen=True):
    app: Annotated[str, Meta(description="Only this app. By default, all.")] | None = None


class OptIn(UserQuery, frozen=True):
    category: Annotated[str, Meta(description="By default, the general opt-out.")] | None = None


class OptOut(OptIn, frozen=True):
    until: Annotated[str, Meta(description="A time, or a duration such as `30d`.")] | None = None


Options = TypeVar("Options", OptIn, OptOut)


@route("PUT", "/users/{id}/opt-out", Body(OptOut, {"until": "30d"}, _MAX_BODY_BYTES, False))
def opt_out(call: Call[OptOut]) -> consent.OptedOut:
    """Stop sending to a user. The options may be in the query or in the body."""
    given = _options(call)
    workspace = call.context.workspace()
    return consent.opt_out(workspace, given.app, [call.id], given.category, given.until)


@route("DELETE", "/users/{id}/opt-out", Body(OptIn, {}, _MAX_BODY_BYTES, False))
def opt_in(call: Call[OptIn]) -> consent.OptedIn:
    """Lift a user's general opt-out, or that of one category. Their others stay."""
    given = _options(call)
    return consent.opt_in(call.context.workspace(), given.app, [call.id], given.category)


def _options(call: Call[Options]) -> Options:
    if not call.body.strip():
        return call.query
    body = call.parse(lambda raw: convert(raw, type(call.query), BODY))
    asked = {key: value for key, value in structs.asdict(call.query).items() if value is not None}
    for key, value in asked.items():
        if getattr(body, key) not in (None, value):
            raise InputError(f"The query and the body differ in `{key}`. Give it once.", key)
    return structs.replace(body, **asked)
