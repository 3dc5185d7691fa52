"""Waits for a free greenlet, picks a lane and claims a slice. All fairness lives here.

Urgent pushes go first, but one provider's take half the pool at most. Campaigns take turns, and
always leave one greenlet for urgent pushes. A sixteenth more is kept for providers that have
nothing in flight, so that a slow one cannot take it all.
"""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import gevent
from gevent.event import Event
from gevent.pool import Group, Pool

from geventpush.engine.guard import at_most, surviving, unless_down
from geventpush.engine.heartbeat import Heartbeat, Permit
from geventpush.engine.runtime import App, Runtime
from geventpush.engine.sender import send_and_settle
from geventpush.model.urgent import URGENT_RUN
from geventpush.store import lanes
from geventpush.store.lanes import RUN_ALONE_AFTER_CRASHES, Claim, Lane, MustRunAloneError
from geventpush.store.shard import new_token

POLL_S = 0.025
_DUE_LASTS_S = 0.05
"""While slices keep starting, how long to go by one look at the lanes."""
_MOST_SLICES_TOGETHER = 50


@dataclass(frozen=True, slots=True)
class _Share:
    """Whose greenlets are counted together."""

    app: str
    provider: str
    is_urgent: bool

    @classmethod
    def of(cls, app: App, lane: Lane) -> "_Share":
        return cls(app.name, lane.provider, lane.run == URGENT_RUN)


class Dispatcher:
    def __init__(self, runtime: Runtime, heartbeat: Heartbeat, pool: Pool) -> None:
        self.pool = pool
        self._runtime = runtime
        self._heartbeat = heartbeat
        self._size = pool.size or 1
        self._in_flight: Counter[_Share] = Counter()
        self._served_at: dict[tuple[str, Lane], float] = {}
        self._due: list[tuple[App, Lane]] = []
        self._due_until = 0.0
        self._woken = Event()
        self._is_stopping = False
        self._loop: gevent.Greenlet[..., None] | None = None

    def start(self) -> None:
        self._loop = gevent.spawn(self._dispatch)

    def wake(self) -> None:
        """There is new work."""
        self._due_until = 0
        self._woken.set()

    def stop(self, timeout: float) -> int:
        """Claim no more, and let the slices in flight settle. Returns how many could not."""
        self._is_stopping = True
        self._heartbeat.stop_sending()
        self.wake()
        with at_most(timeout):
            if self._loop is not None:
                self._loop.join()  # never killed in mid-claim, which would strand a lease
            self.pool.join()
        unsettled = len(self.pool)
        if self._loop is not None:
            self._loop.kill(timeout=1)
        self.pool.kill(timeout=1)
        return unsettled

    def _dispatch(self) -> None:
        while not self._is_stopping:
            self._woken.clear()
            with surviving("dispatch"):
                if self.pool.full() or not self._start_slice():
                    self._due_until = 0
                    self._woken.wait(POLL_S)

    def _find_due(self) -> None:
        self._due_until = time.monotonic() + _DUE_LASTS_S
        self._due = [
            (app, lane)
            for app in list(self._runtime.apps.values())
            for lane in unless_down(app.shard, partial(lanes.due, app.shard)) or ()
        ]
        self._served_at = {
            (app.name, lane): self._served_at.get((app.name, lane), 0) for app, lane in self._due
        }

    def _turn(self, candidate: tuple[App, Lane]) -> tuple[bool, int, float]:
        app, lane = candidate
        share = _Share.of(app, lane)
        return not share.is_urgent, self._in_flight[share], self._served_at[app.name, lane]

    def _start_slice(self) -> bool:
        if time.monotonic() > self._due_until:
            self._find_due()
        for app, lane in sorted(self._due, key=self._turn):
            if self._has_room_for(_Share.of(app, lane)):
                if unless_down(app.shard, partial(self._start_alone_if_need_be, app, lane)):
                    return True
                self._due.remove((app, lane))
        return False

    def _start_alone_if_need_be(self, app: App, lane: Lane) -> bool:
        try:
            return self._start(app, lane)
        except MustRunAloneError:
            self._wait_until_idle()
            return self._start(app, lane)

    def _has_room_for(self, share: _Share) -> bool:
        if share.is_urgent:
            return self._in_flight[share] < max(1, self._size // 2)
        campaigns = sum(count for other, count in self._in_flight.items() if not other.is_urgent)
        kept = 1 + max(1, self._size // 16) if self._in_flight[share] else 1
        return not campaigns or campaigns < self._size - kept

    def _start(self, app: App, lane: Lane) -> bool:
        if not (held := self._claim(app, lane, is_idle=not len(self.pool))):
            return False
        share, lease = _Share.of(app, lane), held[0].lease
        runs_alone = lease.crashes >= RUN_ALONE_AFTER_CRASHES and not lease.drain
        self._served_at[app.name, lane] = time.monotonic()
        self._in_flight[share] += 1

        def work() -> None:
            try:
                if share.is_urgent and not runs_alone:
                    self._send_with_others(app, lane, *held)
                else:
                    self._send(app, *held)
            finally:
                self._in_flight[share] -= 1

        self.pool.spawn(work).rawlink(lambda _: self._woken.set())
        if runs_alone:
            self._wait_until_idle()  # if the daemon dies again, this slice alone is to blame
        return True

    def _claim(
        self, app: App, lane: Lane, *, is_idle: bool, most: int | None = None
    ) -> tuple[Claim, Permit] | None:
        if self._is_stopping:
            return None
        provider = app.providers.get(lane.provider)
        asked_at = time.monotonic()
        claim = lanes.claim(
            app.shard,
            lane,
            new_token(),
            lease_ms=self._runtime.sender.lease.ms,
            rate=provider.rate.limit if provider else None,
            ramp_ms=provider.ramp.ms if provider else 0,
            probe_size=provider.probe_size if provider else 1,
            is_idle=is_idle,
            most=most,
        )
        return (claim, self._heartbeat.hold(app, claim.lease, asked_at)) if claim else None

    def _send(self, app: App, claim: Claim, permit: Permit) -> None:
        try:
            with surviving(
                "send", app=app.name, run=claim.lease.run, provider=claim.lease.provider
            ):
                send_and_settle(app, claim, permit, self._runtime.sender)
        finally:
            self._heartbeat.let_go(permit)

    def _send_with_others(self, app: App, lane: Lane, claim: Claim, permit: Permit) -> None:
        """Urgent jobs are often tiny, so a worker takes up to a batch's worth of them."""
        together, room = Group(), self._runtime.sender.batch_size - claim.lease.count
        together.spawn(self._send, app, claim, permit)
        try:
            with surviving("dispatch"), suppress(MustRunAloneError):
                for _ in range(_MOST_SLICES_TOGETHER - 1):
                    if room <= 0 or not (held := self._claim(app, lane, is_idle=False, most=room)):
                        break
                    together.spawn(self._send, app, *held)
                    room -= held[0].lease.count
            together.join()
        finally:
            together.kill(timeout=1)

    def _wait_until_idle(self) -> None:
        """Bounded, since every slice ends within its requests' deadlines."""
        self.pool.join()
