"""The HTTP/2 pool's calls, for a server that has only HTTP/1.1.

On http.client, since requests would respell a path that must go out byte for byte.
"""

import http.client
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import gevent
from urllib3.util import wait_for_read

from geventpush.transport.exchange import (
    MAX_REPLY_BYTES,
    BuildRequests,
    Exchange,
    Headers,
    NoReply,
    Reply,
    header_bytes,
)
from geventpush.transport.tls import Dialer, Endpoint
from geventpush.transport.traffic import Traffic
from geventpush.transport.workers import Workers

_BROKEN = (OSError, http.client.HTTPException)
_IDLE_S = 30
"""Under the time after which servers hang up, which might cross a request."""


class StrictResponse(http.client.HTTPResponse):
    """Refuses a negative chunk size, which http.client takes as "read without a limit"."""

    def _read_next_chunk_size(self) -> int:
        size: int = super()._read_next_chunk_size()  # type: ignore[misc]
        if size < 0:
            raise ValueError  # http.client turns this into IncompleteRead
        return size


class Http1Pool:
    def __init__(
        self,
        endpoint: Endpoint,
        dialer: Dialer,
        timeout: float,
        max_connections: int,
        traffic: Traffic,
    ) -> None:
        self.endpoint = endpoint
        self.is_closed = False
        self._dialer = dialer
        self._timeout = timeout
        self._traffic = traffic
        self._workers = Workers(max_connections, timeout)
        self._idle: list[tuple[float, http.client.HTTPConnection]] = []

    def exchange(
        self,
        positions: Iterable[int],
        build: BuildRequests,
        body_bytes: int,
        may_send: Callable[[], bool],
    ) -> Exchange:
        exchange = Exchange(positions)

        def goes_on() -> bool:
            return bool(
                exchange.waiting and not (exchange.failure or self.is_closed) and may_send()
            )

        def give_up(error: TimeoutError) -> None:
            exchange.failure = error

        send_next = partial(self._send_one, exchange, build, goes_on)
        self._workers.run(len(exchange.waiting), goes_on, send_next, give_up)
        return exchange

    def close(self) -> None:
        self.is_closed = True
        while self._idle:
            self._idle.pop()[1].close()

    def _send_one(
        self, exchange: Exchange, build: BuildRequests, goes_on: Callable[[], bool]
    ) -> None:
        try:
            connection = self._connection()
        except OSError as error:
            exchange.failure = error
            return
        is_reusable = False
        try:
            if not goes_on():  # connecting took its time
                is_reusable = True
                return
            (position,) = exchange.take(1)
            ((headers, body),) = build([position])
            reply, is_reusable = self._ask(connection, headers, body)
            is_200 = isinstance(reply, Reply) and reply.status == 200
            exchange.finish(position, None if is_200 else reply)
        finally:
            if is_reusable and not self.is_closed:
                self._idle.append((time.monotonic(), connection))
            else:
                connection.close()

    def _connection(self) -> http.client.HTTPConnection:
        while self._idle:
            since, connection = self._idle.pop()
            if time.monotonic() - since < _IDLE_S and not wait_for_read(connection.sock, 0):
                return connection
            connection.close()
        connection = http.client.HTTPConnection(self.endpoint.host, self.endpoint.port)
        connection.response_class = StrictResponse
        connection.auto_open = 0  # it would open a plain one
        with gevent.Timeout(self._timeout, TimeoutError(f"no answer within {self._timeout:g} s")):
            connection.sock = self._dialer.connect(self.endpoint, http2=False)
        self._traffic.connections += 1
        return connection

    def _ask(
        self, connection: http.client.HTTPConnection, headers: Headers, body: bytes
    ) -> tuple[Reply | NoReply, bool]:
        """Send one request. Return the reply, and whether the connection can be reused."""
        fields = {name.decode(): value.decode() for name, value in headers}
        method, path = fields.pop(":method"), fields.pop(":path")
        fields["host"], _ = fields.pop(":authority"), fields.pop(":scheme")
        began = time.monotonic()
        try:
            with gevent.Timeout(self._timeout, TimeoutError()):
                connection.request(method, path, body, fields)
                content, is_reusable = b"", False
                # The status says what became of the push, even if the body then breaks off.
                with connection.getresponse() as response, suppress(*_BROKEN):
                    content = response.read(MAX_REPLY_BYTES)
                    is_reusable = response.isclosed() and not response.will_close
        except TimeoutError:
            return NoReply.TIMED_OUT, False
        except _BROKEN:
            return NoReply.CUT, False
        self._workers.note_answer()
        self._traffic.count_replies(1, time.monotonic() - began)
        return Reply(response.status, header_bytes(response.getheaders()), content), is_reusable
