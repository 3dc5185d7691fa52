"""Turns a message into the `message` object of a request to FCM."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from geventpush.documents import Table
from geventpush.model.message import Message, merged, pruned
from geventpush.providers.apns.headers import delivery_headers
from geventpush.providers.apns.payloads import aps_options
from geventpush.providers.envelopes import Envelope

_DATA_MAPS = (("data",), ("android", "data"), ("webpush", "data"))
_ONLY_STRINGS = (
    *_DATA_MAPS,
    ("webpush", "headers"),
    ("android", "notification", "title_loc_args"),
    ("android", "notification", "body_loc_args"),
)


def message_object(envelope: Envelope) -> Table:
    """The `message` object of a request, without the token."""
    message, collapse_id = envelope.message, envelope.collapse_id
    android_notification = {
        "tag": message.collapse_id or collapse_id,
        "sound": message.sound,
        "notification_count": message.badge,
    }
    # Any `notification` makes Android show something, so a message without text must have none.
    is_shown = message.has_text or "notification" in message.section("fcm")
    text = {"title": message.title, "body": message.body, "image": message.image}
    android = {
        "priority": "high" if message.is_high_priority else "normal",
        "ttl": None if message.ttl is None else f"{message.ttl}s",
        "collapse_key": message.collapse_id,
        "notification": pruned(android_notification) if is_shown else None,
    }
    iphone = {
        "payload": pruned({"aps": aps_options(message)}),
        "fcm_options": pruned({"image": message.image}),
    }
    ours = {
        "notification": pruned(text) if is_shown else None,
        "data": message.data,
        "android": pruned(android),
        "apns": pruned(iphone),
    }
    whole = merged(pruned(ours), message.section("fcm"))
    aps = _table_at(whole, "apns", "payload", "aps") | ({"alert": True} if is_shown else {})
    headers = delivery_headers(message, collapse_id, aps, _table_at(whole, "apns", "headers"))
    whole["apns"] = whole.get("apns", {}) | {"headers": headers}
    for path in _ONLY_STRINGS:
        whole = _with_strings(whole, *path)
    return whole


def data_keys(message: Message) -> Iterator[str]:
    """Yield the keys of `data`, and of the section's data for each platform."""
    yield from message.data
    for path in _DATA_MAPS:
        yield from _table_at(message.section("fcm"), *path)


def with_data(message: Message, data: Table) -> Message:
    """Add the keys to the data for each platform too, since that takes the place of `data`."""
    section = message.section("fcm")
    for platform in ("android", "webpush"):
        if _table_at(section, platform, "data"):
            section = merged(section, {platform: {"data": data}})
    return replace(message, data=message.data | data, fcm=section)


def _table_at(table: Table, *path: str) -> Table:
    """The table at the end of `path`, or an empty one."""
    for key in path:
        table = inner if isinstance(inner := table.get(key), dict) else {}
    return table


def _with_strings(table: Table, key: str, *below: str) -> Table:
    """A copy of `table` in which the map or the list at that path holds only strings."""
    match table.get(key):
        case dict(inner) if below:
            return table | {key: _with_strings(inner, *below)}
        case dict(inner):
            return table | {key: {name: _as_text(value) for name, value in inner.items()}}
        case list(inner) if not below:
            return table | {key: list(map(_as_text, inner))}
    return table


def _as_text(value: object) -> str:
    """Return a string as it is, and anything else as JSON."""
    plain = msgspec.to_builtins(value)
    return plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()
