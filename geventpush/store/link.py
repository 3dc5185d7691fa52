"""The connection to Redis, which retries failed calls and explains those that it gives up on.

Every call made through it must be safe to repeat.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any, TypeVar

import redis
from redis import exceptions

from geventpush.errors import GeventpushError, InputError, UnreachableError, first_line
from geventpush.logs import Outage
from geventpush.settings.redis import RedisSettings
from geventpush.store.sentinels import SentinelRefusesError
from geventpush.store.topology import Topology, open_topology

T = TypeVar("T")

NEEDS_CLUSTER = "`redis.url` names a node of a Cluster. Add `cluster = true` under [redis]."
_SLOW_S = 1
_COMMAND_PATIENCE_S = 2
_LOADING_PATIENCE_S = 60
_PASSING_ERRORS = (
    redis.ConnectionError,
    redis.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.ClusterError,
    exceptions.TryAgainError,
    exceptions.RedisClusterException,
)
_PASSING_CODES = ("BUSY ", "MISCONF ", "MASTERDOWN ", "NOREPLICAS ", "UNBLOCKED ")


class RedisFullError(UnreachableError):
    pass


class Link:
    def __init__(
        self, settings: RedisSettings, *, connections: int = 4, like: Topology | None = None
    ) -> None:
        self.topology = open_topology(settings, connections, like)
        self.address = self.topology.address
        self.is_sharded = settings.cluster
        self.outage: Outage | None = None
        """A daemon sets this. Calls then wait for Redis indefinitely, instead of for 2 s."""
        self.after_call: Callable[[], None] | None = None
        self.another = partial(Link, settings, like=self.topology)
        """Opens a second link to the same servers, with connections of its own."""
        self._app = ""
        self._failing = 0
        """How many calls are being tried again."""
        self._of_apps: dict[str, Link] = {}
        self._in_flight: dict[object, tuple[float, str]] = {}
        """The start time and the app of each call in flight. All apps' links share this."""

    def of_app(self, app: str) -> "Link":
        """Return the link for one app.

        In a Cluster, one app may be cut off alone, so each has its own outages.
        """
        if self.is_sharded and app not in self._of_apps:
            own = self._of_apps[app] = copy(self)
            own._app, own.outage = app, self.outage and Outage("redis", app=app)
        return self._of_apps.get(app, self)

    @property
    def is_stuck(self) -> bool:
        """Whether a call of this app's is failing, or any app's call to its server is slow."""
        long_ago, server_of = time.monotonic() - _SLOW_S, self.topology.address_of
        slow = {app for since, app in self._in_flight.values() if since < long_ago}
        if self._failing or self._app in slow:
            return True
        with suppress(exceptions.RedisClusterException):
            return bool(slow) and server_of(self._app) in map(server_of, slow)
        return False

    def call(self, use: Callable[[Any], T]) -> T:
        """Return `use(client)` with redis-py's client, trying again while the error may pass."""
        began, pause, has_failed = time.monotonic(), 0.02, False
        try:
            while True:
                self._in_flight[attempt := object()] = (tried_at := time.monotonic(), self._app)
                try:
                    result = use(self.topology.client())
                    break
                except (redis.RedisError, exceptions.RedisClusterException) as error:
                    self._raise_unless_passing(error, began, tried_at)
                finally:
                    del self._in_flight[attempt]
                self._failing += not has_failed
                has_failed = True
                time.sleep(pause)
                pause = min(pause * 2, 0.5)
        finally:
            self._failing -= has_failed
        # The outage lasts while other calls fail, since a slot that is being moved answers some.
        if self.outage and not self._failing:
            self.outage.end()
        if self.after_call:
            self.after_call()
        return result

    def close(self) -> None:
        self.topology.disconnect()

    def _raise_unless_passing(self, error: Exception, began: float, tried_at: float) -> None:
        """Return if the call should be tried again, and otherwise raise an error for a person."""
        if isinstance(error, exceptions.RedisClusterException) and isinstance(
            error.__cause__, Exception
        ):
            error = error.__cause__  # This is what the last node said.
        may_pass = isinstance(error, _PASSING_ERRORS) or str(error).startswith(_PASSING_CODES)
        if not may_pass or _is_no_cluster(error):
            raise self._explain(error, may_pass=False) from None
        self.topology.note_failure(error)
        now, outage = time.monotonic(), self.outage
        is_loading = isinstance(error, exceptions.BusyLoadingError)
        if outage is None:
            if now - began >= (_LOADING_PATIENCE_S if is_loading else _COMMAND_PATIENCE_S):
                raise self._explain(error, may_pass=True) from None
        elif not outage.recoveries or outage.up_for > now - tried_at:
            # A call that began before the last recovery belongs to that outage, and starts none.
            outage.begin(_describe(error))

    def _explain(self, error: Exception, *, may_pass: bool) -> GeventpushError:
        at, words = f"Redis at {self.address}", _describe(error)
        if isinstance(error, exceptions.OutOfMemoryError):
            return RedisFullError(f"{at} is full. Raise its `maxmemory`, or lower `retention`.")
        if isinstance(error, exceptions.AskError | exceptions.ClusterCrossSlotError):
            return InputError(NEEDS_CLUSTER)
        if "unexpected symbol near '#'" in words:  # Before 7.0, a script cannot start with `#!`.
            return InputError(f"{at} is too old. Upgrade it to 7.0 or later.")
        if _is_no_cluster(error):
            return InputError(
                f"{at} is no Cluster, or will not tell this user its slots."
                " Remove `cluster = true`, or allow `+cluster|slots` in the user's ACL."
            )
        if isinstance(error, SentinelRefusesError):
            return InputError(f"Sentinel does not lead to {self.address}: {words}.")
        if isinstance(error, exceptions.AuthenticationError):
            return InputError(f"{at} refuses us: {words}. Check `redis.password` and `username`.")
        if isinstance(error, exceptions.NoPermissionError):
            return UnreachableError(
                f"{at} forbids a command: {words}."
                " Give its user the ACL `~geventpush:* +@all -@dangerous +info`."
            )
        return UnreachableError(
            f"{'Cannot reach' if may_pass else 'Got an error from'} {at}:"
            f" {words}. Check the server, and [redis] in the settings."
        )


def _is_no_cluster(error: Exception) -> bool:
    return "Cluster mode is not enabled" in str(error)


def _describe(error: Exception) -> str:
    if isinstance(error, exceptions.TryAgainError) or "TTL exhausted" in str(error):
        return "the app's slot is being moved. If that has stopped, run `redis-cli --cluster fix`"
    return first_line(error, 600)
