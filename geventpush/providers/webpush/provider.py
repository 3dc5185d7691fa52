"""Requests to browsers' push services (RFC 8030)."""

import hashlib
import re
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import gevent
import msgspec
from gevent.lock import Semaphore
from gevent.pool import Group
from msgspec import Struct

from geventpush.documents import Table
from geventpush.logs import alert
from geventpush.model.message import Message, merged, pruned
from geventpush.model.outcome import UNSENT, Action, Verdict, Verdicts
from geventpush.providers.base import InvalidTokenError, Provider, ProviderContext
from geventpush.providers.envelopes import Batch, Envelope
from geventpush.providers.options import Connections, Options, require_one
from geventpush.providers.outages import MIN_SAMPLE, OriginHealth
from geventpush.providers.resend import send_through_pool
from geventpush.providers.webpush import replies, vapid
from geventpush.providers.webpush.encryption import MAX_PLAINTEXT_BYTES, encrypt
from geventpush.providers.webpush.subscriptions import (
    HOST_PATTERN,
    USUAL_HOSTS,
    AllowedHosts,
    Subscription,
    from_base64,
    from_token,
    read_subscription,
    to_base64,
)
from geventpush.settings import Settings
from geventpush.transport.exchange import BuildRequests, Headers, MaySend, Reply
from geventpush.transport.fallback_pool import FallbackPool
from geventpush.transport.tls import Endpoint

MAX_TTL_S = 28 * 86400
MAX_SERVICES = 200
FIREFOX_ANDROID_BYTES = 2900
_TOO_LONG_FOR_FIREFOX = (
    f"Firefox on Android takes about {FIREFOX_ANDROID_BYTES:,} bytes, and the Web Push payload is"
    " longer, so its subscribers may fail. Shorten the text or the data."
)
_TURN_S = 0.002
_ONE_ROUND_S = 1e-6  # Not 0, because sleep(0) may return before the loop has polled its sockets.
_SUBJECT = re.compile(r"mailto:[^@\s]+@[^@\s]+\.[^@\s]+|https://[^\s/]+\.[^\s/]+\S*")
_NOT_ALLOWED = Verdict(Action.FAIL, "HostNotAllowed")

_encrypting = (Semaphore(), Semaphore())
"""Indexed by `is_urgent`. One batch encrypts at a time. Otherwise other greenlets would wait for
`_TURN_S` once for every batch."""


class WebpushOptions(Options, frozen=True, kw_only=True):
    vapid_key_file: str | None = None
    vapid_key: str | None = None
    subject: str
    allowed_hosts: list[str] = msgspec.field(default_factory=lambda: list(USUAL_HOSTS))
    max_connections: Connections = 100  # on HTTP/1.1, each carries one request at a time

    def __post_init__(self) -> None:
        super().__post_init__()
        if not _SUBJECT.fullmatch(self.subject):
            raise ValueError('`subject` must be a contact, like "mailto:ops@example.com"')
        require_one(self, "vapid_key_file", "vapid_key")
        if vapid.BARE_KEY.fullmatch(self.vapid_key_file or ""):
            raise ValueError(
                "`vapid_key_file` must be the path of a file. Put the key in `vapid_key`"
            )
        if not (self.allowed_hosts and all(map(HOST_PATTERN.fullmatch, self.allowed_hosts))):
            raise ValueError(
                '`allowed_hosts` must be bare names, like ["push.example.com", "*.example.net"]'
            )


class _Device(Struct):
    subscription: Subscription
    headers: Headers
    payload: bytes


class _PushService(Struct):
    """One browser maker's server."""

    authorization: vapid.Authorization
    health: OriginHealth
    pools: list[FallbackPool]
    """Indexed by `is_urgent`, so that urgent pushes never queue behind a campaign."""

    def judge(self, reply: Reply) -> Verdict | None:
        verdict = replies.judge(reply)
        if verdict and verdict.action is Action.SUSPECT:
            return replace(verdict, detail=self.health.detail)
        return verdict

    def close(self) -> None:
        for pool in self.pools:
            pool.close()


class Webpush(Provider):
    name = "webpush"
    title = "Web Push"
    options_type = WebpushOptions
    advice = replies.ADVICE
    assumed_per_s = 2000
    max_message_bytes = MAX_PLAINTEXT_BYTES
    content_keys = ("title", "body", "image")
    section_tables: ClassVar = {"data": {}}

    def __init__(self, options: WebpushOptions, context: ProviderContext) -> None:
        super().__init__(options, context)
        self._key = vapid.read_key(self._read_key("vapid_key", context))
        self._allowed = AllowedHosts(options.allowed_hosts)
        self._services: dict[str, _PushService] = {}
        """By origin, with the least recently used first."""
        _ = self.dialer.http2, self.dialer.http1  # Reading the CAs later would block the loop.

    @staticmethod
    def clean_token(cell: str | bytes) -> str:
        return read_subscription(cell).token

    @classmethod
    def token_cleaner(cls, settings: Settings, app: str) -> Callable[[str | bytes], str]:
        allowed = AllowedHosts(cls.option(settings, app, "allowed_hosts"))

        def clean_token(cell: str | bytes) -> str:
            if (subscription := read_subscription(cell)).origin not in allowed:
                raise InvalidTokenError("the subscription's host is not in `allowed_hosts`")
            return subscription.token

        return clean_token

    @classmethod
    def skip_reason(cls, message: Message) -> str | None:
        """Skip what shows nothing: Safari would end the subscription, and Chrome show a notice."""
        return super().skip_reason(message) and "the message has nothing for a browser to show"

    @classmethod
    def size_warning(cls, size: int) -> str | None:
        return _TOO_LONG_FOR_FIREFOX if size > FIREFOX_ANDROID_BYTES else None

    @classmethod
    def sample_headers(cls, settings: Settings, app: str, envelope: Envelope) -> dict[str, str]:
        headers = _delivery_headers(envelope.message)
        return {name.decode(): value.decode() for name, value in headers}

    @classmethod
    def payload_table(cls, envelope: Envelope) -> Table:
        """A title and options for `showNotification`. There, `badge` is an icon, not a count."""
        message = envelope.message
        ours = {
            "title": message.title,
            "body": message.body,
            "image": message.image,
            "data": message.data,
            "tag": message.collapse_id or envelope.collapse_id,
            "badge_count": message.badge,
            "silent": message.silent or None,
        }
        return merged(pruned(ours), message.section("webpush"))

    def send(self, batch: Batch, may_send: MaySend) -> Verdicts:
        headers = batch.for_each(lambda envelope: _delivery_headers(envelope.message))
        devices = map(_Device, map(from_token, batch.tokens), headers, self.payloads(batch))
        by_origin: dict[str, dict[int, _Device]] = defaultdict(dict)
        for at, device in enumerate(devices):
            by_origin[device.subscription.origin][at] = device
        senders = Group()
        try:
            said = senders.map(partial(self._send_to, batch, may_send), by_origin.values())
        finally:
            senders.kill(timeout=1)
        verdicts: Verdicts = {}
        origins = [service.health for service in self._services.values()]
        for health, own in said:
            verdicts |= health.isolate_outage(own, origins) if health else own
        return verdicts

    def _check_connection(self) -> str:
        key = vapid.public_key(self._key)
        return f"{Path(self.credential_file).name} is readable; browsers must subscribe with {key}"

    def close(self) -> None:
        super().close()
        for service in self._services.values():
            service.close()

    def _send_to(
        self, batch: Batch, may_send: MaySend, devices: dict[int, _Device]
    ) -> tuple[OriginHealth | None, Verdicts]:
        """Send to the devices of one origin. Return its health, if it was tried, and verdicts."""
        positions = list(devices)
        origin = devices[positions[0]].subscription.origin
        if origin not in self._allowed:  # The settings have changed since these were queued.
            return None, dict.fromkeys(positions, _NOT_ALLOWED)
        if self.is_closed:
            return None, dict.fromkeys(positions, UNSENT)
        service = self._service(origin)
        paths = {at: devices[at].subscription.path for at in positions}
        health, pool = service.health, service.pools[batch.is_urgent]
        admitted = health.admit(positions, paths.values())
        bodies = _encrypted(devices, admitted, may_send, is_urgent=batch.is_urgent)

        def builder(authorization: str | None) -> BuildRequests:
            fixed = (
                (b":method", b"POST"),
                (b":scheme", b"https"),
                (b":authority", origin.encode()),
                (b"authorization", (authorization or "").encode()),
                (b"content-encoding", b"aes128gcm"),
                (b"content-type", b"application/octet-stream"),
            )

            def request(at: int) -> tuple[Headers, bytes]:
                path, length = paths[at].encode(), b"%d" % len(bodies[at])
                own = (*devices[at].headers, (b"content-length", length))
                return ((b":path", path), *fixed, *own), bodies[at]

            return lambda some: list(map(request, some))

        verdicts: Verdicts = {}
        if bodies:
            failures, most_bytes = health.failures, max(map(len, bodies.values()))
            verdicts = send_through_pool(
                pool, service.authorization, [*bodies], builder, most_bytes, service.judge, may_send
            )
            if failures == health.failures:  # Of the batches that meet one outage, one counts.
                tried = len(bodies) - sum(each is UNSENT for each in verdicts.values())
                self._alert_if_all_refused(origin, verdicts, tried)
                health.record(verdicts, tried, paths, is_retry=batch.attempts > 0)
        verdicts |= dict.fromkeys(set(admitted) - bodies.keys(), UNSENT)
        verdicts |= dict.fromkeys(set(positions) - set(admitted), health.wait_verdict())
        return health, verdicts

    def _service(self, origin: str) -> _PushService:
        services, dialer = self._services, self.dialer
        if origin not in services:
            is_listed = origin in self._allowed.named
            services[origin] = _PushService(
                vapid.Authorization(self._key, self.options.subject, origin),
                OriginHealth(self.name, self.app, origin, dialer.timeout, is_listed=is_listed),
                [FallbackPool(Endpoint.parse(f"https://{origin}"), dialer) for _ in range(2)],
            )
        services[origin] = service = services.pop(origin)
        if len(services) > MAX_SERVICES:
            services.pop(next(iter(services))).close()
        return service

    def _alert_if_all_refused(self, origin: str, verdicts: Verdicts, tried: int) -> None:
        """The engine would not notice this, because the other push services accept."""
        refusals = [each for each in verdicts.values() if each.action is Action.SUSPECT]
        if len(refusals) == tried >= MIN_SAMPLE:
            advice = self.advice.get(refusals[0].code, "")
            why = f"{refusals[0].reason}: {origin} refuses all. {advice}"
            alert("provider.refuses", app=self.app, provider=self.name, reason=why.strip())


def _delivery_headers(message: Message) -> Headers:
    # Apple and Microsoft refuse 0.
    ttl = MAX_TTL_S if message.ttl is None else max(1, min(message.ttl, MAX_TTL_S))
    headers = [
        (b"ttl", b"%d" % ttl),
        (b"urgency", b"high" if message.is_high_priority else b"normal"),
    ]
    if message.collapse_id:  # Apple demands a topic of up to 32 characters of valid base64.
        topic = to_base64(hashlib.sha256(message.collapse_id.encode()).digest()[:24])
        headers.append((b"topic", topic.encode()))
    return headers


def _encrypted(
    devices: dict[int, _Device], positions: list[int], may_send: MaySend, *, is_urgent: bool
) -> dict[int, bytes]:
    """Encrypt the devices' payloads, until `may_send` says no. Return the bodies by position.

    It yields to the loop every `_TURN_S`, so that leases and urgent pushes never wait for it.
    """
    bodies = {}
    with _encrypting[is_urgent]:  # The wait is at most one batch for each greenlet ahead.
        turn_ends = 0.0
        for at in positions:
            if time.monotonic() > turn_ends:
                gevent.sleep(_ONE_ROUND_S)
                if not may_send():
                    break
                turn_ends = time.monotonic() + _TURN_S
            keys = devices[at].subscription.keys
            bodies[at] = encrypt(
                devices[at].payload, from_base64(keys.p256dh), from_base64(keys.auth)
            )
    return bodies
