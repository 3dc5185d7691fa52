"""What the HTTP routes share: the daemon's parts, their own link to Redis, and their limits."""

from collections.abc import Iterator, Sized
from contextlib import contextmanager

from gevent.lock import Semaphore

from geventpush.engine.heartbeat import Heartbeat
from geventpush.engine.reporter import Reporter
from geventpush.engine.runtime import Runtime
from geventpush.errors import UnreachableError
from geventpush.operations.workspace import Workspace
from geventpush.settings.http import HttpSettings
from geventpush.store.shard import Shard
from geventpush.web.bodies import BodyReader
from geventpush.web.pacing import Pacer
from geventpush.web.push_batcher import PushBatcher

MAX_SUBMISSIONS = 4
MAX_SEARCHES = 2
_SUBMISSION_WAIT_S = 10
_SEARCH_WAIT_S = 30
_REDIS_CONNECTIONS = 16


class WebContext:
    def __init__(
        self, runtime: Runtime, heartbeat: Heartbeat, reporter: Reporter, pool: Sized
    ) -> None:
        self.runtime = runtime
        self.heartbeat = heartbeat
        self.reporter = reporter
        self.pool = pool
        self.pace = Pacer()
        self.bodies = BodyReader()
        self.batcher = PushBatcher(self.pace.take_turn)
        self.is_open = False
        # The routes have their own link. In an outage it gives up, while the senders' link waits.
        self.link = runtime.link.another(connections=_REDIS_CONNECTIONS)
        self.link.after_call = self.pace.take_turn
        self._shards: dict[str, Shard] = {}
        self._submissions = Semaphore(MAX_SUBMISSIONS)
        self._searches = Semaphore(MAX_SEARCHES)

    @property
    def http(self) -> HttpSettings:
        return self.runtime.settings.http or HttpSettings()

    def has_redis(self, app: str) -> bool:
        """Whether the app's Redis answers. It goes by the heartbeat, so it makes no call."""
        outage = self.runtime.link.of_app(app).outage
        return self.is_open and self.heartbeat.has_heard(app) and not (outage and outage.is_down)

    def workspace(self) -> Workspace:
        self._need_redis(*self.runtime.apps)
        return Workspace(self.runtime.settings, self.link)

    def shard(self, app: str | None) -> Shard:
        """Return the app's shard.

        The stored format is not checked again: the daemon has done so.
        """
        name = self.runtime.settings.choose_app(app)
        self._need_redis(name)
        if name not in self._shards:
            self._shards[name] = Shard(self.link, name)
        return self._shards[name]

    @contextmanager
    def submitting(self) -> Iterator[None]:
        """Limit how many campaigns are checked at once: each may hold a database connection."""
        if not self._submissions.acquire(timeout=_SUBMISSION_WAIT_S):
            raise UnreachableError("Other campaigns are being checked. Try again shortly.")
        try:
            yield
        finally:
            self._submissions.release()

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Limit how many requests read whole ledgers at once: each takes memory and time."""
        if not self._searches.acquire(timeout=_SEARCH_WAIT_S):
            raise UnreachableError("Other requests are reading the results. Try again shortly.")
        try:
            yield
        finally:
            self._searches.release()

    def _need_redis(self, *apps: str) -> None:
        if not any(map(self.has_redis, apps)):
            raise UnreachableError("Redis does not answer, and nothing is done. Try again shortly.")
