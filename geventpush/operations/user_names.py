"""Turns the ids that a caller gives into the names and digests by which Redis knows users."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from uuid import UUID

from geventpush.audience.columns import MAX_CELL_LENGTH
from geventpush.errors import InputError
from geventpush.model.devices import Devices, digest_tokens, split_digests
from geventpush.model.users import digest_user, digest_users, user_name
from geventpush.providers import working_types
from geventpush.providers.base import InvalidTokenError

_SHORTEST_TOKEN = 64
"""A shorter id is taken only as it is spelled. Otherwise the user `AB` would also be `ab`."""


def read_users(given: Iterable[object]) -> list[str]:
    """Return each user's name once. Raise InputError if there is none, or one that is no id."""
    names = list(dict.fromkeys(map(read_user, given)))
    if not names:
        raise InputError("No user is given. Name at least one id.", "id")
    return names


def read_user(given: object) -> str:
    is_id = isinstance(given, str | int | UUID) and not isinstance(given, bool)
    name = user_name(str(given)) if is_id else ""
    if not 0 < len(name) <= MAX_CELL_LENGTH:
        raise InputError(
            f"{given!r:.60} is not a user id. Give each id as a whole number, or as text of 1 to"
            f" {MAX_CELL_LENGTH:,} characters.",
            "id",
        )
    return name


def digests_of_user(name: str) -> list[bytes]:
    """The name's digest. If it could be a token, also that of each provider's spelling of it."""
    digests = [digest_user(name)]
    if len(name) >= _SHORTEST_TOKEN:
        tokens = [token for _, token in token_spellings(name)]
        digests += split_digests(digest_users(Devices([None] * len(tokens), tokens=tokens)))
    return list(dict.fromkeys(digests))


def token_spellings(
    name: str, providers: Container[str] | None = None
) -> Iterator[tuple[bytes, str]]:
    """For each provider that would take the name as a token, yield its digest and its spelling."""
    for kind in working_types():
        if providers is None or kind.name in providers:
            with suppress(InvalidTokenError, UnicodeError):
                token = kind.clean_token(name)
                if token == name or len(name) >= _SHORTEST_TOKEN:
                    yield digest_tokens(kind.name, [token])[0], token
