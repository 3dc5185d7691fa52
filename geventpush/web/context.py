"""What every route has at hand."""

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
from geventpush.web.bodies import Bodies
from geventpush.web.inbox import Inbox
from geventpush.web.pacing import Pace

MAX_SUBMISSIONS = 4
_SUBMISSION_WAIT_S = 10
_REDIS_CONNECTIONS = 16


class WebContext:
    def __init__(
        self, runtime: Runtime, heartbeat: Heartbeat, reporter: Reporter, pool: Sized
    ) -> None:
        self.runtime = runtime
        self.heartbeat = heartbeat
        self.reporter = reporter
        self.pool = pool
        self.pace = Pace()
        self.bodies = Bodies()
        self.inbox = Inbox(self.pace.take_turn)
        self.is_open = False
        # Apart from the senders', and one that gives up in an outage where theirs waits.
        self.link = runtime.link.another(connections=_REDIS_CONNECTIONS)
        self.link.after_call = self.pace.take_turn
        self._shards: dict[str, Shard] = {}
        self._submissions = Semaphore(MAX_SUBMISSIONS)

    @property
    def http(self) -> HttpSettings:
        return self.runtime.settings.http or HttpSettings()

    def has_redis(self, app: str) -> bool:
        """As the heartbeat finds it, so that asking costs nothing."""
        outage = self.runtime.link.of_app(app).outage
        return self.is_open and self.heartbeat.has_heard(app) and not (outage and outage.is_down)

    def workspace(self) -> Workspace:
        self._need_redis(*self.runtime.apps)
        return Workspace(self.runtime.settings, self.link)

    def shard(self, app: str | None) -> Shard:
        """Without the workspace's look at the stored format, which the daemon has had."""
        name = self.runtime.settings.choose_app(app)
        self._need_redis(name)
        if name not in self._shards:
            self._shards[name] = Shard(self.link, name)
        return self._shards[name]

    @contextmanager
    def submitting(self) -> Iterator[None]:
        """Each may hold a connection to the operator's database."""
        if not self._submissions.acquire(timeout=_SUBMISSION_WAIT_S):
            raise UnreachableError("Other campaigns are being checked. Try again shortly.")
        try:
            yield
        finally:
            self._submissions.release()

    def _need_redis(self, *apps: str) -> None:
        if not any(map(self.has_redis, apps)):
            raise UnreachableError("Redis does not answer, and nothing is done. Try again shortly.")
