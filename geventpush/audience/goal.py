"""Reads conversions from the SELECT of a [goals.NAME] section, a page at a time."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from geventpush.audience.columns import normal_name, plain_column
from geventpush.errors import GeventpushError, InputError, UnreachableError
from geventpush.model.devices import Cell
from geventpush.model.timestamps import epoch_ms, read_moment
from geventpush.model.zones import zone_name
from geventpush.settings import Settings
from geventpush.sql.connecting import open_database
from geventpush.sql.database import Columns, Database, QueryResult
from geventpush.sql.text import (
    Expression,
    Subquery,
    as_subquery,
    escape_percent,
    parameter_names,
    placeholder,
    quote,
)

MAX_ROWS = 20_000_000
_A_TIME = 'a time like "2027-01-08 09:00:00", or an epoch number'
_SAMPLE_ROWS = 100
_LONG_AGO_DAY, _LONG_AGO_S = "2001-09-10", 1_000_080_000
"""The first day on which epoch seconds had ten digits, and so sort as text as they do today."""
_PER_SECOND = (1_000_000, 1000, 1)
_WESTMOST_S = 12 * 3600
_MYSQL_TIMESTAMP = 7
_GROUPS = re.compile(r"\bGROUP\s+BY\b|\bDISTINCT\s+ON\b|\bOVER\s*\(", re.IGNORECASE)
_CLEAR_TIME = re.compile(r"\d{9}|\d{4}\D\d\d?\D\d\d?\D+\d")
"""How an epoch number starts, or a date that has its year first and a time of day."""
_WITHOUT_ZONE = re.compile(r".*[ T]\d\d:[\d:.]+")
_OFFSET_OF_SESSION = {
    "mysql": "SELECT TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), NOW())",
    "postgresql": "SELECT EXTRACT(TIMEZONE FROM now())",
}


class Conversions(NamedTuple):
    """A page of the query's rows, as columns. A time or a value that cannot be read is None."""

    user_ids: list[Cell]
    times_ms: list[int | None]
    values: list[float | None]


@contextmanager
def open_goal(settings: Settings, name: str, app: str) -> Iterator["GoalQuery"]:
    """Try the goal's query, and keep its database open for the block."""
    section = settings.goal(name)
    with ExitStack() as stack:
        with _naming(name):
            zone = None if section.timezone is None else zone_name(section.timezone)
            if section.timezone is not None and zone is None:
                raise InputError(f'{section.timezone!r} is no IANA zone, such as "Europe/Berlin".')
            database = open_database(settings, settings.choose_database(section.database))
            stack.callback(database.close)
            query = GoalQuery(name, database, section.sql, zone, app)
        yield query


@contextmanager
def _naming(goal: str) -> Iterator[None]:
    """Say which goal an error of the block is about."""
    try:
        yield
    except GeventpushError as error:
        words = str(error).replace("the `id` column", "the time's column")
        kind = InputError if isinstance(error, InputError) else UnreachableError
        raise kind(f"[goals.{goal}]: {words}") from None


class GoalQuery:
    def __init__(self, name: str, database: Database, sql: str, zone: str | None, app: str) -> None:
        """Read a few rows, so that bad SQL, a missing column or an unreadable one raises here."""
        self._name, self._database, self._sql, self._app = name, database, sql, app
        self._zone = None if zone is None else ZoneInfo(zone)
        self._params = parameter_names(database.dialect, sql)
        for other in sorted(self._params - {"since", "app"}):
            raise InputError(f"The SQL uses `:{other}`, but a goal has only `:since` and `:app`.")
        self._per_second, sample = self._find_unit()
        self._is_mixed = False
        found = _locate(sample.names)
        self.has_value = "value" in found
        self._columns = [
            escape_percent(database.dialect, quote(database.dialect, sample.names[at]))
            for at in found.values()
        ]
        times = [row[found["time"]] for row in sample.rows]
        # MySQL shows a TIMESTAMP in the session's zone, without saying which that is.
        self._is_timestamp = bool(sample.types) and sample.types[found["time"]] == _MYSQL_TIMESTAMP
        self._lacks_zone = not self._is_timestamp and any(map(_lacks_zone, times))
        _check_cells("time", times, self._read_time, _A_TIME)
        if self.has_value:
            values = [row[found["value"]] for row in sample.rows]
            _check_cells("value", values, _read_value, "a number")

    def warnings(self) -> list[str]:
        warnings = []
        if "since" not in self._params:
            warnings.append("The goal's SQL has no `:since`, so a report reads all of its rows.")
        if self._is_mixed and _GROUPS.search(self._sql):
            warnings.append(
                "The goal's times are of several kinds, so old rows pass `:since` and may spoil its"
                " groups. Convert the times to one kind in the SQL, before they are compared."
            )
        offset = _OFFSET_OF_SESSION.get(self._database.dialect)
        is_assumed = self._lacks_zone and not self._zone
        if is_assumed and offset and self._database.execute(offset, ()).rows[0][0]:
            warnings.append(
                "The goal's times have no zone, and are read as UTC, although the database's clock"
                " shows another zone. Say which is right with `timezone` in the goal's settings."
            )
        return warnings

    def scan(self, since_ms: int, take: Callable[[Conversions], None]) -> None:
        """Pass `take` every row from that time on. It may get earlier ones too."""
        user_id, time, *value = self._columns
        # Epoch seconds sort below every other kind of time, so they lose no row of a mixed column.
        self._is_mixed = self._has_lower_kind()
        since_s = since_ms // 1000
        source = self._source(since_s if self._is_mixed else self._since(since_s))
        rest = f"FROM {source.text} WHERE {user_id} IS NOT NULL AND {time} IS NOT NULL"
        rows = 0

        def convert(page: Columns) -> None:
            nonlocal rows
            if (rows := rows + len(page[0])) > MAX_ROWS:
                raise InputError(f"The SQL gives over {MAX_ROWS:,} rows. Narrow it with `:since`.")
            values = list(map(_read_value, page[2] if value else [None] * len(page[0])))
            times = list(map(self._read_time, page[1]))
            take(Conversions(plain_column("user_id", page[0]), times, values))

        read_time = f"UNIX_TIMESTAMP({time}) AS {time}" if self._is_timestamp else time
        rest += f" LIMIT {placeholder(self._database.dialect)}"
        with _naming(self._name):
            bound = (*source.values, MAX_ROWS + 1)
            self._database.scan([user_id, read_time, *value], rest, bound, convert)

    def _find_unit(self) -> tuple[int | None, QueryResult]:
        """Find what the SQL compares `:since` with: a date (None), or so many ticks a second.

        SQLite and MySQL take any type without complaint. So a day long ago is tried in each form,
        from the one that sorts highest, until rows come. Return some of those rows too.
        """
        empty: list[tuple[int | None, QueryResult]] = []
        refusals = []
        for unit in (None, *_PER_SECOND) if "since" in self._params else (None,):
            source = self._source(_long_ago(unit))
            sql = f"SELECT * FROM {source.text} LIMIT {placeholder(self._database.dialect)}"
            try:
                sample = self._database.execute(sql, (*source.values, _SAMPLE_ROWS))
            except InputError as error:
                refusals.append(error)
                continue
            # MySQL warns when it has read the day as the number 2001.
            if sample.rows and not any(_LONG_AGO_DAY in warning for warning in sample.warnings):
                return unit, sample
            empty.append((unit, sample))
        if not empty:
            raise refusals[0]
        return empty[0]

    def _has_lower_kind(self) -> bool:
        """Whether the column also has epoch numbers that `:since`, in its usual form, would miss.

        That is numbers beside SQLite's text, or seconds beside milliseconds. An index on the
        column answers at once.
        """
        dialect, time, usual = self._database.dialect, self._columns[1], self._per_second
        if "since" not in self._params or usual == 1 or not (usual or dialect == "sqlite"):
            return False

        def gives_lower(unit: int | None) -> bool:
            source, mark = self._source(_long_ago(unit)), placeholder(dialect)
            is_lower = f"{time} < {mark} AND {time} + 0 >= {_LONG_AGO_S}"
            sql = f"SELECT 1 FROM {source.text} WHERE {is_lower} LIMIT 1"
            return bool(self._database.execute(sql, (*source.values, _long_ago(usual))).rows)

        # If both forms give such rows, or the test is refused, the SQL converts its times.
        with _naming(self._name), suppress(InputError):
            return gives_lower(1) and not gives_lower(usual)
        return False

    def _since(self, since_s: int) -> object:
        if self._per_second:
            return since_s * self._per_second
        if not _GROUPS.search(self._sql):
            # This day's midnight is early enough in any zone, and sorts before any ISO text of it.
            return f"{datetime.fromtimestamp(since_s - _WESTMOST_S, UTC):%Y-%m-%d}"
        # An earlier row would change its group, so here the time must be exact.
        if self._is_timestamp:
            return Expression(f"FROM_UNIXTIME({since_s})")
        local = datetime.fromtimestamp(since_s, self._zone or UTC)
        return str(local if self._database.dialect == "postgresql" else local.replace(tzinfo=None))

    def _source(self, since: object) -> Subquery:
        given = {"since": since, "app": self._app}
        params = {name: given[name] for name in self._params}
        return as_subquery(self._database.dialect, self._sql, params)

    def _read_time(self, cell: Any) -> int | None:
        zone = self._zone or UTC
        if isinstance(cell, datetime):
            return epoch_ms(cell, zone)
        return read_moment(text, 0, zone) if _CLEAR_TIME.match(text := str(cell)) else None


def _long_ago(per_second: int | None) -> int | str:
    return _LONG_AGO_S * per_second if per_second else _LONG_AGO_DAY


def _locate(names: Sequence[str]) -> dict[str, int]:
    normal = [normal_name(name) for name in names]
    for name in ("user_id", "time"):
        if name not in normal:
            found = ", ".join(each[:40] for each in names[:30])
            raise InputError(
                f"The SQL has no `{name}` column; it has: {found}. Name one with `AS {name}`."
            )
    return {name: normal.index(name) for name in ("user_id", "time", "value") if name in normal}


def _check_cells(column: str, cells: list[Any], read: Callable[[Any], object], kind: str) -> None:
    given = [cell for cell in cells if cell not in (None, "")]
    if given and all(read(cell) is None for cell in given):
        raise InputError(
            f"`{column}` has cells like {str(given[0])[:40]!r}, which is not {kind}."
            " Select another column, or CAST it."
        )


def _lacks_zone(cell: object) -> bool:
    return bool(_WITHOUT_ZONE.fullmatch(str(cell)[:64]))


def _read_value(cell: Any) -> float | None:
    try:
        number = 0.0 if cell in (None, "") else float(cell)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None
