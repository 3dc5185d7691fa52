"""Stores the urgent pushes of simultaneous requests in one call to Redis, their main cost."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import cast

import gevent
from gevent.event import AsyncResult
from gevent.lock import Semaphore

from geventpush.logs import Outage
from geventpush.model.gorush import GorushReport
from geventpush.store import pushes
from geventpush.store.link import RedisFullError
from geventpush.store.shard import Shard

_BATCH_BYTES = 2**20


@dataclass(slots=True)
class _Batch:
    entries: list[bytes] = field(default_factory=list)
    size: int = 0
    devices: int = 0
    report: GorushReport = field(default_factory=GorushReport)
    backlog: "AsyncResult[int]" = field(default_factory=AsyncResult)


class PushBatcher:
    def __init__(self, after_wait: Callable[[], None]) -> None:
        self._after_wait = after_wait
        self._open: dict[str, _Batch] = {}
        self._storing: dict[str, Semaphore] = defaultdict(Semaphore)
        self._redis_full = Outage("redis_memory")

    def add(
        self,
        shard: Shard,
        entries: Sequence[bytes],
        devices: int,
        max_backlog: int,
        report: GorushReport | None = None,
    ) -> int:
        """Like `pushes.add`: store the entries, and return the backlog.

        The deadlines of that call bound the wait.
        """
        batch = self._open.get(shard.app)
        if batch is None:
            batch = self._open[shard.app] = _Batch()
            gevent.spawn(self._store, shard, batch, max_backlog)
        batch.entries += entries
        batch.size += sum(map(len, entries))
        batch.devices += devices
        if report:
            batch.report.tally.update(report.tally)
            batch.report.feedback += report.feedback
        if batch.size > _BATCH_BYTES or batch.report.feedback:
            del self._open[shard.app]
        batch.backlog.wait()
        self._after_wait()
        return cast("int", batch.backlog.get())

    def _store(self, shard: Shard, batch: _Batch, max_backlog: int) -> None:
        lock = self._storing[shard.app]
        # Wait for the app's previous batch, only so that more requests can join this one.
        has_lock = lock.acquire(timeout=1)
        try:
            if self._open.get(shard.app) is batch:
                del self._open[shard.app]
            backlog = pushes.add(
                shard, batch.entries, batch.devices, max_backlog=max_backlog, report=batch.report
            )
            self._redis_full.end()
            batch.backlog.set(backlog)
        except Exception as error:  # noqa: BLE001 (each request raises it)
            batch.backlog.set_exception(error)
            if isinstance(error, RedisFullError):
                self._redis_full.begin(error)
        finally:
            if has_lock:
                lock.release()
