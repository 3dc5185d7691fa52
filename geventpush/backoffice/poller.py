"""Polls the back office's table, and keeps each row and its campaign in step.

Every daemon does this, without a lock. That is safe because a row is marked before its campaign is
queued, queuing twice is a no-op, and a row is written only if its state is still the one that was
read.
"""

import time
from collections.abc import Iterator
from contextlib import closing

from gevent.pool import Pool

from geventpush.backoffice.row_sync import RowSync
from geventpush.backoffice.table import CampaignTable
from geventpush.engine.guard import surviving
from geventpush.errors import GeventpushError, UnreachableError
from geventpush.logs import Outage
from geventpush.operations.check import Finding
from geventpush.operations.workspace import Workspace
from geventpush.settings import Settings
from geventpush.sql.connecting import open_database
from geventpush.store.link import Link

POLL_S = 0.5
_MOST_STARTING = 20
_RETRY_S = 5
_IDLE_ROWS_PER_S = 50
"""How many of the rows that only wait for their time are compared with Redis each second."""


def open_table(settings: Settings) -> CampaignTable | None:
    if (section := settings.backoffice) is None:
        return None
    database = open_database(settings, settings.choose_database(section.database))
    return CampaignTable(database, section.table, has_categories=bool(settings.raw("categories")))


def check_table(settings: Settings) -> Iterator[Finding]:
    if table := open_table(settings):
        with closing(table.database):
            table.check()
        yield Finding("backoffice", "ok", f"the table `{table.name}` can be read and updated")


class Poller:
    def __init__(self, link: Link, settings: Settings) -> None:
        self._workspace = Workspace(settings, link, "back office", "backoffice")
        self._table = open_table(settings)
        self._outage = Outage("backoffice")
        self._starting = Pool(_MOST_STARTING)
        self._busy_rows: set[object] = set()
        self._retry_at: dict[object, float] = {}
        self._polls = 0

    def poll(self) -> None:
        if self._table is None:
            return
        troubles: list[GeventpushError] = []
        watched = []
        try:
            watched = self._table.watched()
        except GeventpushError as error:
            troubles.append(error)
        self._polls += 1
        turns = 1 + int(len(watched) / _IDLE_ROWS_PER_S / POLL_S)
        self._retry_at = {row["id"]: self._retry_at.get(row["id"], 0) for row in watched}
        # Untried rows go first. Otherwise rows whose database is down would take every slot.
        for at, row in enumerate(sorted(watched, key=lambda row: self._retry_at[row["id"]])):
            with surviving("backoffice", row=str(row["id"])):
                try:
                    sync = RowSync(self._workspace, self._table, row)
                    is_skipped = sync.is_idle() and (at + self._polls) % turns
                    if not (is_skipped or sync.id in self._busy_rows):
                        self._start_or_follow(sync)
                except GeventpushError as error:
                    troubles.append(error)
        if troubles:
            self._outage.begin(troubles[0])
        else:
            self._outage.end()

    def close(self) -> None:
        self._starting.kill(timeout=1)
        if self._table:
            self._table.database.close()

    def _start_or_follow(self, sync: RowSync) -> None:
        if not sync.is_new():
            sync.follow()
        # A new row's query may be slow, and must not keep another row's pause waiting.
        elif not self._starting.full() and time.monotonic() >= self._retry_at[sync.id]:
            self._busy_rows.add(sync.id)
            self._starting.spawn(self._start, sync)

    def _start(self, sync: RowSync) -> None:
        try:
            with surviving("backoffice", row=str(sync.id)):
                try:
                    sync.start()
                except UnreachableError:
                    self._retry_at[sync.id] = time.monotonic() + _RETRY_S
        finally:
            self._busy_rows.discard(sync.id)
