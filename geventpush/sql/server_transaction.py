"""A transaction on MySQL, MariaDB or PostgreSQL, which uses the driver's own cursor for speed."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from geventpush.sql.transaction import Transaction, as_lines

_COPY_ROWS = 10_000
_INSERT_ROWS = 2_500
"""With the widest rows, this many stay below the usual `max_allowed_packet`."""
_COPY_ESCAPES = str.maketrans({"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"})


class ServerTransaction(Transaction):
    def __init__(
        self, dialect: str, driver: Any, guard: Callable[[], AbstractContextManager[None]]
    ) -> None:
        """`driver` is the driver's connection. `guard` gives a call its deadline and our errors."""
        super().__init__(dialect)
        self._driver, self._cursor, self._guard = driver, driver.cursor(), guard

    def execute(self, sql: str, values: Sequence[object] = ()) -> int:
        with self._guard():
            self._cursor.execute(sql, tuple(values))
            return int(self._cursor.rowcount)

    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        for values in rows:  # One by one, so that each has its own deadline.
            self.execute(sql, values)

    def _load(self, target: str, columns: list[list[Any]]) -> None:
        if self.dialect == "postgresql":
            with self._guard(), self._cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for lines in as_lines(columns, _for_copy, "\t", _COPY_ROWS):
                    copy.write("\n".join(lines) + "\n")
            return
        for lines in as_lines(columns, self._driver.escape, ",", _INSERT_ROWS):
            with self._guard():
                self._cursor.execute(f"INSERT INTO {target} VALUES ({'),('.join(lines)})")


def _for_copy(cell: object) -> str:
    return r"\N" if cell is None else str(cell).translate(_COPY_ESCAPES)
