"""What one transaction of the export writes: some rows, and the cursors that follow them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, TypeVar

from geventpush.model.devices import Cell, DeadToken, are_all
from geventpush.sql.tables import LABEL_LENGTH

T = TypeVar("T")

BATCH_ROWS = 25_000

_EPOCH = datetime.fromtimestamp(0, UTC)
_LAST_MS = 253_402_300_799_000
"""The end of the year 9999, after which no database has a time."""


class Cursor(NamedTuple):
    """How far a source is exported. A source is a run's ledger, its events, or the dead tokens."""

    next_item: int = 0
    """The number of the first entry or event that is not exported. For dead tokens it is a time."""
    row_count: int = 0
    """For a ledger, how many devices are before that entry."""
    latest_ms: int = 0
    """The latest time of any item that was exported."""
    mark: str = ""
    """Identifies the item before `next_item`, which differs if Redis has lost its latest writes."""


Cursors = Mapping[str, Cursor]


@dataclass
class Batch:
    table: str
    """The table's name without its prefix."""
    rows: dict[str, list[Any]] = field(default_factory=dict)
    cursors: dict[str, Cursor] = field(default_factory=dict)
    """Where each source stands after these rows."""
    dead: list[DeadToken] = field(default_factory=list)
    """The tokens for which `on_dead` runs."""

    def __len__(self) -> int:
        return len(next(iter(self.rows.values()), ()))

    def add(self, count: int, **cells: Cell | list[Any]) -> None:
        """Add `count` rows. A list has a cell for each of them, and any other value is for all."""
        for name, value in cells.items():
            column = self.rows.setdefault(name, [])
            column += value if isinstance(value, list) else [value] * count


def label(cell: Cell) -> Cell:
    """Make an id or a word fit its column: trimmed, without NUL, and cut to the column's length."""
    return (text(cell.strip()[:LABEL_LENGTH]) or None) if isinstance(cell, str) else cell


def labels(cells: list[Cell]) -> list[Cell]:
    return cells if are_all(cells, list[int | None]) else list(map(label, cells))


def text(cell: str) -> str:
    return cell.replace("\0", "\ufffd")


def instant(dialect: str, at_ms: int) -> str:
    """Write a time in UTC, as the dialect's own functions do."""
    moment = _EPOCH + timedelta(milliseconds=min(max(at_ms, 0), _LAST_MS))
    written = moment.isoformat(" ", "milliseconds")
    return written if dialect == "postgresql" else written.removesuffix("+00:00")


def items_after(
    cursor: Cursor,
    read_from: Callable[[int], Iterable[T]],
    mark_of: Callable[[T], str],
) -> Iterator[T] | None:
    """Return a log's items from the cursor on, or None if the log is no longer what was exported.

    That happens when Redis goes back to an earlier state, at a restore or a failover.
    """
    if not cursor.mark:
        return iter(read_from(cursor.next_item))
    items = iter(read_from(cursor.next_item - 1))
    last = next(items, None)
    return items if last is not None and mark_of(last) == cursor.mark else None
