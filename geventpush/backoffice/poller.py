"""Keeps the back office's rows and their campaigns in step. Every daemon does so, without a lock:

a row is marked before its campaign is queued, queuing twice is a no-op, and each write to a row
holds only if its state is still the one that was read.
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
_SLEEPERS_A_SECOND = 50
"""How many rows that only wait for their time are compared with Redis."""


def open_table(settings: Settings) -> CampaignTable | None:
    if (section := settings.backoffice) is None:
        return None
    return CampaignTable(
        open_database(settings, settings.choose_database(section.database)), section.table
    )


def check_table(settings: Settings) -> Iterator[Finding]:
    if table := open_table(settings):
        with closing(table.database):
            table.check()
        yield Finding("backoffice", "ok", f"the table `{table.name}` can be read and updated")


class Poller:
    def __init__(self, link: Link, settings: Settings) -> None:
        self._workspace = Workspace(settings, link)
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
        turns = 1 + int(len(watched) / _SLEEPERS_A_SECOND / POLL_S)
        self._retry_at = {row["id"]: self._retry_at.get(row["id"], 0) for row in watched}
        # Those not yet tried first, or rows whose database is down would take every slot.
        for at, row in enumerate(sorted(watched, key=lambda row: self._retry_at[row["id"]])):
            with surviving("backoffice", row=str(row["id"])):
                try:
                    entry = RowSync(self._workspace, self._table, row)
                    is_resting = entry.is_asleep() and (at + self._polls) % turns
                    if not (is_resting or entry.id in self._busy_rows):
                        self._look_at(entry)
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

    def _look_at(self, entry: RowSync) -> None:
        if not entry.is_new():
            entry.follow()
        # A new row's query may be slow, and must not keep another row's pause waiting.
        elif not self._starting.full() and time.monotonic() >= self._retry_at[entry.id]:
            self._busy_rows.add(entry.id)
            self._starting.spawn(self._start, entry)

    def _start(self, entry: RowSync) -> None:
        try:
            with surviving("backoffice", row=str(entry.id)):
                try:
                    entry.start()
                except UnreachableError:
                    self._retry_at[entry.id] = time.monotonic() + _RETRY_S
        finally:
            self._busy_rows.discard(entry.id)
