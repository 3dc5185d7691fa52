"""Turns a message into the body of a request for HarmonyOS NEXT."""

from typing import Literal

import msgspec
from msgspec import Struct

from geventpush.documents import Table
from geventpush.model.message import Message, merged, pruned
from geventpush.providers.batch_provider import digest
from geventpush.providers.envelopes import Envelope
from geventpush.providers.huawei.provider import MAX_TTL_S
from geventpush.units import Choice

ALERT, WIDGET, SPOKEN, SILENT, CALL = 0, 1, 2, 6, 10
SHOWN = (ALERT, SPOKEN)
_MAX_BADGE = 99
_MAX_TEST_TOKENS = 10


class Category(Choice):
    MARKETING = "marketing"
    IM = "im"
    VOIP = "voip"
    MISS_CALL = "miss_call"
    SUBSCRIPTION = "subscription"
    TRAVEL = "travel"
    HEALTH = "health"
    WORK = "work"
    ACCOUNT = "account"
    EXPRESS = "express"
    FINANCE = "finance"
    DEVICE_REMINDER = "device_reminder"
    MAIL = "mail"
    PLAY_VOICE = "play_voice"


class Section(Struct, rename={"push_options": "pushOptions"}):
    """The three tables are merged into Huawei's objects of the same names."""

    category: Category = Category.MARKETING
    push_type: Literal[0, 1, 2, 6, 7, 10] | None = None
    notification: Table = {}
    payload: Table = {}
    push_options: Table = {}
    template_id: str | int | None = None
    template_param: dict[str, str | int] = {}

    def __post_init__(self) -> None:
        if self.template_id is None and self.template_param:
            raise ValueError("`template_param` goes with a `template_id`; add that")
        has_own = self.push_type or self.notification or self.payload or self.push_options
        if self.template_id is not None and has_own:
            raise ValueError("a `template_id` goes only with `template_param`; remove the rest")


def has_template(message: Message) -> bool:
    """Whether it is an atomic service's message to a Huawei account, which has its own route."""
    return message.section("harmony").get("template_id") is not None


def most_devices(message: Message) -> int | None:
    """Huawei's limit on the tokens of a request, if this message has a lower one than usual."""
    if has_template(message) or push_type_of(message) == WIDGET:
        return 1
    is_test = message.section("harmony").get("pushOptions", {}).get("testMessage")
    return _MAX_TEST_TOKENS if is_test else None


def push_type_of(message: Message) -> int:
    own = message.section("harmony")
    is_shown = (
        message.has_text or own.get("notification") or "notification" in own.get("payload", {})
    )
    usual = ALERT if is_shown else SILENT
    return usual if own.get("push_type") is None else int(own["push_type"])


def request_body(envelope: Envelope) -> Table:
    """The body of a request, without the keys that name its devices."""
    message, push_type = envelope.message, push_type_of(envelope.message)
    own = msgspec.convert(message.section("harmony"), Section)
    if has_template(message):
        return {
            "templateId": str(own.template_id),
            "templateParams": {name: str(value) for name, value in own.template_param.items()},
            "clickAction": _click_action(message),
        }
    payload: Table = {}
    if push_type in SHOWN:
        payload["notification"] = merged(_notification(envelope, own.category), own.notification)
    if push_type in (SPOKEN, SILENT, CALL):
        payload["extraData"] = message.data
    payload = merged(payload, own.payload)
    if not isinstance(payload.get("extraData", ""), str):
        payload["extraData"] = msgspec.json.encode(payload["extraData"]).decode()
    options = {
        "ttl": None if message.ttl is None else max(1, min(message.ttl, MAX_TTL_S)),
        # It names the run or the push in Huawei's receipts, and so no two share a request.
        "biTag": envelope.collapse_id,
    }
    return {"payload": payload, "pushOptions": merged(pruned(options), own.push_options)}


def _click_action(message: Message) -> Table:
    return pruned({"actionType": 0, "data": message.data})


def _notification(envelope: Envelope, category: Category) -> Table:
    message = envelope.message
    return pruned(
        {
            "category": category.name,
            "title": message.title,
            "body": message.body,
            "image": message.image,
            "sound": None if message.sound == "default" else message.sound,
            "badge": None if message.badge is None else {"setNum": min(message.badge, _MAX_BADGE)},
            "clickAction": _click_action(message),
            "notifyId": envelope.collapse_number if message.collapse_id else None,
            # The phone shows only the first of a day's pushes with this id, so a repeat is dropped.
            "appMessageId": digest(envelope.collapse_id),
        }
    )
