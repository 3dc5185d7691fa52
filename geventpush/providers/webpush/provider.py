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

from geventpush.model.message import MAX_COLLAPSE_ID_BYTES, Message, merged, pruned
from geventpush.model.outcome import UNSENT, Action, Verdict, Verdicts
from geventpush.providers.base import (
    Batch,
    Connections,
    Envelope,
    InvalidTokenError,
    Options,
    Provider,
    ProviderContext,
    require_one,
)
from geventpush.providers.keys import KeyMaterial
from geventpush.providers.webpush import replies, vapid
from geventpush.providers.webpush.encryption import MAX_PLAINTEXT_BYTES, encrypt
from geventpush.providers.webpush.services import Service
from geventpush.providers.webpush.subscriptions import (
    HOST_PATTERN,
    USUAL_HOSTS,
    AllowedHosts,
    Subscription,
    from_token,
    read_subscription,
    to_bytes,
    to_text,
)
from geventpush.settings import Settings
from geventpush.transport.exchange import BuildRequests, Headers

MAX_TTL_S = 28 * 86400
MAX_SERVICES = 200
FIREFOX_ANDROID_BYTES = 2900
_TOO_LONG_FOR_FIREFOX = (
    f"Firefox on Android takes about {FIREFOX_ANDROID_BYTES:,} bytes, and the Web Push payload is"
    " longer, so its subscribers may fail. Shorten the text or the data."
)
_TURN_S = 0.002
_ONE_ROUND_S = 1e-6  # a timer, since sleep(0) may come back before the sockets are looked at
_SUBJECT = re.compile(r"mailto:[^@\s]+@[^@\s]+\.[^@\s]+|https://[^\s/]+\.[^\s/]+\S*")
_NOT_ALLOWED = Verdict(Action.FAIL, "HostNotAllowed")

_encrypting = (Semaphore(), Semaphore())
"""By urgency. One slice at a time, or a round of the loop would take a turn for each."""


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


class Webpush(Provider):
    name = "webpush"
    title = "Web Push"
    options_type = WebpushOptions
    advice = replies.ADVICE
    assumed_per_s = 2000
    content_keys = ("title", "body", "image")
    section_tables: ClassVar = {"data": {}}

    def __init__(self, options: WebpushOptions, provider_context: ProviderContext) -> None:
        super().__init__(options, provider_context)
        material = KeyMaterial.from_options(options, "vapid_key", provider_context.resolve)
        self.credential_file, self._key = material.name, vapid.read_key(material)
        self._options, self._surroundings = options, provider_context
        self._allowed = AllowedHosts(options.allowed_hosts)
        self._services: dict[str, Service] = {}
        """The latest used comes last."""
        self._is_closed = False
        _ = self.dialer.http2, self.dialer.http1  # reading the CAs would hold the loop later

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
        """Safari ends a subscription whose pushes show nothing, and Chrome shows its own notice."""
        return super().skip_reason(message) and "the message has nothing for a browser to show"

    @classmethod
    def size_warning(cls, size: int) -> str | None:
        return _TOO_LONG_FOR_FIREFOX if size > FIREFOX_ANDROID_BYTES else None

    @classmethod
    def sample_headers(cls, settings: Settings, app: str, envelope: Envelope) -> dict[str, str]:
        return {
            name.decode(): value.decode() for name, value in _delivery_headers(envelope.message)
        }

    @classmethod
    def payload(cls, envelope: Envelope) -> bytes:
        """A title and the options of `showNotification`, whose own `badge` is an icon."""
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
        return msgspec.json.encode(merged(pruned(ours), message.section("webpush")))

    @classmethod
    def measure(cls, message: Message) -> tuple[bytes, int]:
        return cls.payload(Envelope(message, "x" * MAX_COLLAPSE_ID_BYTES)), MAX_PLAINTEXT_BYTES

    def send(self, batch: Batch, may_send: Callable[[], bool]) -> Verdicts:
        headers = batch.for_each(lambda envelope: _delivery_headers(envelope.message))
        devices = list(map(_Device, map(from_token, batch.tokens), headers, self.payloads(batch)))
        by_origin: dict[str, list[int]] = defaultdict(list)
        for at, device in enumerate(devices):
            by_origin[device.subscription.origin].append(at)
        send = partial(self._send_to, devices, may_send, batch)
        senders = Group()
        try:
            said = senders.map(lambda each: send(*each), by_origin.items())
        finally:
            senders.kill(timeout=1)
        verdicts: Verdicts = {}
        for origin, own in zip(by_origin, said, strict=True):
            verdicts |= self._isolate_outage(origin, own)
        return verdicts

    def check(self) -> str:
        key = vapid.public_key(self._key)
        return f"{Path(self.credential_file).name} is readable; browsers must subscribe with {key}"

    def close(self) -> None:
        self._is_closed = True
        for service in self._services.values():
            service.close()

    def _send_to(
        self,
        devices: list[_Device],
        may_send: Callable[[], bool],
        batch: Batch,
        origin: str,
        positions: list[int],
    ) -> Verdicts:
        if origin not in self._allowed:  # any more; it was when these were queued
            return dict.fromkeys(positions, _NOT_ALLOWED)
        if self._is_closed:
            return dict.fromkeys(positions, UNSENT)
        service = self._service(origin)
        paths = {at: devices[at].subscription.path for at in positions}
        service.count_subscribers(paths.values())
        admitted = service.admit(positions)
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

        verdicts = dict.fromkeys(set(admitted) - bodies.keys(), UNSENT)
        if bodies:
            verdicts |= service.send(
                {at: paths[at] for at in bodies},
                builder,
                max(map(len, bodies.values())),
                may_send,
                is_urgent=batch.is_urgent,
                is_retry=batch.attempts > 0,
            )
        return verdicts | dict.fromkeys(set(positions) - set(admitted), service.waiting())

    def _service(self, origin: str) -> Service:
        options, services = self._options, self._services
        if origin not in services:
            authorization = vapid.Authorization(self._key, options.subject, origin)
            services[origin] = Service(
                origin, authorization, self.dialer, self._surroundings, options.max_connections
            )
        services[origin] = service = services.pop(origin)
        if len(services) > MAX_SERVICES:
            services.pop(next(iter(services))).close()
        return service

    def _isolate_outage(self, origin: str, verdicts: Verdicts) -> Verdicts:
        """Keeps one service's trouble from being taken for the whole provider's."""
        service = self._services.get(origin)
        if not (service and service.trouble):
            return {
                at: replace(each, action=Action.DELAY) if each.action is Action.RETRY else each
                for at, each in verdicts.items()
            }
        real = [
            each
            for name, each in self._services.items()
            if each.seems_real or name in self._allowed.named
        ]
        is_all_down = any(each.trouble for each in real) and not any(each.is_up for each in real)
        # A made-up name under an allowed domain is that device's own fault.
        if service not in real and not is_all_down:
            instead = replace(service.trouble, action=Action.DELAY)
        elif is_all_down and service.trouble.action is Action.UNREACHABLE:
            instead = service.trouble  # likely our own network, which `status` should show
        else:
            instead = service.waiting()
        answered = replace(instead, has_left=True)
        moved = {
            **dict.fromkeys([Action.UNREACHABLE, Action.WAIT], instead),
            **dict.fromkeys([Action.RETRY, Action.DELAY], answered),
        }
        return {at: moved.get(each.action, each) for at, each in verdicts.items()}


def _delivery_headers(message: Message) -> Headers:
    # Apple and Microsoft refuse 0.
    ttl = MAX_TTL_S if message.ttl is None else max(1, min(message.ttl, MAX_TTL_S))
    headers = [
        (b"ttl", b"%d" % ttl),
        (b"urgency", b"high" if message.is_high_priority else b"normal"),
    ]
    if message.collapse_id:  # as 32 characters that decode, which Apple demands
        topic = to_text(hashlib.sha256(message.collapse_id.encode()).digest()[:24])
        headers.append((b"topic", topic.encode()))
    return headers


def _encrypted(
    devices: list[_Device], positions: list[int], may_send: Callable[[], bool], *, is_urgent: bool
) -> dict[int, bytes]:
    """In turns so short that leases and urgent pushes never wait. It stops at a pause."""
    bodies = {}
    with _encrypting[is_urgent]:  # for a slice's worth of work by each greenlet ahead, at most
        turn_ends = 0.0
        for at in positions:
            if time.monotonic() > turn_ends:
                gevent.sleep(_ONE_ROUND_S)
                if not may_send():
                    break
                turn_ends = time.monotonic() + _TURN_S
            keys = devices[at].subscription.keys
            bodies[at] = encrypt(devices[at].payload, to_bytes(keys.p256dh), to_bytes(keys.auth))
    return bodies
