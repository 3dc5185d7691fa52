"""Turns errors into HTTP replies, in RFC 9457's format `application/problem+json`."""

from http import HTTPStatus

import falcon
import msgspec

from geventpush.errors import (
    BacklogError,
    ConflictError,
    ForbiddenError,
    GeventpushError,
    InputError,
    NotFoundError,
    UnreachableError,
)
from geventpush.logs import log
from geventpush.redaction import redact

MEDIA_TYPE = "application/problem+json"
RETRY_AFTER_S = 2
_MAX_DETAIL = 2000
_STATUSES = {
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    InputError: 400,
    BacklogError: 429,
    UnreachableError: 503,
}


class Problem(msgspec.Struct, frozen=True, omit_defaults=True):
    """An error.

    `detail` names the cause and the remedy, and `field` the key or parameter at fault.
    """

    status: int
    title: str
    detail: str
    field: str | None = None

    @property
    def headers(self) -> dict[str, str]:
        if self.status == 401:
            return {"WWW-Authenticate": 'Basic realm="geventpush", charset="UTF-8"'}
        return {"Retry-After": str(RETRY_AFTER_S)} if self.status in (429, 503) else {}


class RefusalError(Exception):
    """An error that only HTTP has, such as a wrong key, a large body or a slow client."""

    def __init__(self, status: int, detail: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(detail)
        self.headers = headers
        self.problem = problem(status, detail)


def problem(status: int, detail: str, field: str | None = None) -> Problem:
    printable = detail[:_MAX_DETAIL].encode(errors="replace").decode()
    return Problem(status, HTTPStatus(status).phrase, printable, field)


def explain(error: Exception, request: falcon.Request, settings_path: object) -> Problem:
    """Turn any error into a problem. An unforeseen one is logged, and becomes a 500."""
    if isinstance(error, RefusalError):
        return error.problem
    if isinstance(error, GeventpushError):
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 400)
        detail = str(error).replace(str(settings_path), "The settings file")
        field = getattr(error, "field", None)
        return problem(status, detail[:1].upper() + detail[1:], field and redact(field))
    if isinstance(error, falcon.HTTPMethodNotAllowed):
        allowed = dict(error.headers or {}).get("Allow")
        return problem(405, f"This path takes {allowed}.")
    if isinstance(error, falcon.HTTPNotFound):
        return problem(404, "There is no such path. /v1/openapi.json lists them.")
    if isinstance(error, falcon.HTTPError):
        return problem(error.status_code, error.description or error.title or "")
    log.error(
        "task.failed", task="http", route=request.uri_template, reason=str(error), exc_info=error
    )
    return problem(500, "An unforeseen error. The daemon's log has it, as `task.failed`.")
