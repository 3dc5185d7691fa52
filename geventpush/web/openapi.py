"""Builds the OpenAPI document from the routes, and from the types that check their requests."""

import inspect
import re
from collections.abc import Sequence
from http import HTTPStatus
from itertools import chain, islice
from types import UnionType
from typing import Any, get_args, get_type_hints

import msgspec

from geventpush import __version__
from geventpush.documents import Table
from geventpush.model.audience import NamedAudience
from geventpush.providers import working_types
from geventpush.units import Duration, DurationOrNever, Rate, Share
from geventpush.web import problems
from geventpush.web.auth import access, roles
from geventpush.web.routing import Route

_REFERENCE = "#/components/schemas/{name}"
_QUANTITIES: dict[type, Table] = {
    Duration: {"type": "string", "examples": ["30s", "10m", "7d"]},
    DurationOrNever: {"type": "string", "examples": ["1m", "never"]},
    Rate: {"type": "string", "examples": ["500/s", "600000/min", "unlimited"]},
    Share: {"type": "string", "examples": ["10%", "0.5%"]},
}
_IN_PATH = {
    "campaigns": {"description": "A campaign, or the `address` of one run.", "example": "sale"},
    "drafts": {"description": "The id that the draft's campaign will have.", "example": "spring"},
    "pushes": {"description": "The `key` of a push.", "example": "cart-42"},
    "users": {"description": "A `user_id`, or the token of a row that has none.", "example": "42"},
}
"""The parameter in a route's path, by the path's first part."""
_REFUSALS = {
    400: "Something must change; `field` says what.",
    401: "No key, or a wrong one.",
    403: "The caller's role or apps, the calling page's site or the host name is not allowed.",
    404: "There is no such campaign or draft, or no push waits under the key.",
    408: "The request came too slowly.",
    409: "The id has other content, the run is in no state for this, or a daemon is too old.",
    413: "The body is over a limit.",
    429: "The backlog is past `http.max_backlog`, or too many sign-ins failed. Nothing is stored.",
    431: "The path and the headers are over a limit.",
    503: "Redis or the database does not answer, or the daemon is crowded.",
}


def document(routes: Sequence[Route]) -> Table:
    bodies, inputs = _schemas([route.body.shape if route.body else None for route in routes])
    replies, outputs = _schemas([get_type_hints(route.handler)["return"] for route in routes])
    queries, parameters = _schemas([route.query for route in routes])
    inputs["Audience"] = _schemas([NamedAudience])[1]["NamedAudience"] | {"title": "Audience"}
    inputs["Message"]["properties"]["ttl"]["anyOf"].insert(1, _QUANTITIES[Duration])
    inputs["Campaign"]["required"].remove("message")  # `variants` may stand in its place.
    inputs |= _add_plugin_sections(inputs["Message"]["properties"])
    for schema in inputs.values():
        if schema.get("type") == "object":
            schema["additionalProperties"] = False

    enums = {name: schema for name, schema in parameters.items() if "enum" in schema}

    paths: dict[str, Table] = {}
    for route, body, reply, query in zip(routes, bodies, replies, queries, strict=True):
        fields = parameters[query["$ref"].rpartition("/")[2]]["properties"]
        operation = _operation(route, body, reply, fields)
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "geventpush", "version": __version__},
        "security": [{"bearer": []}, {"basic": []}, {"session": []}],
        "paths": paths,
        "components": {
            "schemas": enums | outputs | inputs | _schemas([problems.Problem])[1],
            "responses": {_name(status): _refusal(status) for status in _REFUSALS},
            "securitySchemes": {
                **{name: {"type": "http", "scheme": name} for name in ("bearer", "basic")},
                "session": {"type": "apiKey", "in": "cookie", "name": access.COOKIE},
            },
        },
    }


def _add_plugin_sections(keys: Table) -> dict[str, Table]:
    """Describe plug-ins' sections as keys of the message. Return the schemas that they refer to."""
    del keys["plugin_sections"]
    schemas: dict[str, Table] = {}
    for kind in working_types():
        if kind.section_type and kind.name not in keys:
            # The prefix keeps the names of a plug-in's types from clashing with ours.
            (keys[kind.name],), own = _schemas([kind.section_type], f"{kind.name}.")
            schemas |= {f"{kind.name}.{name}": schema for name, schema in own.items()}
    return schemas


def _schemas(shapes: list[Any], prefix: str = "") -> tuple[Sequence[Table], dict[str, Table]]:
    # msgspec refuses a union of several structs, so each of them is described alone.
    options = [get_args(shape) if isinstance(shape, UnionType) else [shape] for shape in shapes]
    flat, components = msgspec.json.schema_components(
        list(chain.from_iterable(options)),
        schema_hook=lambda kind: dict(_QUANTITIES.get(kind, {})),
        ref_template=_REFERENCE.format(name=prefix + "{name}"),
    )
    rest = iter(flat)
    groups = [list(islice(rest, len(each))) for each in options]
    return [group[0] if len(group) == 1 else {"anyOf": group} for group in groups], components


def _operation(route: Route, body: Table, reply: Table, query: Table) -> Table:
    summary, _, rest = (inspect.getdoc(route.handler) or "").partition(". ")
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        | _IN_PATH[route.path.split("/")[2]]
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    # A query string has no null, so only the first type of `X | None` is shown.
    parameters += [
        {"name": name, "in": "query", "schema": schema.get("anyOf", [schema])[0]}
        for name, schema in query.items()
    ]
    content = {"application/json": {"schema": reply}}
    responses: Table = {
        str(code): {"description": HTTPStatus(code).phrase, "content": content}
        for code in route.statuses
    }
    for code in _REFUSALS:
        if _can_end_in(route, code):
            responses[str(code)] = {"$ref": f"#/components/responses/{_name(code)}"}
    allowed = roles.roles_of(route.method, route.path)
    is_public = allowed is roles.PUBLIC
    who = "It needs no key." if is_public else f"It needs the role {roles.in_words(allowed)}."
    operation: Table = {
        "operationId": route.handler.__name__,
        "summary": summary.rstrip("."),
        "description": f"{rest} {who}".lstrip(),
        **({"security": []} if is_public else {"x-roles": sorted(allowed)}),
        "parameters": parameters,
        "responses": responses,
    }
    if route.body:
        request = {"application/json": {"schema": body, "example": route.body.example}}
        operation["requestBody"] = {"required": route.body.is_required, "content": request}
    return operation


def _can_end_in(route: Route, status: int) -> bool:
    """Whether the route can answer with this error status."""
    return {
        404: "{" in route.path or "campaign" in route.query.__struct_fields__,
        409: route.method != "GET"
        and any(
            part in route.path
            for part in ("/campaigns", "/drafts", "/pushes", "/users", "/pause-all")
        ),
        413: route.body is not None,
        429: route.path.endswith(("/pushes", "/session")) and route.method == "POST",
    }.get(status, True)


def _name(status: int) -> str:
    return HTTPStatus(status).phrase.title().replace(" ", "")


def _refusal(status: int) -> Table:
    headers = problems.problem(status, "").headers
    return {
        "description": _REFUSALS[status],
        "headers": {name: {"required": True, "schema": {"type": "string"}} for name in headers},
        "content": {problems.MEDIA_TYPE: {"schema": {"$ref": _REFERENCE.format(name="Problem")}}},
    }
