"""Reads an audience from CSV, in the forms that spreadsheets and database tools export."""

import csv
from collections.abc import Callable, Iterable, Iterator
from io import TextIOWrapper
from itertools import chain, compress, islice
from pathlib import Path
from typing import NoReturn

from geventpush.audience.columns import in_pages, locate, normal_name, typed_cell, typed_label
from geventpush.audience.compression import open_unpacked
from geventpush.documents import unreadable
from geventpush.errors import InputError
from geventpush.model.devices import CELL_BYTES, Cell, Page

MAX_ROW_LENGTH = 2**20
HEADER_WITHIN_LINES = 50
_SEPARATORS = ",;\t|"

_CELL_READERS: dict[str, Callable[[str], Cell]] = {
    "token": str.strip,
    "id": typed_label,
    "user_id": typed_label,
    "registered_at": typed_label,
}

_NumberedRow = tuple[int, list[str]]
_KeptRow = tuple[int, bool, list[str]]
"""A row's line number, whether it has cells beyond the header, and its cells that have a name."""


def read_csv(path: Path, encoding: str | None, default_platform: str | None) -> Iterator[Page]:
    try:
        with open_unpacked(path) as raw:
            file = TextIOWrapper(raw, encoding or "utf-8-sig", newline="")
            lines = iter(lambda: file.readline(MAX_ROW_LENGTH + 1), "")
            top = list(islice(lines, HEADER_WITHIN_LINES))
            above, separator = find_header(top, path, "token") or _refuse_headless(top, path)
            rows = numbered_rows(chain(top[above:], lines), separator, above, path)
            header = next(rows)[1]
            positions = locate(header, default_platform, str(path))
            for chunk in in_pages(_kept_cells(rows, header, list(positions.values()))):
                yield _page(chunk, list(positions))
    except OSError as error:
        raise unreadable(path, "audience file", error) from None
    except UnicodeError:
        raise _not_text(path, encoding) from None
    except LookupError:
        raise InputError(
            f'`audience.encoding` cannot be {encoding!r}. Write "utf-8", "utf-16" or "cp1252", say.'
        ) from None


def _not_text(path: Path, encoding: str | None) -> InputError:
    return InputError(
        f'{path} is not {encoding or "UTF-8"} text. Save it as "CSV UTF-8", or name its encoding'
        ' under [audience], such as `encoding = "cp1252"` or `encoding = "utf-16"`.'
    )


def _too_long(path: Path, number: int) -> InputError:
    return InputError(
        f"{path}, line {number}: the row is over the limit of 1 MB. Drop its widest columns,"
        " or if none is that wide, look for a quote that is not closed."
    )


def find_header(top: list[str], path: Path, column: str) -> tuple[int, str] | None:
    """Return how many lines stand above the header with that column, and its separator."""
    candidates = []
    for above, line in enumerate(top):
        if len(line) > MAX_ROW_LENGTH:
            raise _too_long(path, above + 1)
        for separator in _SEPARATORS if column in normal_name(line) else ():
            # A CSV reader would trip over a stray quote in a title above the header.
            cells = line.split(separator)
            names = {normal_name(cell.strip().strip('"')) for cell in set(cells)}
            if column in names:
                candidates.append((-("platform" in names), above, -len(cells), separator))
    if not candidates:
        return None
    _, above, _, separator = min(candidates)
    return above, separator


def _refuse_headless(top: list[str], path: Path) -> NoReturn:
    if "\0" in "".join(top):
        raise _not_text(path, None)
    first = next((line.strip() for line in top if line.strip()), None)
    seen = "it is empty" if first is None else f"it starts with {first[:40]!r}"
    raise InputError(
        f"{path} has no `token` column: {seen}. It needs a header such as `token,platform`"
        f" within its first {HEADER_WITHIN_LINES} lines."
    )


def numbered_rows(
    lines: Iterable[str], separator: str, above: int, path: Path
) -> Iterator[_NumberedRow]:
    """Yield each row that is not empty, with its line number."""
    number, length = above + 1, 0

    def bounded() -> Iterator[str]:
        """Yield the lines, limiting each row's length. Quoted line breaks give a row many."""
        nonlocal length
        for line in lines:
            if (length := length + len(line)) > MAX_ROW_LENGTH:
                raise _too_long(path, number)
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_LENGTH))
    # Without `strict`, one stray quote would swallow the rows after it.
    reader = csv.reader(bounded(), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if "".join(row).strip():
                yield number, row
            number, length = above + reader.line_num + 1, 0
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number}: {error}. Look for a quote that is not closed or not doubled."
        ) from None


def _kept_cells(
    rows: Iterable[_NumberedRow], header: list[str], positions: list[int]
) -> Iterator[tuple[_KeptRow, int]]:
    """Yield the cells that a page keeps of each row, with their size in bytes."""
    width, overhead = len(header), CELL_BYTES * len(positions)
    for number, row in rows:
        if row != header:  # Exports that were joined together repeat the header.
            count = len(row)
            cells = [row[at] if at < count else "" for at in positions]
            has_more = count > width and bool("".join(row[width:]).strip())
            yield (number, has_more, cells), len("".join(cells)) + overhead


def _page(chunk: list[_KeptRow], names: list[str]) -> Page:
    numbers, have_more, rows = zip(*chunk, strict=True)
    columns = {
        name: list(map(_CELL_READERS.get(name, typed_cell), cells))
        for name, cells in zip(names, zip(*rows, strict=True), strict=True)
    }
    ids = columns.get("id") or [None] * len(chunk)
    without_id = "line {}".format if "id" in columns else int
    columns["id"] = [
        without_id(number) if cell is None else cell
        for cell, number in zip(ids, numbers, strict=True)
    ]
    faults = compress(range(len(chunk)), have_more)
    return Page(columns, dict.fromkeys(faults, "more cells than the header has columns"))
