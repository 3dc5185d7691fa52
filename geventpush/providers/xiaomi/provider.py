"""The Xiaomi provider: its settings, its checks of a message, and its requests."""

import re
from urllib.parse import quote, urlencode

from geventpush.documents import Table
from geventpush.errors import InputError
from geventpush.model.features import MORE_PROVIDERS
from geventpush.model.message import Message
from geventpush.model.outcome import Verdict, Verdicts
from geventpush.providers.addresses import are_opaque, clean_opaque_token
from geventpush.providers.base import InvalidTokenError, ProviderContext
from geventpush.providers.batch_provider import BatchProvider, Judgement, Push, Request
from geventpush.providers.envelopes import Envelope
from geventpush.providers.options import HostedOptions
from geventpush.providers.xiaomi import replies
from geventpush.providers.xiaomi.messages import Section, check_texts, form_fields
from geventpush.transport.exchange import Reply
from geventpush.transport.tls import Endpoint

HOST = "https://api.xmpush.xiaomi.com"
_FORM = "application/x-www-form-urlencoded;charset=UTF-8"


class XiaomiOptions(HostedOptions, frozen=True, kw_only=True):
    app_secret: str
    package_name: str
    channel_id: str | int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"[!-~]{1,1000}", self.app_secret.strip()):
            raise ValueError("`app_secret` must be the app's AppSecret, from Xiaomi's console")
        if not re.fullmatch(r"\w+(\.\w+)+", self.package_name, re.ASCII):
            raise ValueError('`package_name` must be the Android app\'s, like "com.example.shop"')


class Xiaomi(BatchProvider):
    name = "xiaomi"
    title = "Xiaomi"
    options_type = XiaomiOptions
    advice = replies.ADVICE
    feature = MORE_PROVIDERS
    section_type = Section
    devices_per_request = 1000
    groups_alike = True
    uses_keys = False
    assumed_per_s = 10_000
    payload_table = staticmethod(form_fields)
    check_texts = staticmethod(check_texts)

    def __init__(self, options: XiaomiOptions, context: ProviderContext) -> None:
        super().__init__(options, context)
        self._endpoint = Endpoint.parse(options.endpoint or HOST)

    @staticmethod
    def clean_token(cell: str | bytes) -> str:
        if "," in (token := clean_opaque_token(cell, "a Xiaomi registration id")):
            raise InvalidTokenError("not a Xiaomi registration id, which has no comma")
        return token

    @staticmethod
    def are_clean(tokens: list[str]) -> bool:
        return are_opaque(tokens) and "," not in "".join(tokens)

    @classmethod
    def skip_reason(cls, message: Message) -> str | None:
        own = message.section(cls.name)
        if message.has_text or own.get("title") or own.get("body"):
            return None
        return "the message has no text, and Xiaomi has no silent pushes"

    @classmethod
    def check_message(cls, message: Message) -> None:
        own = cls.read_section(message, Section)
        if cls.skip_reason(message):
            return
        for key in ("title", "body"):
            if not (getattr(own, key) or getattr(message, key)):
                raise InputError(
                    f"Xiaomi needs a `message.{key}` too. Add one, for all or under"
                    " [message.xiaomi]."
                )
        check_texts(cls.payload(Envelope(message, "")))

    def request(self, pushes: list[Push], bearer: str | None) -> Request:
        return self._request(pushes[0].message, [push.token for push in pushes])

    def judge(self, reply: Reply, pushes: list[Push]) -> Verdict | Verdicts | Judgement:
        return replies.judge(reply, [push.token for push in pushes])

    def _check_connection(self) -> str:
        self._try_without_devices(self._request({"title": "Check", "description": "Check"}, []))
        host, proxy = self._endpoint.authority, self._proxy_note(self._endpoint.url)
        return f"{host} does not refuse `app_secret` in a request with no devices{proxy}"

    def _request(self, fields: Table, tokens: list[str]) -> Request:
        options = self.options
        form = {"extra.channel_id": options.channel_id} if options.channel_id else {}
        form |= {**fields, "restricted_package_name": options.package_name}
        body = urlencode(form | {"registration_id": ",".join(tokens)}, quote_via=quote).encode()
        headers = {"Authorization": f"key={options.app_secret.strip()}", "Content-Type": _FORM}
        return Request(f"{self._endpoint.url}/v3/message/regid", body, headers)
