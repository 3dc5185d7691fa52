"""Long-lived HTTP/2 connections to one endpoint. More open while requests wait for room."""

import time
from collections.abc import Callable

import gevent
from gevent.event import Event

from geventpush.transport.exchange import Exchange, stall_error
from geventpush.transport.http2 import Connection, Refuses
from geventpush.transport.tls import Dialer, Endpoint, NoHttp2Error

BURST = 250
"""The most streams that are opened between two calls of `may_send`."""
_POLL_S = 0.1
_RECONNECT_PAUSE_S = 0.25
_MAX_OPENING = 8


class ConnectionPool:
    def __init__(
        self, endpoint: Endpoint, dialer: Dialer, refuses: Refuses = lambda _: False
    ) -> None:
        self.endpoint = endpoint
        self._dialer = dialer
        self._refuses = refuses
        self._connections: list[Connection] = []
        self._connecting = 0
        self._connect_not_before = 0.0
        self._connect_failure: tuple[float, OSError] | None = None
        self._answered_at = 0.0
        self._answering = 0
        """How many connections have had a reply since one last failed or closed without any."""
        self._unanswered: set[Connection] = set()
        self._changed = Event()
        self.is_closed = False
        self.lacks_http2 = False

    def send(self, exchange: Exchange) -> None:
        """Send a request for each position, as fast as the server has room, and wait for them all.

        A request that the server provably did not process is sent again at once. Positions that
        remain in `waiting` were never sent: `may_send` said no, or `failure` says why.
        """
        began = time.monotonic()
        handed_back = 0
        while True:
            if exchange.waiting and self._may_go_on(exchange):
                if exchange.handed_back > handed_back and self._answered_at < began:
                    handed_back = exchange.handed_back
                    gevent.sleep(_POLL_S)  # do not spin against a server that refuses all
                elif self._send_burst(exchange):
                    gevent.sleep(0)
                else:
                    self._grow(len(exchange.waiting))
                    self._changed.clear()
                    self._changed.wait(_POLL_S)
                exchange.failure = self._failure_since(began)
            elif exchange.in_flight:
                exchange.changed.clear()
                exchange.changed.wait(self._dialer.timeout)
            else:
                return

    def check(self, goaway_wait_s: float) -> None:
        """Connect, give the server a moment to refuse us, and hang up. Raises OSError."""
        ended = Event()
        connection = self._open(lambda each: None if each.is_usable else ended.set())
        ended.wait(goaway_wait_s)
        connection.close()
        if connection.refusal:
            raise connection.refusal

    def retire_connections(self) -> None:
        for connection in list(self._connections):
            connection.retire()

    def close(self) -> None:
        """Take no new requests. Those in flight still get their replies."""
        self.is_closed = True
        self.retire_connections()

    def _may_go_on(self, exchange: Exchange) -> bool:
        return not (exchange.failure or self.is_closed) and exchange.may_send()

    def _send_burst(self, exchange: Exchange) -> bool:
        for connection in self._connections:
            if capacity := connection.free_capacity(exchange.body_bytes):
                connection.send(exchange, exchange.take(min(capacity, BURST)))
                return True
        return False

    def _failure_since(self, began: float) -> OSError | None:
        if self._connect_failure and not self._connections:
            failed_at, error = self._connect_failure
            if failed_at >= began:
                return error
        if stall := stall_error(max(began, self._answered_at), self._dialer.timeout):
            self.retire_connections()
        return stall

    def _grow(self, waiting: int) -> None:
        """Open another connection, unless enough are opening already.

        A connection counts as opening until its first reply, because APNs allows only one stream
        until then. Each one that gets a reply lets one more open at a time, because providers
        block clients that open a flood of connections.
        """
        opening = self._connecting + len(self._unanswered)
        if (
            opening < max(1, min(self._answering, waiting, _MAX_OPENING))
            and self._connecting + len(self._connections) < self._dialer.max_connections
            and time.monotonic() >= self._connect_not_before
        ):
            self._connecting += 1
            gevent.spawn(self._connect)

    def _open(self, on_change: Callable[[Connection], None]) -> Connection:
        return Connection(self.endpoint, self._dialer, on_change, self._refuses)

    def _connect(self) -> None:
        try:
            connection = self._open(self._on_connection_change)
        except OSError as error:
            self._connect_failure = (time.monotonic(), error)
            self.lacks_http2 |= isinstance(error, NoHttp2Error)
            self._slow_down()
        else:
            self._connect_failure = None
            self._connections.append(connection)
            self._unanswered.add(connection)
            if self.is_closed or not connection.is_usable:
                connection.retire()
        finally:
            self._connecting -= 1
            self._changed.set()

    def _on_connection_change(self, connection: Connection) -> None:
        self._answered_at = max(self._answered_at, connection.answered_at)
        if connection in self._unanswered and (connection.answered_at or connection.is_closed):
            self._unanswered.remove(connection)
            if connection.answered_at:
                self._answering += 1
            else:
                self._slow_down()
        if not connection.is_usable and connection in self._connections:
            self._connections.remove(connection)
            if connection.refusal:
                self._connect_failure = (time.monotonic(), connection.refusal)
        self._changed.set()

    def _slow_down(self) -> None:
        self._answering = 0
        self._connect_not_before = time.monotonic() + _RECONNECT_PAUSE_S
