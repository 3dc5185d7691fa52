"""The `apns-*` headers, which go to Apple directly or inside a message to FCM."""

from collections.abc import Mapping

from geventpush.clock import clock
from geventpush.model.message import Message, Priority
from geventpush.model.push_types import CALLS
from geventpush.transport.tls import Endpoint

NAMES = (
    "apns-push-type",
    "apns-priority",
    "apns-topic",
    "apns-expiration",
    "apns-collapse-id",
    "apns-id",
)
TOPIC_SUFFIXES = {
    "alert": "",
    "background": "",
    "mdm": "",
    "voip": ".voip",
    "pushtotalk": ".voip-ptt",
    "location": ".location-query",
    "complication": ".complication",
    "fileprovider": ".pushkit.fileprovider",
    "liveactivity": ".push-type.liveactivity",
    "widgets": ".push-type.widgets",
    "controls": ".push-type.controls",
}
"""By push type: what follows the bundle id in `apns-topic`."""
MAX_CALL_TTL_S = 60


def delivery_headers(
    message: Message, collapse_id: str, own_aps: object, given: Mapping[str, object]
) -> dict[str, str]:
    """Return our default headers, overridden by the `given` ones. A given null removes ours.

    `own_aps` is what the message's section for the provider adds to `aps`.
    """
    given = {name.lower(): value for name, value in given.items()}
    aps = own_aps if isinstance(own_aps, dict) else {}
    alerts_user = bool(
        message.has_text
        or message.sound
        or message.badge is not None
        or aps.keys() & {"alert", "sound", "badge"}
    )
    only_wakes = message.silent or (aps.get("content-available") and not alerts_user)
    push_type = given.get("apns-push-type") or ("background" if only_wakes else "alert")
    if push_type in CALLS:
        is_fast = message.priority is not Priority.NORMAL
    elif push_type == "background" or (push_type == "alert" and not alerts_user):
        is_fast = False  # Apple and Google refuse priority 10 for these
    else:
        is_fast = message.is_high_priority
    headers = {
        "apns-push-type": push_type,
        "apns-priority": 10 if is_fast else 5,
        "apns-collapse-id": message.collapse_id or collapse_id,
        "apns-expiration": message.ttl and int(clock.now()) + message.ttl,
    }
    return {name: str(value) for name, value in (headers | given).items() if value is not None}


def topic_for(topic: str, push_type: str) -> str:
    """Add the push type's suffix to the settings' `topic`, unless it has that already."""
    suffix = TOPIC_SUFFIXES.get(push_type, "")
    return topic.removesuffix(suffix) + suffix


def type_headers(message: Message) -> dict[str, str]:
    """The headers that a message's own type adds. A call is not stored unless it has a `ttl`."""
    headers = {"apns-push-type": str(message.type)}
    if message.type in CALLS:
        ttl = min(message.ttl or 0, MAX_CALL_TTL_S)
        headers["apns-expiration"] = str(ttl and int(clock.now()) + ttl)
    return headers


def broadcast_headers(for_device: Mapping[str, str], channel: str) -> dict[str, str]:
    """A broadcast has no topic and no collapse id, and must have an expiration."""
    return {
        "apns-channel-id": channel,
        "apns-push-type": for_device["apns-push-type"],
        "apns-priority": for_device["apns-priority"],
        "apns-expiration": for_device.get("apns-expiration", "0"),
    }


def request_headers(
    method: str, endpoint: Endpoint, headers: Mapping[str, str], bearer: str | None
) -> tuple[tuple[bytes, bytes], ...]:
    """All of a request's headers but `:path`, which must go before them."""
    fields = {":method": method, ":scheme": "https", ":authority": endpoint.authority, **headers}
    if bearer:
        fields["authorization"] = f"bearer {bearer}"
    return tuple((name.encode(), value.encode()) for name, value in fields.items())
