"""Creates, lists and deletes an app's broadcast channels, at Apple's host for managing them."""

from contextlib import closing

import msgspec

from geventpush.errors import GeventpushError, InputError, NotFoundError, UnreachableError
from geventpush.model.outcome import Action, Verdict
from geventpush.providers.apns import replies
from geventpush.providers.apns.headers import request_headers
from geventpush.providers.apns.provider import Apns, Environment
from geventpush.providers.replies import parse_json, unreachable
from geventpush.transport.exchange import RefusedError, Reply
from geventpush.transport.http2 import Connection
from geventpush.transport.tls import Endpoint

HOSTS = {
    Environment.PRODUCTION: "https://api-manage-broadcast.push.apple.com:2196",
    Environment.SANDBOX: "https://api-manage-broadcast.sandbox.push.apple.com:2195",
}
_ID_HEADER = "apns-channel-id"
_MAX_REPLY_BYTES = 4 * 2**20
_TRY_AGAIN = "Check the network and the firewall, and try again."


class _Listing(msgspec.Struct):
    channels: list[str] | None = None


class Channels:
    def __init__(self, apns: Apns) -> None:
        self._apns, options = apns, apns.options
        # `endpoint` moves this host too, so that a mock's key never goes to Apple.
        url = options.channels_endpoint or options.endpoint or HOSTS[apns.environment]
        self._endpoint = Endpoint.parse(url)

    def create(self, *, stores_latest: bool) -> str:
        settings = {"message-storage-policy": int(stores_latest), "push-type": "LiveActivity"}
        reply = self._ask("POST", "channels", {}, msgspec.json.encode(settings))
        if not (channel := reply.header(_ID_HEADER)):
            raise UnreachableError("Apple's reply names no channel. See `channels list`.")
        return channel

    def all(self) -> list[str]:
        listed = parse_json(self._ask("GET", "all-channels", {}).body, _Listing).channels
        if listed is None:
            raise UnreachableError(f"Apple's reply has no list of channels. {_TRY_AGAIN}")
        return listed

    def delete(self, channel: str) -> None:
        self._ask("DELETE", "channels", {_ID_HEADER: channel})

    def _ask(self, method: str, route: str, headers: dict[str, str], body: bytes = b"") -> Reply:
        apns, host = self._apns, self._endpoint.authority
        bearer = apns.credential.current() if apns.credential else None
        path = (b":path", f"/1/apps/{apns.bundle_id}/{route}".encode())
        fields = (path, *request_headers(method, self._endpoint, headers, bearer))
        try:
            connection = Connection(self._endpoint, apns.dialer, lambda _: None, apns.refuses)
            with closing(connection):
                reply = connection.ask(fields, body, _MAX_REPLY_BYTES)
        except RefusedError as error:
            reply = error.reply
        except OSError as error:
            raise _as_error(unreachable(host, error)) from None
        if not 200 <= reply.status < 300:
            raise _as_error(replies.judge(reply))
        return reply


def _as_error(verdict: Verdict) -> GeventpushError:
    words = verdict.detail or f"Apple answers {verdict.reason}"
    if verdict.action in (Action.UNREACHABLE, Action.RETRY, Action.DELAY):
        return UnreachableError(f"{words}. {_TRY_AGAIN}")
    fault = NotFoundError if verdict.reason == "ChannelNotRegistered" else InputError
    return fault(f"{words}. {replies.ADVICE.get(verdict.reason, 'Check [apps.NAME.apns].')}")
