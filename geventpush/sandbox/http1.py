"""The server's side of one HTTP/1.1 connection."""

import ssl
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any

import gevent

from geventpush.sandbox.wire import Answer, Fault, ReceivedPush, Respond

_MAX_BODY_BYTES = 32 * 2**20
_IDLE_S = 75
_SILENCES = (Fault.IGNORE, Fault.ACCEPT_THEN_IGNORE, Fault.GO_SILENT)


def serve_http1(socket: ssl.SSLSocket, respond: Respond, latency_s: Callable[[], float]) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        timeout = _IDLE_S
        wbufsize = -1

        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "")
            if not length.isdigit() or int(length) > _MAX_BODY_BYTES:
                self.send_error(411)
                return
            headers = {name.lower(): value for name, value in self.headers.items()}
            host = headers.get("host", "")
            headers |= {":method": "POST", ":path": self.path, ":authority": host}
            body = self.rfile.read(int(length))
            push = ReceivedPush(headers, False, body, is_http2=False)
            outcome = respond(push) if len(body) == int(length) else Fault.CUT
            if isinstance(outcome, Answer):
                self._answer(outcome)
                return
            self.close_connection = True
            if outcome in _SILENCES:
                self.rfile.read(1)

        def _answer(self, answer: Answer) -> None:
            gevent.sleep(latency_s())
            self.send_response_only(answer.status)
            for name, value in {**answer.headers, "Content-Length": str(len(answer.body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.body)

        def log_message(self, *_: Any) -> None:
            pass

    Handler(socket, ("", 0), None)  # type: ignore[arg-type]
