"""Writes the daemon's log: JSON lines on standard output, or colour on a terminal."""

import logging
import os
import select
import sys
import time
from collections import deque
from functools import lru_cache
from typing import Any

import gevent
import msgspec
import structlog
from gevent.event import Event
from gevent.threadpool import ThreadPool

from geventpush.redaction import redact

MAX_BUFFERED_LINES = 10_000
_WRITE_EVERY_S = 0.05
"""Lines that follow closely are written together, since each write takes the GIL from the loop."""
_REDACTED_FIELDS = ("reason", "message", "exception")

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


class Output:
    """Buffers log lines and writes them on a thread, so a full pipe cannot freeze the loop."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lines: deque[str] = deque(maxlen=MAX_BUFFERED_LINES)
        self._dropped = 0
        self._waiting = Event()
        self._drained = Event()
        self._drained.set()
        self._thread = ThreadPool(1)
        gevent.spawn(self._drain)

    def add(self, line: str) -> None:
        self._dropped += len(self._lines) == MAX_BUFFERED_LINES
        self._lines.append(line + "\n")
        self._drained.clear()
        self._waiting.set()

    debug = info = warning = error = critical = add

    def flush(self, timeout: float) -> None:
        self._drained.wait(timeout)

    def _drain(self) -> None:
        while self._waiting.wait():
            self._waiting.clear()
            text, dropped = "".join(self._lines), self._dropped
            self._lines.clear()
            self._dropped = 0
            if dropped:
                log.warning("log.dropped", lines=dropped)
            self._thread.apply(self._write, (text.encode(errors="replace"),))
            if not self._lines:
                self._drained.set()
            gevent.sleep(_WRITE_EVERY_S)

    def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [], 1)
            except OSError:
                return  # a closed pipe or a full disk must not stop the sending


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.warning("library.warning", logger=record.name, message=record.getMessage())


def _redact(_logger: object, _level: str, fields: Any) -> Any:
    for name in _REDACTED_FIELDS:
        if isinstance(fields.get(name), str):
            fields[name] = redact(fields[name])
    return fields


def _as_json(_logger: object, _level: str, fields: Any) -> str:
    return msgspec.json.encode({"event": fields.pop("event"), **fields}, enc_hook=str).decode()


def configure() -> Output:
    output = Output(sys.stdout.fileno())
    on_terminal = sys.stdout.isatty()
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="%H:%M:%S" if on_terminal else "iso"),
            # structlog's dict_tracebacks and Rich would print local variables, which hold keys.
            structlog.processors.format_exc_info,
            _redact,
            structlog.dev.ConsoleRenderer(
                colors=not os.environ.get("NO_COLOR"),
                sort_keys=False,
                pad_event_to=16,
                exception_formatter=structlog.dev.plain_traceback,
            )
            if on_terminal
            else _as_json,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: output,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)
    logging.getLogger("redis.cluster").disabled = True  # it repeats `dependency.down`
    logging.captureWarnings(capture=True)
    return output


def alert(event: str, **fields: str) -> None:
    """Log an error at most once a minute, for one that may recur with every slice."""
    _alert_once(event, int(time.monotonic() // 60), **fields)


@lru_cache(256)
def _alert_once(event: str, _minute: int, **fields: str) -> None:
    log.error(event, **fields)


class Outage:
    """Tracks whether a dependency is down. It logs once as that starts, and once as it ends."""

    def __init__(self, dependency: str, **fields: str) -> None:
        self._fields = {"dependency": dependency, **fields}
        self.recoveries = 0
        self._since: float | None = None
        self._ended_at = time.monotonic()

    @property
    def is_down(self) -> bool:
        return self._since is not None

    @property
    def up_for(self) -> float:
        return 0 if self.is_down else time.monotonic() - self._ended_at

    def begin(self, reason: object) -> None:
        if self._since is None:
            self._since = time.monotonic()
            log.error("dependency.down", **self._fields, reason=str(reason))

    def end(self) -> None:
        if self._since is not None:
            self.recoveries += 1
            self._ended_at = time.monotonic()
            log.info("dependency.up", **self._fields, down_s=round(self._ended_at - self._since, 1))
            self._since = None
