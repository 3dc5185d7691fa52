"""Checks opaque tokens, as FCM and Huawei issue, and encodes a topic or a condition as a token."""

from urllib.parse import quote, unquote

from geventpush.model.devices import Target
from geventpush.providers.base import MAX_TOKEN_LENGTH, InvalidTokenError

# Printable ASCII, without the space and what would need escaping in JSON.
_OPAQUE_BYTES = bytes(range(0x21, 0x7F)).translate(None, b'"\\')


def are_spelled_with(tokens: list[str], alphabet: bytes, lengths: range) -> bool:
    """Check a whole column at once, which is far faster than a pattern for each token."""
    has_strays = "".join(tokens).encode().translate(None, alphabet)
    return not has_strays and all(length in lengths for length in set(map(len, tokens)))


def are_opaque(tokens: list[str]) -> bool:
    return are_spelled_with(tokens, _OPAQUE_BYTES, range(1, MAX_TOKEN_LENGTH + 1))


def clean_opaque_token(cell: str | bytes, what: str) -> str:
    token = (cell.decode("latin-1") if isinstance(cell, bytes) else cell).strip().strip("\"'")
    if not are_opaque([token]):
        raise InvalidTokenError(f"not {what}, which is one word of printable ASCII")
    return token


def target_as_token(target: Target, name: str) -> str:
    """Encode a topic or a condition as a token, so that it is queued and counted as a device."""
    return f"{target}:{quote(name)}"


def target_name(token: str) -> str:
    return unquote(token.partition(":")[2])
