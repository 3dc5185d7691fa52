"""The Expo provider: its settings, its tokens, and its requests for pushes and for receipts."""

import gzip
import math
import re
import time
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

import msgspec

from geventpush.model.features import MORE_PROVIDERS
from geventpush.model.message import Message, is_header_value
from geventpush.model.outcome import Action, Verdict
from geventpush.providers.base import InvalidTokenError, ProviderContext
from geventpush.providers.batch_provider import BatchProvider, Judgement, Push, Request
from geventpush.providers.expo import replies
from geventpush.providers.expo.messages import Section, message_object
from geventpush.providers.options import Connections, HostedOptions
from geventpush.transport.exchange import Reply
from geventpush.transport.tls import Endpoint
from geventpush.units import DurationOrNever, Rate

HOST = "https://exp.host"
_COMPRESS_OVER_BYTES = 1024
_SURELY_FITS_BYTES = 3700
_LATEST_RECEIPTS_S = 12 * 3600
_WORKING_LATELY_S = 5
_HOLD_AFTER_UNAUTHORIZED = 100
_NO_TICKET = "00000000-0000-0000-0000-000000000000"
_TOKEN = re.compile(
    r"Expo(?:nent)?PushToken\[[\w+/=.:-]{1,200}\]"
    r"|[a-zA-Z\d]{8}(?:-[a-zA-Z\d]{4}){3}-[a-zA-Z\d]{12}",
    re.ASCII,
)


class ExpoOptions(HostedOptions, frozen=True, kw_only=True):
    access_token: str | None = None
    receipts_after: DurationOrNever = DurationOrNever(900)
    rate: Rate = Rate(600)
    max_connections: Connections = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        token = (self.access_token or "").strip()
        if token and not (token.isascii() and is_header_value(token)):
            raise ValueError("`access_token` must be one line, as expo.dev shows it")
        if _LATEST_RECEIPTS_S < self.receipts_after < math.inf:
            raise ValueError('`receipts_after` is "12h" at most, or "never"')


class Expo(BatchProvider):
    name = "expo"
    title = "Expo"
    options_type = ExpoOptions
    advice = replies.ADVICE
    feature = MORE_PROVIDERS
    content_keys = ("title", "body", "data", "sound", "badge", "silent")
    section_type = Section
    devices_per_request = 100
    uses_keys = False
    receipts_per_request = 300
    assumed_per_s = 10_000
    payload_table = staticmethod(message_object)

    def __init__(self, options: ExpoOptions, context: ProviderContext) -> None:
        super().__init__(options, context)
        self._endpoint = Endpoint.parse(options.endpoint or HOST)
        self._access_token = (options.access_token or "").strip()
        self._worked_at = -math.inf
        self._unauthorized = 0
        """How many devices Expo has refused so, since a request last worked."""
        if math.isfinite(options.receipts_after):
            self.receipts_after_ms = options.receipts_after.ms

    @staticmethod
    def clean_token(cell: str | bytes) -> str:
        token = (cell.decode("latin-1") if isinstance(cell, bytes) else cell).strip().strip("\"'")
        if not _TOKEN.fullmatch(token):
            raise InvalidTokenError("not an Expo token, which is like ExponentPushToken[...]")
        return token

    @staticmethod
    def are_clean(tokens: list[str]) -> bool:
        return all(map(_TOKEN.fullmatch, tokens))

    @classmethod
    def check_message(cls, message: Message) -> None:
        cls.read_section(message, Section)

    @classmethod
    def size_warning(cls, size: int) -> str | None:
        if size <= _SURELY_FITS_BYTES:
            return None
        return (
            f"The Expo payload is over {_SURELY_FITS_BYTES:,} bytes. Expo adds keys of its own, and"
            " drops a push that is then over 4,096, which shows only in its receipt."
        )

    def request(self, pushes: list[Push], bearer: str | None) -> Request:
        messages = [
            b'{"to":%b%b%b'
            % (
                msgspec.json.encode([push.token for push in alike]),
                b"" if payload == b"{}" else b",",
                payload[1:],
            )
            for payload, alike in groupby(pushes, attrgetter("payload"))
        ]
        return self._request("send", b"[%b]" % b",".join(messages))

    def judge(self, reply: Reply, pushes: list[Push]) -> Verdict | Judgement:
        said = replies.judge(reply, [push.token for push in pushes])
        if isinstance(said, Judgement):
            self._worked_at, self._unauthorized = time.monotonic(), 0
        elif said.reason == replies.UNAUTHORIZED:
            self._unauthorized += len(pushes)
            if self._unauthorized < _HOLD_AFTER_UNAUTHORIZED or self._has_worked_lately():
                # These devices may be of another project, which must not hold the app's own.
                return replace(said, action=Action.SUSPECT, if_common=Action.HOLD)
        return said

    def receipts(self, tickets: list[str]) -> dict[str, Verdict | None]:
        request = self._request("getReceipts", msgspec.json.encode({"ids": tickets}))
        return replies.read_receipts(self.post(request))

    def _check_connection(self) -> str:
        self.receipts([_NO_TICKET])
        host, proxy = self._endpoint.authority, self._proxy_note(self._endpoint.url)
        found = "takes `access_token`" if self._access_token else "answers without an access token"
        return f"{host} {found}{proxy}"

    def _has_worked_lately(self) -> bool:
        return time.monotonic() < self._worked_at + _WORKING_LATELY_S

    def _request(self, route: str, body: bytes) -> Request:
        headers = {"Accept": "application/json"}
        if self._access_token:
            headers["Authorization"] = f"Bearer {self._access_token}"
        if len(body) > _COMPRESS_OVER_BYTES:
            body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
        return Request(f"{self._endpoint.url}/--/api/v2/push/{route}", body, headers)
