"""The way to Redis, and what to do when it fails. Every call made through it is safe to repeat."""

import time
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, TypeVar

import redis
from redis import exceptions

from geventpush.errors import GeventpushError, InputError, UnreachableError, first_line
from geventpush.logs import Outage
from geventpush.redis_settings import RedisSettings
from geventpush.store.topology import SentinelRefusesError, open_topology

T = TypeVar("T")

NEEDS_CLUSTER = "`redis.url` names a node of a Cluster. Add `cluster = true` under [redis]."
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
    def __init__(self, settings: RedisSettings, *, connections: int = 4) -> None:
        self.topology = open_topology(settings, connections)
        self.address = self.topology.address
        self.is_sharded = settings.cluster
        self.outage: Outage | None = None
        """A daemon sets it, and then waits for Redis for as long as it takes."""
        self.waiting = 0
        """Calls that have failed, and are being tried again."""
        self.after_call: Callable[[], None] | None = None
        self.another = partial(Link, settings)
        """To the same servers, with connections of its own."""
        self._of_apps: dict[str, Link] = {}

    def of_app(self, app: str) -> "Link":
        """In a Cluster, one app may be cut off alone, so each has its own outages."""
        if self.is_sharded and app not in self._of_apps:
            own = self._of_apps[app] = copy(self)
            own.outage = self.outage and Outage("redis", app=app)
        return self._of_apps.get(app, self)

    def call(self, use: Callable[[Any], T]) -> T:
        """`use` is given redis-py's client."""
        began = time.monotonic()
        try:
            result = use(self.topology.client())
        except (redis.RedisError, exceptions.RedisClusterException) as error:
            result = self._call_again(use, error, began)
        # Not while others fail: a slot that is being moved answers some calls only.
        if self.outage and not self.waiting:
            self.outage.end()
        if self.after_call:
            self.after_call()
        return result

    def close(self) -> None:
        self.topology.disconnect()

    def _call_again(self, use: Callable[[Any], T], error: Exception, began: float) -> T:
        pause = 0.02
        self.waiting += 1
        try:
            while True:
                self._endure(error, time.monotonic() - began)
                time.sleep(pause)
                pause = min(pause * 2, 0.5)
                try:
                    return use(self.topology.client())
                except (redis.RedisError, exceptions.RedisClusterException) as next_error:
                    error = next_error
        finally:
            self.waiting -= 1

    def _endure(self, error: Exception, waited: float) -> None:
        """Return if the call should be tried again."""
        if isinstance(error, exceptions.RedisClusterException) and isinstance(
            error.__cause__, Exception
        ):
            error = error.__cause__  # what the last node said
        may_pass = isinstance(error, _PASSING_ERRORS) or str(error).startswith(_PASSING_CODES)
        is_loading = isinstance(error, exceptions.BusyLoadingError)
        if isinstance(error, exceptions.ReadOnlyError) and not self.is_sharded:
            self.close()  # the name may by now lead to the new primary
        if _is_no_cluster(error):
            raise self._explain(error, may_pass=False) from None
        if may_pass and self.outage:
            self.outage.begin(_words(error))
        elif not may_pass or waited >= (_LOADING_PATIENCE_S if is_loading else _COMMAND_PATIENCE_S):
            raise self._explain(error, may_pass=may_pass) from None

    def _explain(self, error: Exception, *, may_pass: bool) -> GeventpushError:
        at, words = f"Redis at {self.address}", _words(error)
        if isinstance(error, exceptions.OutOfMemoryError):
            return RedisFullError(f"{at} is full. Raise its `maxmemory`, or lower `retention`.")
        if isinstance(error, exceptions.AskError | exceptions.ClusterCrossSlotError):
            return InputError(NEEDS_CLUSTER)
        if "unexpected symbol near '#'" in words:  # the first line of every script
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


def _words(error: Exception) -> str:
    if isinstance(error, exceptions.TryAgainError) or "TTL exhausted" in str(error):
        return "the app's slot is being moved. If that has stopped, run `redis-cli --cluster fix`"
    return first_line(error, 600)
