"""Checks and normalises a message as a person or a program wrote it, before it is a `Message`.

The limits here apply only to new input, so that a stored message always decodes.
"""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any

import msgspec

from geventpush.documents import Table, convert
from geventpush.errors import InputError
from geventpush.units import Duration

MAX_BYTES = 2**20
MAX_VALUES = 20_000
MAX_DIGITS = 100
MAX_TTL_S = 2**32 - 1

KeyPath = tuple[str | int, ...]

_TOO_LARGE = 10**MAX_DIGITS


def with_normal_message(raw: Table, source: object) -> Table:
    """Check the limits of `raw["message"]`, and give its `ttl` and empty tables one spelling.

    The insides of providers' sections stay as written, since stored fingerprints cover them.
    """
    if (message := raw.get("message")) == []:
        message = {}
    if not isinstance(message, dict):
        return raw
    check_limits(message, source)
    # PHP writes an empty table as [].
    message = {key: value for key, value in message.items() if value != []}
    if isinstance(languages := message.get("languages"), dict):
        message["languages"] = {tag: {} if text == [] else text for tag, text in languages.items()}
    if isinstance(activity := message.get("live_activity"), dict):
        message["live_activity"] = {key: _plain(value) for key, value in activity.items()}
    if "ttl" in message:
        message["ttl"] = _seconds(message["ttl"], source)
    return {**raw, "message": message}


def with_channel(raw: Table, channel: object) -> Table:
    """Copy the channel that a push or an audience names into `raw["message"]`."""
    if isinstance(channel, str) and isinstance(message := raw.get("message"), dict):
        return {**raw, "message": {"channel": channel, **message}}
    return raw


def check_limits(message: Table, source: object, key: str = "message") -> None:
    """Refuse a message with too many values or bytes, so that every later pass over it is short."""
    values = list(islice(walk(message, (key,)), MAX_VALUES + 1))
    if len(values) > MAX_VALUES:
        raise InputError(
            f"{source}: `{key}` has over {MAX_VALUES:,} values, which no push can carry."
            " Shorten its data.",
            key,
        )
    for path, value in values:
        check_number(value, path, source)
    if len(msgspec.json.encode(message)) > MAX_BYTES:
        raise InputError(
            f"{source}: `{key}` is over the limit of {MAX_BYTES >> 20} MB. Shorten it.", key
        )


def check_number(value: object, path: KeyPath, source: object) -> None:
    if isinstance(value, int) and abs(value) >= _TOO_LARGE:
        key = dotted(path)
        raise InputError(f"{source}: `{key}` has over {MAX_DIGITS} digits. Shorten it.", key)


def walk(value: object, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    """Every value inside a table or a list, at any depth, with the keys that lead to it."""
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key), child
            yield from walk(child, (*path, key))


def dotted(path: KeyPath) -> str:
    """A path as error messages show it, such as `message.data.url`. Long keys are cut."""
    return ".".join(str(key)[:100] for key in path)


def _plain(value: object) -> object:
    """Return TOML's time as text, and PHP's [] as a table."""
    if isinstance(value, datetime):
        return value.isoformat()
    return {} if value == [] else value


def _seconds(ttl: object, source: object) -> object:
    if isinstance(ttl, str):
        is_number = re.fullmatch(rf"\d{{1,{MAX_DIGITS}}}", ttl)
        ttl = int(ttl) if is_number else round(convert(ttl, Duration, source, "message.ttl"))
    if isinstance(ttl, int | float) and ttl > MAX_TTL_S:
        raise InputError(
            f"{source}: `message.ttl` is over {MAX_TTL_S:,} seconds."
            ' Give the time for which a push may wait, like "28d".',
            "message.ttl",
        )
    return ttl
