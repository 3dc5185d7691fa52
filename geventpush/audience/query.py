"""Reads an audience from an operator's SELECT, a page at a time, in the order of its `id`."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple
from weakref import WeakSet

import msgspec

from geventpush.audience.columns import KNOWN, PAGE_BYTES, PAGE_ROWS, locate, plain_column
from geventpush.clock import clock
from geventpush.errors import InputError
from geventpush.model.devices import CELL_BYTES, Cell, Page, are_all
from geventpush.model.run import Query
from geventpush.model.users import spellings_of_user
from geventpush.sql.database import Columns, Database
from geventpush.sql.parameters import check_parameters
from geventpush.sql.text import as_subquery, escape_percent, placeholder, quote

MAX_ROWS_WITH_ONE_ID = 10_000
_MAKE_IT_UNIQUE = "Select a column that is unique and never NULL as `id`, such as the primary key."
_MAX_BYTES_WITH_ONE_ID = 4 * PAGE_BYTES
_MOST_ROWS_RECHECKED = 100_000
"""For the thousand ids of a slice, each of which a join may repeat."""
_LENGTH_IN_BYTES = {
    "sqlite": "length(CAST({} AS BLOB))",
    "mysql": "octet_length({})",
    "postgresql": "octet_length(CAST({} AS TEXT))",
}
_NARROW = frozenset([*KNOWN, "language", "timezone"])
_HEX = re.compile(r"(?:[0-9a-f]{2})+")
_SORT_IN_PLAN = re.compile(r"Sort  \(|TEMP B-TREE FOR ORDER BY")
"""How PostgreSQL and SQLite name a sort that no index serves."""
_UNIONS_AND_BRACKETS = re.compile(r"'[^']*'|--.*|\b(?:IN|EXISTS|ANY)\s*\(|[()]|\bUNION\b")


class _Cursor(msgspec.Struct, omit_defaults=True):
    """The last id that was read. It is stored in Redis between pages."""

    after: int | str | bytes | None = None
    is_decimal: bool = False


class _Sizes(NamedTuple):
    """How many rows a SELECT would return, and their total and largest size in bytes."""

    rows: int
    total: int
    widest: int


class SqlAudience:
    _wide: ClassVar[WeakSet["SqlAudience"]] = WeakSet()
    """The audiences whose rows are wide.

    They share one `PAGE_BYTES`, so that several campaigns take no more memory than one.
    """

    def __init__(self, database: Database, query: Query, default_platform: str | None) -> None:
        """Ask the database for the columns, so that bad SQL or a missing column raises here."""
        check_parameters(database, query.sql, query.params)
        self.database = database
        self._source = as_subquery(database.dialect, query.sql, query.params)
        self._slot = placeholder(database.dialect)
        # Every statement binds a value, or the drivers would leave `%%` doubled.
        names = database.execute(
            f"SELECT * FROM {self._source.text} LIMIT {self._slot}", (*self._source.values, 0)
        ).names
        positions = locate(names, default_platform, "The query", "id")
        self.names = list(positions)
        self._columns = [
            escape_percent(database.dialect, quote(database.dialect, names[at]))
            for at in positions.values()
        ]
        self._id = self._columns[0]
        self._known = sum(name in KNOWN for name in self.names)
        self._rows_to_measure = PAGE_ROWS
        self._may_be_wide = True
        self._first_id: object = None

    def read(self, cursor: bytes) -> tuple[Page, bytes | None]:
        """Return the page after `cursor`, which is empty at first, and the next cursor or None."""
        began_ms = round(clock.now() * 1000)
        page, next_cursor = self._read(cursor)
        page.read_ms = began_ms
        return page, next_cursor

    def _read(self, cursor: bytes) -> tuple[Page, bytes | None]:
        if not cursor:
            return self._without_id(), msgspec.msgpack.encode(_Cursor())
        saved = msgspec.msgpack.decode(cursor)
        after = Decimal(saved["after"]) if saved.get("is_decimal") else saved.get("after")
        condition, values = ("IS NOT NULL", []) if after is None else (f"> {self._slot}", [after])
        most = self._rows_that_fit(condition, values)
        columns = self._select(condition, values, f"ORDER BY {self._id}", most + 1)
        ids = columns[0]
        if not are_all(ids, list[int]) and float in set(map(type, ids)):
            raise InputError(
                f"`id` is a floating-point number, which cannot be paged. {_MAKE_IT_UNIQUE}"
            )
        if len(ids) <= most:
            return self._page(columns), None
        last, beyond = ids[-2], ids[-1]
        if type(last) is int and type(beyond) is int and last != beyond:
            return self._page([column[:-1] for column in columns]), _cursor_after(last)
        return self._page(self._with_all_of_last_id(columns)), _cursor_after(beyond)

    def pages(self) -> Iterator[Page]:
        cursor: bytes | None = b""
        while cursor is not None:
            page, cursor = self.read(cursor)
            yield page

    def of_users(self, users: Sequence[str], limit: int) -> Page:
        column = self._columns[self.names.index("user_id")]
        text = "CHAR" if self.database.dialect == "mysql" else "TEXT"
        spellings = [spelling for user in users for spelling in spellings_of_user(user)]
        slots = ", ".join([self._slot] * len(spellings))
        condition = f"IS NOT NULL AND CAST({column} AS {text}) IN ({slots})"
        return self._page(self._select(condition, spellings, "", limit))

    def tokens_of(self, ids: Sequence[Cell]) -> list[tuple[Cell, object]]:
        """Return the id and the token cell of each row that the query now gives for these ids."""
        values: list[object] = []
        if are_all(ids, list[int]) and self._id_type() is int:
            listed = ", ".join(map(str, ids))  # A thousand bound values would be much slower.
        else:
            values = [value for cell in ids for value in _spellings_in_sql(cell, self._id_type())]
            listed = ", ".join([self._slot] * len(values))
        rest, bound = self._from_clause(f"IN ({listed})", values, "", _MOST_ROWS_RECHECKED)
        columns = self.database.read([self._id, self._columns[1]], rest, bound)
        return list(zip(*self._page(columns).columns.values(), strict=True))

    def _id_type(self) -> type:
        """The type in which the driver gives the query's ids, as its first row shows."""
        if self._first_id is None:
            rest, bound = self._from_clause("IS NOT NULL", [], "", 1)
            self._first_id = next(iter(self.database.read([self._id], rest, bound)[0]), None)
        return type(self._first_id)

    def count_rows(self) -> int:
        sql = f"SELECT count(*) FROM {self._source.text} LIMIT {self._slot}"
        return int(self.database.execute(sql, (*self._source.values, 1)).rows[0][0])

    def read_one(self) -> None:
        """Read one row, for the caller to time.

        That is quick, unless the database must compute the whole query for every page.
        """
        self._select("IS NOT NULL", [], f"ORDER BY {self._id}", 1)

    def sorts_a_union(self) -> bool:
        """Whether the query is a UNION that the database sorts whole to find a page's first row."""
        if not _selects_from_union(self._source.text):
            return False
        if self.database.dialect == "mysql":  # MySQL always copies a UNION into a temporary table.
            return True
        explain = "EXPLAIN QUERY PLAN" if self.database.dialect == "sqlite" else "EXPLAIN"
        rest, bound = self._from_clause("IS NOT NULL", [], f"ORDER BY {self._id}", 1)
        plan = self.database.execute(f"{explain} SELECT * {rest}", bound)
        return bool(_SORT_IN_PLAN.search(" ".join(str(cell) for row in plan.rows for cell in row)))

    def _rows_that_fit(self, condition: str, values: Sequence[object]) -> int:
        """Return how many rows the next page may have, by having the database measure them.

        A query with only narrow columns is no longer measured once a full page of it has fitted.
        """
        if not self._may_be_wide:
            return PAGE_ROWS
        most = self._rows_to_measure
        sizes = self._measure(condition, values, f"ORDER BY {self._id}", most + 1)
        if sizes.total > PAGE_BYTES:
            self._wide.add(self)
        if self in self._wide and sizes.total > (share := PAGE_BYTES // len(self._wide)):
            most = max(1, share // sizes.widest - 1)
        elif most == PAGE_ROWS:
            self._wide.discard(self)
        # Measuring reads the rows, so it looks only a little further than the last page reached.
        self._rows_to_measure = min(PAGE_ROWS, 2 * most)
        self._may_be_wide = most < PAGE_ROWS or not _NARROW.issuperset(self.names)
        return most

    def _measure(self, condition: str, values: Sequence[object], order: str, limit: int) -> _Sizes:
        length = _LENGTH_IN_BYTES[self.database.dialect].format
        width = " + ".join(f"coalesce({length(column)}, 0)" for column in self._columns)
        rest, bound = self._from_clause(condition, values, order, limit)
        rows = f"SELECT {CELL_BYTES * len(self.names)} + {width} AS row_bytes {rest}"
        sql = f"SELECT count(*), sum(row_bytes), max(row_bytes) FROM ({rows}) AS measured"
        return _Sizes(*(int(cell or 0) for cell in self.database.execute(sql, bound).rows[0]))

    def _without_id(self) -> Page:
        """Read the rows whose id is NULL, as a page of their own, since no comparison finds them.

        They are only skipped, so only their known columns are read.
        """
        rest, bound = self._from_clause("IS NULL", (), "", MAX_ROWS_WITH_ONE_ID + 1)
        known = self.database.read(self._columns[: self._known], rest, bound)
        _refuse_too_many(count := len(known[0]), "no `id`")
        page = self._page([*known, *([None] * count for _ in self.names[self._known :])])
        page.faults = dict.fromkeys(range(count), "its id is NULL")
        return page

    def _with_all_of_last_id(self, columns: Columns) -> Columns:
        """Complete the page with every row that shares its last id. The next page starts above it.

        The database says which rows those are, since to MySQL 'a' and 'A ' may be equal.
        """
        ids = columns[0]
        sharing = self._all_with_id(_bindable(ids[-1]))
        spellings = {*map(str, sharing[0]), str(ids[-1])}
        keep = len(ids)
        while keep and str(ids[keep - 1]) in spellings:
            keep -= 1
        return [[*column[:keep], *tail] for column, tail in zip(columns, sharing, strict=True)]

    def _all_with_id(self, value: object) -> Columns:
        selection = (f"= {self._slot}", [value], "", MAX_ROWS_WITH_ONE_ID + 1)
        if self._may_be_wide:
            sizes = self._measure(*selection)
            if sizes.rows > 1 and sizes.total > _MAX_BYTES_WITH_ONE_ID:
                raise InputError(
                    f"Over {_MAX_BYTES_WITH_ONE_ID >> 20} MB of the query's rows have the same"
                    f" `id`. {_MAKE_IT_UNIQUE}"
                )
        columns = self._select(*selection)
        _refuse_too_many(len(columns[0]), "the same `id`")
        return columns

    def _select(self, condition: str, values: Sequence[object], order: str, limit: int) -> Columns:
        return self.database.read(
            self._columns, *self._from_clause(condition, values, order, limit)
        )

    def _from_clause(
        self, condition: str, values: Sequence[object], order: str, limit: int
    ) -> tuple[str, Sequence[object]]:
        """Return a statement from its FROM to its end, and the values that it binds."""
        rest = f"FROM {self._source.text} WHERE {self._id} {condition} {order} LIMIT {self._slot}"
        return rest, (*self._source.values, *values, limit)

    def _page(self, columns: Columns) -> Page:
        named = zip(self.names, columns, strict=False)
        return Page({name: plain_column(name, cells) for name, cells in named})


def _selects_from_union(sql: str) -> bool:
    """Whether the SQL has a UNION, other than inside a condition such as `IN (...)`."""
    opened: list[str] = []
    for word in _UNIONS_AND_BRACKETS.findall(sql.upper()):
        if word == "UNION" and set(opened) <= {"("}:
            return True
        if word == ")":
            opened = opened[:-1]
        elif word.endswith("(") and not word.startswith("--"):
            opened.append(word)
    return False


def _refuse_too_many(rows: int, what: str) -> None:
    if rows > MAX_ROWS_WITH_ONE_ID:
        raise InputError(
            f"Over {MAX_ROWS_WITH_ONE_ID:,} rows of the query have {what}. {_MAKE_IT_UNIQUE}"
        )


def _spellings_in_sql(cell: Cell, id_type: type) -> list[object]:
    """Undo `plain_column` for an id. It writes bytes as text if they are printable, else as hex."""
    if id_type not in (bytes, bytearray, memoryview):
        return [cell]
    text = str(cell)
    return [text.encode(), *([bytes.fromhex(text)] if _HEX.fullmatch(text) else [])]


def _bindable(value: Any) -> Any:
    """Turn a UUID or a time into text for binding. Each database casts it back."""
    return value if type(value) in (int, str, bytes, Decimal) else str(value)


def _cursor_after(value: Any) -> bytes:
    if isinstance(value, Decimal):
        return msgspec.msgpack.encode(_Cursor(str(value), is_decimal=True))
    return msgspec.msgpack.encode(_Cursor(_bindable(value)))
