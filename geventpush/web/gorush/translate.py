"""Turns a gorush item into entries of `push_list`, and into failures for what cannot be sent."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from geventpush.engine.push_checks import check_fit
from geventpush.engine.runtime import App
from geventpush.errors import InputError
from geventpush.model.devices import GorushMeta, Target
from geventpush.model.gorush import Failure
from geventpush.model.message import Message
from geventpush.model.outcome import Outcome
from geventpush.model.urgent import CheckedPush, Device, UrgentPush
from geventpush.providers import provider_type
from geventpush.providers.addresses import target_as_token
from geventpush.providers.apns.provider import Apns, Environment
from geventpush.providers.base import MAX_TOKEN_LENGTH, InvalidTokenError
from geventpush.settings.http import GorushSettings
from geventpush.store.shard import new_token
from geventpush.web.gorush.items import Item
from geventpush.web.gorush.messages import apns_message, fcm_message, huawei_message

PLATFORMS = {1: "apns", 2: "fcm", 3: "huawei"}
MAX_ECHO = 1000
"""How many characters of an item's `message` and `notif_id` each of its failures repeats."""
_MESSAGES = {"apns": apns_message, "fcm": fcm_message, "huawei": huawei_message}
_DEVICES_PER_ENTRY = 200  # This many fit in an entry even with the longest tokens.
_MAX_ID = 200
_MAX_SPELLING = 256


@dataclass(slots=True)
class Delivery:
    """One item, ready to be queued. Each of its addresses is in `entries` or in `failures`."""

    app: str
    platform: str
    meta: GorushMeta
    addresses: list[tuple[Target, str]]
    counts: int = 0
    """What the item adds to the reply's `counts`. gorush counts its tokens and its topic."""
    is_dry: bool = False
    entries: list[bytes] = field(default_factory=list)
    devices: int = 0
    failures: list[Failure] = field(default_factory=list)

    def reject(self, reason: str) -> None:
        """Fail every address of the item, with this reason."""
        self.entries, self.devices = [], 0
        self.failures = [self.failure(*each, reason) for each in self.addresses or [("token", "")]]

    def failure(self, target: Target, token: str, reason: str) -> Failure:
        return Failure(self.platform, token[:MAX_TOKEN_LENGTH], Outcome.SKIPPED, reason, target)


def translate_item(item: Item, apps: list[App], app: App, settings: GorushSettings) -> Delivery:
    """`app` sends the item, unless another of `apps` has the APNs environment that it asks for."""
    platform = PLATFORMS.get(item.platform, "")
    waiter, has_hook = new_token() if settings.sync else "", bool(settings.feedback_hook_url)
    notif_id, text = item.notif_id[:MAX_ECHO], item.message[:MAX_ECHO]
    meta = GorushMeta(waiter=waiter, has_hook=has_hook, notif_id=notif_id, text=text)
    delivery = Delivery(app.name, platform, meta, _addresses(item, platform), is_dry=item.dry_run)
    try:
        if not platform:
            raise InputError("`platform` must be 1 for APNs, 2 for FCM or 3 for Huawei.")
        if platform not in app.providers:
            raise InputError(f"The settings have no [apps.{app.name}.{platform}].")
        delivery.counts = len(item.tokens) + bool(item.topic)
        if not delivery.addresses:
            raise InputError("The notification has no `tokens`.")
        if platform != "apns" and item.topic and item.condition:
            raise InputError("Give a `topic` or a `condition`, not both.")
        if platform == "apns":
            delivery.app = _app_of_environment(item, apps, app)
        message = _MESSAGES[platform](item)
        check_fit(message, provider_type(platform))
        _pack(delivery, message)
    except InputError as error:
        delivery.reject(str(error)[:MAX_ECHO])
    return delivery


def _addresses(item: Item, platform: str) -> list[tuple[Target, str]]:
    addresses: list[tuple[Target, str]] = [("token", token) for token in item.tokens]
    if platform != "apns" and item.to:
        addresses.append(("token", item.to))
    if platform != "apns" and item.topic:
        addresses.append(("topic", target_as_token("topic", item.topic.removeprefix("/topics/"))))
    if platform != "apns" and item.condition:
        addresses.append(("condition", target_as_token("condition", item.condition)))
    return addresses


def _app_of_environment(item: Item, apps: list[App], app: App) -> str:
    """Return the app that sends to the APNs environment that the item asks for.

    An app has only one environment, so the other needs a second app with the same topic.
    """
    own = app.providers["apns"]
    if not (item.production or item.development) or not isinstance(own, Apns):
        return app.name
    wanted = Environment.PRODUCTION if item.production else Environment.SANDBOX
    for each in (app, *apps):
        apns = each.providers.get("apns")
        if isinstance(apns, Apns) and (apns.topic, apns.environment) == (own.topic, wanted):
            return each.name
    raise InputError(
        f'The settings have no app with the `topic` of `{app.name}` and `environment = "{wanted}"`.'
    )


def _pack(delivery: Delivery, message: Message) -> None:
    """Sort the delivery's addresses into its `entries` and its `failures`."""
    kind = provider_type(delivery.platform)
    by_target: dict[Target, dict[str, str]] = {}
    for target, token in delivery.addresses:
        try:
            if target != "token" and kind.max_topic_bytes:
                kind.check_size(len(kind.measure(message)[0]), kind.max_topic_bytes)
            by_target.setdefault(target, {}).setdefault(kind.clean_token(token), token)
        except InputError as error:
            delivery.failures.append(delivery.failure(target, token, str(error)))
        except InvalidTokenError as error:
            delivery.failures.append(delivery.failure(target, token, f"invalid: {error}"))
    label = delivery.meta.notif_id[:_MAX_ID] or None
    # `text` and `notif_id` are stored with every device, so they are kept only if the feedback hook
    # needs them.
    meta = delivery.meta if delivery.meta.has_hook else GorushMeta(waiter=delivery.meta.waiter)
    for target, tokens in by_target.items() if not delivery.is_dry else ():
        devices = [Device(delivery.platform, token, label) for token in tokens]
        delivery.devices += len(devices)
        for start in range(0, len(devices), _DEVICES_PER_ENTRY):
            push = UrgentPush(devices=devices[start : start + _DEVICES_PER_ENTRY], message=message)
            spellings = {
                each.token: given
                for each in push.devices
                if (given := tokens[each.token]) != each.token and len(given) <= _MAX_SPELLING
            }
            own = replace(meta, target=target, spellings=spellings)
            delivery.entries.append(CheckedPush(push, own).pack())
