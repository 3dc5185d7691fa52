"""Tokens that are one opaque word, and the topics and conditions that stand in for one."""

import string
from urllib.parse import quote, unquote

from geventpush.model.devices import Target
from geventpush.providers.base import MAX_TOKEN_LENGTH, InvalidTokenError

# This bars only what would need escaping in JSON.
_OPAQUE_BYTES = (
    (string.ascii_letters + string.digits + string.punctuation).encode().translate(None, b'"\\')
)


def are_opaque(tokens: list[str]) -> bool:
    lengths = set(map(len, tokens))
    return all(0 < length <= MAX_TOKEN_LENGTH for length in lengths) and (
        not "".join(tokens).encode().translate(None, _OPAQUE_BYTES)
    )


def clean_opaque_token(cell: str | bytes, what: str) -> str:
    token = (cell.decode("latin-1") if isinstance(cell, bytes) else cell).strip().strip("\"'")
    if not are_opaque([token]):
        raise InvalidTokenError(f"not {what}, which is one word of printable ASCII")
    return token


def stand_in_token(target: Target, name: str) -> str:
    """For a topic or a condition, which the books keep as if it were a device."""
    return f"{target}:{quote(name)}"


def name_behind(stand_in: str) -> str:
    return unquote(stand_in.partition(":")[2])
