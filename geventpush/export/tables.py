"""Reads and writes the export's tables.

Among the cursors, each app has a row whose mark is its *step*: a random value that every write
replaces. A batch commits only if the step is still the one that was read before its rows were. So
of two daemons with the same rows one fails, and so does one that read rows before their erasure.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple

from geventpush.errors import InputError
from geventpush.export.batch import Batch, Cursor, Cursors, label
from geventpush.export.dead_tokens import OnDead
from geventpush.export.schema import COLUMNS, CURSORS, DEAD_TOKENS, EVENTS, RESULTS
from geventpush.model.devices import Cell
from geventpush.model.run import campaign_of
from geventpush.model.urgent import URGENT_RUN
from geventpush.settings import Settings
from geventpush.settings.sections import ExportSettings
from geventpush.sql.connecting import open_database
from geventpush.sql.tables import quote_table
from geventpush.sql.text import placeholder, quote
from geventpush.sql.transaction import Rows, Transaction, ValueRefusedError, part_of
from geventpush.store.export_erasures import Erasure
from geventpush.store.shard import new_token

STEP = "step"
"""The source of the row that has the app's step."""
_ADVICE = " Mend the SQL."
"""How `Database.refusal` ends its message."""
_LIST_LENGTH = 500
_CURSOR_COLUMNS = [column.name for column in COLUMNS[CURSORS]]
_OUTSIDE_TEXT = ("id", "user_id", "platform", "reason", "variant", "token", "stored_token")
"""The columns whose text comes from an audience, a campaign or a provider."""


class Committed(NamedTuple):
    step: str
    blanked: list[ValueRefusedError]
    """An error for each row that its table took only without its outside text."""
    passed_over: list[ValueRefusedError]
    """An error for each token whose values `on_dead` refused."""


class _OvertakenError(Exception):
    """Another write has replaced the step, so this transaction must be rolled back."""


class Tables:
    """Each method raises InputError if the tables or `on_dead` must be mended."""

    def __init__(self, settings: Settings, section: ExportSettings) -> None:
        self.database = open_database(settings, settings.choose_database(section.database))
        self.dialect, self.prefix = self.database.dialect, section.table_prefix
        self.section = section
        self._slot = placeholder(self.dialect)

    def close(self) -> None:
        self.database.close()

    def cursors(self, app: str, sources: Sequence[str]) -> dict[str, Cursor]:
        """Return the step, which is read first, and the cursors of those sources that have one."""
        names, found = [STEP, *sources], dict[str, Cursor]()
        with self._using(CURSORS) as table:
            for start in range(0, len(names), _LIST_LENGTH):
                some = names[start : start + _LIST_LENGTH]
                select = (
                    f"SELECT source, {', '.join(Cursor._fields)} FROM {table}"
                    f" WHERE app = {self._slot} AND source IN {self._list(some)}"
                )
                rows = self.database.execute(select, [app, *some]).rows
                found |= {source: Cursor(*cells) for source, *cells in rows}
        return found

    def commit(self, app: str, old: Cursors, batch: Batch) -> Committed | None:
        """Write the rows and their cursors together. None if the step is no longer `old`'s."""
        step = new_token()
        # PostgreSQL never hangs up on a daemon that freezes in a COPY, so the step is locked after
        # it. In MySQL that order could deadlock with an erasure, which waits for uncommitted rows.
        locks_first = self.dialect != "postgresql"
        try:
            with self._using(batch.table), self.database.transaction() as transaction:
                if locks_first:
                    self._take_step(transaction, app, step, old)
                blanked = self._insert(transaction, batch)
                if not locks_first:
                    self._take_step(transaction, app, step, old)
                passed_over = self._run_on_dead(transaction, app, batch)
                self._write_cursors(transaction, app, old, batch.cursors)
        except _OvertakenError:
            return None
        return Committed(step, blanked, passed_over)

    def erase(self, app: str, erasure: Erasure) -> int:
        """Blank the user's results and events, and delete their dead tokens. Return how many."""
        slot, step, count = self._slot, new_token(), 0
        blank = "UPDATE {} SET id = NULL, user_id = NULL"
        with self._using(RESULTS), self.database.transaction() as transaction:
            # This waits for a batch that is being written, and fails any that was read earlier.
            if not self._replace_step(transaction, app, step, None):
                self._create_step(transaction, app, new_token())
                self._replace_step(transaction, app, step, None)
            for name in (RESULTS, EVENTS, DEAD_TOKENS):
                action = "DELETE FROM {}" if name == DEAD_TOKENS else blank
                with self._using(name) as table:
                    for condition, values in self._rows_of(erasure, name):
                        statement = f"{action.format(table)} WHERE app = {slot} AND {condition}"
                        count += transaction.execute(statement, [app, *values])
        return count

    def check(self, name: str) -> None:
        """Try the table's columns, and the rights to it, with statements that match no row."""
        names = [quote(self.dialect, column.name) for column in COLUMNS[name]]
        with self._using(name) as table:
            nulls = ", ".join(["NULL"] * len(names))
            none = f"FROM {table} WHERE 0 = 1"
            change = f"UPDATE {table} SET app = app WHERE 0 = 1"
            for statement in (
                f"INSERT INTO {table} ({', '.join(names)}) SELECT {nulls} {none}",
                f"DELETE {none}" if name == DEAD_TOKENS else change,
            ):
                self.database.execute(statement, (), may_write=True)

    def has_wal(self) -> bool:
        """Whether an SQLite file is in WAL mode, in which readers never wait for a writer."""
        return bool(self.database.execute("PRAGMA journal_mode", ()).rows[0][0] == "wal")

    def check_on_dead(self, app: str) -> OnDead | None:
        """Have the database plan `on_dead`, where it can, without running it."""
        if (on_dead := self._on_dead()) and on_dead.can_be_explained:
            # A value of the sample may not suit its column, which is no fault of the statement.
            with _blaming_on_dead(), suppress(ValueRefusedError):
                self.database.execute(f"EXPLAIN {on_dead.sql}", on_dead.values(app), may_write=True)
        return on_dead

    def _rows_of(self, erasure: Erasure, table: str) -> Iterator[tuple[str, list[Cell]]]:
        """Yield the conditions that find the user's rows in that table, each with its values."""
        slot = self._slot
        for user_id in erasure.user_ids:
            yield f"user_id = {slot}", [label(user_id)]
        by_id = f"user_id IS NULL AND run = {slot} AND id = {slot}"
        for run, row in erasure.rows:
            if table != DEAD_TOKENS:  # The index has the campaign, and not the run.
                yield f"{by_id} AND campaign = {slot}", [run, label(row), campaign_of(run)]
            elif run != URGENT_RUN:  # Other people's dead tokens may have the same push's id.
                yield by_id, [run, label(row)]
        for token in erasure.tokens if table == DEAD_TOKENS else ():
            yield f"user_id IS NULL AND token = {slot}", [token]

    def _on_dead(self) -> OnDead | None:
        return OnDead(self.dialect, self.section.on_dead) if self.section.on_dead else None

    def _take_step(self, transaction: Transaction, app: str, step: str, old: Cursors) -> None:
        if STEP in old:
            is_first = self._replace_step(transaction, app, step, old[STEP].mark)
        else:
            is_first = self._create_step(transaction, app, step)
        if not is_first:
            raise _OvertakenError

    def _replace_step(self, transaction: Transaction, app: str, new: str, old: str | None) -> bool:
        """Replace the step if it is `old`, or with None whatever it is. This locks its row."""
        slot = self._slot
        where = f"app = {slot} AND source = {slot} AND mark = COALESCE({slot}, mark)"
        with self._using(CURSORS) as table:
            update = f"UPDATE {table} SET mark = {slot} WHERE {where}"
            return bool(transaction.execute(update, [new, app, STEP, old]))

    def _create_step(self, transaction: Transaction, app: str, step: str) -> bool:
        row = [app, STEP, *Cursor(mark=step)]
        with self._using(CURSORS) as table:
            target = f"INTO {table} {self._cursor_values()}"
            if self.dialect == "mysql":
                return bool(transaction.execute(f"INSERT IGNORE {target}", row))
            return bool(transaction.execute(f"INSERT {target} ON CONFLICT DO NOTHING", row))

    def _write_cursors(
        self, transaction: Transaction, app: str, old: Cursors, new: Cursors
    ) -> None:
        fields = ", ".join(f"{name} = {self._slot}" for name in Cursor._fields)
        where = f"app = {self._slot} AND source = {self._slot}"
        moved = [(*cursor, app, name) for name, cursor in new.items() if name in old]
        added = [(app, name, *cursor) for name, cursor in new.items() if name not in old]
        with self._using(CURSORS) as table:
            transaction.execute_many(f"UPDATE {table} SET {fields} WHERE {where}", moved)
            transaction.execute_many(f"INSERT INTO {table} {self._cursor_values()}", added)

    def _insert(self, transaction: Transaction, batch: Batch) -> list[ValueRefusedError]:
        """Add the rows. If one is refused even without its outside text, the table is at fault."""
        table, refusals = self.prefix + batch.table, []

        def insert(part: slice) -> None:
            transaction.insert(table, part_of(batch.rows, part))

        for at, refusal in transaction.write_around_refusals(range(len(batch)), insert):
            row: Rows = part_of(batch.rows, slice(at, at + 1))
            transaction.insert(table, {k: [None] if k in _OUTSIDE_TEXT else row[k] for k in row})
            refusals.append(refusal)
        return refusals

    def _run_on_dead(
        self, transaction: Transaction, app: str, batch: Batch
    ) -> list[ValueRefusedError]:
        if not (batch.dead and (on_dead := self._on_dead())):
            return []
        rows = [on_dead.values(app, dead) for dead in batch.dead if on_dead.applies_to(dead)]
        with _blaming_on_dead():
            refused = transaction.write_around_refusals(
                range(len(rows)), lambda part: transaction.execute_many(on_dead.sql, rows[part])
            )
            return [refusal for _, refusal in refused]

    def _cursor_values(self) -> str:
        return f"({', '.join(_CURSOR_COLUMNS)}) VALUES {self._list(_CURSOR_COLUMNS)}"

    def _list(self, values: Sequence[object]) -> str:
        return f"({', '.join([self._slot] * len(values))})"

    @contextmanager
    def _using(self, name: str) -> Iterator[str]:
        """Yield the table's quoted name, and blame the table for what the database refuses."""
        with _blaming(
            f"Cannot use the export's table `{self.prefix}{name}`.",
            "Create it as `geventpush export schema` shows, and grant SELECT, INSERT, UPDATE and"
            " DELETE on it.",
        ):
            yield quote_table(self.dialect, self.prefix + name)


def open_tables(settings: Settings) -> Tables | None:
    """Return the tables, which connect on first use, or None if the settings have no [export]."""
    return Tables(settings, settings.export) if settings.export else None


def words_of(refusal: InputError) -> str:
    """The database's own words, with each long one shortened, since it may be a token."""
    return re.sub(r"([^\s'\"]{8})[^\s'\"]{50,}", r"\1...", str(refusal).removesuffix(_ADVICE))


def _blaming_on_dead() -> AbstractContextManager[None]:
    return _blaming("Cannot run `export.on_dead`.", "Mend it in the settings, then send SIGHUP.")


@contextmanager
def _blaming(fault: str, remedy: str) -> Iterator[None]:
    """Reword a refusal from the block, unless an inner block has done so."""
    try:
        yield
    except InputError as error:
        if not str(error).endswith(_ADVICE):
            raise
        raise InputError(f"{fault} {words_of(error)} {remedy}") from None
