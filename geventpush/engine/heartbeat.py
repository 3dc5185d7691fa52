"""Renews this daemon's leases and learns of pauses, four times a second and outside the pool."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import gevent
from gevent.event import Event
from gevent.pool import Pool
from msgspec.structs import replace

from geventpush import __version__
from geventpush.clock import WARN_AT_SKEW_S, clock, describe_skew
from geventpush.engine.app_loop import AppLoop
from geventpush.engine.guard import surviving, unless_down
from geventpush.engine.runtime import App, Runtime
from geventpush.logs import log
from geventpush.model.features import FEATURES
from geventpush.model.slices import Lease
from geventpush.model.status import DaemonFacts
from geventpush.model.timestamps import iso
from geventpush.store import daemons
from geventpush.store.daemons import Notice

INTERVAL_S = 0.25
PERMIT_S = 0.8
"""How long a permit lasts: less than the shortest lease, and than the 1 s that a pause may take."""
_IDLE_APPS_A_BEAT = 10
_SILENT_S = 5


@dataclass(eq=False, slots=True)
class Permit:
    """Permission for a slice to start requests.

    It lapses unless Redis keeps confirming it, so a daemon that is frozen or cut off stops by
    itself, whatever it has missed.
    """

    app: App
    lease: Lease
    until: float

    def is_valid(self) -> bool:
        return time.monotonic() < self.until


class Heartbeat:
    def __init__(
        self, runtime: Runtime, pool: Pool, log_notice: Callable[[App, Notice], None]
    ) -> None:
        self.name = daemons.own_name()
        self.pool_size = pool.size or 0
        self._beat_at: dict[str, float] = {}
        self._apps = AppLoop(runtime, "heartbeat", _IDLE_APPS_A_BEAT)
        self._facts = DaemonFacts(self.name, __version__, "", self.pool_size, 0, features=FEATURES)
        self._pool = pool
        self._runtime = runtime
        self._log_notice = log_notice
        self._permits: set[Permit] = set()
        self._epochs: dict[str, bytes] = {}
        self._is_sending = True
        self._skew_s = 0.0
        self._hurry = Event()
        self._loop: gevent.Greenlet[..., None] | None = None

    def start(self) -> None:
        now_ms = next(iter(self._runtime.apps.values())).shard.now_ms()
        self._set_clock(now_ms)
        self._facts = replace(self._facts, started_at=iso(now_ms), settings_loaded_at=iso(now_ms))
        for app in list(self._runtime.apps.values()):
            unless_down(app.shard, partial(self._pulse, app))
        self._loop = gevent.spawn(self._keep_beating)

    def note_reload(self, *, is_rejected: bool) -> None:
        now = iso(round(clock.now() * 1000))
        if is_rejected:
            self._facts = replace(self._facts, settings_rejected_at=now)
        else:
            self._facts = replace(self._facts, settings_loaded_at=now, settings_rejected_at=None)

    def stop_sending(self) -> None:
        """Revoke every permit. Leases are still renewed until their slices have settled."""
        self._is_sending = False
        for permit in self._permits:
            permit.until = 0

    def stop(self) -> None:
        if self._loop is not None:
            self._loop.kill(timeout=1)
        self.beat()
        for app in list(self._runtime.apps.values()):
            self._apps.attempt(app, partial(daemons.sign_out, app.shard, self.name))

    def has_heard(self, app: str) -> bool:
        """Whether Redis answered this app's latest pulse in good time."""
        # An app that a reload has just added has no pulse yet, so the others' latest counts.
        beat_at = self._beat_at.get(app) or max(self._beat_at.values(), default=0)
        return time.monotonic() - beat_at < _SILENT_S + self._slack_s

    @property
    def _slack_s(self) -> float:
        """How much longer an app may wait for its pulse, because idle apps take turns."""
        return 2 * INTERVAL_S * (len(self._runtime.apps) // _IDLE_APPS_A_BEAT)

    def issue_permit(self, app: App, lease: Lease, asked_at: float) -> Permit:
        """Start renewing the lease. `asked_at` is the monotonic time just before its claim."""
        permit = Permit(app, lease, asked_at + PERMIT_S if self._is_sending else 0)
        self._permits.add(permit)
        return permit

    def return_permit(self, permit: Permit) -> None:
        self._permits.discard(permit)
        if not self._permits:
            self._hurry.set()  # A run may have ended, and the log should not lag behind `--wait`.

    def beat(self) -> None:
        # An app that a reload removed may still have slices in flight.
        sending = {permit.app.name: permit.app for permit in self._permits}
        for app in (sending | {app.name: app for app in self._apps.choose()}).values():
            self._apps.attempt(app, partial(self._pulse, app))

    def _pulse(self, app: App) -> None:
        facts = replace(self._facts, busy=len(self._pool), providers=list(app.providers))
        permits = [permit for permit in self._permits if permit.app.name == app.name]
        asked_at = time.monotonic()
        leases = [permit.lease for permit in permits]
        lease_ms, slack_ms = self._runtime.sender.lease.ms, round(self._slack_s * 1000)
        pulse = daemons.pulse(app.shard, facts, leases, lease_ms, slack_ms)
        self._beat_at[app.name] = time.monotonic()
        for permit, may_send in zip(permits, pulse.may_send, strict=True):
            permit.until = asked_at + PERMIT_S if may_send and self._is_sending else 0
        if self._beat_at[app.name] - asked_at < PERMIT_S and app.name == min(self._runtime.apps):
            self._set_clock(pulse.now_ms)
        if self._epochs.setdefault(app.name, pulse.epoch) != pulse.epoch:
            self._epochs[app.name] = pulse.epoch
            reason = "Redis came back empty. Its campaigns are gone, and none is started again."
            log.error("redis.emptied", app=app.name, reason=reason)
        for notice in pulse.notices:
            self._log_notice(app, notice)

    def _set_clock(self, now_ms: int) -> None:
        clock.set(now_ms)
        if abs((skew_s := time.time() - clock.now()) - self._skew_s) >= WARN_AT_SKEW_S:
            self._skew_s = skew_s
            if reason := describe_skew(clock.now()):
                log.warning("clock.skewed", reason=reason)

    def _keep_beating(self) -> None:
        next_at = time.monotonic() + INTERVAL_S
        while True:
            self._hurry.wait(max(next_at - time.monotonic(), 0))
            self._hurry.clear()
            next_at = time.monotonic() + INTERVAL_S
            with surviving("heartbeat"):
                self.beat()
