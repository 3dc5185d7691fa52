"""Sends batches of devices to the operator's own relay, signed as Standard Webhooks specifies."""

import base64
import hmac
import re
from contextlib import suppress
from typing import Annotated, ClassVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Raw, Struct

from geventpush.clock import clock
from geventpush.documents import Table
from geventpush.model.outcome import Action, Verdict, Verdicts
from geventpush.model.timestamps import iso
from geventpush.providers.base import ProviderContext
from geventpush.providers.batch_provider import (
    CUT_SHORT,
    BatchProvider,
    Push,
    Request,
    digest,
)
from geventpush.providers.credential import VerdictError
from geventpush.providers.options import Options
from geventpush.providers.replies import is_code
from geventpush.transport.exchange import Reply

_BAD_VERDICT = Verdict(Action.UNCLEAR, "BadVerdict")
_OUTCOMES = {"dead": Action.DEAD, "failed": Action.FAIL, "retry": Action.DELAY}
_STATUSES = {
    **dict.fromkeys([*range(300, 400), 401, 403, 410, 413], Action.HOLD),
    408: Action.RETRY,
    429: Action.THROTTLE,
}
_WRONG_SECRET = "Give the relay the same `secret`, and set both hosts' clocks right."
ADVICE = {
    **{f"HTTP_{code}": "No redirect is followed. Mend `url`." for code in (301, 302, 307, 308)},
    **dict.fromkeys(["HTTP_400", "HTTP_401", "HTTP_403"], _WRONG_SECRET),
    **dict.fromkeys(["HTTP_404", "HTTP_405", "HTTP_410"], "Check `url`: it must take a POST."),
    **{f"HTTP_{code}": "Look at the relay's log." for code in (422, 500, 502, 503, 504)},
    "HTTP_413": "Lower `devices_per_request`, or let the relay take larger bodies.",
    CUT_SHORT: "Look at the relay's log, and at any proxy in front of it.",
    "BadVerdict": "The relay's `results` must each have a device's `key` and an `outcome`.",
}


class WebhookOptions(Options, frozen=True, kw_only=True):
    url: str
    secret: str | Annotated[list[str], Meta(min_length=1, max_length=4)]
    devices_per_request: Annotated[int, Meta(ge=1, le=1000)] = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.keys
        with suppress(ValueError):
            parts = urlsplit(self.url)
            has_host = (parts.hostname or "").encode("idna") and parts.port != 0
            if has_host and re.fullmatch(r"https?://[!-~]+", self.url):
                return
        raise ValueError('`url` must be like "https://relay.example.com/push"')

    @property
    def keys(self) -> list[bytes]:
        return list(
            map(_decode_secret, [self.secret] if isinstance(self.secret, str) else self.secret)
        )


def _decode_secret(secret: str) -> bytes:
    with suppress(ValueError):
        key = base64.b64decode(secret.strip().removeprefix("whsec_") + "==")
        if 24 <= len(key) <= 64 and re.fullmatch(r"whsec_[A-Za-z0-9+/]+=*", secret.strip()):
            return key
    raise ValueError(
        "`secret` must be whsec_ and 24 to 64 bytes in base64. Make one with"
        " `echo whsec_$(openssl rand -base64 32)`"
    )


def sign(key: bytes, name: str, timestamp: str, body: bytes) -> str:
    signed = f"{name}.{timestamp}.".encode() + body
    return f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}"


class _Body(Struct):
    results: list[Table] | None = None


class _Result(Struct):
    outcome: str
    reason: str | int | None = None
    retry_after: float | None = None


_decode = msgspec.json.Decoder(_Body).decode


class Webhook(BatchProvider):
    name = "webhook"
    title = "Webhook"
    options_type = WebhookOptions
    advice = ADVICE
    section_tables: ClassVar = {"data": {}}
    max_message_bytes = 16_384
    assumed_per_s = 10_000

    def __init__(self, options: WebhookOptions, context: ProviderContext) -> None:
        super().__init__(options, context)
        self._keys = options.keys
        # The first probe is a whole request, so that a request which is retried keeps its id.
        self.devices_per_request = self.probe_size = options.devices_per_request

    def request(self, pushes: list[Push], bearer: str | None) -> Request:
        devices = [
            {
                "key": push.key,
                "id": push.id,
                "user_id": push.user_id,
                "token": push.token,
                "message": Raw(push.payload),
            }
            for push in pushes
        ]
        name = digest(*sorted(push.key for push in pushes))
        return self._signed(name, "push.batch", {"run": pushes[0].run, "devices": devices})

    def judge(self, reply: Reply, pushes: list[Push]) -> Verdict | Verdicts | None:
        if not 200 <= reply.status < 300:
            usual = Action.RETRY if reply.status >= 500 else Action.RETRY_THEN_HOLD
            return Verdict(_STATUSES.get(reply.status, usual), f"HTTP_{reply.status}")
        # An object that never closes was cut short, perhaps before its `results`.
        text = reply.body.strip()
        is_open = text.startswith(b"{") and not text.endswith(b"}")
        if b'"results"' not in text and not is_open:
            return None
        try:
            results = _decode(reply.body).results or []
        except (ValueError, RecursionError, msgspec.MsgspecError):
            return _BAD_VERDICT
        positions = {push.key: at for at, push in enumerate(pushes)}
        said = {positions.get(str(each.get("key"))): _verdict(each) for each in results}
        # A result with an unknown key may be about any device that no other result names.
        unnamed = _BAD_VERDICT if None in said else None
        return {at: verdict for at in positions.values() if (verdict := said.get(at, unnamed))}

    def _check_connection(self) -> str:
        request = self._signed(digest(str(clock.now())), "push.check", {"run": None, "devices": []})
        reply = self.post(request)
        if isinstance(said := self.judge(reply, []), Verdict):
            detail = f"The relay answers {reply.status} to a signed request with no devices"
            raise VerdictError(Verdict(said.action, said.reason, detail))
        return f"the relay takes a signed request with no devices{self._proxy_note(request.url)}"

    def _signed(self, name: str, kind: str, data: Table) -> Request:
        now, name = clock.now(), f"msg_{name}"
        event = {
            "type": kind,
            "timestamp": iso(round(now * 1000)),
            "data": {"app": self.app, **data},
        }
        body, timestamp = msgspec.json.encode(event), str(int(now))
        signatures = " ".join(sign(key, name, timestamp, body) for key in self._keys)
        headers = {"webhook-id": name, "webhook-timestamp": timestamp}
        return Request(self.options.url, body, {**headers, "webhook-signature": signatures})


def _verdict(given: Table) -> Verdict | None:
    try:
        result = msgspec.convert(given, _Result, strict=False)
    except msgspec.ValidationError:
        return _BAD_VERDICT
    outcome, reason = result.outcome.lower(), str(result.reason or "")
    if outcome not in _OUTCOMES:
        return None if outcome == "accepted" else _BAD_VERDICT
    reason = reason if is_code(reason) else f"Relay{outcome.title()}"
    return Verdict(_OUTCOMES[outcome], reason, retry_after_s=result.retry_after)
