"""The server's side of one HTTP/2 connection."""

import ssl
from collections.abc import Callable
from contextlib import suppress

import gevent
import ngh2
from gevent.lock import Semaphore

from geventpush.sandbox.wire import Answer, Fault, ReceivedPush, Respond

_MAX_BODY_BYTES = 65_536
_IDLE_S = 3600
_WINDOW = 2**20


class Http2Session:
    def __init__(
        self,
        socket: ssl.SSLSocket,
        respond: Respond,
        stream_limit: int,
        latency_s: Callable[[], float],
    ) -> None:
        self._socket = socket
        self._respond = respond
        self._stream_limit = stream_limit
        self._latency_s = latency_s
        self._has_client_certificate = bool(socket.getpeercert())
        self._has_raised_limit = False
        self._is_silent = False
        self._last_stream: int | None = None
        self._receiving: dict[int, ReceivedPush] = {}
        self._writing = Semaphore()
        self._h2 = ngh2.Connection(ngh2.Role.SERVER)

    def refuse(self, goaway_data: bytes) -> None:
        """Greet the client and say GOAWAY, in two writes, and wait for it to hang up."""
        self._h2.initiate_connection({ngh2.Setting.MAX_CONCURRENT_STREAMS: 1})
        self._flush()
        gevent.sleep(self._latency_s())
        self._h2.send_goaway(last_stream_id=0, debug_data=goaway_data)
        self._flush()
        while self._socket.recv(65536):
            pass

    def serve(self) -> None:
        # Like APNs, allow one stream until a request has been authorised.
        self._h2.initiate_connection(
            {ngh2.Setting.MAX_CONCURRENT_STREAMS: min(1, self._stream_limit)}
        )
        self._h2.set_local_window_size(_WINDOW)
        self._socket.settimeout(_IDLE_S)
        with suppress(OSError, ngh2.NGH2Error):
            self._flush()
            while data := self._socket.recv(65536):
                self._h2.receive_data(data)
                answers = [answer for event in self._h2.events() if (answer := self._handle(event))]
                if answers:
                    gevent.spawn_later(self._latency_s(), self._answer, answers)
                self._flush()
                gevent.sleep(0)

    def limit_streams(self, limit: int) -> None:
        self._stream_limit = limit
        with suppress(OSError, ngh2.NGH2Error):
            self._h2.update_settings({ngh2.Setting.MAX_CONCURRENT_STREAMS: limit})
            self._flush()

    def _handle(self, event: ngh2.Event) -> tuple[int, Answer] | None:
        if isinstance(event, ngh2.RequestReceived):
            headers = {name.decode(): value.decode("latin-1") for name, value in event.headers}
            self._receiving[event.stream_id] = ReceivedPush(headers, self._has_client_certificate)
        elif isinstance(event, ngh2.DataReceived):
            push = self._receiving[event.stream_id]
            push.body = (push.body + event.data)[:_MAX_BODY_BYTES]
        else:
            if isinstance(event, ngh2.StreamClosed):
                self._receiving.pop(event.stream_id, None)
            return None
        is_shut_out = self._last_stream is not None and event.stream_id > self._last_stream
        if not event.end_stream or is_shut_out or self._is_silent:
            return None
        outcome = self._respond(self._receiving.pop(event.stream_id))
        is_unauthorised = isinstance(outcome, Answer) and outcome.status in (401, 403)
        if not (self._has_raised_limit or is_unauthorised):
            self._has_raised_limit = True
            self._h2.update_settings({ngh2.Setting.MAX_CONCURRENT_STREAMS: self._stream_limit})
        if isinstance(outcome, Answer):
            return event.stream_id, outcome
        self._misbehave(event.stream_id, outcome)
        return None

    def _misbehave(self, stream: int, fault: Fault) -> None:
        if fault in (Fault.CUT, Fault.ACCEPT_THEN_CUT):
            raise ConnectionResetError
        if fault is Fault.REFUSE_STREAM:
            self._h2.reset_stream(stream, ngh2.ErrorCode.REFUSED_STREAM)
        elif fault is Fault.RESET_STREAM:
            self._h2.reset_stream(stream, ngh2.ErrorCode.INTERNAL_ERROR)
        elif fault is Fault.GOAWAY:
            self._last_stream = max(stream - 2, 0)
            self._h2.send_goaway(
                last_stream_id=self._last_stream, debug_data=b'{"reason":"Shutdown"}'
            )
        elif fault is Fault.GO_SILENT:
            self._is_silent = True

    def _answer(self, answers: list[tuple[int, Answer]]) -> None:
        for stream, answer in answers:
            headers = [(b":status", b"%d" % answer.status)]
            headers += [(name.encode(), value.encode()) for name, value in answer.headers.items()]
            with suppress(ngh2.NGH2Error):  # the client has reset the stream, or is gone
                self._h2.send_response(stream, headers, end_stream=not answer.body)
                if answer.body:
                    self._h2.send_data(stream, answer.body, end_stream=True)
        with suppress(OSError, ngh2.NGH2Error):
            self._flush()

    def _flush(self) -> None:
        with self._writing:
            if (data := self._h2.data_to_send()) and not self._is_silent:
                self._socket.sendall(data)
