"""Turns waiting pushes into jobs of `@urgent` when they are due.

Every daemon polls for due pushes, and leases a batch for a moment. The lease only saves work: the
script that releases a batch checks that each push still waits, so none can go twice.

A look-up runs in a greenlet of its own, outside of the pool. The users' query and each segment have
their own few turns, so a slow one delays neither the others nor pushes that list their devices.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import gevent
import msgspec
from gevent.event import Event
from gevent.pool import Group

from geventpush.clock import clock
from geventpush.engine import addressing
from geventpush.engine.addressing import Found, Stuck
from geventpush.engine.app_loop import AppLoop
from geventpush.engine.guard import surviving
from geventpush.engine.push_pages import page_of, report_page
from geventpush.engine.runtime import App, Runtime
from geventpush.logs import alert
from geventpush.model.waiting import Recipients, WaitingPush
from geventpush.pipeline.quiet_hours import first_morning
from geventpush.store import waiting
from geventpush.store.pushes import Rejection

POLL_S = 0.2
_APPS_A_ROUND = 3
_APPS_A_ROUND_IN_A_CLUSTER = 20
"""A Cluster cannot be asked which apps have work, so its idle apps are visited in turn."""
_BATCH = {Recipients.DEVICES: 500, Recipients.USERS: 500, Recipients.SEGMENT: 50}
_TURNS = 2
"""How many look-ups of one app's users, or of one segment, a daemon runs at once."""
_RENEW_S = 0.2
_SLOW_S = 2
_RETRY_MS = 1000
_REST_S = 0.5
"""A look-up that failed keeps its turn this much longer, to spare the database."""
_DEVICES_A_PAGE = 5000


class Releaser:
    def __init__(self, runtime: Runtime, on_queued: Callable[[], None]) -> None:
        self._runtime = runtime
        self._on_queued = on_queued
        per_round = _APPS_A_ROUND_IN_A_CLUSTER if runtime.link.is_sharded else _APPS_A_ROUND
        self._apps = AppLoop(runtime, "release", per_round, work_keys=waiting.QUEUES)
        self._greenlets = Group()
        self._wakeup = Event()
        self._woken: set[str] = set()
        self._turns: dict[tuple[str, str | None], list[float]] = defaultdict(list)
        """When each running look-up began, by its app and segment. That of users has None."""

    @contextmanager
    def running(self) -> Iterator[None]:
        """Release pushes in the background. Leaving the block at any moment loses none."""
        self._greenlets.spawn(self._run)
        try:
            yield
        finally:
            self._greenlets.kill(block=False)

    def wake(self, app: App) -> None:
        self._woken.add(app.name)
        self._wakeup.set()

    def _run(self) -> None:
        while True:
            with surviving("release"):
                self._wakeup.clear()
                woken, self._woken = self._woken, set()
                self._apps.run(self._poll, woken)
                self._wakeup.wait(POLL_S)

    def _poll(self, app: App) -> None:
        most, turns = dict(_BATCH), self._turns[app.name, None]
        # Once the look-ups are slow, more pushes are taken all the same, to end the expired ones.
        if len(turns) >= _TURNS and time.monotonic() < turns[0] + _SLOW_S:
            del most[Recipients.USERS]
        now_ms, taken = waiting.take_due(app.shard, most)
        if taken:
            self._runtime.note_work(app)
        if due := taken.pop(Recipients.DEVICES, None):
            self._release(app, list(map(addressing.listed, due)))
            self.wake(app)
        groups: dict[str | None, list[WaitingPush]] = defaultdict(list)
        for push in self._end_expired(app, [p for each in taken.values() for p in each], now_ms):
            groups[push.push.segment].append(push)
        for segment, group in groups.items():
            # Without a free turn, they are taken again when their lease ends.
            if len(turns := self._turns[app.name, segment]) < _TURNS:
                turns.append(began := time.monotonic())
                self._greenlets.spawn(self._take_turn, app, group, turns, began)

    def _take_turn(
        self, app: App, due: list[WaitingPush], turns: list[float], began: float
    ) -> None:
        try:
            with surviving("release", app=app.name):
                if not self._look_up(app, due, began):
                    gevent.sleep(_REST_S)
        finally:
            turns.remove(began)
        self.wake(app)

    def _look_up(self, app: App, due: list[WaitingPush], began: float) -> bool:
        """Release the pushes as their devices are found. Return whether any were."""
        answers: list[Found | Stuck] = []

        def ask() -> None:
            with surviving("release", app=app.name):
                for answer in addressing.look_up(self._runtime, app, due):
                    answers.append(answer)

        asking = self._greenlets.spawn(ask)
        left, has_found, is_over = {push.id: push for push in due}, False, False
        while not is_over:
            asking.join(_RENEW_S)
            is_over, arrived, answers[:] = asking.ready(), answers[:], []
            found = [each for each in arrived if isinstance(each, Found)]
            self._release(app, [each for each in found if left.pop(each.waiting.id, None)])
            for pushes, error in (each for each in arrived if isinstance(each, Stuck)):
                stuck = [push for push in pushes if left.pop(push.id, None)]
                self._postpone(app, stuck, _RETRY_MS, str(error))
            has_found |= bool(found)
            began = time.monotonic() if arrived else began
            if not is_over:
                alive = self._end_expired(app, list(left.values()), _now_ms())
                left = {push.id: push for push in alive}
                is_slow = time.monotonic() > began + _SLOW_S
                self._postpone(app, alive, waiting.LEASE_MS, _slow(due[0]) if is_slow else None)
        return has_found

    def _postpone(
        self, app: App, pushes: Sequence[WaitingPush], delay_ms: int, trouble: str | None
    ) -> None:
        if trouble:
            trouble = f"Due pushes wait for their devices. {trouble}"
            alert("push.waiting", app=app.name, reason=trouble)
        waiting.postpone(app.shard, pushes, delay_ms, trouble)

    def _end_expired(self, app: App, due: list[WaitingPush], now_ms: int) -> list[WaitingPush]:
        """End the pushes whose time is over, and return the others."""
        self._release(app, [addressing.expired(push) for push in due if push.ends_ms <= now_ms])
        return [push for push in due if push.ends_ms > now_ms]

    def _release(self, app: App, found: list[Found]) -> None:
        for part in _in_pages([each for each in found if not _sleeps_on(app, each)]):
            while part and (gone := self._try_release(app, part)):
                part[:] = [each for each in part if each.waiting.id not in gone]

    def _try_release(self, app: App, found: list[Found]) -> set[str]:
        """Release all of them, or else return the ids of those that no longer wait."""
        now_ms, retention_ms = _now_ms(), self._runtime.sender.retention.ms
        page = page_of(self._runtime, app, [each.addressed() for each in found], now_ms)
        rejections = [
            Rejection(msgspec.json.encode(each.waiting.push), each.fault)
            for each in found
            if each.fault
        ]
        pushes = [each.waiting for each in found]
        if gone := waiting.release(app.shard, pushes, page, rejections, now_ms, retention_ms):
            return gone
        self._on_queued()
        report_page(app, page, rejections)
        return set()


def _sleeps_on(app: App, found: Found) -> bool:
    """Let a push wait on until morning if all of its devices are in quiet hours.

    The stages would defer it too, but as jobs, which no cancel reaches and no segment can undo.
    """
    old, push = found.waiting, found.waiting.push
    category = app.categories.get(push.category or "")
    if not (category and category.quiet_hours and found.devices) or not push.message.may_disturb:
        return False
    if push.key is None and push.segment is None:
        return False
    zones = {device.timezone for device in found.devices}
    if due_ms := first_morning(category, zones, _now_ms(), old.ends_ms):
        waiting.replace(app.shard, old, old.deferred_to(due_ms))
    return bool(due_ms)


def _in_pages(found: list[Found]) -> Iterator[list[Found]]:
    """Group whole pushes by their devices, to keep each script short."""
    page, devices = list[Found](), 0
    for each in found:
        page.append(each)
        devices += len(each.devices) or each.waiting.push.size
        if devices >= _DEVICES_A_PAGE:
            yield page
            page, devices = [], 0
    yield page


def _slow(push: WaitingPush) -> str:
    query = f"The segment `{push.push.segment}`" if push.push.segment else "`users.sql`"
    return f"{query} has had no answer for over {_SLOW_S} s. Check the database and its indexes."


def _now_ms() -> int:
    return round(clock.now() * 1000)
