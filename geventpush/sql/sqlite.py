"""Queries SQLite on a real thread, because its driver would block the whole gevent loop."""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
from gevent import monkey
from gevent.threadpool import ThreadPool

from geventpush.errors import InputError, first_line
from geventpush.redaction import shown_path
from geventpush.sql.database import Columns, Database, QueryResult

_THREADS = 32
_LOCK_WAIT_S = 5
_CHECK_STEPS = 1_000_000
"""SQLite looks at the deadline after this many steps of its virtual machine."""
_TRANSIENT = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_PROTOCOL")


class Sqlite(Database):
    dialect = "sqlite"

    def __init__(self, name: str, timeout: float, path: Path) -> None:
        super().__init__(name, timeout)
        self._path = path

    def read(self, columns: Sequence[str], rest: str, values: Sequence[object]) -> Columns:
        # The driver hands over the GIL for each row, and a busy loop is slow to hand it back.
        # As one row of JSON arrays, a page is a single step that runs beside the senders.
        cells = (f"iif(typeof({c}) = 'blob', json_array(hex({c})), {c})" for c in columns)
        arrays = ", ".join(f"CAST(json_group_array({cell}) AS BLOB)" for cell in cells)
        reply = self.execute(f"SELECT {arrays} FROM (SELECT {', '.join(columns)} {rest})", values)
        try:
            return [_cells(array) for array in reply.rows[0]]
        except msgspec.DecodeError:
            raise self.refusal("a column holds an infinite number") from None

    def check(self) -> None:
        self.execute("SELECT count(*) FROM sqlite_master", ())  # `SELECT 1` never opens the file

    def close(self) -> None:
        """Do nothing, since each statement opens and closes its own connection."""

    def execute(
        self, sql: str, values: Sequence[object], *, may_write: bool = False
    ) -> QueryResult:
        if not os.path.isfile(self._path):  # noqa: PTH113 (Path's can raise)
            raise InputError(
                f"The database `{self.name}` should be the SQLite file {shown_path(self._path)},"
                " which does not exist. Check its `url`:"
                " sqlite:///relative.db or sqlite:////absolute.db."
            )
        work = partial(self._on_thread, sql, values, "rw" if may_write else "ro")
        # A program that uses the client without gevent has no loop to protect.
        result = _threads().apply(work) if monkey.is_module_patched("socket") else work()
        if not isinstance(result, Exception):
            return result
        code = getattr(result, "sqlite_errorname", "")
        if code == "SQLITE_INTERRUPT":
            raise self.too_slow()
        raise (self.outage if code.startswith(_TRANSIENT) else self.refusal)(first_line(result))

    def _on_thread(self, sql: str, values: Sequence[object], mode: str) -> QueryResult | Exception:
        """Run the statement. An error is returned and not raised, or gevent would print it."""
        deadline = time.monotonic() + self.timeout
        uri = f"{self._path.resolve().as_uri()}?mode={mode}"
        try:
            connection = sqlite3.connect(uri, uri=True, timeout=_LOCK_WAIT_S, isolation_level=None)
            with closing(connection):
                connection.text_factory = partial(bytes.decode, errors="replace")
                connection.set_progress_handler(lambda: time.monotonic() > deadline, _CHECK_STEPS)
                cursor = connection.execute(sql, values)
                names = [column[0] for column in cursor.description or ()]
                return QueryResult(names, cursor.fetchall(), cursor.rowcount)
        except (sqlite3.Error, ValueError, OverflowError) as error:
            return error


@cache
def _threads() -> ThreadPool:
    return ThreadPool(_THREADS)


def _cells(array: bytes) -> list[Any]:
    cells: list[Any] = msgspec.json.decode(array.decode(errors="replace"))
    if array.rfind(b"["):  # A second bracket may open a blob, which is an array within the array.
        return [bytes.fromhex(cell[0]) if isinstance(cell, list) else cell for cell in cells]
    return cells
