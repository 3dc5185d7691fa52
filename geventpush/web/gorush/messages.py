"""Turns a gorush item into a `Message` from which the provider gets what gorush would send."""

import msgspec

from geventpush.documents import Table
from geventpush.model.message import Message, merged, pruned
from geventpush.web.gorush.items import Item

# The keys of `android.notification`. gorush drops any other, since Google would refuse it.
_ANDROID_NOTIFICATION = frozenset(
    """title body icon color sound tag click_action channel_id image ticker sticky local_only
    event_time notification_priority visibility proxy notification_count vibrate_timings
    light_settings default_sound default_vibrate_timings default_light_settings body_loc_key
    body_loc_args title_loc_key title_loc_args""".split()  # noqa: SIM905
)


def _table(block: msgspec.Struct | None) -> Table:
    return pruned(msgspec.to_builtins(block)) if block else {}


def apns_message(item: Item) -> Message:
    aps = {
        "alert": _alert(item),
        "badge": item.badge if item.badge >= 0 else None,
        "sound": _sound(item),
        "content-available": 1 if item.content_available else None,
        "mutable-content": 1 if item.mutable_content else None,
        "category": item.category,
        "thread-id": item.thread_id,
        "url-args": item.url_args or None,
        "interruption-level": item.interruption_level,
        "relevance-score": item.relevance_score,
        "event": item.event,
        "attributes-type": item.attributes_type,
        "content-state": item.content_state,
        "attributes": item.attributes,
        "timestamp": max(item.timestamp, 0) or None,
        "stale-date": max(item.stale_date, 0) or None,
        "dismissal-date": max(item.dismissal_date, 0) or None,
    }
    # Apple demands the low priority for a background push.
    is_slow = item.priority == "normal" or item.push_type == "background"
    headers = {
        "apns-topic": item.topic,
        "apns-id": item.apns_id,
        "apns-collapse-id": item.collapse_id,
        "apns-push-type": item.push_type or "alert",
        "apns-priority": "5" if is_slow else "10",
        "apns-expiration": max(item.expiration, 0) or None,
    }
    data = dict(item.data)
    own = data.pop("aps") if isinstance(data.get("aps"), dict) else {}
    return Message(data=data, apns={"aps": pruned(aps) | own, "headers": pruned(headers)})


def _alert(item: Item) -> Table | str:
    members = _table(item.alert)
    if not item.title and not members:
        return item.message
    return pruned({"title": item.title, "body": item.message}) | members


def _sound(item: Item) -> object:
    if item.name or item.volume > 0:
        volume = item.volume if item.volume > 0 else 1.0
        return {"critical": 1, "name": item.name or "default", "volume": volume}
    return item.sound if isinstance(item.sound, str | dict) else None


def fcm_message(item: Item) -> Message:
    text = pruned({"title": item.title, "body": item.message, "image": item.image})
    sound = item.sound if isinstance(item.sound, str) else ""
    android = _table(item.android)
    shown = android.pop("notification", {}) if item.android else {"sound": sound}
    shown = pruned({key: shown[key] for key in shown if key in _ANDROID_NOTIFICATION})
    aps = {
        "mutable-content": 1 if item.mutable_content and text else None,
        "content-available": 1 if item.content_available else None,
        "sound": sound,
    }
    # The nulls remove our own defaults, so that Google's apply, as they do with gorush.
    headers = {"apns-push-type": None, "apns-priority": "5" if item.content_available else None}
    payload = (item.data if item.content_available else {}) | pruned({"aps": pruned(aps)})
    iphone = pruned({"headers": headers, "payload": payload})
    sections = {
        "notification": _table(item.notification) | text,
        "data": item.data,
        "android": {"priority": item.priority or None} | android | pruned({"notification": shown}),
        "apns": merged(iphone, _table(item.apns)),
        "webpush": _table(item.webpush),
        "fcm_options": _table(item.fcm_options),
    }
    return Message(fcm=pruned(sections))


def huawei_message(item: Item) -> Message:
    sound = item.sound if isinstance(item.sound, str) else ""
    text = pruned({"title": item.title, "body": item.message, "image": item.image, "sound": sound})
    android = {
        "urgency": "HIGH" if item.priority == "high" else None,
        "category": item.category,
        "collapse_key": item.huawei_collapse_key or None,
        "ttl": item.huawei_ttl,
        "bi_tag": item.bi_tag,
        "fast_app_target": item.fast_app_target or None,
        "notification": pruned(item.huawei_notification) | text,
    }
    sections = pruned({"data": item.huawei_data, "android": pruned(android)})
    return Message(huawei=sections, silent=not sections)
