"""The stage that gives each token its one spelling and its digest, and skips unusable ones."""

from collections import defaultdict
from typing import Annotated

import gevent
from msgspec import Meta
from msgspec.structs import replace

from geventpush.model.devices import Devices, are_all, digest_tokens
from geventpush.model.outcome import Outcome
from geventpush.pipeline.stage import FeedContext, Split, end_some
from geventpush.providers import CleanToken, provider_type
from geventpush.providers.base import InvalidTokenError

_NO_TOKEN = frozenset(["", "null", "NULL", "(null)", "None", "nil", "undefined", "\\N"])
_LONGER_THAN_THOSE = list[Annotated[str, Meta(min_length=1 + max(map(len, _NO_TOKEN)))]]
_MAX_KEPT_LENGTH = 4096
_TOKENS_A_TURN = 200


def validate(devices: Devices, context: FeedContext) -> Split:
    cells = devices.tokens
    is_clean = are_all(cells, _LONGER_THAN_THOSE) and provider_type(context.provider).are_clean(
        cells
    )
    split = Split(devices) if is_clean else _clean_each(devices, context.clean_token)
    digests = b"".join(digest_tokens(context.provider, split.kept.tokens))
    return Split(replace(split.kept, digests=digests), split.ended)


def as_text(cell: object) -> str:
    """A cell as the results show it: bytes as hex, and cut to a length that can be stored."""
    text = cell.hex() if isinstance(cell, bytes) else "" if cell is None else str(cell)
    return text[:_MAX_KEPT_LENGTH]


def _clean_each(devices: Devices, clean: CleanToken) -> Split:
    tokens: list[str] = []
    spellings: list[str | None] = [None] * len(devices)
    invalid: dict[str | None, list[int]] = defaultdict(list)
    cell: object
    for at, cell in enumerate(devices.tokens):
        if at % _TOKENS_A_TURN == _TOKENS_A_TURN - 1:
            gevent.sleep(0)
        try:
            if as_text(cell).strip() in _NO_TOKEN:
                raise InvalidTokenError("no token")
            tokens.append(clean(cell if isinstance(cell, bytes) else str(cell)))
            spellings[at] = _spelling(cell, tokens[at])
        except InvalidTokenError as error:
            tokens.append(as_text(cell))
            invalid[f"invalid: {error}"].append(at)
    cleaned = replace(devices, tokens=tokens, spellings=spellings if any(spellings) else [])
    return end_some(cleaned, Outcome.SKIPPED, invalid)


def _spelling(cell: object, token: str) -> str | None:
    """The cell as its table shows it, if that is not `token`. A binary token shows as hex."""
    if isinstance(cell, bytes):
        cell = token if cell.hex() == token else cell.decode(errors="replace")
    text = str(cell)
    return None if text == token or len(text) > _MAX_KEPT_LENGTH else text
