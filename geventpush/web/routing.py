"""Describes a route of /v1 once, for both serving it and documenting it."""

import base64
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar, get_args, get_type_hints

import falcon
import msgspec

from geventpush.documents import Table, convert, parse_document
from geventpush.errors import InputError
from geventpush.settings.team import Role
from geventpush.web.auth.callers import Caller
from geventpush.web.auth.short_tokens import with_short_tokens
from geventpush.web.bodies import MAX_BODY_BYTES
from geventpush.web.context import WebContext

Q = TypeVar("Q")
T = TypeVar("T")
Handler = TypeVar("Handler", bound=Callable[..., object])

BODY = "the body"


@dataclass(frozen=True, slots=True)
class Call(Generic[Q]):
    """One request, as a handler gets it: with its query string decoded and its body read."""

    context: WebContext
    query: Q
    id: str
    body: bytes
    request: falcon.Request
    response: falcon.Response

    @property
    def caller(self) -> Caller:
        return self.context.caller

    def parse(self, read: Callable[[Table], T]) -> T:
        """Parse the body as JSON and pass it to `read`, on a thread if it is large."""
        return self.compute(lambda: read(parse_document(self.body, BODY, is_json=True)))

    def compute(self, work: Callable[[], T]) -> T:
        return self.context.pace.compute(len(self.body), work)


class Body(NamedTuple):
    shape: object
    example: Table
    max_bytes: int = MAX_BODY_BYTES
    is_required: bool = True


@dataclass(frozen=True, slots=True)
class Route:
    """A route. Its handler's name, docstring and annotations complete the description."""

    method: str
    path: str
    handler: Callable[[Call[Any]], object]
    query: type[msgspec.Struct]
    body: Body | None
    statuses: tuple[int, ...]
    """The statuses of success, with the usual one first."""

    @property
    def template(self) -> str:
        """The path as Falcon takes it. A push's key arrives as `id`, and may have slashes."""
        return self.path.replace("{key}", "{id:path}")

    def serve(self, request: falcon.Request, response: falcon.Response, id: str = "") -> None:
        context = context_of(request)
        query = convert(dict(request.params), self.query, "the query")
        response.status = self.statuses[0]
        body = context.bodies.read(request, self.body.max_bytes) if self.body else nullcontext(b"")
        with body as content:
            reply = self.handler(Call(context, query, id, content, request, response))
        data = msgspec.json.encode(reply)
        response.data = data if context.caller.role is Role.ADMIN else with_short_tokens(data)


def route_in(
    routes: list[Route],
    method: str,
    path: str,
    body: Body | None = None,
    statuses: tuple[int, ...] = (200,),
) -> Callable[[Handler], Handler]:
    """Add the decorated handler to `routes`. The first of `statuses` is the usual one."""

    def add(handler: Handler) -> Handler:
        (query,) = get_args(get_type_hints(handler)["call"])
        routes.append(Route(method, f"/v1{path}", handler, query, body, statuses))
        return handler

    return add


Responder = Callable[..., None]


def context_of(request: falcon.Request) -> WebContext:
    """Return the context that the service made for the request's caller."""
    context: WebContext = request.context.web
    return context


def add_routes(app: Any, responders: Iterable[tuple[str, str, Responder]]) -> None:
    """Add each method, path and function to the Falcon app. A GET route answers HEAD too."""
    resources: dict[str, Any] = {}
    for method, path, responder in responders:
        resource = resources.setdefault(path, type("Resource", (), {})())
        for name in ("get", "head") if method == "GET" else (method.lower(),):
            setattr(resource, f"on_{name}", responder)
    for path, resource in resources.items():
        app.add_route(path, resource)


def write_cursor(place: object) -> str | None:
    if place is None:
        return None
    return base64.urlsafe_b64encode(msgspec.msgpack.encode(place)).decode().rstrip("=")


def read_cursor(cursor: str | None, shape: Any) -> Any:
    if not cursor:
        return None
    try:
        return msgspec.msgpack.decode(base64.urlsafe_b64decode(f"{cursor}=="), type=shape)
    except (ValueError, msgspec.DecodeError):
        raise InputError("`cursor` must be the `next` of an earlier page.", "cursor") from None
