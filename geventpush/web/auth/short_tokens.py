"""Shortens the device tokens in a reply, for the roles that may not see them whole."""

import msgspec

_SHOWN = 8
_TOKEN_KEYS = ("token", "stored_token")
_ROW_ID_KEYS = ("id", "row")
_LONGEST_ID = 40
"""A longer id of a device's row may be its token, which an accepted device's result lacks."""
_WRITTEN_BY_STAFF = ("message", "data", "campaign", "content")
"""Under these keys, a `token` is part of somebody's own data, and no device's."""


def with_short_tokens(reply: bytes) -> bytes:
    """Return the JSON with each token cut to its start, also where a row has it as its id."""
    if b'token"' not in reply and b'"platform":' not in reply:
        return reply
    return msgspec.json.encode(_shortened(msgspec.json.decode(reply)))


def _shortened(value: object) -> object:
    if isinstance(value, list):
        return list(map(_shortened, value))
    if not isinstance(value, dict):
        return value
    tokens = [token for key in _TOKEN_KEYS if isinstance(token := value.get(key), str) and token]
    if "platform" in value:
        ids = (each for key in _ROW_ID_KEYS if isinstance(each := value.get(key), str))
        tokens += (each for each in ids if len(each) > _LONGEST_ID)
    for key, item in value.items():
        if item in tokens:
            value[key] = f"{item[: min(_SHOWN, len(item) // 2)]}..."
        elif key not in _WRITTEN_BY_STAFF:
            value[key] = _shortened(item)
    return value
