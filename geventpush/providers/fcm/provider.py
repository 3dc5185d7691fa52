"""The FCM provider: its settings, its checks of a message, and its requests."""

import re
from typing import ClassVar

import msgspec

from geventpush.errors import InputError
from geventpush.model.message import Message
from geventpush.providers.addresses import are_opaque, clean_opaque_token, target_name
from geventpush.providers.apns.provider import APS_TABLES
from geventpush.providers.base import ProviderContext
from geventpush.providers.envelopes import Envelope
from geventpush.providers.fcm import replies
from geventpush.providers.fcm.auth import LEGACY_KEY, LOOKS_LIKE_SERVER_KEY, AccessToken
from geventpush.providers.fcm.messages import data_keys, message_object, with_data
from geventpush.providers.http2_provider import Http2Provider, RequestBuilder
from geventpush.providers.options import HostedOptions, require_one
from geventpush.settings import Settings
from geventpush.units import Duration, Rate

HOST = "https://fcm.googleapis.com"
MAX_TTL_S = 2_419_200

_LEGACY_SETTINGS = {"server_key", "api_key", "apikey", "legacy_server_key", "key", "auth_key"}
_RESERVED_DATA_KEY = re.compile(r"from$|message_type$|google\.|gcm\.notification\.")
_DOUBTFUL_DATA_KEY = re.compile(r"from$|message_type$|google|gcm($|\.)")


class FcmOptions(HostedOptions, frozen=True, kw_only=True):
    service_account_file: str | None = None
    service_account: str | None = None
    rate: Rate = Rate(500_000 / 60)
    ramp: Duration = Duration(60)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one(self, "service_account_file", "service_account")


def _encode_target_name(stand_in: str) -> bytes:
    return msgspec.json.encode(target_name(stand_in))


class Fcm(Http2Provider):
    name = "fcm"
    title = "FCM"
    options_type = FcmOptions
    advice = replies.ADVICE
    max_topic_bytes = 2048
    are_clean = staticmethod(are_opaque)
    payload_table = staticmethod(message_object)
    with_data = staticmethod(with_data)
    judge = staticmethod(replies.judge)
    content_keys = ("title", "body", "data", "sound", "badge", "silent")
    section_tables: ClassVar = {
        "notification": {},
        "data": {},
        "android": {"notification": {"light_settings": {}}, "data": {}, "fcm_options": {}},
        "apns": {"headers": {}, "payload": {"aps": APS_TABLES}, "fcm_options": {}},
        "webpush": {"headers": {}, "data": {}, "notification": {}, "fcm_options": {}},
        "fcm_options": {},
    }

    def __init__(self, options: FcmOptions, context: ProviderContext) -> None:
        super().__init__(options, context, HOST)
        if LOOKS_LIKE_SERVER_KEY.fullmatch(options.service_account_file or ""):
            raise InputError(f"`service_account_file` holds a legacy server key. {LEGACY_KEY}")
        material = self._read_key("service_account", context)
        self.credential = token = AccessToken(material, self.dialer)
        self._project = token.project

    @classmethod
    def check_keys(cls, settings: Settings, app: str) -> None:
        for key in _LEGACY_SETTINGS.intersection(settings.raw("apps", app, cls.name)):
            raise InputError(f"{settings.path}: remove `apps.{app}.fcm.{key}`. {LEGACY_KEY}")
        super().check_keys(settings, app)

    @staticmethod
    def clean_token(cell: str | bytes) -> str:
        return clean_opaque_token(cell, "an FCM token")

    @classmethod
    def check_message(cls, message: Message) -> None:
        cls._check_section_keys(message)
        if (message.ttl or 0) > MAX_TTL_S:
            raise InputError('`message.ttl` is over FCM\'s limit. Write "28d" or less.')
        for key in filter(
            _RESERVED_DATA_KEY.match, [*message.data, *message.section("fcm").get("data", {})]
        ):
            raise InputError(f"FCM keeps the data key `{key}` for itself. Rename it.")

    @classmethod
    def message_warnings(cls, message: Message) -> list[str]:
        key = next(filter(_DOUBTFUL_DATA_KEY.match, data_keys(message)), None)
        if key is None:
            return []
        return [
            f"FCM may refuse the data key `{key[:100]}`, since some of Google's pages reserve it."
            " Rename it, or try the message first with --to-user."
        ]

    @classmethod
    def measure(cls, message: Message) -> tuple[bytes, int]:
        whole = message_object(Envelope(message, ""))
        counted = [
            whole.get("notification"),
            whole.get("data"),
            message.section("fcm").get("android", {}).get("notification"),
            whole["android"].get("data"),
        ]
        return b"".join(
            msgspec.json.encode(part) for part in counted if part
        ), cls.max_message_bytes

    def _check_connection(self) -> str:
        return f"Google grants a token for project {self._project}; {super()._check_connection()}"

    def request_builder(self, envelope: Envelope, bearer: str | None) -> RequestBuilder:
        headers = (
            (b":method", b"POST"),
            (b":scheme", b"https"),
            (b":authority", self.endpoint.authority.encode()),
            (b":path", f"/v1/projects/{self._project}/messages:send".encode()),
            (b"authorization", f"Bearer {bearer}".encode()),
            (b"content-type", b"application/json"),
            (b"x-goog-api-format-version", b"2"),
        )
        start = b'{"message":{"%b":' % envelope.target.encode()
        name = msgspec.json.encode if envelope.target == "token" else _encode_target_name
        return lambda token, body: (headers, b"".join((start, name(token), b",", body[1:], b"}")))
