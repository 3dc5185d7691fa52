"""Pages an operator's SELECT by its `id` column."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import msgspec

from geventpush.audience.columns import PAGE_ROWS, locate, plain_column, required_columns
from geventpush.audience.database import Columns, Database
from geventpush.audience.sql_text import as_subquery, literal, placeholder, quote
from geventpush.errors import InputError
from geventpush.model.devices import Page, are_all
from geventpush.model.run import Query

MAX_ROWS_WITH_ONE_ID = 10_000
_MAKE_IT_UNIQUE = "Select a column that is unique and never NULL as `id`, such as the primary key."


class _Cursor(msgspec.Struct, omit_defaults=True):
    """Stored in Redis between pages."""

    after: int | str | bytes | None = None
    is_decimal: bool = False


class SqlAudience:
    def __init__(self, database: Database, query: Query, default_platform: str | None) -> None:
        """Asks the database for the columns, so bad SQL or a missing column raises here."""
        self.database = database
        self._source = as_subquery(database.dialect, query.sql, query.params)
        self._slot = placeholder(database.dialect)
        # Every statement binds a value, or the drivers would leave `%%` doubled.
        names = database.execute(
            f"SELECT * FROM {self._source.text} LIMIT {self._slot}", (*self._source.values, 0)
        ).names
        positions = locate(names, ["id", *required_columns(default_platform)], "The query")
        self.names = list(positions)
        self._columns = [
            literal(database.dialect, quote(database.dialect, names[at]))
            for at in positions.values()
        ]
        self._id = self._columns[0]

    def read(self, cursor: bytes) -> tuple[Page, bytes | None]:
        """The page after `cursor`, which is empty at first, and the next cursor if rows remain."""
        if not cursor:
            return self._without_id(), msgspec.msgpack.encode(_Cursor())
        saved = msgspec.msgpack.decode(cursor)
        after = Decimal(saved["after"]) if saved.get("is_decimal") else saved.get("after")
        condition, values = ("IS NOT NULL", []) if after is None else (f"> {self._slot}", [after])
        columns = self._select(condition, values, f"ORDER BY {self._id}", PAGE_ROWS + 1)
        ids = columns[0]
        if not are_all(ids, list[int]) and float in set(map(type, ids)):
            raise InputError(
                f"`id` is a floating-point number, which cannot be paged. {_MAKE_IT_UNIQUE}"
            )
        if len(ids) <= PAGE_ROWS:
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

    def of_user(self, user: str) -> Page:
        column = self._columns[self.names.index("user_id")]
        text = "CHAR" if self.database.dialect == "mysql" else "TEXT"
        condition = f"IS NOT NULL AND CAST({column} AS {text}) = {self._slot}"
        return self._page(self._select(condition, [user], "", PAGE_ROWS))

    def read_one(self) -> None:
        """Costs almost nothing, unless the database must compute the whole query for every page."""
        self._select("IS NOT NULL", [], f"ORDER BY {self._id}", 1)

    def _without_id(self) -> Page:
        """No comparison finds NULL, so these rows have a page of their own."""
        page = self._page(self._all_with("IS NULL", (), "no `id`"))
        page.faults = dict.fromkeys(range(len(page)), "its id is NULL")
        return page

    def _with_all_of_last_id(self, columns: Columns) -> Columns:
        """The next page starts above this id, so rows that share it must all be on this one.

        The database says which they are: to MySQL, 'a' and 'A ' may well be equal.
        """
        ids = columns[0]
        sharing = self._all_with(f"= {self._slot}", (_bindable(ids[-1]),), "the same `id`")
        spellings = {*map(str, sharing[0]), str(ids[-1])}
        keep = len(ids)
        while keep and str(ids[keep - 1]) in spellings:
            keep -= 1
        return [[*column[:keep], *tail] for column, tail in zip(columns, sharing, strict=True)]

    def _all_with(self, condition: str, values: Sequence[object], what: str) -> Columns:
        columns = self._select(condition, values, "", MAX_ROWS_WITH_ONE_ID + 1)
        if len(columns[0]) > MAX_ROWS_WITH_ONE_ID:
            raise InputError(
                f"Over {MAX_ROWS_WITH_ONE_ID:,} rows of the query have {what}. {_MAKE_IT_UNIQUE}"
            )
        return columns

    def _select(self, condition: str, values: Sequence[object], order: str, limit: int) -> Columns:
        rest = f"FROM {self._source.text} WHERE {self._id} {condition} {order} LIMIT {self._slot}"
        return self.database.read(self._columns, rest, (*self._source.values, *values, limit))

    def _page(self, columns: Columns) -> Page:
        named = zip(self.names, columns, strict=True)
        return Page({name: plain_column(name, cells) for name, cells in named})


def _bindable(value: Any) -> Any:
    """UUIDs and times go as text, which each database casts back."""
    return value if type(value) in (int, str, bytes, Decimal) else str(value)


def _cursor_after(value: Any) -> bytes:
    is_decimal = isinstance(value, Decimal)
    return msgspec.msgpack.encode(
        _Cursor(str(value) if is_decimal else _bindable(value), is_decimal)
    )
