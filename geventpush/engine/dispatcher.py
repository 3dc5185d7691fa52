"""Waits for a free greenlet, picks the lane whose turn it is, and claims a slice of it."""

import time
from contextlib import suppress
from functools import partial

import gevent
from gevent.event import Event
from gevent.pool import Group, Pool

from geventpush.engine.app_loop import AppLoop
from geventpush.engine.fairness import Fairness
from geventpush.engine.guard import at_most, surviving
from geventpush.engine.heartbeat import Heartbeat, Permit
from geventpush.engine.quarantine import Quarantine
from geventpush.engine.runtime import App, Runtime
from geventpush.engine.sender import send_and_settle
from geventpush.store import lanes
from geventpush.store.lanes import RUN_ALONE_AFTER_CRASHES, Claim, Lane, MustRunAloneError
from geventpush.store.shard import new_token

POLL_S = 0.025
_DUE_LASTS_S = 0.05
"""How long one reading of the due lanes is reused while slices keep starting."""
_MOST_SLICES_TOGETHER = 50
_APPS_A_ROUND = 2


class Dispatcher:
    def __init__(self, runtime: Runtime, heartbeat: Heartbeat, pool: Pool) -> None:
        self.pool = pool
        self._runtime = runtime
        self._heartbeat = heartbeat
        self._apps = AppLoop(runtime, "dispatch", _APPS_A_ROUND, work_keys=["lanes"])
        self._fairness = Fairness(pool.size or 1)
        self._quarantine = Quarantine()
        self._due: list[tuple[App, Lane]] = []
        self._due_until = 0.0
        self._woken = Event()
        self._is_stopping = False
        self._loop: gevent.Greenlet[..., None] | None = None

    def start(self) -> None:
        self._loop = gevent.spawn(self._dispatch)

    def wake(self) -> None:
        """Look for due lanes at once, because there is new work."""
        self._due_until = 0
        self._woken.set()

    def stop(self, timeout: float) -> int:
        """Claim no more, and let the slices in flight settle. Return how many could not."""
        self._is_stopping = True
        self._heartbeat.stop_sending()
        self.wake()
        with at_most(timeout):
            if self._loop is not None:
                self._loop.join()  # Killing it in mid-claim would strand a lease.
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

    def _due_lanes(self, app: App) -> list[tuple[App, Lane]]:
        """Return the due lanes, less those of a provider that only other daemons have."""
        due = lanes.due(app.shard)
        if due:
            self._runtime.note_work(app)
        if lacking := {lane.provider for lane in due} - app.providers.keys():
            lacking &= self._runtime.providers_elsewhere(app)
        return [(app, lane) for lane in due if lane.provider not in lacking]

    def _start_slice(self) -> bool:
        if time.monotonic() > self._due_until:
            self._due_until = time.monotonic() + _DUE_LASTS_S
            self._due = [each for found in self._apps.run(self._due_lanes) for each in found]
        fairness = self._fairness
        for app, lane in sorted(self._due, key=lambda due: fairness.rank(due[0].name, due[1])):
            is_admitted = self._quarantine.admits_campaigns(fairness.campaign_slices)
            if (lane.is_urgent or is_admitted) and fairness.has_room_for(app.name, lane):
                if self._apps.attempt(app, partial(self._start, app, lane)):
                    return True
                self._due.remove((app, lane))
        return False

    def _start(self, app: App, lane: Lane) -> bool:
        quarantine, patience_s = self._quarantine, self._runtime.sender.request_timeout
        is_idle = quarantine.admits_suspect(
            self._fairness.campaign_slices, is_urgent=lane.is_urgent
        )
        try:
            if not (leased := self._claim(app, lane, is_idle=is_idle)):
                return False
        except MustRunAloneError:
            if not lane.is_urgent:
                quarantine.make_way(patience_s)
            return False
        lease, provider = leased[0].lease, app.providers.get(lane.provider)
        is_suspect = lease.crashes >= RUN_ALONE_AFTER_CRASHES and lease.may_request
        quarantine.begin(patience_s, is_suspect=is_suspect, is_urgent=lane.is_urgent)
        rate = provider.rate.limit if provider else None
        self._fairness.begin(app.name, lane, lease.count if lease.may_request else 0, rate)

        def work() -> None:
            try:
                if lane.is_urgent and not is_suspect:
                    self._send_with_others(app, lane, *leased)
                else:
                    self._send(app, *leased)
            finally:
                self._fairness.end(app.name, lane)
                if is_suspect:
                    quarantine.end()

        self.pool.spawn(work).rawlink(lambda _: self._woken.set())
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
        return (claim, self._heartbeat.issue_permit(app, claim.lease, asked_at)) if claim else None

    def _send(self, app: App, claim: Claim, permit: Permit) -> None:
        try:
            with surviving(
                "send", app=app.name, run=claim.lease.run, provider=claim.lease.provider
            ):
                send_and_settle(app, claim, permit, self._runtime.sender)
        finally:
            self._heartbeat.return_permit(permit)

    def _send_with_others(self, app: App, lane: Lane, claim: Claim, permit: Permit) -> None:
        """Send up to 50 urgent slices, or a batch's worth, together. They are often tiny."""
        together, room = Group(), self._runtime.sender.batch_size - claim.lease.count
        together.spawn(self._send, app, claim, permit)
        try:
            with surviving("dispatch"), suppress(MustRunAloneError):
                for _ in range(_MOST_SLICES_TOGETHER - 1):
                    if room <= 0 or not (more := self._claim(app, lane, is_idle=False, most=room)):
                        break
                    together.spawn(self._send, app, *more)
                    room -= more[0].lease.count
            together.join()
        finally:
            together.kill(timeout=1)
