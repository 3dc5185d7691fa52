"""The HTTP/1.1 client, which keeps connections open and knows whether a request has left.

It is built on http.client, because urllib3 would respell a path that must go out byte for byte.
It follows no redirect and keeps no cookie.
"""

import http.client
import select
import socket
import time
from collections.abc import Callable, Mapping, Sized
from contextlib import suppress

from gevent import monkey
from gevent.lock import Semaphore
from gevent.pool import Group

from geventpush.transport.exchange import MaySend, NoReply, Reply, stall_error
from geventpush.transport.tls import DEFAULT_PORTS, Dialer, Endpoint

_BROKEN = (OSError, http.client.HTTPException)
_MAX_IDLE_S = 30
"""Less than servers wait before they hang up, since a hang-up might cross a new request."""


class _StrictResponse(http.client.HTTPResponse):
    """Refuses a negative chunk size, which http.client takes as "read without a limit"."""

    def _read_next_chunk_size(self) -> int:
        size: int = super()._read_next_chunk_size()  # type: ignore[misc]
        if size < 0:
            raise ValueError  # http.client turns this into IncompleteRead
        return size


class Http1Client:
    def __init__(self, dialer: Dialer, max_reply_bytes: int = 8 * 2**20) -> None:
        _ = dialer.http1  # Reading the CAs later would block the loop.
        self._dialer, self._max_reply_bytes = dialer, max_reply_bytes
        self._idle: list[tuple[Endpoint, float, http.client.HTTPConnection]] = []
        """Open connections and when each was last used, the oldest first."""
        self._slots = (Semaphore(dialer.max_connections), Semaphore(dialer.max_connections))
        """Indexed by `urgent`, so that urgent pushes never queue behind a campaign."""
        self._answered_at = 0.0

    def send(
        self,
        endpoint: Endpoint,
        path: str,
        body: bytes,
        headers: Mapping[str, str],
        may_send: MaySend,
    ) -> Reply | NoReply | None:
        """POST the body. Return the reply, or why none came after the body had left.

        `headers` must have the Content-Length.
        If the body never left, return None when `may_send` said no, and raise OSError otherwise.
        """
        idle, began = self._idle, time.monotonic()
        connection, reply, has_left, is_reusable = None, None, False, False
        try:
            with self._dialer.deadline():
                connection = self._connection_to(endpoint)
                if not may_send():  # It may have changed while we connected.
                    is_reusable = True
                    return None
                connection.request("POST", path, None, headers)
                has_left = True
                # A server may refuse a large body, and hang up, before it has read all of it.
                with suppress(BrokenPipeError, ConnectionResetError):
                    connection.send(body)
                with connection.getresponse() as response:
                    reply = Reply(response.status, _lower_case(response), b"", is_whole=False)
                    reply.body = response.read(self._max_reply_bytes)
                    reply.is_whole = not (response.length or response.read(1))
                    is_reusable = reply.is_whole and not response.will_close
        except _BROKEN as error:
            if not has_left:
                raise
            if not reply:  # With a status, the push's fate is known even if the body breaks off.
                return NoReply.TIMED_OUT if isinstance(error, TimeoutError) else NoReply.CUT
        finally:
            if connection and is_reusable and idle is self._idle:
                idle.append((endpoint, time.monotonic(), connection))
                if len(idle) > 2 * self._dialer.max_connections:
                    idle.pop(0)[2].close()
            elif connection:
                connection.close()
        self._answered_at = time.monotonic()
        self._dialer.traffic.count_replies(1, self._answered_at - began)
        return reply

    def drain(
        self,
        queue: Sized,
        send_next: Callable[[], None],
        may_send: MaySend,
        *,
        urgent: bool = False,
    ) -> TimeoutError | None:
        """Call `send_next` on several greenlets, until `queue` is empty or `may_send` says no.

        If the server stops answering, give up and return the error.
        """
        began, workers, stall = time.monotonic(), Group(), None

        def has_more() -> bool:
            return bool(queue) and not stall and may_send()

        def work() -> None:
            nonlocal stall
            while has_more():
                with self._slots[urgent]:  # The wait ends, since each holder has a deadline.
                    if has_more():
                        stall = stall_error(max(began, self._answered_at), self._dialer.timeout)
                        if not stall:
                            send_next()

        try:
            for _ in range(min(len(queue), self._dialer.max_connections)):
                workers.spawn(work)
            workers.join(raise_error=True)
        finally:
            workers.kill(timeout=1)
        return stall

    def close(self) -> None:
        """Close the connections. One that is in use closes after its reply has come."""
        idle, self._idle = self._idle, []
        for _, _, connection in idle:
            connection.close()

    def _connection_to(self, endpoint: Endpoint) -> http.client.HTTPConnection:
        while own := [at for at, each in enumerate(self._idle) if each[0] == endpoint]:
            _, since, connection = self._idle.pop(own[-1])
            if time.monotonic() - since < _MAX_IDLE_S and not _has_hung_up(connection.sock):
                return connection
            connection.close()
        connection = http.client.HTTPConnection(endpoint.host, endpoint.port)
        connection.response_class = _StrictResponse
        connection.default_port = DEFAULT_PORTS[endpoint.scheme]
        connection.auto_open = 0  # Otherwise it would reconnect by itself, without TLS.
        connection.sock = self._dialer.connect(endpoint, http2=False)
        self._dialer.traffic.connections += 1
        return connection


def _has_hung_up(idle: socket.socket) -> bool:
    """An idle connection is readable only if the server has hung up.

    gevent's own `poll` would let every other greenlet run first, while the connection stands idle.
    """
    poll = monkey.get_original("select", "poll")()
    poll.register(idle, select.POLLIN)
    return bool(poll.poll(0))


def _lower_case(response: http.client.HTTPResponse) -> list[tuple[bytes, bytes]]:
    """The reply's headers, as HTTP/2 would give them."""
    fields = response.getheaders()
    return [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in fields]
