"""Requests to Huawei Push Kit, version 1: Android, and HarmonyOS up to 4."""

import re
from pathlib import PurePosixPath
from typing import ClassVar
from urllib.parse import urlencode

import msgspec

from geventpush.documents import Table
from geventpush.errors import InputError, first_line
from geventpush.model.message import Message, Priority, is_header_value, merged, pruned
from geventpush.model.outcome import Action, Verdict, Verdicts
from geventpush.providers.addresses import are_opaque, clean_opaque_token, target_name
from geventpush.providers.base import ProviderContext
from geventpush.providers.batch_provider import BatchProvider, Push, Request
from geventpush.providers.credential import VerdictError
from geventpush.providers.envelopes import Envelope
from geventpush.providers.huawei import replies
from geventpush.providers.options import HostedOptions
from geventpush.providers.replies import parse_json, unreachable
from geventpush.transport.exchange import Reply
from geventpush.transport.tls import Endpoint

HOST = "https://push-api.cloud.huawei.com"
OAUTH_HOST = "https://oauth-login.cloud.huawei.com"
MAX_TTL_S = 1_296_000
_JSON = "application/json; charset=UTF-8"
_WRAPPING_BYTES = len('{"message":"token":[],}')


class HuaweiOptions(HostedOptions, frozen=True, kw_only=True):
    client_id: str | int
    client_secret: str
    oauth_endpoint: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.oauth_endpoint is not None:
            Endpoint.parse(self.oauth_endpoint, "oauth_endpoint")
        if not re.fullmatch(r"\w{1,64}", str(self.client_id), re.ASCII):
            raise ValueError('`client_id` must be the app\'s id, like "104512345"')
        if not self.client_secret.strip():
            raise ValueError("`client_secret` is empty; take the app's from AppGallery Connect")


class _Grant(msgspec.Struct):
    access_token: str = ""
    expires_in: float = 3600
    error: str | int = ""
    error_description: str = ""


def message_object(envelope: Envelope) -> Table:
    """The `message` object of a request, without the tokens."""
    message, collapse_id = envelope.message, envelope.collapse_id
    own = message.section("huawei")
    is_shown = message.has_text or "notification" in own.get("android", {}) or "notification" in own
    notification = {
        "title": message.title,
        "body": message.body,
        "image": message.image,
        "tag": message.collapse_id or collapse_id,
        "click_action": {"type": 3},  # opens the app; one is required
    }
    if (sound := message.sound) and sound != "default":
        name = sound if "/" in sound else f"/raw/{PurePosixPath(sound).stem}"
        notification |= pruned({"sound": name, "default_sound": False})
    android = {
        "ttl": None if message.ttl is None else f"{max(1, min(message.ttl, MAX_TTL_S))}s",
        # It applies only to data messages, and takes a permission.
        "urgency": "HIGH" if message.priority is Priority.HIGH and not is_shown else None,
        "notification": pruned(notification) if is_shown else None,
    }
    whole = merged(pruned({"data": message.data, "android": pruned(android)}), own)
    if not isinstance(data := whole.get("data", "" if is_shown else {}), str):
        whole["data"] = msgspec.json.encode(data).decode()
    return whole


class Huawei(BatchProvider):
    name = "huawei"
    title = "Huawei"
    options_type = HuaweiOptions
    advice = replies.ADVICE
    content_keys = ("title", "body", "data", "silent")
    section_tables: ClassVar = {
        "android": {"notification": {"click_action": {}, "badge": {}, "light_settings": {}}},
        "notification": {},
        "data": {},
    }
    devices_per_request = 1000
    signs_in = groups_alike = True
    max_message_bytes = 4096 - _WRAPPING_BYTES
    assumed_per_s = 5000
    are_clean = staticmethod(are_opaque)
    payload_table = staticmethod(message_object)

    def __init__(self, options: HuaweiOptions, context: ProviderContext) -> None:
        super().__init__(options, context)
        self._endpoint = Endpoint.parse(options.endpoint or HOST)
        # `endpoint` moves the token service too, so that a mock's secret never goes to Huawei.
        self._oauth = Endpoint.parse(options.oauth_endpoint or options.endpoint or OAUTH_HOST)

    @staticmethod
    def clean_token(cell: str | bytes) -> str:
        return clean_opaque_token(cell, "a Huawei token")

    @classmethod
    def check_message(cls, message: Message) -> None:
        own = message.section("huawei")
        cls._check_section_keys(message, "data")
        shown = message_object(Envelope(message, "")).get("android", {}).get("notification")
        if not isinstance(shown, dict | None):
            raise InputError("`message.huawei.android.notification` must be a table.")
        for key in ("title", "body") if shown is not None else ():
            if not (own.get("notification", {}) | shown).get(key):
                raise InputError(
                    f"Huawei needs a `message.{key}` too. Add one, for all or under"
                    " [message.huawei.android.notification]."
                )

    @classmethod
    def with_data(cls, message: Message, data: Table) -> Message:
        """Add nothing if the section has `android.data`, which Huawei delivers instead."""
        is_replaced = message.section("huawei").get("android", {}).get("data")
        return message if is_replaced else super().with_data(message, data)

    def sign_in(self) -> tuple[str, float] | Verdict:
        form = {
            "grant_type": "client_credentials",
            "client_id": self.options.client_id,
            "client_secret": self.options.client_secret.strip(),
        }
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        url = f"{self._oauth.url}/oauth2/v3/token"
        reply = self.post(Request(url, urlencode(form).encode(), headers))
        grant = parse_json(reply.body, _Grant)
        if reply.status == 200 and is_header_value(grant.access_token):
            return grant.access_token, grant.expires_in
        if grant.error and reply.status in (400, 401):
            said = first_line(f"{grant.error} {grant.error_description}")
            return Verdict(Action.HOLD, "OAuthRefused", f"Huawei refuses the client ({said})")
        detail = f"Huawei's token service is failing (HTTP {reply.status})"
        return Verdict(Action.UNREACHABLE, "Unreachable", detail)

    def request(self, pushes: list[Push], bearer: str | None) -> Request:
        first, tokens = pushes[0], [push.token for push in pushes]
        to = tokens if first.target == "token" else target_name(first.token)
        address = msgspec.json.encode({first.target: to})
        url = f"{self._endpoint.url}/v1/{self.options.client_id}/messages:send"
        body = b'{"message":%b,%b}' % (address[:-1], first.payload[1:])
        return Request(url, body, {"Authorization": f"Bearer {bearer}", "Content-Type": _JSON})

    def judge(self, reply: Reply, pushes: list[Push]) -> Verdict | Verdicts | None:
        return replies.judge(reply, [push.token for push in pushes])

    def _check_connection(self) -> str:
        granted, host = super()._check_connection(), self._endpoint.authority
        try:
            with self.dialer.deadline():
                self.dialer.connect(self._endpoint, http2=False).close()
        except OSError as error:
            raise VerdictError(unreachable(host, error)) from None
        return f"{granted}; {host} answers{self._proxy_note(self._endpoint.url)}"
