"""Keeps a few connections to one database server open between transactions."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import BoundedSemaphore
from typing import Any

MAX_CONNECTIONS = 15
MAX_IDLE = 5
RECYCLE_S = 300
"""An older connection is not used again, since a proxy or a firewall may have dropped it."""


class ServerPool:
    def __init__(self, connect: Callable[[], Any], driver_error: type[Exception]) -> None:
        self._connect = connect
        self._driver_errors = driver_error, OSError
        self._slots = BoundedSemaphore(MAX_CONNECTIONS)
        self._idle: list[tuple[Any, float]] = []
        """The driver's connections, each with the time at which it was opened."""
        self._is_closed = False

    @contextmanager
    def lend(self, begin: Callable[[Any], None]) -> Iterator[Any]:
        """Yield a connection on which `begin` has run. The caller sets the deadline.

        What the block has not committed is rolled back. If it raises, that is done by hanging up,
        which waits for no answer.
        """
        with self._slots:
            connection, opened_at = self._reuse(begin) or self._open(begin)
            with self._hanging_up_on_error(connection):
                yield connection
                is_sound = self._roll_back(connection)
            if is_sound and len(self._idle) < MAX_IDLE and not self._is_closed:
                self._idle.append((connection, opened_at))
            else:
                self._hang_up(connection)

    def close(self) -> None:
        """Hang up the idle connections now, and the others when they come back."""
        self._is_closed = True
        while self._idle:
            self._hang_up(self._idle.pop()[0])

    def _reuse(self, begin: Callable[[Any], None]) -> tuple[Any, float] | None:
        """Find an idle connection that still works. `begin` doubles as the ping."""
        while self._idle:
            connection, opened_at = self._idle.pop()
            if time.monotonic() - opened_at > RECYCLE_S:
                self._hang_up(connection)
                continue
            with suppress(*self._driver_errors), self._hanging_up_on_error(connection):
                begin(connection)
                return connection, opened_at
        return None

    def _open(self, begin: Callable[[Any], None]) -> tuple[Any, float]:
        connection = self._connect()
        with self._hanging_up_on_error(connection):
            begin(connection)
        return connection, time.monotonic()

    def _roll_back(self, connection: Any) -> bool:
        """Return False if the connection is lost. The block's result holds all the same."""
        with suppress(*self._driver_errors):
            connection.rollback()
            return True
        return False

    @contextmanager
    def _hanging_up_on_error(self, connection: Any) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._hang_up(connection)
            raise

    def _hang_up(self, connection: Any) -> None:
        with suppress(*self._driver_errors):
            connection.close()
