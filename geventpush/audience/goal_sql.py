"""Binds a goal's SQL, with `:since` in the form that its time column compares rightly with."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

from geventpush.errors import InputError
from geventpush.sql.database import Database, QueryResult
from geventpush.sql.text import Expression, Subquery, as_subquery, parameter_names, placeholder

_SAMPLE_ROWS = 100
_LONG_AGO_DAY, _LONG_AGO_S = "2001-09-10", 1_000_080_000
"""The first day on which epoch seconds had ten digits, and so sort as text as they do today."""
_PER_SECOND = (1_000_000, 1000, 1)
_WESTMOST_S = 12 * 3600
_GROUPS = re.compile(r"\bGROUP\s+BY\b|\bDISTINCT\s+ON\b|\bOVER\s*\(", re.IGNORECASE)


class GoalSql:
    def __init__(self, database: Database, sql: str, app: str) -> None:
        """Try the SQL, and keep a few of its rows as `sample`."""
        self._database, self._sql, self._app = database, sql, app
        self._params = parameter_names(database.dialect, sql)
        for other in sorted(self._params - {"since", "app"}):
            raise InputError(f"The SQL uses `:{other}`, but a goal has only `:since` and `:app`.")
        self.has_since = "since" in self._params
        self.has_groups = bool(_GROUPS.search(sql))
        self._per_second, self.sample = self._find_unit()

    def bound(self, since: object) -> Subquery:
        given = {"since": since, "app": self._app}
        params = {name: given[name] for name in self._params}
        return as_subquery(self._database.dialect, self._sql, params)

    def since(self, since_s: int, zone: tzinfo, is_mysql_timestamp: bool) -> object:
        """The value of `:since` that lets through every row from that epoch second on."""
        if self._per_second:
            return since_s * self._per_second
        if not self.has_groups:
            # This day's midnight is early enough in any zone, and sorts before any ISO text of it.
            return f"{datetime.fromtimestamp(since_s - _WESTMOST_S, UTC):%Y-%m-%d}"
        # An earlier row would change its group, so here the time must be exact.
        if is_mysql_timestamp:
            return Expression(f"FROM_UNIXTIME({since_s})")
        local = datetime.fromtimestamp(since_s, zone)
        return str(local if self._database.dialect == "postgresql" else local.replace(tzinfo=None))

    def mixes_kinds(self, time: str) -> bool:
        """Whether the column `time` also has epoch numbers that the value of `since` would miss.

        Those are numbers beside SQLite's text, or seconds beside milliseconds. An index on the
        column answers at once.
        """
        dialect, usual = self._database.dialect, self._per_second
        if not self.has_since or usual == 1 or not (usual or dialect == "sqlite"):
            return False

        def gives_lower(unit: int | None) -> bool:
            source = self.bound(_long_ago(unit))
            is_lower = f"{time} < {placeholder(dialect)} AND {time} + 0 >= {_LONG_AGO_S}"
            sql = f"SELECT 1 FROM {source.text} WHERE {is_lower} LIMIT 1"
            return bool(self._database.execute(sql, (*source.values, _long_ago(usual))).rows)

        # If both forms give such rows, or the test is refused, the SQL converts its times.
        with suppress(InputError):
            return gives_lower(1) and not gives_lower(usual)
        return False

    def _find_unit(self) -> tuple[int | None, QueryResult]:
        """Find what the SQL compares `:since` with: a date (None), or so many ticks a second.

        SQLite and MySQL take any type without complaint. So a day long ago is tried in each form,
        from the one that sorts highest, until rows come. Return some of those rows too.
        """
        empty: list[tuple[int | None, QueryResult]] = []
        refusals = []
        for unit in (None, *_PER_SECOND) if self.has_since else (None,):
            source = self.bound(_long_ago(unit))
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


def _long_ago(per_second: int | None) -> int | str:
    return _LONG_AGO_S * per_second if per_second else _LONG_AGO_DAY
