"""What all audiences share: the size of a page, the known columns, and how cells are typed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, TypeVar

import msgspec

from geventpush.errors import InputError
from geventpush.model.devices import CELL_BYTES, Cell, are_all

PAGE_ROWS = 5000
PAGE_BYTES = 4 * 2**20
"""A page of wide rows ends at about this size, with fewer rows."""
KNOWN = ("id", "token", "platform", "user_id", "registered_at")
"""The columns that describe the device itself. Others serve the message and the schedule."""
MAX_COLUMNS = 200
MAX_NAME_LENGTH = 1000
MAX_CELL_LENGTH = 8192
"""Longer text is cut to this. It is then still too long for any token or payload."""

_SHORT_TEXTS = list[Annotated[str, msgspec.Meta(max_length=MAX_CELL_LENGTH)] | None]
_NUMBERS = list[int | None]

T = TypeVar("T")


def in_pages(rows: Iterable[tuple[T, int]]) -> Iterator[list[T]]:
    """Group rows, each given with its size in bytes, within both limits of a page."""
    page, size = list[T](), 0
    for row, row_size in rows:
        page.append(row)
        size += row_size
        if size >= PAGE_BYTES or len(page) == PAGE_ROWS:
            yield page
            page, size = [], 0
    if page:
        yield page


def named_rows_in_pages(rows: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    """Like `in_pages`, for rows that are dictionaries. It estimates their sizes itself."""
    return in_pages(
        (row, sum(map(len, map(str, row.values()))) + CELL_BYTES * len(row)) for row in rows
    )


def normal_name(name: object) -> str:
    """Normalise a column's name: `User ID` and `user-id` both become `user_id`."""
    return re.sub(r"[\s-]+", "_", str(name).strip().lower())


def locate(
    names: Sequence[object], default_platform: str | None, source: str, *also_required: str
) -> dict[str, int]:
    """Find the position of each column that a template could name, the known ones first.

    Raise InputError, naming `source`, if a column is doubled or a required one is missing. `token`
    is always required, and `platform` is unless there is a default.
    """
    normal = [normal_name(name) for name in names]
    # SQLite renames a second `id` column to `id:1`.
    counts = Counter(name.removesuffix(":1") for name in normal)
    for name in (*KNOWN, "language", "timezone"):
        if counts[name] > 1:
            raise InputError(f"{source} has two columns named `{name}`. Keep one, or rename one.")
    for name in (*also_required, "token", "platform"):
        if name not in normal and not (name == "platform" and default_platform):
            found = ", ".join(str(name)[:40] for name in names[:30])
            remedy = f"Add it, or rename a column to `{name}`"
            if name == "platform":
                remedy = 'Add it, or set `platform = "apns"` or `"fcm"` under [audience]'
            raise InputError(f"{source} has no `{name}` column; it has: {found}. {remedy}.")
    usable = [
        name
        for name in dict.fromkeys([*KNOWN, *normal])
        if name.isidentifier() and counts[name] == 1
    ]
    if len(usable) > MAX_COLUMNS:
        raise InputError(
            f"{source} has over {MAX_COLUMNS} columns. Keep those that the message needs."
        )
    if long := next((name for name in usable if len(name) > MAX_NAME_LENGTH), None):
        raise InputError(
            f"{source} has a column whose name, `{long[:40]}...`, is over {MAX_NAME_LENGTH:,}"
            " characters. Shorten it."
        )
    return {name: normal.index(name) for name in usable}


def plain_column(name: str, cells: Sequence[Any]) -> list[Any]:
    """Turn cells of any SQL type into values that MessagePack stores.

    A binary token stays bytes.
    """
    if are_all(cells, _NUMBERS) or are_all(cells, _SHORT_TEXTS):
        return cells if isinstance(cells, list) else list(cells)
    return [_plain_cell(cell, name) for cell in cells]


def _plain_cell(cell: object, column: str) -> object:
    is_known = column in KNOWN
    if isinstance(cell, bytes | bytearray | memoryview):
        raw = bytes(cell)
        if column == "token":
            return raw[:MAX_CELL_LENGTH]
        cell = raw.decode() if raw.isascii() and raw.decode().isprintable() else raw.hex()
    # A JSON column holds a browser's subscription as a table.
    if isinstance(cell, dict) and column == "token":
        cell = msgspec.json.encode(cell).decode()
    if isinstance(cell, str):
        return cell[:MAX_CELL_LENGTH]
    if cell is None or (isinstance(cell, bool | float) and not is_known):
        return cell
    # An id of 20.0 is 20, but a price of 20.00 keeps its zeros.
    if isinstance(cell, int | float | Decimal) and (is_known or "." not in str(cell)):
        with suppress(ValueError, ArithmeticError):
            if abs(cell) < 2**63 and cell == int(cell):  # type: ignore[operator]
                return int(cell)
    return (cell.isoformat() if isinstance(cell, date) else str(cell))[:MAX_CELL_LENGTH]


def spellings_of(typed: str) -> set[Cell]:
    """Return the cells that an id typed by a user may match, such as "42" and 42."""
    return {typed, typed.strip(), typed_label(typed)} - {None}


def typed_label(text: str) -> Cell:
    """Read a CSV cell of a known column.

    Unlike `typed_cell`, it takes `42.0` as 42, since data frames write that in a column with gaps.
    """
    whole, point, zeros = text.strip().partition(".")
    if point and not zeros.strip("0") and isinstance(number := typed_cell(whole), int):
        return number
    return typed_cell(text)


def typed_cell(text: str) -> Cell:
    """Read a CSV cell. `42` becomes a number, as it would be from SQL, but `007` stays text."""
    text = text.strip()[:MAX_CELL_LENGTH]
    if text.isascii() and text.isdigit() and len(text) < 19 and (text[0] != "0" or text == "0"):
        return int(text)
    return None if text in ("", "NULL", "null", "\\N") else text
