"""Reads a query's next page while the caller works on this one."""

from typing import Any

import gevent
from gevent.util import wrap_errors

from geventpush.audience.query import SqlAudience
from geventpush.model.devices import Page


class Prefetcher:
    def __init__(self, audience: SqlAudience) -> None:
        self.database = audience.database
        self._read: Any = wrap_errors((Exception,), audience.read)
        self._cursor: bytes | None = None
        self._reader: Any = None

    def read(self, cursor: bytes) -> tuple[Page, bytes | None]:
        """Like `SqlAudience.read`, and start on the next page. `query_timeout` bounds the wait."""
        if cursor != self._cursor:
            self._begin(cursor)
        result: tuple[Page, bytes | None] | Exception = self._reader.get()
        self.forget()
        if isinstance(result, Exception):
            raise result
        if result[1] is not None:
            self._begin(result[1])
        return result

    def forget(self) -> None:
        """Drop the page that is being read ahead."""
        if self._reader is not None:
            self._reader.kill(block=False)
        self._cursor = self._reader = None

    def _begin(self, cursor: bytes) -> None:
        self.forget()
        self._cursor, self._reader = cursor, gevent.spawn(self._read, cursor)
