"""Runs the daemon's periodic tasks on APScheduler.

One of them, the tick, finds the runs that are due and starts a feeder for each.
"""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import gevent
from apscheduler.schedulers.gevent import GeventScheduler
from apscheduler.triggers.date import DateTrigger
from gevent.pool import Group

from geventpush.engine.app_loop import AppLoop
from geventpush.engine.feeder import Feeder
from geventpush.engine.guard import surviving, unless_down
from geventpush.engine.runtime import App, Runtime
from geventpush.store import feeds

TICK_S = 0.2
FEED_LEASE_MS = 4000
MAX_FEEDS = 100
_APPS_A_TICK = 10


class Scheduler:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._apps = AppLoop(runtime, "tick", _APPS_A_TICK, work_keys=["feeds"])
        self._feeding: set[tuple[str, str]] = set()
        self._busy_tasks: set[str] = set()
        self._jobs = Group()
        self._is_stopping = False
        self._apscheduler = GeventScheduler(
            timezone=UTC,
            # By default a late job is dropped, and an overlap is logged at every tick of an outage.
            job_defaults={"misfire_grace_time": None, "coalesce": True, "max_instances": 2},
        )
        self.every(TICK_S, "tick", self._tick)

    def every(self, seconds: float, task: str, work: Callable[[], object]) -> None:
        """Run `work` now and then at that interval, never two at a time.

        A second call for `task` replaces the first.
        """

        def run_once() -> None:
            if task not in self._busy_tasks:
                self._busy_tasks.add(task)
                try:
                    self._run(work, task)
                finally:
                    self._busy_tasks.discard(task)

        self._apscheduler.add_job(
            run_once,
            "interval",
            seconds=seconds,
            id=task,
            replace_existing=True,
            next_run_time=datetime.now(UTC),
        )

    def start(self) -> None:
        self._apscheduler.start()
        self._jobs.spawn(self._watch_clock)

    def stop(self) -> None:
        """Kill every task. That is safe, since a feed goes on from its last committed page."""
        self._is_stopping = True
        self._apscheduler.shutdown(wait=False)
        self._jobs.kill(timeout=1)

    def release_feeds(self) -> None:
        """Give up the feeds' leases after `stop`, so that another daemon need not wait for them."""
        for app, run in self._feeding:
            if app in self._runtime.apps:
                shard = self._runtime.apps[app].shard
                unless_down(shard, partial(feeds.release, shard, run))

    def _run(self, work: Callable[[], object], task: str, **fields: str) -> None:
        def guarded() -> None:
            with surviving(task, **fields):
                work()

        # Use a greenlet of our own, since APScheduler logs a killed job as an error.
        if not self._is_stopping:
            gevent.wait([self._jobs.spawn(guarded)])

    def _tick(self) -> None:
        self._apps.run(self._claim_feeds, also={app for app, _ in self._feeding})

    def _claim_feeds(self, app: App) -> None:
        mine = [run for name, run in self._feeding if name == app.name]
        due = feeds.claim(app.shard, mine, FEED_LEASE_MS, MAX_FEEDS - len(mine))
        if mine or due:
            self._runtime.note_work(app)
        for run in due:
            if (app.name, run) not in self._feeding:
                # If this fails, the feed is not renewed, and so falls due again.
                self._apscheduler.add_job(self._feed, DateTrigger(timezone=UTC), (app.name, run))
                self._feeding.add((app.name, run))

    def _watch_clock(self) -> None:
        """Reschedule the tasks if the host's clock is put back, which would stall APScheduler."""
        booted_at = time.time() - time.monotonic()
        while True:
            gevent.sleep(1)
            before, booted_at = booted_at, time.time() - time.monotonic()
            for job in self._apscheduler.get_jobs() if booted_at < before - 1 else ():
                job.modify(next_run_time=datetime.now(UTC))

    def _feed(self, app: str, run: str) -> None:
        def feed() -> None:
            Feeder(self._runtime, app, run, on_new_run=self._tick).run()

        self._run(feed, "feed", app=app, run=run)
        if not self._is_stopping:
            self._feeding.discard((app, run))
