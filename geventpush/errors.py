"""Errors that a person can act on. Each message names the cause and the remedy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from geventpush.redaction import redact


class GeventpushError(Exception):
    """The base of our errors. Each is shown as one message, never as a traceback."""

    exit_code = 2

    def __str__(self) -> str:
        return redact(super().__str__())


class InputError(GeventpushError):
    """Settings, a campaign, an audience or an argument must change."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field
        """The key that is at fault, such as `message.title`, where there is one."""


class NotFoundError(InputError):
    """What was asked for does not exist, or no longer does."""


class ConflictError(InputError):
    """The request is valid, but conflicts with what is stored."""


class ForbiddenError(InputError):
    """The caller's role or apps do not allow it."""


class UnreachableError(GeventpushError):
    """A dependency does not answer; the same call may work later."""

    exit_code = 1


class BacklogError(UnreachableError):
    """Too many urgent pushes are waiting already."""


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Set `field` on an InputError from the block, or the key below it that the message quotes."""
    try:
        yield
    except InputError as error:
        quoted = re.search(rf"`({re.escape(field)}[.\[][^`]*)`", str(error))
        error.field = error.field or (quoted[1] if quoted else field)
        raise


def first_line(error: object, limit: int = 300) -> str:
    """Shorten another library's message so that it fits inside one of ours."""
    lines = redact(str(error)).strip().splitlines() or [type(error).__name__]
    return lines[0][:limit].rstrip(".")
