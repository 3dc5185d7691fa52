"""Defines the back office's table, and the few statements that read and write it."""

from collections.abc import Mapping
from typing import Any

from geventpush.errors import InputError
from geventpush.model.outcome import Outcome
from geventpush.sql.database import Database, QueryResult
from geventpush.sql.tables import Column, create_table, quote_table
from geventpush.sql.text import placeholder, quote

MAX_ROWS = 20_000
"""The most rows that one poll reads. It is above the limit on open campaigns."""

Row = dict[str, Any]

_INPUT_COLUMNS = (
    Column("id", "key"),
    Column("state", "state", "you set ready, paused or cancelled"),
    Column("campaign_id", "word", "default: backoffice-ID"),
    Column("app", "word", "optional with one app"),
    Column("segment", "word", "a [segments.NAME] of the settings"),
    Column("params", "text", 'JSON, like {"code": "DE"}'),
    Column("title", "text"),
    Column("body", "text"),
    Column("message", "text", "JSON: any other keys of [message]"),
    Column("send_at", "time", "a wall-clock time in timezone; empty for now"),
    Column("cron", "word"),
    Column("timezone", "word", "like Asia/Shanghai"),
    Column("local_time", "flag", "in each device's own zone"),
    Column("grace", "word"),
    Column("rate", "word", "like 2000/s"),
    Column("expires_after", "word"),
    Column("canary", "count"),
    Column("on_doubt", "word"),
    Column("category", "word", "a [categories.NAME] of the settings"),
    Column("recheck_after", "word", "like 1m, or never"),
    Column("push_experiment", "text", 'JSON, like {"control": "10%"}'),
)
_OUTPUT_COLUMNS = (
    Column("error", "text", "geventpush writes this and all below"),
    Column("reason", "text", "why it is paused, held or waiting"),
    Column("run", "word"),
    *(Column(name, "count") for name in ("total", "pending", *Outcome)),
    Column("next_run", "word", "UTC"),
    Column("synced_state", "word", "the last two are its own bookkeeping"),
    Column("taken", "text"),
)
_COLUMNS = (*_INPUT_COLUMNS, *_OUTPUT_COLUMNS)
_OPTIONAL = ("category", "recheck_after", "push_experiment")
"""A table made by version 0.2 lacks these columns. They are then read as empty."""
STAFF_COLUMNS = [column.name for column in _INPUT_COLUMNS if column.name not in ("id", "state")]


def schema(dialect: str, table: str) -> str:
    return create_table(dialect, table, _COLUMNS)


class CampaignTable:
    """Reads and writes the table by column name, so staff may add columns of their own."""

    def __init__(self, database: Database, name: str, *, has_categories: bool = True) -> None:
        """If the settings have no categories, a column `category` is taken for the staff's own."""
        self._wanted = {each for each in _OPTIONAL if has_categories or each != "category"}
        self.database = database
        self.name = name
        self._dialect = database.dialect
        self._slot = placeholder(database.dialect)
        self._quoted = quote_table(database.dialect, name)

    def watched(self) -> list[Row]:
        """Return the rows that are ready, or whose campaign has not ended."""
        condition = f"LOWER(TRIM(state)) = {self._slot} OR synced_state IS NOT NULL"
        return self._select(condition, "ready")

    def is_unchanged(self, row: Row) -> bool:
        now = self._select(f"id = {self._slot}", row["id"])
        return bool(now) and all(now[0][name] == row[name] for name in STAFF_COLUMNS)

    def _select(self, condition: str, value: object) -> list[Row]:
        # Without the `t.`, SQLite would take a missing column for a string.
        cells = {each.name: f"t.{quote(self._dialect, each.name)}" for each in _COLUMNS}
        # Ask each time, or a row could go out without the category of a column that is new.
        names = self._execute(f"SELECT * FROM {self._quoted} LIMIT {self._slot}", [0]).names
        present = self._wanted.intersection(map(str.lower, names))
        cells |= {name: "NULL" for name in _OPTIONAL if name not in present}
        if self._dialect == "postgresql":
            # psycopg would fail the whole SELECT if one row had a year over 9999.
            cells["send_at"] = "CAST(t.send_at AS TEXT)"
        select = (
            f"SELECT {', '.join(cells.values())} FROM {self._quoted} t"
            f" WHERE {condition} ORDER BY id LIMIT {MAX_ROWS}"
        )
        return [dict(zip(cells, row, strict=True)) for row in self._execute(select, [value]).rows]

    def update(self, row: Row, changes: Mapping[str, object]) -> bool:
        """Write the changes to the table and to `row`.

        Return False, and write nothing, if staff or another daemon have changed its state since
        `row` was read.
        """
        slot = self._slot
        assignments = ", ".join(f"{quote(self._dialect, name)} = {slot}" for name in changes)
        condition = f"id = {slot} AND state = {slot} AND COALESCE(synced_state, '') = {slot}"
        values = [*changes.values(), row["id"], row["state"], row["synced_state"] or ""]
        if "taken" in changes:  # Staff may have put `state` back since another daemon's write.
            condition += f" AND COALESCE(taken, '') = {slot}"
            values.append(row["taken"] or "")
        statement = f"UPDATE {self._quoted} SET {assignments} WHERE {condition}"
        if not self._execute(statement, values, may_write=True).matched:
            return False
        row.update(changes)
        return True

    def check(self) -> None:
        self.watched()
        statement = f"UPDATE {self._quoted} SET state = state, taken = taken WHERE 0 = {self._slot}"
        self._execute(statement, [1], may_write=True)

    def _execute(self, sql: str, values: list[object], *, may_write: bool = False) -> QueryResult:
        try:
            return self.database.execute(sql, values, may_write=may_write)
        except InputError as error:
            words = str(error).removesuffix(" Mend the SQL.")
            raise InputError(
                f"Cannot use the back office's table `{self.name}`. {words} Create it as"
                " `geventpush backoffice schema` shows, and grant SELECT and UPDATE on it."
            ) from None
