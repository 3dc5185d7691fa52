"""Serves /e, which anyone may call: on the phones' own port, and for the main one.

It is plain WSGI, so that no request of a stranger reaches Falcon, the keys or any other route.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import msgspec

from geventpush import open_files
from geventpush.engine.runtime import Runtime
from geventpush.operations.events import Recorder, ReportedEvent, Verifier
from geventpush.web.event_batcher import EventBatcher
from geventpush.web.pacing import Pacer
from geventpush.web.server import READ_SHORT_BODY, HttpServer

Application = Callable[[dict[str, Any], Any], Iterable[bytes]]

PATH = "/e"
MAX_BODY_BYTES = 1024
_REDIS_CONNECTIONS = 4
_FINISH_S = 3
_HEADERS = [("Access-Control-Allow-Origin", "*"), ("Cache-Control", "no-store")]
_PREFLIGHT_HEADERS = [
    *_HEADERS,
    ("Access-Control-Allow-Methods", "POST"),
    ("Access-Control-Allow-Headers", "Content-Type, *"),
    ("Access-Control-Max-Age", "86400"),
]

_decode = msgspec.json.Decoder(ReportedEvent).decode


class EventService:
    def __init__(self, runtime: Runtime, process: int | None) -> None:
        """With a `process` number, the daemon shares the phones' port with others."""
        self.recorder = Recorder()
        self.url: str | None = None
        self._runtime, self._is_shared = runtime, bool(process)
        self._link = runtime.link.another(connections=_REDIS_CONNECTIONS)
        self._batcher = EventBatcher(self._link, self.recorder)
        self._server: HttpServer | None = None
        self.reload()
        self.address = self._tracking and self._tracking.address
        self.files = open_files.spare() // 2 if self.address else 0
        """How many sockets the phones' port may have open."""

    def reload(self) -> None:
        self._tracking = self._runtime.settings.tracking
        self._verifier = Verifier(self._runtime.settings)

    def start(self) -> None:
        """Open the phones' port, if the settings have one."""
        if self.address:
            pace = Pacer()  # Its own, so that the API's callers never queue behind a flood here.
            self._server = HttpServer(
                self.address,
                self.in_front_of(_not_found, pace),
                pace,
                lambda: self._tracking.max_connections if self._tracking else 0,
                self.files,
                is_shared=self._is_shared,
                section="tracking",
            )
            self.url = self._server.url
            self._server.start()

    def stop(self) -> None:
        if self._server:
            self._server.finish(_FINISH_S)
        self._batcher.stop(_FINISH_S)
        self._link.close()

    def in_front_of(self, others: Application, pace: Pacer) -> Application:
        """Return an application that answers /e, and passes any other path on."""
        return partial(self._serve, others, pace)

    def _serve(
        self, others: Application, pace: Pacer, environ: dict[str, Any], start_response: Any
    ) -> Iterable[bytes]:
        if environ["PATH_INFO"] != PATH:
            return others(environ, start_response)
        method = environ["REQUEST_METHOD"]
        if method == "POST":
            self._take(environ[READ_SHORT_BODY](MAX_BODY_BYTES))
            pace.take_turn()
        start_response("204 No Content", _PREFLIGHT_HEADERS if method == "OPTIONS" else _HEADERS)
        return ()

    def _take(self, body: bytes) -> None:
        try:
            verdict = self._verifier.verify(_decode(body))
        except (msgspec.MsgspecError, ValueError, RecursionError):
            verdict = "invalid"
        if isinstance(verdict, str):
            self.recorder.ignored[verdict] += 1
        elif self._tracking:
            self._batcher.add(verdict, self._tracking.max_rate)


def _not_found(_: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    start_response("404 Not Found", [("Content-Length", "0")])
    return ()
