"""Asks audiences' queries again for rows that have waited, without tying up the pool."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec
from gevent.lock import BoundedSemaphore

from geventpush.audience.query import SqlAudience
from geventpush.errors import UnreachableError
from geventpush.logs import Outage
from geventpush.model.devices import Cell
from geventpush.model.run import Query
from geventpush.sql.database import Database

MOST_AT_ONCE = 4
"""A database that hangs holds this many greenlets. Other slices give up after `_TURN_WAIT_S`."""
_TURN_WAIT_S = 2
_QUERIES_KEPT = 64


class Rechecker:
    """The rechecks of one database."""

    def __init__(self, database: Database, outage: Outage) -> None:
        self._database = database
        self._outage = outage
        self._turns = BoundedSemaphore(MOST_AT_ONCE)
        self._open = lru_cache(_QUERIES_KEPT)(self._open_audience)

    def tokens_of(self, query: Query, ids: Sequence[Cell]) -> list[tuple[Cell, object]]:
        """Like `SqlAudience.tokens_of`. Raises UnreachableError or InputError, as a read does."""
        if not self._turns.acquire(timeout=_TURN_WAIT_S):
            raise UnreachableError(
                f"The database `{self._database.name}` is slow to answer. If it is up, put an index"
                " on the `id` column."
            )
        try:
            rows = self._open(msgspec.json.encode(query)).tokens_of(ids)
        except UnreachableError as error:
            self._outage.begin(error)
            raise
        finally:
            self._turns.release()
        self._outage.end()
        return rows

    def _open_audience(self, query: bytes) -> SqlAudience:
        # Any default platform will do, since only `id` and `token` are read.
        return SqlAudience(self._database, msgspec.json.decode(query, type=Query), "any")
