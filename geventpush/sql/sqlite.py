"""Queries SQLite on a real thread, because its driver would block the whole gevent loop."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from gevent import monkey
from gevent.threadpool import ThreadPool
from gevent.util import wrap_errors

from geventpush.errors import InputError, first_line
from geventpush.redaction import shown_path
from geventpush.sql.database import SCAN_ROWS, Columns, Database, QueryResult
from geventpush.sql.transaction import Transaction

T = TypeVar("T")

_THREADS = 32
_LOCK_WAIT_S = 5
_CHECK_STEPS = 1_000_000
"""SQLite looks at the deadline after this many steps of its virtual machine."""
_TRANSIENT = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_PROTOCOL")
_OF_VALUE = ("SQLITE_CONSTRAINT", "SQLITE_MISMATCH")


class Sqlite(Database):
    dialect = "sqlite"

    def __init__(self, name: str, timeout: float, path: Path) -> None:
        super().__init__(name, timeout)
        self._path = path

    def read(self, columns: Sequence[str], rest: str, values: Sequence[object]) -> Columns:
        sql = _as_arrays(columns, f"(SELECT {', '.join(columns)} {rest})")
        return self._columns(self.execute(sql, values).rows[0])

    def scan(
        self,
        columns: Sequence[str],
        rest: str,
        values: Sequence[object],
        take: Callable[[Columns], None],
    ) -> None:
        # An open cursor would lock writers out, so the rows are first copied to a temporary table.
        names = [f"c{at}" for at in range(len(columns))]
        page = _as_arrays(names, "temp.scanned WHERE rowid BETWEEN ? AND ?")

        def pages() -> Iterator[Sequence[bytes]]:
            with closing(self._connect("ro")) as connection:
                connection.execute(f"CREATE TEMP TABLE scanned ({', '.join(names)})")
                copy = f"INSERT INTO temp.scanned SELECT {', '.join(columns)} {rest}"
                rows = connection.execute(copy, values).rowcount
                connection.set_progress_handler(None, 0)
                for first in range(1, rows + 1, SCAN_ROWS):
                    yield connection.execute(page, (first, first + SCAN_ROWS - 1)).fetchone()

        next_page = partial(next, pages(), None)
        while arrays := self._on_thread(next_page):
            take(self._columns(arrays))

    def check(self) -> None:
        self.execute("SELECT count(*) FROM sqlite_master", ())  # `SELECT 1` never opens the file

    def close(self) -> None:
        """Do nothing, since each statement opens and closes its own connection."""

    def execute(
        self, sql: str, values: Sequence[object], *, may_write: bool = False
    ) -> QueryResult:
        def work() -> QueryResult:
            with closing(self._connect("rw" if may_write else "ro")) as connection:
                cursor = connection.execute(sql, values)
                names = [column[0] for column in cursor.description or ()]
                return QueryResult(names, cursor.fetchall(), cursor.rowcount)

        return self._on_thread(work)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        connection = self._on_thread(partial(self._connect, "rw"))
        # If the greenlet is killed, its last statement goes on, and closing must wait for it.
        lock = monkey.get_original("_thread", "allocate_lock")()

        def run(sql: str, rows: Sequence[Sequence[object]]) -> int:
            matched = 0
            with lock:
                for values in rows:
                    self._start_deadline(connection)
                    matched += connection.execute(sql, values).rowcount
            return matched

        def close() -> None:
            with lock:
                connection.close()

        writes = _SqliteTransaction(lambda sql, rows: self._on_thread(partial(run, sql, rows)))
        try:
            writes.execute("PRAGMA cache_spill = OFF")  # Readers then wait only for the commit.
            writes.execute("BEGIN IMMEDIATE")
            yield writes
            writes.execute("COMMIT")
        finally:
            self._on_thread(close)

    def _columns(self, arrays: Sequence[bytes]) -> Columns:
        try:
            return [_cells(array) for array in arrays]
        except msgspec.DecodeError:
            raise self.refusal("a column holds an infinite number") from None

    def _on_thread(self, work: Callable[[], T]) -> T:
        """Return `work()`, and turn the driver's errors into ours."""
        if not os.path.isfile(self._path):  # noqa: PTH113 (Path's can raise)
            raise InputError(
                f"The database `{self.name}` should be the SQLite file {shown_path(self._path)},"
                " which does not exist. Check its `url`:"
                " sqlite:///relative.db or sqlite:////absolute.db."
            )
        # An error is returned and not raised, or gevent would print it.
        attempt: Any = wrap_errors((sqlite3.Error, ValueError, OverflowError), work)
        # A program that uses the client without gevent has no loop to protect.
        result: T | Exception = (
            _threads().apply(attempt) if monkey.is_module_patched("socket") else attempt()
        )
        if not isinstance(result, Exception):
            return result
        code = getattr(result, "sqlite_errorname", "")
        if code == "SQLITE_INTERRUPT":
            raise self.too_slow()
        if code.startswith(_TRANSIENT):
            raise self.outage(first_line(result))
        raise self.refusal(first_line(result), is_of_value=code.startswith(_OF_VALUE))

    def _connect(self, mode: str) -> sqlite3.Connection:
        path = self._path.resolve()
        # A writer that was killed leaves a journal, which only another writer can roll back.
        if mode == "ro" and os.path.lexists(f"{path}-journal"):
            with suppress(sqlite3.Error), closing(self._connect("rw")) as writer:
                writer.execute("PRAGMA busy_timeout = 0")
                writer.execute("PRAGMA schema_version")
        uri = f"{path.as_uri()}?mode={mode}"
        connection = sqlite3.connect(
            uri, uri=True, timeout=_LOCK_WAIT_S, isolation_level=None, check_same_thread=False
        )
        connection.text_factory = partial(bytes.decode, errors="replace")
        self._start_deadline(connection)
        return connection

    def _start_deadline(self, connection: sqlite3.Connection) -> None:
        deadline = time.monotonic() + self.timeout
        connection.set_progress_handler(lambda: time.monotonic() > deadline, _CHECK_STEPS)


class _SqliteTransaction(Transaction):
    def __init__(self, run: Callable[[str, Sequence[Sequence[object]]], int]) -> None:
        super().__init__("sqlite")
        self._run = run

    def execute(self, sql: str, values: Sequence[object] = ()) -> int:
        return self._run(sql, [values])

    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        self._run(sql, rows)

    def _load(self, target: str, columns: list[list[Any]]) -> None:
        # As one JSON array, the rows are a single step that runs beside the senders.
        cells = ", ".join(f"json_extract(value, '$[{at}]')" for at in range(len(columns)))
        rows = msgspec.json.encode(list(zip(*columns, strict=True))).decode()
        self.execute(f"INSERT INTO {target} SELECT {cells} FROM json_each(?)", [rows])


@cache
def _threads() -> ThreadPool:
    return ThreadPool(_THREADS)


def _as_arrays(columns: Sequence[str], source: str) -> str:
    """Return a SELECT of one row, which has each column as a JSON array.

    The driver hands over the GIL for each row, and a busy loop is slow to hand it back. As one row,
    a page is a single step that runs beside the senders.
    """
    cells = (f"iif(typeof({c}) = 'blob', json_array(hex({c})), {c})" for c in columns)
    arrays = ", ".join(f"CAST(json_group_array({cell}) AS BLOB)" for cell in cells)
    return f"SELECT {arrays} FROM {source}"


def _cells(array: bytes) -> list[Any]:
    cells: list[Any] = msgspec.json.decode(array.decode(errors="replace"))
    if array.rfind(b"["):  # A second bracket may open a blob, which is an array within the array.
        return [bytes.fromhex(cell[0]) if isinstance(cell, list) else cell for cell in cells]
    return cells
