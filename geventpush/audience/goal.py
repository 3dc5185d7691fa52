"""Reads conversions from the SELECT of a [goals.NAME] section, a page at a time."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from geventpush.audience.columns import normal_name, plain_column
from geventpush.audience.goal_sql import GoalSql
from geventpush.errors import GeventpushError, InputError, UnreachableError
from geventpush.model.devices import Cell
from geventpush.model.timestamps import epoch_ms, read_moment
from geventpush.model.zones import zone_name
from geventpush.settings import Settings
from geventpush.sql.connecting import open_database
from geventpush.sql.database import Columns, Database
from geventpush.sql.text import escape_percent, placeholder, quote

MAX_ROWS = 20_000_000
_A_TIME = 'a time like "2027-01-08 09:00:00", or an epoch number'
_MYSQL_TIMESTAMP = 7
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
        self._name, self._database = name, database
        self._zone = None if zone is None else ZoneInfo(zone)
        self._sql, self._is_mixed = GoalSql(database, sql, app), False
        sample = self._sql.sample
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
        if not self._sql.has_since:
            warnings.append("The goal's SQL has no `:since`, so a report reads all of its rows.")
        if self._is_mixed and self._sql.has_groups:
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
        with _naming(self._name):
            self._is_mixed = self._sql.mixes_kinds(time)
        since_s = since_ms // 1000
        # Epoch seconds sort below every other kind of time, so they lose no row of a mixed column.
        usual = self._sql.since(since_s, self._zone or UTC, self._is_timestamp)
        source = self._sql.bound(since_s if self._is_mixed else usual)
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

    def _read_time(self, cell: Any) -> int | None:
        zone = self._zone or UTC
        if isinstance(cell, datetime):
            return epoch_ms(cell, zone)
        return read_moment(text, 0, zone) if _CLEAR_TIME.match(text := str(cell)) else None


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
