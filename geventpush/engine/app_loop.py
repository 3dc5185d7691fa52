"""Repeats one task over the apps, so that an idle or a faulty app costs the others nothing."""

import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TypeVar

from geventpush.engine.guard import PAUSE_AFTER_ERROR_S, log_failure, unless_down
from geventpush.engine.runtime import App, Runtime
from geventpush.errors import InputError
from geventpush.store.apps import with_work

T = TypeVar("T")

_KEYS_A_SECOND = 4000
"""How many keys a second a loop may ask about. Hundreds at every poll would cost too much CPU."""
_JUST_NOW_S = 0.5
_LATELY_S = 5


class AppLoop:
    """Chooses the apps for each round of a task, and keeps one app's errors from the others.

    With up to `per_round` apps, each round visits them all. With more, one script finds those that
    have something due under `work_keys`, which name attributes of RedisKeys. Without such keys, or
    in a Cluster, a round visits the apps that had work lately, and `per_round` others in turn.
    """

    def __init__(
        self, runtime: Runtime, task: str, per_round: int, work_keys: Sequence[str] = ()
    ) -> None:
        self._runtime = runtime
        self._task = task
        self._per_round = per_round
        self._work_keys = () if runtime.link.is_sharded else work_keys
        self._next = 0
        self._next_look_at = 0.0
        self._paused_until: dict[str, float] = {}

    def run(self, work: Callable[[App], T], also: Collection[str] = ()) -> list[T]:
        """Run one round, which also visits the apps in `also`.

        Return the results that are truthy.
        """
        results = [self.attempt(app, partial(work, app)) for app in self.choose(also)]
        return [result for result in results if result]

    def choose(self, also: Collection[str] = ()) -> list[App]:
        """Return the apps for the next round."""
        apps = list(self._runtime.apps.values())
        if len(apps) <= self._per_round:
            return apps
        chosen = self._with_work(apps) if self._work_keys else self._busy_or_next(apps)
        return [app for app in apps if app.name in chosen or app.name in also]

    def attempt(self, app: App, work: Callable[[], T]) -> T | None:
        """Return `work()`, or None if the app's shard is down or the work fails.

        After a failure, this loop skips that app for a second.
        """
        if time.monotonic() < self._paused_until.get(app.name, 0):
            return None
        try:
            return unless_down(app.shard, work)
        except Exception as error:  # noqa: BLE001
            log_failure(error, self._task, app=app.name)
            self.pause(app)
            return None

    def pause(self, app: App) -> None:
        self._paused_until[app.name] = time.monotonic() + PAUSE_AFTER_ERROR_S

    def _with_work(self, apps: list[App]) -> set[str]:
        if time.monotonic() < self._next_look_at:
            return self._runtime.apps_with_work_within(_JUST_NOW_S)
        self._next_look_at = time.monotonic() + len(apps) * len(self._work_keys) / _KEYS_A_SECOND
        try:
            return with_work([app.shard for app in apps], self._work_keys)
        except InputError:  # A proxy hides shards behind one address.
            self._work_keys = ()
            return set()

    def _busy_or_next(self, apps: list[App]) -> set[str]:
        start, self._next = self._next, (self._next + self._per_round) % len(apps)
        in_turn = {apps[at % len(apps)].name for at in range(start, start + self._per_round)}
        return in_turn | self._runtime.apps_with_work_within(_LATELY_S)
