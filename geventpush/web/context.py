"""What the HTTP routes share: the daemon's parts, their own link to Redis, and their limits."""

from collections.abc import Iterator, Sized
from contextlib import AbstractContextManager, contextmanager, suppress
from copy import copy
from typing import Self

from gevent.lock import Semaphore

from geventpush.engine.heartbeat import Heartbeat
from geventpush.engine.reporter import Reporter
from geventpush.engine.runtime import Runtime
from geventpush.errors import UnreachableError
from geventpush.operations.approval import Approver
from geventpush.operations.draft_counts import DraftCounter
from geventpush.operations.events import Recorder
from geventpush.operations.workspace import Workspace
from geventpush.settings import Settings
from geventpush.settings.http import HttpSettings
from geventpush.settings.team import Role
from geventpush.store.sessions import Sessions
from geventpush.store.shard import Shard
from geventpush.web.auth.callers import ANYONE, Caller, Directory
from geventpush.web.auth.sign_in_limit import FailedSignIns
from geventpush.web.bodies import BodyReader
from geventpush.web.pacing import Pacer
from geventpush.web.push_batcher import PushBatcher

MAX_SUBMISSIONS = 4
MAX_SEARCHES = 2
MAX_REPORTS = 2
_SUBMISSION_WAIT_S = 10
_SEARCH_WAIT_S = 30
_REDIS_CONNECTIONS = 16


class WebContext:
    def __init__(
        self,
        runtime: Runtime,
        heartbeat: Heartbeat,
        reporter: Reporter,
        pool: Sized,
        recorder: Recorder,
    ) -> None:
        self.runtime = runtime
        self.heartbeat = heartbeat
        self.reporter = reporter
        self.pool = pool
        self.recorder = recorder
        self.pace = Pacer()
        self.bodies = BodyReader()
        self.batcher = PushBatcher(self.pace.take_turn)
        self.counter = DraftCounter()
        self.is_open = False
        self.directory = Directory(runtime.settings)
        self.failed_sign_ins = FailedSignIns()
        self.caller = ANYONE
        # The routes have their own link. In an outage it gives up, while the senders' link waits.
        self.link = runtime.link.another(connections=_REDIS_CONNECTIONS)
        self.link.after_call = self.pace.take_turn
        self._shards: dict[str, Shard] = {}
        self._submissions = Semaphore(MAX_SUBMISSIONS)
        self._searches = Semaphore(MAX_SEARCHES)
        self._reports = Semaphore(MAX_REPORTS)

    def for_caller(self, caller: Caller) -> Self:
        """Return the context of one request. Its settings and shards are only the caller's apps."""
        own = copy(self)
        own.caller = caller
        return own

    def reload(self) -> None:
        """Take the daemon's new settings, and end the sessions of keys that are no longer there."""
        old, self.directory = self.directory, Directory(self.runtime.settings)
        for name, key in old.keys.items() - self.directory.keys.items():
            # They are refused anyway. Deleting them keeps them ended if the key comes back.
            with suppress(UnreachableError):
                Sessions(self.link, name, key).close_all()

    @property
    def settings(self) -> Settings:
        return self.directory.settings_of(self.caller)

    @property
    def http(self) -> HttpSettings:
        return self.directory.http

    def sessions(self, key_name: str) -> Sessions:
        self._need_redis(*self.runtime.apps)
        return Sessions(self.link, key_name, self.directory.keys[key_name])

    def has_redis(self, app: str) -> bool:
        """Whether the app's Redis answers. It goes by the heartbeat, so it makes no call."""
        outage = self.runtime.link.of_app(app).outage
        return self.is_open and self.heartbeat.has_heard(app) and not (outage and outage.is_down)

    def workspace(self) -> Workspace:
        self._need_redis(*self.settings.apps)
        return Workspace(self.settings, self.link, self.caller.name, "http")

    def approver(self) -> Approver:
        return Approver(self.workspace(), self.counter, self.caller.role is Role.ADMIN)

    def shard(self, app: str | None) -> Shard:
        """Return the app's shard.

        The stored format is not checked again: the daemon has done so.
        """
        name = self.settings.choose_app(app)
        self._need_redis(name)
        if name not in self._shards:
            self._shards[name] = Shard(self.link, name)
        return self._shards[name]

    def submitting(self) -> AbstractContextManager[None]:
        """Limit how many campaigns are checked at once: each may hold a database connection."""
        return _holding(self._submissions, _SUBMISSION_WAIT_S, "Other campaigns are being checked.")

    def searching(self) -> AbstractContextManager[None]:
        """Limit how many requests read whole ledgers at once: each takes memory and time."""
        return _holding(self._searches, _SEARCH_WAIT_S, "Other requests are reading the results.")

    def reporting(self) -> AbstractContextManager[None]:
        """Limit reports likewise, but apart, since a goal's database may keep them waiting."""
        return _holding(self._reports, _SEARCH_WAIT_S, "Other reports are being built.")

    def _need_redis(self, *apps: str) -> None:
        if not any(map(self.has_redis, apps)):
            raise UnreachableError("Redis does not answer, and nothing is done. Try again shortly.")


@contextmanager
def _holding(places: Semaphore, wait_s: float, if_full: str) -> Iterator[None]:
    if not places.acquire(timeout=wait_s):
        raise UnreachableError(f"{if_full} Try again shortly.")
    try:
        yield
    finally:
        places.release()
