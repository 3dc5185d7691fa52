"""Reads a file of user ids: one on each line, or a CSV export with a `user_id` column.

A wrong guess here would leave someone who has opted out on the list, so what is unclear is refused.
"""

import re
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from itertools import chain, islice
from pathlib import Path

from geventpush.audience.columns import normal_name, typed_label
from geventpush.audience.compression import open_unpacked
from geventpush.audience.csv_file import (
    HEADER_WITHIN_LINES,
    MAX_ROW_LENGTH,
    find_header,
    numbered_rows,
)
from geventpush.documents import unreadable
from geventpush.errors import InputError
from geventpush.model.users import user_name

_STDIN = Path("/dev/stdin")
_LIKE_A_HEADER = re.compile(r"(.*_)?((user|customer|account|u)?_?(ids?)?s?|e_?mail|name|token)")
_SPREADSHEET_NUMBER = re.compile(r"\d[.,]\d+[Ee]\+\d+|\d[Ee]\+\d+|\d{1,3}([,' \xa0\u202f]\d{3})+")
_NO_ID = re.compile(r"(?i)```.*|#[A-Z/0]+[!?]|#?n/a|nan|[\uff10-\uff19]+")
"""A Markdown fence, a spreadsheet's error or gap, or digits of full width."""
_ONE_ID = re.compile(r"([A-Za-z][\w-]*\|)*[^\s,;|]+|\{.*\}")
"""An id without quotes. `auth0|5f7c` is one id, and so is a browser's subscription."""
_ADD_HEADER = "Give the column of ids the header `user_id`"


def read_user_ids(path: Path) -> list[str]:
    """Return every id of the file, or of standard input for `-`. There is at least one."""
    path = _STDIN if str(path) == "-" else path
    try:
        with open_unpacked(path) as raw:
            file = TextIOWrapper(raw, "utf-8-sig", newline="")
            lines = iter(lambda: file.readline(MAX_ROW_LENGTH + 1), "")
            top = list(islice(lines, HEADER_WITHIN_LINES))
            if "\0" in "".join(top):
                raise UnicodeError
            if header := find_header(top, path, "user_id"):
                found = list(_from_table(chain(top[header[0] :], lines), *header, path))
            else:
                found = list(_from_lines(chain(top, lines), 0, path))
                _refuse_other_header(found, path)
    except OSError as error:
        raise unreadable(path, "file of user ids", error) from None
    except UnicodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    if not found:
        raise InputError(f"{path} has no user ids. List one on each line.")
    return found


def _from_table(lines: Iterator[str], above: int, separator: str, path: Path) -> Iterator[str]:
    rows = numbered_rows(lines, separator, above, path)
    header = next(rows)[1]
    names = list(map(normal_name, header))
    if names.count("user_id") != 1:
        raise InputError(f"{path} must have one column named `user_id`. Rename the others.")
    if len(names) == 1:  # The header shows no separator, so a row may have any.
        ids = _from_lines(lines, above + 1, path)
        yield from (each for each in ids if normal_name(each) != "user_id")
        return
    for number, row in rows:
        if row == header:  # Exports that were joined together repeat the header.
            continue
        cells = dict(zip(names, row, strict=False))
        if "".join(row[len(names) :]).strip():
            raise InputError(
                f"{path}, line {number} has more cells than the header has columns. Put quotes"
                " around a cell that contains the separator."
            )
        user = _read_id(cells.get("user_id", ""), number, path)
        if not (user := user or _read_id(cells.get("token", ""), number, path)):
            raise InputError(f"{path}, line {number} has no `user_id`. Add it, or delete the line.")
        yield user


def _from_lines(lines: Iterable[str], above: int, path: Path) -> Iterator[str]:
    for number, line in enumerate(lines, above + 1):
        text = line.strip().strip(",;\ufeff").strip()
        if quoted := re.fullmatch(r'"((?:[^"]|"")*)"', text):
            text = quoted[1].replace('""', '"')
        elif text and (text.startswith(('"', "'", "[")) or not _ONE_ID.fullmatch(text)):
            remedy = "List one id on each line" if above else f"{_ADD_HEADER}, or list only ids"
            raise InputError(
                f"{path}, line {number}: {text[:60]!r} is not clearly one user id. {remedy}."
                " If it is one id, put it in double quotes."
            )
        if user := _read_id(text, number, path):
            yield user


def _read_id(cell: str, number: int, path: Path) -> str:
    """Read a cell as an audience's `user_id` is read. Empty if it has no value."""
    if _SPREADSHEET_NUMBER.fullmatch(cell.strip()):
        raise InputError(
            f"{path}, line {number}: {cell.strip()!r} looks like an id that a spreadsheet has"
            " changed. Export the ids again, with their column formatted as text."
        )
    if _NO_ID.fullmatch(cell.strip()):
        raise InputError(
            f"{path}, line {number}: {cell.strip()[:60]!r} does not look like a user id. Correct or"
            " delete the line. If it is an id, give it on the command line."
        )
    return user_name(typed_label(cell))


def _refuse_other_header(found: list[str], path: Path) -> None:
    """Refuse a first line that may be a header, since its column may hold something else."""
    if not found:
        return
    first, rest = found[0], found[1:]
    is_odd = rest and not any(map(str.isdigit, first)) and all(map(str.isdigit, rest))
    if is_odd or any(_LIKE_A_HEADER.fullmatch(normal_name(cell)) for cell in first.split("|")):
        raise InputError(
            f"{path} starts with {first[:60]!r}, which looks like a header. If the lines below it"
            " are user ids, change it to `user_id`. If it is an id, put a line `user_id` above it."
        )
