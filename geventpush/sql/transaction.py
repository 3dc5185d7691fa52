"""A transaction of several writes, which can add thousands of rows in one statement."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from geventpush.errors import InputError
from geventpush.model.devices import are_all
from geventpush.sql.tables import quote_table
from geventpush.sql.text import quote

Rows = Mapping[str, list[Any]]
"""Rows as columns of equal length, by name. A cell is text, a whole number or None."""


class ValueRefusedError(InputError):
    """The statement is sound, but a column's type, a constraint or a trigger refuses a value."""


class Transaction(ABC):
    """Its methods raise what those of Database do. Each has the database's `query_timeout`."""

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect

    @abstractmethod
    def execute(self, sql: str, values: Sequence[object] = ()) -> int:
        """Run the statement, and return how many rows it matched."""

    @abstractmethod
    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None: ...

    @abstractmethod
    def _load(self, target: str, columns: list[list[Any]]) -> None:
        """Add the rows in the dialect's fastest way. `target` is `table (column, ...)`."""

    def insert(self, table: str, rows: Rows) -> None:
        names = ", ".join(quote(self.dialect, name) for name in rows)
        if any(rows.values()):
            self._load(f"{quote_table(self.dialect, table)} ({names})", list(rows.values()))

    def write_around_refusals(
        self, positions: range, write: Callable[[slice], object]
    ) -> Iterator[tuple[int, ValueRefusedError]]:
        """Call `write` for those positions, and yield each single one that has a refused value.

        A part that is refused is undone and tried again in halves, so all the others are written.
        """
        self.execute("SAVEPOINT attempt")
        refusal = None
        try:
            write(slice(positions.start, positions.stop))
        except ValueRefusedError as error:
            refusal = error
            self.execute("ROLLBACK TO SAVEPOINT attempt")
        self.execute("RELEASE SAVEPOINT attempt")
        if refusal and (middle := len(positions) // 2):
            yield from self.write_around_refusals(positions[:middle], write)
            yield from self.write_around_refusals(positions[middle:], write)
        elif refusal:
            yield positions.start, refusal


def part_of(rows: Rows, part: slice) -> Rows:
    return {name: cells[part] for name, cells in rows.items()}


def as_lines(
    columns: list[list[Any]], spell: Callable[[Any], str], between: str, rows_at_once: int
) -> Iterator[Iterator[str]]:
    """Yield the rows as text, some at a time. `spell` is called once for each distinct value."""

    def spelled(cells: list[Any]) -> Iterator[str]:
        if are_all(cells, list[int]):
            return map(str, cells)
        return map({cell: spell(cell) for cell in set(cells)}.__getitem__, cells)

    for start in range(0, len(columns[0]), rows_at_once):
        texts = [spelled(cells[start : start + rows_at_once]) for cells in columns]
        yield map(between.join, zip(*texts, strict=True))
