"""Turns items into entries of `push_list`, and into failures for what cannot be sent."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from geventpush.engine.intake import check_fit
from geventpush.engine.runtime import App, Runtime
from geventpush.errors import InputError
from geventpush.model.devices import GorushMeta, Target
from geventpush.model.gorush import Failure
from geventpush.model.message import Message
from geventpush.model.outcome import Outcome
from geventpush.model.urgent import CheckedPush, Device, UrgentPush
from geventpush.providers import provider_type
from geventpush.providers.addresses import stand_in_token
from geventpush.providers.apns.provider import Apns, Environment
from geventpush.providers.base import MAX_TOKEN_LENGTH, InvalidTokenError
from geventpush.web.gorush.items import Item
from geventpush.web.gorush.messages import apns_message, fcm_message, huawei_message

PLATFORMS = {1: "apns", 2: "fcm", 3: "huawei"}
MAX_ECHO = 1000
"""Characters of an item's `message` and `notif_id` that each of its failures repeats."""
_MESSAGES: dict[str, Callable[[Item], Message]] = {
    "apns": apns_message,
    "fcm": fcm_message,
    "huawei": huawei_message,
}
_DEVICES_AN_ENTRY = 200  # which fit with the longest tokens
_MAX_ID = 200
_MAX_SPELLING = 256


@dataclass(slots=True)
class Order:
    """One item. Each of its addresses is in `entries` or in `failures`."""

    app: str
    platform: str
    relay: GorushMeta
    addresses: list[tuple[Target, str]]
    counts: int = 0
    """gorush's own arithmetic."""
    is_dry: bool = False
    entries: list[bytes] = field(default_factory=list)
    devices: int = 0
    failures: list[Failure] = field(default_factory=list)

    def reject(self, reason: str) -> None:
        self.entries, self.devices = [], 0
        self.failures = [self.failure(*each, reason) for each in self.addresses or [("token", "")]]

    def failure(self, target: Target, token: str, reason: str) -> Failure:
        return Failure(self.platform, token[:MAX_TOKEN_LENGTH], Outcome.SKIPPED, reason, target)


def make_order(item: Item, runtime: Runtime, app: App, waiter: str, *, has_hook: bool) -> Order:
    platform = PLATFORMS.get(item.platform, "")
    relay = GorushMeta(waiter=waiter, has_hook=has_hook)
    relay = replace(relay, notif_id=item.notif_id[:MAX_ECHO], text=item.message[:MAX_ECHO])
    order = Order(app.name, platform, relay, _addresses(item, platform), is_dry=item.dry_run)
    try:
        if not platform:
            raise InputError("`platform` must be 1 for APNs, 2 for FCM or 3 for Huawei.")
        if platform not in app.providers:
            raise InputError(f"The settings have no [apps.{app.name}.{platform}].")
        order.counts = len(item.tokens) + bool(item.topic)
        if not order.addresses:
            raise InputError("The notification has no `tokens`.")
        if platform != "apns" and item.topic and item.condition:
            raise InputError("Give a `topic` or a `condition`, not both.")
        if platform == "apns":
            order.app = _app_of_environment(item, runtime, app)
        message = _MESSAGES[platform](item)
        check_fit(message, provider_type(platform))
        _pack(order, message)
    except InputError as error:
        order.reject(str(error)[:MAX_ECHO])
    return order


def _addresses(item: Item, platform: str) -> list[tuple[Target, str]]:
    addresses: list[tuple[Target, str]] = [("token", token) for token in item.tokens]
    if platform != "apns" and item.to:
        addresses.append(("token", item.to))
    if platform != "apns" and item.topic:
        addresses.append(("topic", stand_in_token("topic", item.topic.removeprefix("/topics/"))))
    if platform != "apns" and item.condition:
        addresses.append(("condition", stand_in_token("condition", item.condition)))
    return addresses


def _app_of_environment(item: Item, runtime: Runtime, app: App) -> str:
    """An app has one of Apple's environments, so the other takes a twin with the same topic."""
    own = app.providers["apns"]
    if not (item.production or item.development) or not isinstance(own, Apns):
        return app.name
    wanted = Environment.PRODUCTION if item.production else Environment.SANDBOX
    for each in (app, *runtime.apps.values()):
        apns = each.providers.get("apns")
        if isinstance(apns, Apns) and (apns.topic, apns.environment) == (own.topic, wanted):
            return each.name
    raise InputError(
        f'The settings have no app with the `topic` of `{app.name}` and `environment = "{wanted}"`.'
    )


def _pack(order: Order, message: Message) -> None:
    kind = provider_type(order.platform)
    by_target: dict[Target, dict[str, str]] = {}
    for target, token in order.addresses:
        try:
            if target != "token" and kind.max_topic_bytes:
                kind.check_size(len(kind.measure(message)[0]), kind.max_topic_bytes)
            by_target.setdefault(target, {}).setdefault(kind.clean_token(token), token)
        except InputError as error:
            order.failures.append(order.failure(target, token, str(error)))
        except InvalidTokenError as error:
            order.failures.append(order.failure(target, token, f"invalid: {error}"))
    label = order.relay.notif_id[:_MAX_ID] or None
    # The echo travels with every device, so only where another daemon may need it.
    relay = order.relay if order.relay.has_hook else GorushMeta(waiter=order.relay.waiter)
    for target, tokens in by_target.items() if not order.is_dry else ():
        devices = [Device(order.platform, token, label) for token in tokens]
        order.devices += len(devices)
        for start in range(0, len(devices), _DEVICES_AN_ENTRY):
            push = UrgentPush(devices[start : start + _DEVICES_AN_ENTRY], message)
            spellings = {
                each.token: given
                for each in push.devices
                if (given := tokens[each.token]) != each.token and len(given) <= _MAX_SPELLING
            }
            own = replace(relay, target=target, spellings=spellings)
            order.entries.append(CheckedPush(push, own).pack())
