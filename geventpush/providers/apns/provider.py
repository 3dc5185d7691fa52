"""The APNs provider: its settings, its checks of a message, and its requests."""

import re
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import msgspec

from geventpush.documents import Table, suggest
from geventpush.errors import InputError
from geventpush.model.message import Message, is_collapse_id, is_header_value
from geventpush.model.outcome import Action, Verdict, Verdicts
from geventpush.model.personal import has_mark, template_in_header
from geventpush.model.push_types import CALLS, PushType
from geventpush.providers.apns import replies
from geventpush.providers.apns.auth import ProviderToken, load_certificate
from geventpush.providers.apns.headers import (
    MAX_CALL_TTL_S,
    NAMES,
    TOPIC_SUFFIXES,
    broadcast_headers,
    delivery_headers,
    request_headers,
    topic_for,
    type_headers,
)
from geventpush.providers.apns.payloads import payload_table, with_data
from geventpush.providers.apns.tokens import are_clean, clean_token
from geventpush.providers.base import CERTIFICATE_EXPIRED, ProviderContext
from geventpush.providers.channels import channel_token
from geventpush.providers.credential import VerdictError
from geventpush.providers.envelopes import Batch, Envelope
from geventpush.providers.http2_provider import Http2Provider, RequestBuilder
from geventpush.providers.options import HostedOptions, require_one
from geventpush.settings import Settings
from geventpush.transport.exchange import Headers, MaySend, Reply
from geventpush.transport.tls import Endpoint
from geventpush.units import Choice

LARGER_PAYLOAD_BYTES = 5120
"""The limit for VoIP and for broadcasts."""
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
    channels_endpoint: str | None = None
    key_file: str | None = None
    key: str | None = None
    key_id: str = ""
    team_id: str = ""
    cert_file: str | None = None
    cert: str | None = None
    cert_password: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.channels_endpoint is not None:
            Endpoint.parse(self.channels_endpoint, "channels_endpoint")
        require_one(self, "key_file", "key", "cert_file", "cert")
        for key in ("key_id", "team_id") if self.key_file or self.key else ():
            if not re.fullmatch(r"[A-Za-z0-9]{10}", getattr(self, key)):
                raise ValueError(f"`{key}` must be the 10 characters from Apple's developer site")
        if not _TOPIC.fullmatch(self.topic):
            raise ValueError('`topic` must be the app\'s bundle id, like "com.example.shop"')


def _section_headers(message: Message) -> dict[str, str]:
    headers = message.section("apns").get("headers", {})
    if not isinstance(headers, dict):
        raise InputError("`message.apns.headers` must be a table.")
    return {name.lower(): str(value) for name, value in headers.items() if value is not None}


def _headers(envelope: Envelope, topic: str) -> dict[str, str]:
    message = envelope.message
    given = _section_headers(message)
    given = type_headers(message) | given if message.type else given
    headers = delivery_headers(
        message, envelope.collapse_id, message.section("apns").get("aps"), given
    )
    return {"apns-topic": topic_for(topic, headers["apns-push-type"]), **headers}


class Apns(Http2Provider):
    name = "apns"
    title = "APNs"
    options_type = ApnsOptions
    advice = replies.ADVICE
    skip_tokens_after = ("BadDeviceToken",)
    """Apple asks not to get such a token again, and slows down a sender who draws many 4xx."""
    content_keys = ("title", "body", "sound", "badge", "silent", "type")
    has_channels = True
    has_calls = True
    section_tables: ClassVar = {"headers": {}, "aps": APS_TABLES}
    goaway_wait_s = 0.1
    clean_token = staticmethod(clean_token)
    are_clean = staticmethod(are_clean)
    with_data = staticmethod(with_data)

    def __init__(self, options: ApnsOptions, context: ProviderContext) -> None:
        super().__init__(options, context, HOSTS[options.environment])
        self.topic, self.environment = options.topic, options.environment
        self.bundle_id = options.topic.removesuffix(TOPIC_SUFFIXES["liveactivity"])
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
            if name == "apns-push-type" and message.type and value != message.type:
                raise InputError(f"`{key}` differs from the type `{message.type}`. Remove it.")
        if message.type is PushType.MDM and "mdm" not in payload_table(message):
            raise InputError("An `mdm` push needs `message.data.mdm`, the device's push magic.")

    @classmethod
    def message_warnings(cls, message: Message) -> list[str]:
        headers = _headers(Envelope(message, ""), "")
        push_type = headers.get("apns-push-type", "alert")
        if push_type == "background" and headers.get("apns-priority") == "10":
            return ["Apple refuses a background push at `apns-priority` 10. Remove that header."]
        if message.type in CALLS and (message.ttl or 0) > MAX_CALL_TTL_S:
            return [f"A call's `ttl` is cut to {MAX_CALL_TTL_S} s, since a late one must not ring."]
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
        headers = _headers(envelope, topic if _TOPIC.fullmatch(topic) else "<topic>")
        channel = envelope.message.channel
        return broadcast_headers(headers, channel) if channel else headers

    @classmethod
    def payload_table(cls, envelope: Envelope) -> Table:
        return payload_table(envelope.message)

    @classmethod
    def measure(cls, message: Message) -> tuple[bytes, int]:
        push_type = message.type or _section_headers(message).get("apns-push-type")
        limit = (
            LARGER_PAYLOAD_BYTES
            if message.channel or push_type == "voip"
            else cls.max_message_bytes
        )
        return msgspec.json.encode(payload_table(message)), limit

    def send(self, batch: Batch, may_send: MaySend) -> Verdicts:
        if self.has_expired:
            return dict.fromkeys(range(len(batch.tokens)), self._expiry_verdict())
        return super().send(batch, may_send)

    def _check_connection(self) -> str:
        if self.has_expired:
            raise VerdictError(self._expiry_verdict())
        return f"{Path(self.credential_file).name} is readable; {super()._check_connection()}"

    def request_builder(self, envelope: Envelope, bearer: str | None) -> RequestBuilder:
        headers = _headers(envelope, self.topic)
        fixed = request_headers("POST", self.endpoint, headers, bearer)

        def to_device(token: str, body: bytes) -> tuple[Headers, bytes]:
            return ((b":path", b"/3/device/" + token.encode()),) + fixed, body  # noqa: RUF005 (faster)

        if not (channel := envelope.message.channel):
            return to_device
        own = request_headers("POST", self.endpoint, broadcast_headers(headers, channel), bearer)
        broadcast = ((b":path", f"/4/broadcasts/apps/{self.bundle_id}".encode()), *own)
        return lambda token, body: (
            (broadcast, body) if token == channel_token(channel) else to_device(token, body)
        )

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
