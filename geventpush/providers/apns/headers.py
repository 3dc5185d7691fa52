"""The `apns-*` headers, which go to Apple directly or inside a message to FCM."""

from collections.abc import Mapping

from geventpush.clock import clock
from geventpush.model.message import Message, Priority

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
_CALLS = ("voip", "pushtotalk")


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
    if push_type in _CALLS:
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
