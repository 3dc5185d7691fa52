"""Refuses a query's parameter whose type would change who is in the audience.

MySQL compares text with a number by reading the text as one, so `country = 0` is true of every
country. SQLite sorts all numbers below all text, so `points < 'many'` is true of every row.
Neither tells a parameter's type, so the query is counted again with other values in its place.
"""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from geventpush.errors import InputError
from geventpush.sql.database import Database
from geventpush.sql.text import Expression, as_subquery, placeholder

MAX_COUNTED_ROWS = 50_000
_EQUALS = r"(?:(?<![<>])=|<>|<=>|\bIN\s*\((?:[^()]{0,2000},)?)"
_JSON_VALUE = r"(?:->\s*'[^']*'|json_extract\s*\([^()]*\))"
_ORDERS = re.compile(r"<(?!>)|(?<![<>-])>|\bbetween\b", re.IGNORECASE)
_EXCLUDES = re.compile(r"<>|!=|\bnot\b", re.IGNORECASE)
_LOCAL_DATE = re.compile(r"\d\d?([./-])\d\d?\1\d{4}\b")
_NOT_A_DATE = re.compile(r"date\w* value: 'blank'", re.IGNORECASE)
_ALL_ROWS = 2**62
_NO_NUMBER = "is not the number or date that the SQL compares it with, so wrong rows would match."
_NO_TEXT = "is not text, but the SQL compares it with text, so wrong rows would match."

Params = Mapping[str, object]


class _Count(NamedTuple):
    rows: int
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class _Query:
    """An audience's query, whose rows can be counted with different parameters."""

    database: Database
    sql: str

    def count(self, params: Params, limit: int = MAX_COUNTED_ROWS) -> _Count:
        source = as_subquery(self.database.dialect, self.sql, params)
        rows = f"SELECT 1 FROM {source.text} LIMIT {placeholder(self.database.dialect)}"
        sql = f"SELECT count(*) FROM ({rows}) AS counted"
        reply = self.database.execute(sql, (*source.values, limit))
        return _Count(reply.rows[0][0], list(reply.warnings))

    def try_count(self, params: Params, limit: int = MAX_COUNTED_ROWS) -> _Count | None:
        """Like `count`, but None if the database refuses a value, such as text after LIMIT."""
        with suppress(InputError):
            return self.count(params, limit)
        return None

    def expects(self, name: str, text: str) -> bool:
        """Whether the SQL gives this text a meaning, as in `:max = 'any' OR points < :max`."""
        test = rf":{re.escape(name)}\s*(?:=|<>|!=|,)\s*'{re.escape(text)}'"
        return bool(re.search(test, self.sql))

    def equates(self, name: str) -> bool:
        """Whether the SQL tests it for equality, other than with JSON, which has its own types."""
        slot = rf":{re.escape(name)}\b"
        with_json = rf"{_JSON_VALUE}\s*(?:!|NOT\s+)?{_EQUALS}\s*{slot}"
        rest = re.sub(with_json, "", self.sql, flags=re.IGNORECASE)
        return bool(re.search(rf"{_EQUALS}\s*{slot}|{slot}\s*!?{_EQUALS}", rest, re.IGNORECASE))


def check_parameters(database: Database, sql: str, params: Params) -> None:
    """Raise an InputError that names the parameter, if one has the wrong type."""
    if not params:
        return
    as_subquery(database.dialect, sql, params)  # This raises for a missing or a spare parameter.
    query = _Query(database, sql)
    try:
        query.count(params, limit=0)
    except InputError as error:
        for name in list(params):
            if query.try_count(params := {**params, name: None}, limit=0):
                words = str(error).removesuffix(" Mend the SQL.")
                raise _wrong_type([name], f"does not fit where the SQL uses it. {words}") from None
        raise
    if database.dialect != "postgresql":  # PostgreSQL reads such dates by its own DateStyle.
        _check_dates(sql, params)
    if database.dialect == "mysql":
        given = query.count(params)
        _check_mysql_warnings(query, params, given)
        _check_mysql_numbers(query, params, given)
        if _ORDERS.search(sql):
            _check_mysql_flags(query, params)
    elif database.dialect == "sqlite":
        if _ORDERS.search(sql):
            _check_sqlite(query, params)
        if _EXCLUDES.search(sql):
            _check_sqlite_flags(query, params)


def _check_dates(sql: str, params: Params) -> None:
    """Refuse a date like 15.01.2020 after `<`, `>` or BETWEEN.

    SQLite would sort it by its day, and MySQL may take the day for the year.
    """
    for name, value in params.items():
        is_ordered = re.search(rf"(?i)(?:<=?|(?<!<)>=?|between)\s*:{re.escape(name)}\b", sql)
        if is_ordered and _LOCAL_DATE.match(str(value)):
            raise _wrong_type([name], _NO_NUMBER)


def _check_mysql_warnings(query: _Query, params: Params, given: _Count) -> None:
    """Refuse a value that MySQL warns it could not read as a number or a date."""
    for name, value in params.items():
        text, count = str(value + 0 if isinstance(value, bool) else value), given
        if value is None or query.expects(name, text):
            continue
        if not text.strip():  # MySQL reads blank text as 0, with no warning.
            count = query.try_count({**params, name: (text := "blank")}) or given
        for warning in count.warnings:
            # A time with a zone after it gets a warning too, but is still read.
            is_read = "date" in warning.lower() and _is_a_time(text)
            if f"value: '{text}'"[:100] in warning and not is_read:
                raise _wrong_type([name], _NO_NUMBER)


def _is_a_time(text: str) -> bool:
    with suppress(ValueError):
        return bool(datetime.fromisoformat(text.removesuffix(" UTC")))
    return False


def _check_mysql_numbers(query: _Query, params: Params, given: _Count) -> None:
    """Refuse a number that is compared with a text column.

    Against a numeric column, a number selects the same rows with and without quotes. Against text
    it does not. The server warns of words, but silently takes an empty cell for 0, an ENUM for its
    position, and a long id for its neighbours.
    """
    names = []
    for name, value in params.items():
        if not isinstance(value, int | float) or not (given.warnings or query.equates(name)):
            continue
        in_quotes = {**params, name: (text := str(value + 0))}
        if not (quoted := query.try_count(in_quotes)):
            continue
        read_words_as_numbers = given.warnings != quoted.warnings
        if given.rows == quoted.rows:
            if read_words_as_numbers and given.rows == MAX_COUNTED_ROWS:
                names.append(name)
            params = in_quotes  # Otherwise each number in `IN (:a, :b)` would hide the other.
        elif read_words_as_numbers:
            names.append(name)
        elif query.equates(name):
            # RAND() keeps the server off an index, where a BIT column takes text for its bytes.
            unindexed = Expression(f"IF(RAND() < 2, '{text}', '')")
            if (query.try_count({**params, name: unindexed}) or given).rows != given.rows:
                names.append(name)
    if names:
        raise _wrong_type(names, _NO_TEXT)


def _check_mysql_flags(query: _Query, params: Params) -> None:
    """Refuse true or false where it is compared with a date: false would be the earliest day.

    A word in its place makes the server reveal the column's type.
    """
    for name, value in params.items():
        if isinstance(value, bool):
            count = query.try_count({**params, name: "blank"}, limit=1)
            if not count or any(map(_NOT_A_DATE.search, count.warnings)):
                raise _wrong_type([name], _NO_NUMBER)


def _check_sqlite_flags(query: _Query, params: Params) -> None:
    """Refuse true or false where it is compared with text.

    Text such as 'false' is unequal to both, so `<>` would exclude nobody.
    """
    for name, value in params.items():
        if isinstance(value, bool):
            counts = (query.count({**params, name: each}, _ALL_ROWS) for each in (0, 1, 2, None))
            false, true, neither, null = (count.rows for count in counts)
            if false == true == neither > null:
                raise _wrong_type([name], _NO_TEXT)


def _check_sqlite(query: _Query, params: Params) -> None:
    """Refuse a value that is ordered against cells of another type.

    The sign of that is that every value of its type selects the same rows.
    """

    def rows(name: str, value: object) -> int:
        count = query.try_count({**params, name: value})
        return count.rows if count else -1

    given = query.count(params).rows
    for name, value in params.items():
        if value is None or (isinstance(value, str) and query.expects(name, value)):
            continue
        alike: tuple[object, ...] = (math.inf, -math.inf, 0)
        beyond: object = b"\xff"  # a blob sorts above all text
        if isinstance(value, str):
            alike, beyond = ("", math.inf), -math.inf
        if all(rows(name, other) == given for other in alike) and 0 <= rows(name, beyond) < given:
            raise _wrong_type([name], _NO_NUMBER if isinstance(value, str) else _NO_TEXT)


def _wrong_type(names: list[str], problem: str) -> InputError:
    keys = [f"audience.params.{name}" for name in names]
    return InputError(
        f'`{"` or `".join(keys)}` {problem} Give it the column\'s type, like "DE", 5 or'
        ' "2030-01-08", or CAST the column in the SQL.',
        keys[0],
    )
