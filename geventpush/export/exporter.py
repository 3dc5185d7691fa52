"""The daemon's role that exports. It has connections of its own, so sending never waits for it.

One daemon at a time has an app's lease. That only saves work: tables.py keeps two daemons apart.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from geventpush.engine.app_loop import AppLoop
from geventpush.engine.runtime import App, Runtime
from geventpush.errors import ConflictError, GeventpushError, UnreachableError
from geventpush.export.batch import BATCH_ROWS, Batch, Cursor, Cursors
from geventpush.export.dead_tokens import add_dead_tokens
from geventpush.export.events import add_events
from geventpush.export.results import add_results
from geventpush.export.schema import DEAD_TOKENS, EVENTS, RESULTS
from geventpush.export.tables import STEP, Tables, words_of
from geventpush.logs import Outage, alert, log
from geventpush.model.features import EXPORT
from geventpush.store import export_erasures, exports, gate, runs
from geventpush.store.exports import Backlog
from geventpush.store.link import RedisFullError
from geventpush.store.shard import Shard

POLL_S = 0.5
_APPS_A_ROUND = 10
_RUNS_A_BATCH = 200
_RETRY_S = 1
_COMPARE_EVERY_S = 30
_RUNS_A_SECOND = 2000
_DEVICES_A_SECOND = 200_000
"""Finding new rows looks at every run, and finding an event's device reads its run's whole ledger.
A task that has caught up rests long enough to stay below these rates, or for `_LONGEST_REST_S`."""
_LONGEST_REST_S = 30
_AT_ONCE = -1.0


class Exporter:
    def __init__(self, runtime: Runtime) -> None:
        self._apps = AppLoop(runtime, "export", _APPS_A_ROUND)
        self._tables: Tables | None = None
        self._exports: dict[str, _AppExport] = {}
        self._outages: dict[str, Outage] = {}

    def use(self, tables: Tables | None) -> None:
        """Export to these tables from the next batch on, or with None to none."""
        stale, self._tables, self._exports = self._tables, tables, {}
        if stale:
            stale.close()

    def poll(self) -> None:
        """Export until every app has caught up. Each gets one batch of each table in a round."""
        behind: list[str] = []
        while self._tables and (behind := self._apps.run(self._take_turn, also=behind)):
            pass

    def _take_turn(self, app: App) -> str:
        """Return the app's name if it has more rows ready, or else nothing."""
        if not (tables := self._tables):
            return ""
        if not (export := self._exports.get(app.name)):
            outage = self._outages.setdefault(app.name, Outage("export", app=app.name))
            export = self._exports[app.name] = _AppExport(app.shard, tables, outage)
        return app.name if export.take_turn() else ""


class _AppExport:
    """One app's tasks. Each commits by itself, so a fault in one table holds up no other."""

    def __init__(self, shard: Shard, tables: Tables, outage: Outage) -> None:
        self._shard, self._tables, self._outage = shard, tables, outage
        self._due_at: dict[str, float] = defaultdict(float)
        self._tasks: dict[str, Callable[[], float]] = {
            "cursors": self._compare_cursors,
            "erasures": self._apply_erasures,
            RESULTS: partial(self._export_runs, RESULTS, add_results),
            EVENTS: partial(self._export_runs, EVENTS, add_events),
            DEAD_TOKENS: self._export_dead_tokens,
        }
        """Each returns how many seconds it should rest, or `_AT_ONCE` if it has more to do."""

    def take_turn(self) -> bool:
        """Run the tasks that are due, if this daemon has the lease. Return whether one has more."""
        if not exports.claim(self._shard, self._tables.section):
            if self._outage.is_down and not exports.troubles(self._shard):
                self._outage.end()
            return False
        has_more, outcomes = False, dict[str, str | None]()
        for name, task in self._tasks.items():
            if time.monotonic() < self._due_at[name]:
                continue
            try:
                rest_s, outcomes[name] = task(), None
            except GeventpushError as error:
                outcomes[name], self._due_at[name] = str(error), time.monotonic() + _RETRY_S
                if isinstance(error, UnreachableError):
                    break
            else:
                has_more |= rest_s == _AT_ONCE
                self._due_at[name] = time.monotonic() + rest_s
        troubles = exports.note_troubles(self._shard, outcomes)
        for name, why in troubles.items():  # Another daemon may have met it.
            self._due_at[name] = min(self._due_at[name], time.monotonic() + _RETRY_S)
            self._outage.begin(why)
        if not troubles:
            self._outage.end()
        return has_more

    def _compare_cursors(self) -> float:
        """Even while idle, notice missing or restored tables, and daemons that would not wait."""
        try:
            with suppress(RedisFullError):  # The export must go on, so that retention makes room.
                gate.require(self._shard, [EXPORT])
        except ConflictError as lack:
            reason = f"An older daemon may sweep rows before they are exported. {lack}"
            alert("export.at_risk", app=self._shard.app, reason=reason)
        self._read_cursors([])
        return _COMPARE_EVERY_S

    def _read_cursors(self, wanted: list[str]) -> Cursors:
        """Read them from the database, and correct Redis's copies if another has written there."""
        shard, tables = self._shard, self._tables
        cursors = tables.cursors(shard.app, wanted)
        step = cursors.get(STEP, Cursor()).mark
        if step != exports.step(shard):
            # The database may have been restored or replaced, so that it lacks exported rows.
            every = exports.backlogs(shard, runs.all_ids(shard), is_all=True)
            sources = {_source(t, run): (t, run) for run in every for t in (RESULTS, EVENTS)}
            stored = defaultdict(Cursor, tables.cursors(shard.app, [DEAD_TOKENS, *sources]))
            progress = [_progress(*source, stored[name]) for name, source in sources.items()]
            exports.note(shard, step, progress, stored[DEAD_TOKENS].next_item, only_lowers=True)
        return cursors

    def _apply_erasures(self) -> float:
        waiting = export_erasures.some(self._shard)
        for name, erasure in waiting.items():
            rows = self._tables.erase(self._shard.app, erasure)
            export_erasures.drop(self._shard, [name])
            log.info("export.erased", app=self._shard.app, rows=rows)
        return _AT_ONCE if waiting else 0

    def _export_runs(
        self, table: str, add: Callable[[Batch, str, Shard, Backlog, Cursor], Cursor]
    ) -> float:
        names = runs.all_ids(self._shard)
        found = exports.backlogs(self._shard, names)
        behind = [run for run in found if (run.has_results if table == RESULTS else run.events)]
        chosen = {_source(table, run): run for run in behind[:_RUNS_A_BATCH]}
        rest_s = len(names) / _RUNS_A_SECOND
        if not chosen:
            return rest_s
        old, batch = self._read_cursors(list(chosen)), Batch(table)
        for name, run in chosen.items():
            cursor = old.get(name, Cursor())
            batch.cursors[name] = add(batch, self._tables.dialect, self._shard, run, cursor)
            if len(batch) >= BATCH_ROWS:
                break
        if step := self._commit(old, batch):
            progress = [_progress(table, chosen[name], at) for name, at in batch.cursors.items()]
            exports.note(self._shard, step, progress)
        if len(batch) >= BATCH_ROWS or (len(batch) and len(behind) > len(chosen)):
            return _AT_ONCE
        if table == EVENTS:
            rest_s += sum(run.ended for run in chosen.values()) / _DEVICES_A_SECOND
        return min(rest_s, _LONGEST_REST_S)

    def _export_dead_tokens(self) -> float:
        if not exports.dead_tokens_behind(self._shard)[0]:
            return 0
        old, batch = self._read_cursors([DEAD_TOKENS]), Batch(DEAD_TOKENS)
        cursor = old.get(DEAD_TOKENS, Cursor())
        cursor = add_dead_tokens(batch, self._tables.dialect, self._shard, cursor)
        batch.cursors[DEAD_TOKENS] = cursor
        if step := self._commit(old, batch):
            exports.note(self._shard, step, [], cursor.next_item)
        return _AT_ONCE if cursor.mark else 0

    def _commit(self, old: Cursors, batch: Batch) -> str | None:
        """Return the app's step after the batch, or None if another write came first."""
        app, table = self._shard.app, self._tables.prefix + batch.table
        if STEP in old and all(old.get(name) == at for name, at in batch.cursors.items()):
            return old[STEP].mark
        if not (done := self._tables.commit(app, old, batch)):
            return None
        for refusals, effect in (
            (done.blanked, f"They are in `{table}` without their ids and other text."),
            (done.passed_over, "`export.on_dead` has passed over these tokens."),
        ):
            if refusals:
                reason = f"{effect} {words_of(refusals[0])}"
                log.error("export.refused", app=app, rows=len(refusals), reason=reason)
        return done.step


def _source(table: str, run: Backlog) -> str:
    """Name a run's cursor. Its time of creation tells it from an earlier run of the same name."""
    return f"{table} {run.name} {run.created_ms}"


def _progress(table: str, run: Backlog, cursor: Cursor) -> exports.Progress:
    if table == RESULTS:
        return exports.Progress(run.name, run.created_ms, cursor.next_item, cursor.row_count)
    return exports.Progress(run.name, run.created_ms, events=cursor.next_item)
