"""The provider for HarmonyOS NEXT: its settings, its signed token, and its requests."""

import re

import jwt
import msgspec
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

from geventpush.clock import clock
from geventpush.errors import InputError
from geventpush.model.features import MORE_PROVIDERS
from geventpush.model.message import Message
from geventpush.model.outcome import Verdict, Verdicts
from geventpush.providers.addresses import are_opaque, clean_opaque_token
from geventpush.providers.base import ProviderContext
from geventpush.providers.batch_provider import BatchProvider, Push, Request, digest
from geventpush.providers.credential import VerdictError
from geventpush.providers.envelopes import Envelope
from geventpush.providers.harmony import replies
from geventpush.providers.harmony.messages import (
    ALERT,
    SHOWN,
    Section,
    has_template,
    most_devices,
    push_type_of,
    request_body,
)
from geventpush.providers.huawei.provider import HOST, OAUTH_HOST
from geventpush.providers.keys import KeyMaterial, read_account
from geventpush.providers.options import HostedOptions, require_one
from geventpush.settings import Settings
from geventpush.transport.exchange import Reply
from geventpush.transport.tls import Endpoint

_TOKEN_LIFE_S = 3600
_WRAPPING_BYTES = len('"target":{"token":[]},')
_ACCOUNT_KEYS = ("project_id", "key_id", "sub_account")


class HarmonyOptions(HostedOptions, frozen=True, kw_only=True):
    service_account_file: str | None = None
    service_account: str | None = None
    app_id: str | int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one(self, "service_account_file", "service_account")


class Harmony(BatchProvider):
    name = "harmony"
    title = "HarmonyOS"
    options_type = HarmonyOptions
    advice = replies.ADVICE
    feature = MORE_PROVIDERS
    content_keys = ("title", "body", "data", "silent")
    section_type = Section
    devices_per_request = 1000
    signs_in = groups_alike = True
    uses_keys = False
    max_message_bytes = 4096 - _WRAPPING_BYTES
    assumed_per_s = 5000
    are_clean = staticmethod(are_opaque)
    payload_table = staticmethod(request_body)

    def __init__(self, options: HarmonyOptions, context: ProviderContext) -> None:
        super().__init__(options, context)
        self._endpoint = Endpoint.parse(options.endpoint or HOST)
        material = self._read_key("service_account", context)
        account = read_account(material)
        names = [str(account.get(key) or "") for key in _ACCOUNT_KEYS]
        written = str(account.get("private_key")).encode(errors="replace")
        key = KeyMaterial(material.name, written).private_key()
        is_named = all(re.fullmatch(r"[\w.-]{1,200}", name, re.ASCII) for name in names)
        if not (is_named and isinstance(key, RSAPrivateKey)):
            raise InputError(
                f"{material.name} is not the key of a Huawei service account. Create one in"
                " Huawei's API Console, under Credentials, and give the whole JSON file."
            )
        self._key, (self._project, self._key_id, self._account) = key, names

    @staticmethod
    def clean_token(cell: str | bytes) -> str:
        return clean_opaque_token(cell, "a HarmonyOS token")

    @classmethod
    def check_message(cls, message: Message) -> None:
        cls.read_section(message, Section)
        if has_template(message):
            return
        payload = request_body(Envelope(message, ""))["payload"]
        if not payload:
            raise InputError("This `message.harmony.push_type` needs a [message.harmony.payload].")
        if not isinstance(shown := payload.get("notification", {}), dict):
            raise InputError("`message.harmony.payload.notification` must be a table.")
        for key in ("title", "body") if push_type_of(message) in SHOWN else ():
            if not shown.get(key):
                raise InputError(
                    f"HarmonyOS needs a `message.{key}` too. Add one, for all or under"
                    " [message.harmony.notification]."
                )

    @classmethod
    def sample_headers(cls, settings: Settings, app: str, envelope: Envelope) -> dict[str, str]:
        message = envelope.message
        return {} if has_template(message) else {"push-type": str(push_type_of(message))}

    def sign_in(self) -> tuple[str, float]:
        """Sign a token. Huawei takes it as it is, so no request is made."""
        now = int(clock.now())
        audience = f"{OAUTH_HOST}/oauth2/v3/token"
        claims = {"iss": self._account, "aud": audience, "iat": now, "exp": now + _TOKEN_LIFE_S}
        return jwt.encode(claims, self._key, "PS256", {"kid": self._key_id}), _TOKEN_LIFE_S

    def most_devices(self, first: Push) -> int:
        assert first.envelope
        return most_devices(first.envelope.message) or self.devices_per_request

    def request(self, pushes: list[Push], bearer: str | None) -> Request:
        first, tokens = pushes[0], [push.token for push in pushes]
        assert first.envelope
        if has_template(first.envelope.message):
            return self._template_request(first, first.envelope, bearer)
        return self._request(first.payload, tokens, push_type_of(first.envelope.message), bearer)

    def judge(self, reply: Reply, pushes: list[Push]) -> Verdict | Verdicts | None:
        return replies.judge(reply, [push.token for push in pushes])

    def _check_connection(self) -> str:
        payload = self.payload(Envelope(Message("Check", "Check"), "check"))
        self._try_without_devices(self._request(payload, [], ALERT, self.sign_in()[0]))
        host, proxy = self._endpoint.authority, self._proxy_note(self._endpoint.url)
        return f"{host} does not refuse the key in a request with no devices{proxy}"

    def _template_request(self, push: Push, envelope: Envelope, bearer: str | None) -> Request:
        if not self.options.app_id:
            raise VerdictError(replies.NO_APP_ID)
        names = {
            "msgId": digest(envelope.collapse_id, push.token),
            "appId": str(self.options.app_id),
            "toOpenId": push.token,
        }
        url = f"{self._endpoint.url}/v1/{self._project}/service_notification/send"
        body = msgspec.json.encode(names | push.message)
        return Request(url, body, {"Authorization": f"Bearer {bearer}"})

    def _request(
        self, payload: bytes, tokens: list[str], push_type: int, bearer: str | None
    ) -> Request:
        body = b'{"target":{"token":%b},%b' % (msgspec.json.encode(tokens), payload[1:])
        headers = {"Authorization": f"Bearer {bearer}", "push-type": str(push_type)}
        return Request(f"{self._endpoint.url}/v3/{self._project}/messages:send", body, headers)
