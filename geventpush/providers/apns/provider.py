"""The APNs provider: its settings, its checks of a message, and its requests."""

import re
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import msgspec

from geventpush.documents import Table, suggest
from geventpush.errors import InputError
from geventpush.model.message import Message, is_collapse_id, is_header_value, merged, pruned
from geventpush.model.outcome import Action, Verdict, Verdicts
from geventpush.model.personal import has_mark, template_in_header
from geventpush.providers.apns import replies
from geventpush.providers.apns.auth import ProviderToken, load_certificate
from geventpush.providers.apns.headers import NAMES, TOPIC_SUFFIXES, delivery_headers, topic_for
from geventpush.providers.apns.tokens import are_clean, clean_token
from geventpush.providers.base import (
    CERTIFICATE_EXPIRED,
    Batch,
    Envelope,
    HostedOptions,
    ProviderContext,
    require_one,
)
from geventpush.providers.credential import VerdictError
from geventpush.providers.http2_provider import Http2Provider, RequestBuilder
from geventpush.settings import Settings
from geventpush.transport.exchange import MaySend, Reply
from geventpush.units import Choice

MAX_VOIP_PAYLOAD_BYTES = 5120
APS_TABLES: Table = {"alert": {}, "content-state": {}, "attributes": {}}
_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,255}")


class Environment(Choice):
    PRODUCTION = "production"
    SANDBOX = "sandbox"


HOSTS = {
    Environment.PRODUCTION: "https://api.push.apple.com",
    Environment.SANDBOX: "https://api.sandbox.push.apple.com",
}


class ApnsOptions(HostedOptions, frozen=True, kw_only=True):
    topic: str
    environment: Environment = Environment.PRODUCTION
    key_file: str | None = None
    key: str | None = None
    key_id: str = ""
    team_id: str = ""
    cert_file: str | None = None
    cert: str | None = None
    cert_password: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one(self, "key_file", "key", "cert_file", "cert")
        for key in ("key_id", "team_id") if self.key_file or self.key else ():
            if not re.fullmatch(r"[A-Za-z0-9]{10}", getattr(self, key)):
                raise ValueError(f"`{key}` must be the 10 characters from Apple's developer site")
        if not _TOPIC.fullmatch(self.topic):
            raise ValueError('`topic` must be the app\'s bundle id, like "com.example.shop"')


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


def _payload_table(message: Message) -> Table:
    alert = pruned({"title": message.title, "body": message.body})
    body = {"aps": pruned({"alert": alert}) | aps_options(message), **message.data}
    if message.image:
        body["image"] = message.image
    extra = {key: value for key, value in message.section("apns").items() if key != "headers"}
    return merged(body, extra) if extra else body


def _section_headers(message: Message) -> dict[str, str]:
    headers = message.section("apns").get("headers", {})
    if not isinstance(headers, dict):
        raise InputError("`message.apns.headers` must be a table.")
    return {name.lower(): str(value) for name, value in headers.items() if value is not None}


def _headers(envelope: Envelope, topic: str) -> dict[str, str]:
    message = envelope.message
    headers = delivery_headers(
        message, envelope.collapse_id, message.section("apns").get("aps"), _section_headers(message)
    )
    return {"apns-topic": topic_for(topic, headers["apns-push-type"]), **headers}


class Apns(Http2Provider):
    name = "apns"
    title = "APNs"
    options_type = ApnsOptions
    advice = replies.ADVICE
    skip_tokens_after = ("BadDeviceToken",)
    """Apple asks not to get such a token again, and slows down a sender who draws many 4xx."""
    content_keys = ("title", "body", "sound", "badge", "silent")
    section_tables: ClassVar = {"headers": {}, "aps": APS_TABLES}
    goaway_wait_s = 0.1
    clean_token = staticmethod(clean_token)
    are_clean = staticmethod(are_clean)

    def __init__(self, options: ApnsOptions, context: ProviderContext) -> None:
        super().__init__(options, context, HOSTS[options.environment])
        self.topic, self.environment = options.topic, options.environment
        setting = "key" if options.key_file or options.key else "cert"
        material = self._read_key(setting, context)
        if setting == "key":
            self.credential = ProviderToken(
                material, options.key_id, options.team_id, context.share
            )
        else:
            self.goaway_wait_s = 1  # Apple may take a moment to look at a certificate
            self.credential_ends = load_certificate(
                self.dialer.http2, material, options.cert_password
            )

    @classmethod
    def check_message(cls, message: Message) -> None:
        if "aps" in message.data:
            raise InputError("`message.data.aps` is Apple's own key. Use [message.apns.aps].")
        if message.image and "image" in message.data:
            raise InputError("`message.data.image` would be overwritten by `image`. Rename it.")
        if not isinstance(message.section("apns").get("aps", {}), dict):
            raise InputError("`message.apns.aps` must be a table.")
        for name, value in _section_headers(message).items():
            key = f"message.apns.headers.{name[:100]}"
            if has_mark(value):
                raise template_in_header(key)
            if name not in NAMES:
                raise InputError(f"Unknown key `{key}`. {suggest(name, NAMES)}")
            is_valid = is_collapse_id if name == "apns-collapse-id" else is_header_value
            if not is_valid(value):
                raise InputError(f"`{key}` must be one short line of text.")

    @classmethod
    def message_warnings(cls, message: Message) -> list[str]:
        headers = _headers(Envelope(message, ""), "")
        push_type = headers.get("apns-push-type", "alert")
        if push_type == "background" and headers.get("apns-priority") == "10":
            return ["Apple refuses a background push at `apns-priority` 10. Remove that header."]
        if push_type in TOPIC_SUFFIXES:
            return []
        return [
            f"Apple may refuse the `apns-push-type` `{push_type[:40]}`, and the topic gets no"
            f" suffix for it. {suggest(push_type, TOPIC_SUFFIXES)}"
        ]

    @classmethod
    def sample_headers(cls, settings: Settings, app: str, envelope: Envelope) -> dict[str, str]:
        topic = ""
        with suppress(InputError):  # it may come from a variable that this shell lacks
            if "topic" in settings.raw("apps", app, cls.name):
                topic = cls.option(settings, app, "topic")
        return _headers(envelope, topic if _TOPIC.fullmatch(topic) else "<topic>")

    @classmethod
    def payload_table(cls, envelope: Envelope) -> Table:
        return _payload_table(envelope.message)

    @classmethod
    def measure(cls, message: Message) -> tuple[bytes, int]:
        is_voip = _section_headers(message).get("apns-push-type") == "voip"
        limit = MAX_VOIP_PAYLOAD_BYTES if is_voip else cls.max_message_bytes
        return msgspec.json.encode(_payload_table(message)), limit

    def send(self, batch: Batch, may_send: MaySend) -> Verdicts:
        if self.has_expired:
            return dict.fromkeys(range(len(batch.tokens)), self._expiry_verdict())
        return super().send(batch, may_send)

    def _check_connection(self) -> str:
        if self.has_expired:
            raise VerdictError(self._expiry_verdict())
        return f"{Path(self.credential_file).name} is readable; {super()._check_connection()}"

    def request_builder(self, envelope: Envelope, bearer: str | None) -> RequestBuilder:
        fields = {
            ":method": "POST",
            ":scheme": "https",
            ":authority": self.endpoint.authority,
            **_headers(envelope, self.topic),
            **({"authorization": f"bearer {bearer}"} if bearer else {}),
        }
        fixed = tuple((name.encode(), value.encode()) for name, value in fields.items())
        return lambda token, body: (((b":path", b"/3/device/" + token.encode()),) + fixed, body)  # noqa: RUF005 (faster)

    def judge(self, reply: Reply) -> Verdict:
        verdict = replies.judge(reply)
        if verdict.action is Action.REAUTH:
            reply.retire_connection()  # Apple counts changes of token on each connection
        return verdict

    def refuses(self, goaway_data: bytes) -> bool:
        return replies.judge(Reply(0, (), goaway_data)).action in replies.ABOUT_THE_CREDENTIAL

    def _expiry_verdict(self) -> Verdict:
        words = f"The certificate {self.credential_file} expired on {self.credential_ends:%Y-%m-%d}"
        return Verdict(Action.HOLD, CERTIFICATE_EXPIRED, words)
