"""gevent's HTTP server, with deadlines and with limits on connections and headers added."""

import io
import re
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from gevent import pywsgi
from gevent.pool import Pool

from geventpush.engine.guard import at_most
from geventpush.errors import InputError
from geventpush.logs import log
from geventpush.settings.http import Address
from geventpush.web import problems
from geventpush.web.pacing import Pacer

IDLE_S = 75
"""How long an idle connection stays open. Clients and load balancers tend to keep one 60 s."""
HEAD_S = 10
BODY_S = 30
SHORT_BODY_S = 5
READ_SHORT_BODY = "geventpush.read_short_body"
"""The key of a function in the WSGI environment, for a route that strangers may call."""
WRITE_S = 30
MAX_HEAD_BYTES = 16 * 2**10
MAX_HEAD_LINES = 100
_LINGER_S = 1
_EVICTABLE_AFTER_S = 1
_ROOM_FOR_REFUSALS = 64
_BACKLOG = 1024
_HEAD = re.compile(
    rb"[A-Z]{1,20} [!-~\x80-\xff]+ HTTP/1\.[01]\r?\n(?:[\w!#$%&'*+.^`|~-]+:[^\r\n\0]*\r?\n)*\r?\n"
)


def _refusal(status: int, detail: str) -> bytes:
    """Build a whole HTTP error reply, for a request that never reaches Falcon."""
    problem = problems.problem(status, detail)
    body = msgspec.json.encode(problem)
    fields = {"Content-Type": problems.MEDIA_TYPE, "Content-Length": len(body), **problem.headers}
    lines = [f"HTTP/1.1 {status} {problem.title}", "Connection: close"]
    lines += [f"{name}: {value}" for name, value in fields.items()]
    return "\r\n".join([*lines, "", ""]).encode() + body


_MALFORMED = _refusal(400, "This is not an HTTP/1.1 request. The port does not speak TLS.")
_TOO_SLOW = _refusal(408, f"The request's headers took over {HEAD_S} s. Send them at once.")
_TOO_LONG = _refusal(
    431, f"The path and headers are over {MAX_HEAD_BYTES >> 10} KB or {MAX_HEAD_LINES} lines."
)


@lru_cache(128)
def _parse_headers(lines: bytes) -> Any:
    """Parse headers through a cache: parsing takes a tenth of a request, and most repeat."""
    return pywsgi.headers_factory(io.BytesIO(lines))  # type: ignore[attr-defined]


class _SocketReader(io.RawIOBase):
    """Reads a socket within a deadline, and waits for the pacer's turn after each read."""

    def __init__(self, connection: socket.socket, pace: Pacer) -> None:
        self._connection = connection
        self._pace = pace
        self._deadline = 0.0

    def allow(self, seconds: float) -> None:
        """Set the deadline that all further reads share."""
        self._deadline = time.monotonic() + seconds

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._connection.settimeout(left)
        count = self._connection.recv_into(buffer)
        arrived_at = time.monotonic()
        self._pace.take_turn()
        self._deadline += time.monotonic() - arrived_at  # That wait is not the client's fault.
        return count


class _Handler(pywsgi.WSGIHandler):
    def __init__(self, connection: socket.socket, address: Any, server: "HttpServer") -> None:
        self._connection = connection
        self._server = server
        self._reader = _SocketReader(connection, server.pace)
        self._buffer = io.BufferedReader(self._reader)
        self._head = io.BytesIO()
        super().__init__(connection, address, server, self._buffer)  # type: ignore[call-arg]

    def handle_one_request(self) -> Any:
        try:
            if not (head := self._read_head()):
                return None
            if len(head) > MAX_HEAD_BYTES or head.count(b"\n") > MAX_HEAD_LINES:
                return self._refuse(_TOO_LONG)
            if not _HEAD.fullmatch(head):
                return self._refuse(_MALFORMED)
        except TimeoutError:
            return self._refuse(_TOO_SLOW)
        except OSError:
            return None
        self._head = io.BytesIO(head)
        self._reader.allow(BODY_S)
        # A request that was pipelined behind the last one has not waited for a turn yet.
        self._server.pace.take_turn()
        outcome = super().handle_one_request()
        return self._refuse(_MALFORMED) if isinstance(outcome, tuple) else outcome

    def read_requestline(self) -> str:
        return self._head.readline().decode("latin-1")

    def MessageClass(self, *_: Any) -> Any:  # noqa: N802 (pywsgi's name)
        return _parse_headers(self._head.read())

    def get_environ(self) -> Any:
        # With an `Upgrade` header, pywsgi would hand over the bare connection.
        return {
            **super().get_environ(),
            "wsgi.input": self.wsgi_input,
            "RAW_URI": self.path,
            READ_SHORT_BODY: self._read_short_body,
        }

    def start_response(self, status: str, headers: Any, exc_info: Any = None) -> Any:
        body: Any = self.wsgi_input
        is_unread = (
            body.chunk_length if body.chunked_input else body.position < (body.content_length or 0)
        )
        if is_unread or self._server.closed:
            self._reader.allow(_LINGER_S)
        if is_unread or self._server.closed or self.close_connection:
            headers = [*headers, ("Connection", "close")]
        self._connection.settimeout(WRITE_S)
        return super().start_response(status, headers, exc_info)

    def handle_error(self, _kind: Any, error: Any, _trace: Any) -> None:
        self.close_connection = True
        if isinstance(error, Exception) and not isinstance(error, OSError):
            log.error("task.failed", task="http", reason=str(error), exc_info=error)

    def log_request(self) -> None:
        """Log nothing, since a path may hold a device's token."""

    def _read_head(self) -> bytes:
        """Return the request line and the headers, or b"" if the client has no further request."""
        if self._server.closed:
            return b""
        self._server.waiting[self._connection] = time.monotonic()
        try:
            self._reader.allow(IDLE_S)
            try:
                first = self._buffer.peek(1)[:1]
            except TimeoutError:
                return b""
            if not (first.isalpha() or first.isspace()):
                # This is not HTTP. It may be a TLS handshake, which has no line to wait for.
                return first
            self._reader.allow(HEAD_S)
            head = b""
            while len(head) <= MAX_HEAD_BYTES and not head.endswith((b"\n\r\n", b"\n\n")):
                if not (line := self._buffer.readline(MAX_HEAD_BYTES + 1)):
                    return b""
                head += line
            return head.lstrip(b"\r\n")
        finally:
            self._server.waiting.pop(self._connection, None)

    def _read_short_body(self, limit: int) -> bytes:
        """Return the body, or b"" if it is too long, slow or broken.

        Meanwhile the connection counts as idle, so that slow senders cannot keep others out.
        """
        self._server.waiting[self._connection] = time.monotonic()
        self._reader.allow(SHORT_BODY_S)
        try:
            body = self.wsgi_input.read(limit + 1) if self.wsgi_input else b""
        except OSError:
            self.close_connection = True
            return b""
        finally:
            self._server.waiting.pop(self._connection, None)
        return body if len(body) <= limit else b""

    def _refuse(self, answer: bytes) -> None:
        _reply_and_close(self._connection, answer, self._server.pace)


def _reply_and_close(connection: socket.socket, answer: bytes, pace: Pacer) -> None:
    """Send a last reply, and drain what the client still sends.

    Closing with bytes unread would reset the connection, and the reply might be lost.
    """
    with suppress(OSError), at_most(_LINGER_S):
        connection.sendall(answer)
        connection.shutdown(socket.SHUT_WR)
        while connection.recv(2**16):
            pace.take_turn()


class HttpServer(pywsgi.WSGIServer):
    def __init__(
        self,
        address: Address,
        application: Any,
        pace: Pacer,
        max_connections: Callable[[], int],
        files: int,
        *,
        is_shared: bool = False,
        section: str = "http",
    ) -> None:
        """`files` is how many sockets it may have open, whatever `max_connections` allows.

        Its errors name the keys of that `section` of the settings.
        """
        self._too_many = _refusal(
            503, f"All of `{section}.max_connections` are in use. Try again shortly."
        )
        self.pace = pace
        self.waiting: dict[socket.socket, float] = {}
        """The connections that await a whole request, each with since when. Oldest first."""
        self.connections = 0
        # While this pool is full, callers wait in the kernel's backlog and hold no file of ours.
        self._greenlets = Pool(files)
        most = files - min(_ROOM_FOR_REFUSALS, files // 4)
        self._max_connections: Callable[[], int] = lambda: min(max_connections(), most)
        try:
            family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
            listener: Any = socket.create_server(
                address, family=family, backlog=_BACKLOG, reuse_port=is_shared
            )
        except OSError as error:
            raise InputError(
                f"Cannot listen on {address.url}: {(error.strerror or '').partition(' (')[0]}."
                f" Change `{section}.listen`, or start every daemon on this host, the first too,"
                " with its own --process number."
            ) from None
        listener.setblocking(False)
        super().__init__(listener, application, spawn=self._greenlets, log=None, error_log=None)
        self.url = address._replace(port=listener.getsockname()[1]).url

    def update_environ(self) -> None:
        """Set a fixed server name. pywsgi's own method would look up this host's name."""
        self.environ.update(SERVER_NAME="geventpush", SERVER_PORT="80")

    def handle(self, connection: Any, address: Any) -> None:
        self.pace.take_turn()
        if self.connections >= self._max_connections() and not self._evict_idlest():
            if len(self._greenlets) <= self.connections + _ROOM_FOR_REFUSALS:
                _reply_and_close(connection, self._too_many, self.pace)
            return
        self.connections += 1
        try:
            with suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                _Handler(connection, address, self).handle()
        finally:
            self.connections -= 1

    def finish(self, timeout: float) -> None:
        """Stop accepting, and give the requests in progress `timeout` seconds to end."""
        self.close()
        for connection in list(self.waiting):
            self._disconnect(connection)
        self.stop(timeout)

    def _evict_idlest(self) -> bool:
        """Close the connection that has waited longest, or return False if none has for a second.

        This stops idle and slow clients from keeping others out.
        """
        connection, since = next(iter(self.waiting.items()), (None, 0.0))
        if connection is None or time.monotonic() - since < _EVICTABLE_AFTER_S:
            return False
        self._disconnect(connection)
        return True

    def _disconnect(self, connection: socket.socket) -> None:
        del self.waiting[connection]
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
