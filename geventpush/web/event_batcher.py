"""Stores the events of simultaneous requests to /e in one call to Redis, within limits."""

import time
from dataclasses import dataclass, field

import gevent
from gevent.event import Event
from gevent.pool import Group

from geventpush.engine.guard import PAUSE_AFTER_ERROR_S, surviving
from geventpush.errors import UnreachableError
from geventpush.logs import alert
from geventpush.operations.events import Recorder, Verified
from geventpush.store.link import Link
from geventpush.store.shard import Shard

MAX_WAITING = 50_000
"""How many events may wait in memory while Redis is away."""
_MOST_RECENT = 10_000
_WAIT_S = 1


@dataclass(slots=True)
class _Batch:
    events: list[Verified] = field(default_factory=list)
    stored: Event = field(default_factory=Event)


class EventBatcher:
    def __init__(self, link: Link, recorder: Recorder) -> None:
        self._link, self._recorder = link, recorder
        self._open: dict[str, _Batch] = {}
        self._storing_since: dict[str, float] = {}
        """The apps that have a greenlet storing their batches, and when it began the latest."""
        self._greenlets = Group()
        self._waiting = 0
        self._recent: set[tuple[str, bytes, bytes, str]] = set()
        """The latest events, so that replaying one uses up neither the rate nor Redis."""
        self._next_at = 0.0

    def add(self, verified: Verified, max_rate: float) -> None:
        """Queue the event, and wait until it is stored, unless Redis has been slow for a second."""
        app, now = verified.app, time.monotonic()
        identity = app, verified.run, verified.event.device, verified.event.kind
        if identity in self._recent:
            self._recorder.ignored["repeated"] += 1
        elif self._waiting >= MAX_WAITING:
            self._drop(app, f"{MAX_WAITING:,} events already wait for Redis.")
        elif self._next_at > now:
            self._drop(app, "They come faster than `tracking.max_rate`.")
        else:
            # Up to a second's worth may come at once.
            self._next_at = max(self._next_at, now - 1) + 1 / max_rate
            if len(self._recent) >= _MOST_RECENT:
                self._recent.clear()
            self._recent.add(identity)
            self._queue(verified).stored.wait(max(self._storing_since[app] + _WAIT_S - now, 0))

    def stop(self, timeout: float) -> None:
        self._greenlets.join(timeout)
        self._greenlets.kill(timeout=1)

    def _drop(self, app: str, reason: str) -> None:
        self._recorder.ignored["dropped"] += 1
        alert("events.dropped", app=app, reason=reason)

    def _queue(self, verified: Verified) -> _Batch:
        if (app := verified.app) not in self._storing_since:
            self._storing_since[app] = time.monotonic()
            self._greenlets.spawn(self._store_all, Shard(self._link, app))
        batch = self._open.get(app) or self._open.setdefault(app, _Batch())
        batch.events.append(verified)
        self._waiting += 1
        return batch

    def _store_all(self, shard: Shard) -> None:
        while batch := self._open.pop(shard.app, None):
            self._storing_since[shard.app] = time.monotonic()
            with surviving("events", app=shard.app):
                self._store(shard, batch)
            self._waiting -= len(batch.events)
            batch.stored.set()
        del self._storing_since[shard.app]

    def _store(self, shard: Shard, batch: _Batch) -> None:
        """Try until Redis takes the batch. The daemon's other calls log the outage."""
        while True:
            try:
                self._recorder.record(shard, batch.events)
                return
            except UnreachableError:
                gevent.sleep(PAUSE_AFTER_ERROR_S)
