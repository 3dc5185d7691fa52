"""Writes the log events for monitoring: changes of state, progress, stalls and the heartbeat."""

import time
from collections.abc import Collection, Sized
from dataclasses import dataclass
from weakref import WeakSet

import gevent
import psutil

from geventpush.clock import clock
from geventpush.engine.app_loop import AppLoop
from geventpush.engine.runtime import App, Runtime
from geventpush.logs import log
from geventpush.model.status import LATE_AFTER_S, RunStatus, State
from geventpush.store import progress, runs, search
from geventpush.store.daemons import Notice

PROGRESS_EVERY_S = 2
_IDLE_APPS_A_READING = 20
_END_EVENTS = ("run.done", "run.cancelled")


def log_notice(app: App, notice: Notice) -> None:
    event, about = notice.event, {"app": app.name, "run": notice.run}
    about |= {"who": notice.who} if notice.who else {}
    provider = {"dependency": notice.provider, "app": app.name, "provider": notice.provider}
    if event == "dependency.down":
        log.error(event, **provider, reason=notice.reason)
    elif event == "dependency.up":
        log.info(event, **provider, down_s=round(notice.down_ms / 1000, 1))
    elif event == "lane.held":
        log.error(event, **about, provider=notice.provider, reason=notice.reason)
    elif event == "quota.used_up":
        log.warning(event, **about, provider=notice.provider, reason=notice.reason)
    elif event == "receipts.dropped":
        log.warning(event, **about, provider=notice.provider)
    elif event == "run.paused":
        log.warning(event, **about, reason=notice.reason)
    elif event == "run.started":
        late_s = round(notice.late_ms / 1000, 1)
        (log.warning if late_s > LATE_AFTER_S else log.info)(event, **about, late_s=late_s)
    elif event == "run.edited":
        log.info(event, **about, revision=notice.revision)
    elif event == "run.winner_chosen":
        log.info(event, **about, variant=notice.variant, basis=notice.basis)
    elif event in _END_EVENTS and (status := progress.status_of(app.shard, notice.run)):
        per_s = round(status.total / status.seconds) if status.seconds else 0
        summary = {**status.tally(), "reasons": status.reasons, "seconds": status.seconds}
        log.info(event, **about, **summary, per_s=per_s)
    else:
        log.info(event, **about)


@dataclass(frozen=True, slots=True)
class _Reading:
    at_ms: int
    ended: int


class Reporter:
    def __init__(self, runtime: Runtime, pool: Sized, pool_size: int) -> None:
        self._runtime = runtime
        self._apps = AppLoop(runtime, "progress", _IDLE_APPS_A_READING)
        self._pool = pool
        self._pool_size = pool_size
        self._process = psutil.Process()
        self._greenlets: WeakSet[gevent.Greenlet[..., object]] = WeakSet()
        gevent.Greenlet.add_spawn_callback(self._greenlets.add)
        self._began = time.monotonic()
        self._statuses: dict[str, list[RunStatus]] = {}
        self._readings: dict[tuple[str, str], _Reading] = {}
        self._stalled_since: dict[tuple[str, str], int] = {}

    @property
    def stalled(self) -> Collection[tuple[str, str]]:
        """The (app, run) of each run that has stalled."""
        return self._stalled_since.keys()

    @property
    def statuses(self) -> list[RunStatus]:
        """The statuses of the runs that are not over, as of each app's last reading."""
        return [status for app in self._runtime.apps for status in self._statuses.get(app, ())]

    def watch_runs(self) -> None:
        self._apps.run(self._read)
        statuses = {(s.app, s.id): s for s in self.statuses}
        self._readings = {
            key: self._log_progress(s, self._readings.get(key))
            for key, s in statuses.items()
            if s.state is State.SENDING and not s.is_urgent
        }
        stalled = {key: s for key, s in statuses.items() if self._has_stalled(s)}
        for key, status in stalled.items():
            if self._stalled_since.get(key) != status.moved_ms:
                log.error(
                    "stall",
                    app=status.app,
                    run=status.id,
                    idle_s=round(self._idle_s(status)),
                    pending=status.pending,
                    reason=_likely_cause(status),
                )
        self._stalled_since = {key: status.moved_ms for key, status in stalled.items()}

    def log_heartbeat(self) -> None:
        """Log `heartbeat` from the last reading, so that it goes on through an outage of Redis."""
        log.info(
            "heartbeat",
            queued=sum(status.pending for status in self.statuses),
            runs=len(self.statuses),
            busy=len(self._pool),
            pool=self._pool_size,
            memory_mb=round(self._process.memory_info().rss / 2**20, 1),
            greenlets=sum(not greenlet.dead for greenlet in self._greenlets),
            open_files=self._process.num_fds(),
            uptime_s=round(time.monotonic() - self._began),
        )

    def _read(self, app: App) -> None:
        kept = self._unchanged(app)
        others = [run for run in runs.open_ids(app.shard) if run not in kept]
        found = progress.statuses(app.shard, others)
        self._statuses[app.name] = [*kept.values(), *(each for each in found if not each.is_over)]

    def _unchanged(self, app: App) -> dict[str, RunStatus]:
        """Return the last statuses of the runs that still wait for a later start.

        There may be thousands, and to read each in full would take a third of the daemon's time.
        """
        now_ms = clock.now() * 1000
        last = self._statuses.get(app.name, ())
        waiting = {each.id: each for each in last if not each.started_ms and each.moved_ms > now_ms}
        return {
            run: waiting[run]
            for run, now in search.summaries(app.shard, list(waiting))
            if (now.state, now.due_ms) == (waiting[run].state, waiting[run].due_ms)
            and now.state in (State.SCHEDULED, State.PAUSED)
        }

    def _has_stalled(self, status: RunStatus) -> bool:
        idle_s = self._idle_s(status)
        if status.state is State.SCHEDULED:
            # A daemon that has just started has had no chance to start it.
            idle_s = min(idle_s, time.monotonic() - self._began)
        is_due = status.state in (State.SCHEDULED, State.SENDING)
        return is_due and idle_s >= self._runtime.sender.stall_after

    @staticmethod
    def _idle_s(status: RunStatus) -> float:
        return (status.read_ms - status.moved_ms) / 1000

    @staticmethod
    def _log_progress(status: RunStatus, last: _Reading | None) -> _Reading:
        now = _Reading(status.read_ms, status.total - status.pending)
        if last is None and status.seconds < 2 * PROGRESS_EVERY_S:
            last = _Reading(status.started_ms or 0, 0)
        if last and now.ended > last.ended and now.at_ms > last.at_ms:
            per_s = (now.ended - last.ended) * 1000 / (now.at_ms - last.at_ms)
            left_s = round(status.pending / per_s) if status.total_final else None
            log.info(
                "run.progress",
                app=status.app,
                run=status.id,
                **status.tally(),
                per_s=round(per_s),
                left_s=left_s,
            )
        return now


def _likely_cause(status: RunStatus) -> str:
    if status.reason:
        return status.reason
    if status.state is State.SCHEDULED:
        return "It is due, and no daemon has started it. Look for `task.failed` in the log."
    if troubles := status.outages | status.holds:
        return " ".join(f"{provider}: {why}" for provider, why in troubles.items())
    if status.winner_due_ms:
        return "Its winner is due, and no daemon has chosen one. Look for `task.failed` in the log."
    if starved := [name for name, lane in status.lanes.items() if lane.waits_for_rate]:
        return (
            f"Other campaigns or urgent pushes use up the `rate` of {' and '.join(starved)}."
            " Raise it, or pause a campaign."
        )
    if not status.total_final and not status.pending:
        return "No rows are coming from the audience. Look at the database and at Redis's memory."
    return "Slices are not settling. Look for a frozen daemon or a silent provider."
