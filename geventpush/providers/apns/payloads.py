"""Turns a message into the body of a request to APNs, as its push type demands."""

from msgspec.structs import replace

from geventpush.clock import clock
from geventpush.documents import Table
from geventpush.model.message import Message, merged, pruned
from geventpush.model.push_types import ActivityEvent, LiveActivity, PushType

_FIXED_APS: dict[PushType | None, Table] = {
    PushType.BACKGROUND: {"content-available": 1},
    PushType.WIDGETS: {"content-changed": True},
    PushType.CONTROLS: {"content-changed": True},
    PushType.LOCATION: {},
    PushType.FILE_PROVIDER: {},
}
"""The `aps` of the types that show nothing. Any text of the message is for other providers."""
_WITHOUT_APP = (PushType.WIDGETS, PushType.CONTROLS, PushType.MDM)
"""The types whose payload only the system reads."""


def with_data(message: Message, data: Table) -> Message:
    """Add the keys where the app can read them. A Live Activity gets only its content state."""
    section = message.section("apns")
    if message.live_activity or "content-state" in section.get("aps", {}):
        return replace(message, apns=merged(section, {"aps": {"content-state": data}}))
    return message if message.type in _WITHOUT_APP else replace(message, data=message.data | data)


def aps_options(message: Message) -> Table:
    """The `aps` table without `alert`. FCM uses it too, and adds the text for iPhones by itself."""
    return pruned(
        {
            "sound": message.sound,
            "badge": message.badge,
            "mutable-content": 1 if message.image else None,
            "content-available": 1 if message.silent else None,
        }
    )


def payload_table(message: Message) -> Table:
    alert = pruned({"title": message.title, "body": message.body})
    if message.live_activity:
        alert |= pruned({"sound": message.sound})
        body = {"aps": _activity(message.live_activity) | pruned({"alert": alert}), **message.data}
    elif message.push_type is PushType.MDM:
        body = message.data
    elif message.push_type in _FIXED_APS:
        body = {"aps": _FIXED_APS[message.push_type], **message.data}
    else:
        body = {"aps": pruned({"alert": alert}) | aps_options(message), **message.data}
        if message.image:
            body["image"] = message.image
    if message.type and len(body) > 1 and body.get("aps") == {}:
        body = {key: value for key, value in body.items() if key != "aps"}
    extra = {key: value for key, value in message.section("apns").items() if key != "headers"}
    return merged(body, extra) if extra else body


def _activity(activity: LiveActivity) -> Table:
    timestamp, stale_at, dismiss_at = activity.times(int(clock.now()))
    is_start = activity.event is ActivityEvent.START
    aps = {
        "timestamp": timestamp,
        "event": activity.event.value,
        "content-state": activity.content_state,
        "attributes-type": activity.attributes_type,
        "attributes": (activity.attributes or {}) if is_start else None,
        "stale-date": stale_at,
        "dismissal-date": dismiss_at,
        "relevance-score": activity.relevance,
        "input-push-token": 1 if activity.input_push_token else None,
        "input-push-channel": activity.input_push_channel,
    }
    return {key: value for key, value in aps.items() if value is not None}
