"""POSTs through requests: with a deadline, no redirect, no cookie, and knowing if the body left."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from weakref import WeakSet

import gevent
import requests
import urllib3
from requests.adapters import HTTPAdapter

from geventpush.errors import first_line
from geventpush.transport.exchange import NoReply, Reply, header_bytes
from geventpush.transport.http1 import StrictResponse
from geventpush.transport.proxy import ProxyError
from geventpush.transport.tls import Dialer
from geventpush.transport.traffic import Traffic

MAX_REPLY_BYTES = 8 * 2**20


class _WithdrawnError(Exception):
    """`may_send` said no by the time that there was a connection."""


class _Body:
    """Is asked for its bytes only once there is a connection, and the headers have gone."""

    def __init__(self, content: bytes, may_send: Callable[[], bool]) -> None:
        self.has_left = False
        self._content = content
        self._may_send = may_send

    def __len__(self) -> int:
        return len(self._content)

    def __iter__(self) -> Iterator[bytes]:
        if not self._may_send():
            raise _WithdrawnError
        self.has_left = True
        yield self._content


def _tunnelling(pool: Any, dialer: Dialer) -> type:
    """With CONNECT for plain HTTP too, or a proxy's refusal could pass for the server's reply."""

    def connect(connection: Any) -> Any:
        host = f"[{connection.host}]" if ":" in connection.host else connection.host
        if proxy := dialer.proxy_for(f"{pool.scheme}://{host}:{connection.port}"):
            return proxy.tunnel(connection.host, connection.port)
        return pool.ConnectionCls._new_conn(connection)

    members = {"_new_conn": connect, "response_class": StrictResponse}
    connection = type("Connection", (pool.ConnectionCls,), members)
    return type("Pool", (pool,), {"ConnectionCls": connection})


class _Adapter(HTTPAdapter):
    """With the dialer's context. requests would read its own CAs for each connection."""

    def __init__(self, dialer: Dialer, connections: int) -> None:
        super().__init__(pool_maxsize=connections)
        self._context = dialer.http1
        pools = self.poolmanager.pool_classes_by_scheme
        self.poolmanager.pool_classes_by_scheme = {
            scheme: _tunnelling(pool, dialer) for scheme, pool in pools.items()
        }

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {**pool, "ssl_context": self._context}

    def cert_verify(self, *_: Any, **__: Any) -> None:
        pass


class Poster:
    def __init__(
        self, dialer: Dialer, timeout: float, connections: int = 1, traffic: Traffic | None = None
    ) -> None:
        self._timeout = timeout
        self._traffic = traffic or Traffic()
        self._adapter = _Adapter(dialer, connections)
        self._sockets: WeakSet[object] = WeakSet()

    def post(
        self,
        url: str,
        content: bytes,
        headers: Mapping[str, str],
        may_send: Callable[[], bool] = lambda: True,
    ) -> Reply | NoReply | None:
        """If nothing left: None when `may_send` said no, or else OSError, without the URL."""
        body = _Body(content, may_send)
        try:
            request: Any = requests.Request("POST", url, dict(headers)).prepare()
        except ValueError:
            raise ConnectionError("its URL or a header is not valid") from None
        # Not `data=`, which takes an empty iterable for one of unknown length.
        request.body, request.headers["Content-Length"] = body, str(len(body))
        began, deadline = time.monotonic(), gevent.Timeout(self._timeout)
        reply = None
        try:
            with deadline, self._adapter.send(request, stream=True) as response:
                self._count(response)
                fields = header_bytes(response.headers.items())
                reply = Reply(response.status_code, fields, b"", is_whole=False)
                reply.body = response.raw.read(MAX_REPLY_BYTES)
                # urllib3 finds that a body is short only on a read that returns nothing.
                reply.is_whole = not response.raw.read(1)
        except _WithdrawnError:
            return None
        except (OSError, urllib3.exceptions.HTTPError, gevent.Timeout) as error:
            if isinstance(error, gevent.Timeout) and error is not deadline:
                raise
            if reply:
                return reply
            if body.has_left:
                return NoReply.TIMED_OUT if error is deadline else NoReply.CUT
            if error is deadline:
                raise TimeoutError(f"no answer within {self._timeout:g} s") from None
            raise _root_cause(error) from None
        self._traffic.count_replies(1, time.monotonic() - began)
        return reply

    def close(self) -> None:
        """Requests in flight still get their replies."""
        self._adapter.close()

    def _count(self, response: requests.Response) -> None:
        socket = getattr(response.raw.connection, "sock", None)
        self._traffic.connections += socket not in self._sockets
        if socket is not None:
            self._sockets.add(socket)


def _root_cause(error: BaseException) -> OSError:
    """The layers above it quote the URL, which may hold a secret."""
    while not isinstance(error, ProxyError) and (deeper := error.__cause__ or error.__context__):
        error = deeper
    return error if isinstance(error, OSError) else ConnectionError(first_line(error))
