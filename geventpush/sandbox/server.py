"""The sandbox: one loopback port, for every provider and token service."""

import json
import socket
import ssl
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from gevent.pool import Pool
from gevent.server import StreamServer

from geventpush.errors import InputError
from geventpush.sandbox import apple_channels, browsers, expo, harmony, keyring, relay, xiaomi
from geventpush.sandbox.apple import FakeApns, apns_error
from geventpush.sandbox.google import FakeFcm
from geventpush.sandbox.http1 import serve_http1
from geventpush.sandbox.http2 import Http2Session
from geventpush.sandbox.huawei import FakeHuawei
from geventpush.sandbox.wire import Answer, BatchService, Fault, ReceivedPush, Respond, Service
from geventpush.transport.proxy import DIRECT, ProxyError, choose_proxy

_MAX_CONNECTIONS = 500
_HANDSHAKE_S = 10
_ACCEPTING = (Fault.ACCEPT_THEN_CUT, Fault.ACCEPT_THEN_IGNORE)
_ONLY_HTTP2 = ("/3/device/", apple_channels.BROADCAST_PATH, apple_channels.MANAGING_PATH)
PROVIDERS = ("apns", "fcm", "webpush", "huawei", "expo", "xiaomi", "harmony", "webhook")

Script = Callable[[ReceivedPush], Answer | Fault | None]


class Sandbox:
    def __init__(self, keys: keyring.Keyring, port: int = 0, latency_s: float = 0) -> None:
        self.keys = keys
        self.port = port
        self.latency_s = latency_s
        self.apple = FakeApns(keys)
        self.channels = apple_channels.FakeChannels(self.apple)
        self.google = FakeFcm(keys)
        self.browsers = browsers.FakePushService(keys)
        self.huawei = FakeHuawei(keys)
        self.expo = expo.FakeExpo(keys)
        self.xiaomi = xiaomi.FakeXiaomi(keys)
        self.harmony = harmony.FakeHarmony(keys)
        self.relay = relay.FakeRelay(keys)
        self._routes = self._make_routes()
        self.script: Script | None = None
        """Is called with each device of a well-formed, authorised request, and returns the answer
        or a fault. If it returns None, the sandbox answers as usual."""
        self.on_accept: Callable[[ReceivedPush], None] | None = None
        self.statuses: Counter[int] = Counter()
        self.accepted_count = 0
        self.handshakes = 0
        self._stream_limit = 1000
        self._sessions: set[Http2Session] = set()
        self._listener: StreamServer | None = None
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=keys.ca_file)
        self._tls.load_cert_chain(keys.server_file)
        self._tls.verify_mode = ssl.CERT_OPTIONAL
        self._tls.set_alpn_protocols(["h2", "http/1.1"])

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self.port}"

    def start(self) -> None:
        """Start listening. After `stop`, it listens on the same port again."""
        self._listener = StreamServer(
            ("127.0.0.1", self.port), self._serve, spawn=Pool(_MAX_CONNECTIONS)
        )
        try:
            self._listener.start()
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {self.port}: {error.strerror}. Choose another."
            ) from None
        self.port = self._listener.server_port or 0
        self.keys.write_service_account(f"{self.url}/token")

    def stop(self) -> None:
        if self._listener:
            self._listener.stop(timeout=0)

    def limit_streams(self, limit: int) -> None:
        self._stream_limit = limit
        for session in list(self._sessions):
            session.limit_streams(limit)

    def offer_only_http1(self) -> None:
        self._tls.set_alpn_protocols(["http/1.1"])

    def subscription(self, name: str) -> str:
        return self.browsers.subscription(self.url, name)

    def settings(self, app: str = "shop", providers: Iterable[str] = ("apns", "fcm")) -> str:
        """The sections of a settings file that point at this sandbox."""
        keys, endpoint = self.keys, {"endpoint": self.url}
        sections: dict[str, dict[str, object]] = {
            "apns": {
                "key_file": keys.apns_key_file,
                "key_id": keyring.KEY_ID,
                "team_id": keyring.TEAM_ID,
                "topic": keyring.TOPIC,
                **endpoint,
            },
            "fcm": {"service_account_file": keys.service_account_file, **endpoint},
            "webpush": {
                "vapid_key_file": keys.vapid_key_file,
                "subject": "mailto:ops@example.com",
                "allowed_hosts": [f"127.0.0.1:{self.port}"],
            },
            "huawei": {
                "client_id": keyring.HUAWEI_CLIENT_ID,
                "client_secret": keys.huawei_secret,
                **endpoint,
            },
            "expo": {"access_token": keys.expo_access_token, **endpoint},
            "xiaomi": {
                "app_secret": keys.xiaomi_secret,
                "package_name": keyring.TOPIC,
                "channel_id": xiaomi.CHANNEL,
                **endpoint,
            },
            "harmony": {"service_account_file": keys.harmony_account_file, **endpoint},
            "webhook": {"url": f"{self.url}{relay.PATH}", "secret": keys.webhook_secret},
        }
        common = {"ca_file": keys.ca_file} | ({"proxy": DIRECT} if self._is_proxied() else {})
        own = {name: {"rate": "unlimited"} for name in ("fcm", "expo")}
        return "\n".join(
            f"[apps.{app}.{name}]\n"
            + "".join(
                f"{key} = {json.dumps(value, ensure_ascii=False, default=str)}\n"
                for key, value in {**sections[name], **common, **own.get(name, {})}.items()
            )
            for name in providers
        )

    def _is_proxied(self) -> bool:
        """Whether the environment names a proxy, which could not reach this host's loopback."""
        try:
            return choose_proxy(self.url, None) is not None
        except ProxyError:
            return True

    def _serve(self, plain: socket.socket, _: object) -> None:
        plain.settimeout(_HANDSHAKE_S)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), self._tls.wrap_socket(plain, server_side=True) as secure:
            if secure.selected_alpn_protocol() != "h2":
                serve_http1(secure, self._respond, lambda: self.latency_s)
                return
            self.handshakes += 1
            session = Http2Session(
                secure, self._respond, self._stream_limit, lambda: self.latency_s
            )
            if data := self.apple.goaway_data(has_client_certificate=bool(secure.getpeercert())):
                session.refuse(data)
                return
            self._sessions.add(session)
            try:
                session.serve()
            finally:
                self._sessions.discard(session)

    def _respond(self, push: ReceivedPush) -> Answer | Fault:
        path = push.headers.get(":path", "")
        for start, respond in self._routes:
            if path.startswith(start) and (push.is_http2 or start not in _ONLY_HTTP2):
                return respond(push)
        return apns_error(404, "BadPath")

    def _make_routes(self) -> list[tuple[str, Respond]]:
        """What answers each path, by its start. The first that matches counts."""
        one, many = self._respond_to_one, self._respond_to_many
        return [
            ("/3/device/", partial(one, "apns", self.apple)),
            (apple_channels.BROADCAST_PATH, partial(one, "apns", self.channels)),
            (apple_channels.MANAGING_PATH, self.channels.manage),
            ("/token", lambda push: self.google.grant(push.body)),
            ("/v1/projects/", partial(one, "fcm", self.google)),
            (browsers.PATH, partial(one, "webpush", self.browsers)),
            ("/oauth2/v3/token", lambda push: self.huawei.grant(push.body)),
            (harmony.TEMPLATE_PATH, partial(many, "harmony", self.harmony)),
            ("/v1/", partial(many, "huawei", self.huawei)),
            (expo.SEND_PATH, partial(many, "expo", self.expo)),
            (expo.RECEIPTS_PATH, self.expo.give_receipts),
            (xiaomi.PATH, partial(many, "xiaomi", self.xiaomi)),
            (harmony.PATH, partial(many, "harmony", self.harmony)),
            (relay.PATH, partial(many, "webhook", self.relay)),
        ]

    def _respond_to_one(self, name: str, provider: Service, push: ReceivedPush) -> Answer | Fault:
        push.provider = name
        outcome = (
            provider.validate(push) or (self.script and self.script(push)) or provider.answer(push)
        )
        is_accepted = isinstance(outcome, Answer) and 200 <= outcome.status < 300
        return self._count(outcome, [push] if is_accepted or outcome in _ACCEPTING else [])

    def _respond_to_many(
        self, name: str, provider: BatchService, push: ReceivedPush
    ) -> Answer | Fault:
        """Answer a request for several devices. A script's answer for one applies to them all."""
        push.provider = name
        if isinstance(devices := provider.split_by_device(push), Answer):
            return self._count(devices, [])
        scripted = next(filter(None, map(self.script, devices)), None) if self.script else None
        answer, sent = provider.answer(devices)
        return self._count(scripted or answer, sent if scripted in (None, *_ACCEPTING) else [])

    def _count(self, outcome: Answer | Fault, accepted: list[ReceivedPush]) -> Answer | Fault:
        if isinstance(outcome, Answer):
            self.statuses[outcome.status] += 1
        self.accepted_count += len(accepted)
        if self.on_accept:
            for push in accepted:
                self.on_accept(push)
        return outcome
