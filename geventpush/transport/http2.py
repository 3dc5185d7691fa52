"""One HTTP/2 client connection, shared by many greenlets. The only client code that knows ngh2.

Senders queue requests and never touch the socket: one greenlet reads it, and one writes it and
watches the deadlines. Every request ends in exactly one call on its Exchange.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat

import gevent
import ngh2
from gevent.event import Event

from geventpush.transport import tls
from geventpush.transport.exchange import (
    MAX_REPLY_BYTES,
    Exchange,
    Headers,
    NoReply,
    RefusedError,
    Reply,
)

MAX_STREAMS = 1000
_RECEIVE_WINDOW = 2**24
_GOAWAY_TYPE, _GOAWAY_DATA_AT = b"\x07", 17
_DEADLINE_CHECK_S = 0.1
_FROZEN_S = 1.0
"""A gap this long in our own loop means that the process was stopped or starved."""
_STALE_S = 0.7
"""Requests that have waited this long to be written are handed back instead. Together with the
heartbeat's interval, this is under the one second within which a pause must take effect."""

Refuses = Callable[[bytes], bool]
"""Says whether a GOAWAY's data means that a new connection would not help."""


@dataclass(slots=True)
class _Burst:
    """Requests queued together, on consecutive streams."""

    exchange: Exchange
    positions: list[int]
    streams: range
    deadline: float


class Connection:
    def __init__(
        self,
        endpoint: tls.Endpoint,
        dialer: tls.Dialer,
        on_change: Callable[["Connection"], None],
        refuses: Refuses,
    ) -> None:
        """Connect, and wait for the server's SETTINGS. Raises OSError."""
        self.refusal: RefusedError | None = None
        self.is_usable = True
        self.is_closed = False
        self.answered_at = 0.0
        self._timeout = timeout = dialer.timeout
        self._traffic = dialer.traffic
        self._on_change = on_change
        self._refuses = refuses
        self._stream_limit = -1
        self._open_streams = 0
        self._tidy_at = time.monotonic()
        """When it was last true that every request which had ended had closed its stream too."""
        self._streams: dict[int, _Burst] = {}
        """The open streams whose requests have not ended."""
        self._bursts: deque[_Burst] = deque()
        self._replies: dict[int, tuple[Headers, bytearray]] = {}
        """The headers, and the body so far, of each reply that is being kept."""
        self._ignored_status: bytes | None = b"200"
        """A reply with this status is not kept, since it only says that a push was accepted."""
        self._max_reply_bytes = MAX_REPLY_BYTES
        self._first_unwritten_stream = 1
        self._unwritten_bytes = 0
        self._unwritten_since = math.inf
        self._may_write = True
        self._has_output = Event()
        self._h2 = ngh2.Connection(
            ngh2.Role.CLIENT, ngh2.Configuration(peer_max_concurrent_streams=1)
        )
        self._h2.initiate_connection({ngh2.Setting.ENABLE_PUSH: 0})
        self._h2.set_local_window_size(_RECEIVE_WINDOW)
        with gevent.Timeout(timeout, TimeoutError(f"no answer within {timeout:g} s")):
            self._socket = dialer.connect(endpoint, http2=True)
            try:
                self._handshake()
            except BaseException as error:
                self._socket.close()
                if self.refusal and isinstance(error, OSError):
                    raise self.refusal from None
                raise
        self._traffic.connections += 1
        self._reader = gevent.spawn(self._run_then_close, self._read)
        self._writer = gevent.spawn(self._run_then_close, self._write)

    def free_capacity(self, body_bytes: int) -> int:
        """How many more requests could leave at once. Any more would queue beyond recall."""
        free = self._stream_limit - self._open_streams
        if free <= 0 or not self.is_usable:
            return 0
        fitting = (self._h2.remote_window_size - self._unwritten_bytes) // body_bytes
        return max(min(free, fitting), 0 if self._streams else 1)

    def send(self, exchange: Exchange, positions: list[int]) -> None:
        requests = exchange.build(positions)
        now = time.monotonic()
        first = self._h2.next_stream_id
        streams = range(first, first + 2 * len(positions), 2)
        burst = _Burst(exchange, positions, streams, now + self._timeout)
        self._bursts.append(burst)
        self._streams.update(zip(streams, repeat(burst)))
        self._open_streams += len(streams)
        self._unwritten_bytes += exchange.body_bytes * len(positions)
        self._unwritten_since = min(self._unwritten_since, now)
        self._has_output.set()
        send_request, send_data = self._h2.send_request, self._h2.send_data
        try:
            for headers, body in requests:
                send_data(send_request(headers), body, end_stream=True)
        except ngh2.NGH2Error:  # out of stream ids, say; closing hands the whole burst back
            self.close()

    def ask(self, headers: Headers, body: bytes, max_reply_bytes: int) -> Reply:
        """Send one request on a connection of its own, and return any reply. Raises OSError."""
        self._ignored_status, self._max_reply_bytes = None, max_reply_bytes
        exchange = Exchange([0], lambda _: [(headers, body)], len(body), lambda: True)
        if self.is_usable:
            self.send(exchange, exchange.take(1))
            exchange.changed.wait(self._timeout + 1)
        if isinstance(reply := exchange.problems.get(0), Reply):
            return reply
        raise self.refusal or ConnectionError("no reply came")

    def retire(self) -> None:
        """Take no new requests, and close when the last reply has come."""
        self.is_usable = False
        self._has_output.set()
        self._on_change(self)

    def close(self) -> None:
        if self.is_closed:
            return
        self.is_closed = True
        self.is_usable = False
        for stream in list(self._streams):
            self._abandon(stream, NoReply.CUT)
        self._bursts.clear()
        for greenlet in (self._reader, self._writer):
            if greenlet is not gevent.getcurrent():
                greenlet.kill(block=False)
        self._socket.close()
        self._on_change(self)

    def _handshake(self) -> None:
        try:
            self._socket.sendall(self._h2.data_to_send())
            first = self._socket.recv(65536)
            if first[3:4] == _GOAWAY_TYPE:  # ngh2 would only say that SETTINGS must come first
                self._note_goaway(first[_GOAWAY_DATA_AT : 9 + int.from_bytes(first[:3])])
                raise ConnectionError("the server ended the connection at once")
            self._receive(first)
            while self._stream_limit < 0:
                self._receive(self._socket.recv(65536))
        except ngh2.NGH2Error as error:
            raise ConnectionError(f"the server does not speak HTTP/2: {error}") from None

    def _run_then_close(self, loop: Callable[[], None]) -> None:
        try:
            with suppress(OSError, ngh2.NGH2Error):
                loop()
        except ValueError:  # This is how ssl refuses a read from a socket that we have closed.
            if not self.is_closed:
                raise
        finally:
            self.close()

    def _read(self) -> None:
        while True:
            self._receive(self._socket.recv(65536))
            self._on_change(self)
            gevent.sleep(0)  # recv does not yield while there is more to read

    def _receive(self, data: bytes) -> None:
        if not data:
            raise ConnectionError("the server closed the connection")
        self._h2.receive_data(data)
        self._handle_events()
        if self._h2.want_write or not self.is_usable:
            self._has_output.set()

    def _write(self) -> None:
        looked_at = time.monotonic()
        while self.is_usable or self._streams:
            self._has_output.wait(_DEADLINE_CHECK_S if self._open_streams else 60)
            self._has_output.clear()
            self._flush()
            now = time.monotonic()
            # After a freeze, expire nothing yet: the replies may be waiting in the socket, unread.
            if now - looked_at < _FROZEN_S:
                self._expire(now)
            looked_at = now
        self._h2.terminate_connection()
        self._flush()

    def _flush(self) -> None:
        data = self._h2.data_to_send()
        if time.monotonic() - self._unwritten_since > _STALE_S:
            # By now the run may be paused, or these devices may belong to another daemon.
            self._stop_writing()
        self._first_unwritten_stream = self._h2.next_stream_id
        self._unwritten_bytes = 0
        self._unwritten_since = math.inf
        if data and self._may_write:
            try:
                with gevent.Timeout(self._timeout, TimeoutError()):
                    self._socket.sendall(data)
            except OSError:
                self.retire()
                self._reader.join(_FROZEN_S)  # what the server said last may settle some streams
                raise
        self._handle_events()

    def _stop_writing(self) -> None:
        """Hand back the unwritten requests, and only wait for the replies to earlier ones.

        Bytes that ngh2 has framed cannot be taken back singly, so nothing more is ever written.
        """
        self._may_write = False
        for stream in [stream for stream in self._streams if self._never_left(stream)]:
            self._finish(stream, None)
        self.retire()

    def _handle_events(self) -> None:
        streams, kept, ignored_status = self._streams, self._replies, self._ignored_status
        answered, closed, timed = 0, 0, None
        for event in self._h2.events():
            if type(event) is ngh2.StreamClosed:
                closed += 1
                if event.stream_id in streams:
                    self._stream_closed(event)
            elif type(event) is ngh2.ResponseReceived:
                answered += 1
                if event.headers[0][1] != ignored_status:
                    timed = streams.get(event.stream_id)
                    kept[event.stream_id] = event.headers, bytearray()
                elif timed := streams.pop(event.stream_id, None):
                    # The hot path. The status says all, so the rest of the reply is not awaited.
                    timed.exchange.in_flight -= 1
                    if not timed.exchange.in_flight:
                        timed.exchange.changed.set()
            elif type(event) is ngh2.DataReceived:
                if kept and event.stream_id in kept:
                    body = kept[event.stream_id][1]
                    body += event.data[: self._max_reply_bytes - len(body)]
            else:
                self._connection_event(event)
        self._open_streams -= closed
        if answered:
            self.answered_at = time.monotonic()
        if timed:  # The last reply's latency stands for all of this read, to keep the loop fast.
            self._traffic.count_replies(answered, self.answered_at - timed.deadline + self._timeout)

    def _connection_event(self, event: ngh2.Event) -> None:
        if isinstance(event, ngh2.SettingsReceived):
            limit = event.settings.get(ngh2.Setting.MAX_CONCURRENT_STREAMS)
            if limit is not None or self._stream_limit < 0:
                self._stream_limit = MAX_STREAMS if limit is None else min(limit, MAX_STREAMS)
        elif isinstance(event, ngh2.GoAwayReceived):
            self._note_goaway(event.debug_data)
        elif isinstance(event, ngh2.ConnectionClosed):
            raise ConnectionError("the HTTP/2 session ended")

    def _note_goaway(self, data: bytes) -> None:
        self.is_usable = False
        if self._refuses(data):
            self.refusal = RefusedError(data)

    def _stream_closed(self, event: ngh2.StreamClosed) -> None:
        if event.error_code != ngh2.ErrorCode.REFUSED_STREAM:
            self._finish(event.stream_id, NoReply.RESET)
        elif self.is_usable and isinstance(event.local_error, ngh2.StreamProtocolError):
            self._finish(event.stream_id, NoReply.MALFORMED)
        else:
            self._finish(event.stream_id, None)

    def _expire(self, now: float) -> None:
        bursts, streams = self._bursts, self._streams
        oldest_open = next(iter(streams), math.inf)
        while bursts and (bursts[0].streams[-1] < oldest_open or bursts[0].deadline < now):
            for stream in bursts[0].streams if bursts[0].streams[-1] >= oldest_open else ():
                if stream in streams:
                    if self._never_left(stream):
                        self._h2.reset_stream(stream)  # Otherwise it might still be sent.
                    self._abandon(stream, NoReply.TIMED_OUT)
                    # Retire rather than reset the rest: many resets make servers hang up.
                    self.retire()
            bursts.popleft()
        if self._open_streams == len(streams):
            self._tidy_at = now
        elif self.is_usable and now - self._tidy_at > self._timeout:
            self.retire()  # A reply that never ends would keep its stream for ever.

    def _never_left(self, stream: int) -> bool:
        with suppress(ngh2.NGH2Error):
            return stream >= self._first_unwritten_stream or self._h2.queued_body_size(stream) > 0
        return False

    def _abandon(self, stream: int, why: NoReply) -> None:
        self._finish(stream, None if self._never_left(stream) else why)

    def _finish(self, stream: int, without_reply: NoReply | None) -> None:
        """End a stream with its reply, or else with `without_reply`. If None, hand it back."""
        headers, body = self._replies.pop(stream, ((), b""))
        burst = self._streams.pop(stream, None)
        if burst is None:
            return
        position = burst.positions[burst.streams.index(stream)]
        if headers:
            reply = Reply(int(headers[0][1]), headers, bytes(body), self.retire)
            burst.exchange.finish(position, reply)
        elif without_reply:
            burst.exchange.finish(position, without_reply)
        else:
            burst.exchange.hand_back(position)
