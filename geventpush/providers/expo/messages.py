"""Turns a message into Expo's format."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from geventpush.documents import Table
from geventpush.model.message import merged, pruned
from geventpush.providers.envelopes import Envelope


class Section(Struct, rename="camel"):
    """The keys of Expo's message. A null removes one that geventpush would set."""

    title: str | None = None
    subtitle: str | None = None
    body: str | None = None
    data: Table | None = None
    sound: str | Table | None = None
    badge: Annotated[int, Meta(ge=0)] | None = None
    ttl: Annotated[int, Meta(ge=0)] | None = None
    expiration: int | None = None
    priority: Literal["default", "normal", "high"] | None = None
    interruption_level: Literal["active", "critical", "passive", "time-sensitive"] | None = None
    channel_id: str | None = None
    category_id: str | None = None
    icon: str | None = None
    rich_content: Table | None = None
    mutable_content: bool | None = None
    content_available: bool | None = None
    collapse_id: str | None = None
    tag: str | None = None
    thread_id: str | None = None
    target_content_id: str | None = None
    relevance_score: float | None = None
    filter_criteria: str | None = None


def message_object(envelope: Envelope) -> Table:
    """One message of a request, without its `to`."""
    message = envelope.message
    ours = {
        "title": message.title,
        "body": message.body,
        "data": message.data,
        "sound": message.sound,
        "badge": message.badge,
        "ttl": message.ttl,
        "priority": "high" if message.is_high_priority else "normal",
        "richContent": pruned({"image": message.image}),
        "mutableContent": True if message.image else None,
        # Every version of Expo's SDK knows this spelling, and only the newest know the other.
        "_contentAvailable": message.silent or None,
        # Android keeps only four collapse ids for a phone that is offline, so no default goes here.
        "collapseId": message.collapse_id,
        "tag": (message.collapse_id or envelope.collapse_id) if message.has_text else None,
    }
    whole = merged(pruned(ours), message.section("expo"))
    return {key: value for key, value in whole.items() if value is not None}
