"""One server, Sentinel or Cluster, each through redis-py's client. None connects until used."""

import math
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

import redis
from redis.cluster import ClusterNode
from redis.sentinel import Sentinel, SentinelConnectionPool, SentinelManagedSSLConnection

from geventpush.errors import InputError, first_line
from geventpush.redis_settings import REDIS_PORT, RedisSettings
from geventpush.store.connecting import TIMEOUT_S, Pool, connection_options, no_retry, uses_tls

_SENTINEL_TIMEOUT_S = 1
_ASK_SENTINEL_EVERY_S = 0.25
_ASK_SILENT_SENTINELS_EVERY_S = 10


class SentinelRefusesError(redis.ConnectionError):
    """They answer, so the settings are at fault. The message holds the remedy."""


class Topology(ABC):
    address: str

    @abstractmethod
    def client(self) -> Any: ...

    @abstractmethod
    def disconnect(self) -> None: ...

    def server_of(self, key: str) -> Any:
        """A client of the one server that holds the key."""
        return self.client()

    def address_of(self, key: str) -> str:
        return self.address


def open_topology(settings: RedisSettings, connections: int) -> Topology:
    kind = _Cluster if settings.cluster else _Watched if settings.sentinels else _Single
    pool = {"max_connections": connections, "timeout": TIMEOUT_S}
    return kind(settings, pool | connection_options(settings))


def _address_in(options: dict[str, Any]) -> tuple[str, int]:
    return options.get("host", "localhost"), options.get("port", REDIS_PORT)


def _spelt(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class _Single(Topology):
    def __init__(self, _settings: RedisSettings, options: dict[str, Any]) -> None:
        self.address = options.get("path") or _spelt(*_address_in(options))
        self._pool = Pool(retry=no_retry(), **options)  # type: ignore[no-untyped-call]
        self._client = redis.Redis(connection_pool=self._pool)

    def client(self) -> Any:
        return self._client

    def disconnect(self) -> None:
        self._pool.disconnect()


class _Sentinels(Sentinel):
    sentinels: list[Any]

    def discover_master(self, service_name: str) -> tuple[str, int]:
        """redis-py's learns of a failover only when it is over, and hides why it failed."""
        refusal, silences = None, []
        for sentinel in list(self.sentinels):
            try:
                found = sentinel.execute_command("SENTINEL GET-MASTER-ADDR-BY-NAME", service_name)
            except (redis.AuthenticationError, redis.ResponseError) as error:
                advice = "Check `redis.sentinels`, `sentinel_username` and `sentinel_password`"
                refusal = f"{first_line(error, 150)}. {advice}"
            except redis.RedisError as error:
                silences.append(first_line(error, 180))
            else:
                if found:
                    # It is asked first from now on, so that two who disagree cannot toss us about.
                    self.sentinels = sorted(self.sentinels, key=lambda other: other is not sentinel)
                    return found[0].decode() if isinstance(found[0], bytes) else found[0], found[1]
                advice = "Set `redis.master` to the name after `sentinel monitor`"
                refusal = f"It watches no `{service_name}`. {advice}"
        if refusal:
            raise SentinelRefusesError(refusal)
        raise redis.ConnectionError(f"no Sentinel answers: {'; '.join(silences)}")


class _WaitingSentinelPool(SentinelConnectionPool, Pool):
    """Waits for a free connection, where Sentinel's own pool would raise."""


class _Watched(Topology):
    def __init__(self, settings: RedisSettings, options: dict[str, Any]) -> None:
        sentinels = settings.sentinel_addresses
        self.address = f"{settings.master} via {', '.join(_spelt(*each) for each in sentinels)}"
        self._sentinels = _Sentinels(
            sentinels,
            sentinel_kwargs={
                **{name: value for name, value in options.items() if name.startswith("ssl_")},
                "ssl": uses_tls(options),
                "username": settings.sentinel_username,
                "password": settings.sentinel_password,
                "socket_timeout": _SENTINEL_TIMEOUT_S,
                "socket_connect_timeout": _SENTINEL_TIMEOUT_S,
                "retry": no_retry(),
                "protocol": 2,
            },
        )
        if uses_tls(options):
            options["connection_class"] = SentinelManagedSSLConnection
        else:
            del options["connection_class"]
        self._pool: Any = _WaitingSentinelPool(  # type: ignore[no-untyped-call]
            settings.master, self._sentinels, retry=no_retry(), **options
        )
        self._client = redis.Redis(connection_pool=self._pool)
        self._ask_at = -math.inf

    def client(self) -> Any:
        # A primary that has been replaced may take writes for seconds more, all of them in vain.
        if time.monotonic() >= self._ask_at:
            self._ask_at = time.monotonic() + _ASK_SILENT_SENTINELS_EVERY_S
            try:
                self._pool.get_master_address()  # drops the connections to any other server
            except redis.ConnectionError:
                return self._client
            self._ask_at = time.monotonic() + _ASK_SENTINEL_EVERY_S
        return self._client

    def disconnect(self) -> None:
        self._pool.disconnect()
        for sentinel in self._sentinels.sentinels:
            sentinel.connection_pool.disconnect()

    def address_of(self, key: str) -> str:
        return _spelt(*self._pool.get_master_address())


class _ClusterClient(redis.RedisCluster):
    def command(self, **_options: Any) -> Any:
        """redis-py asks this of the first shard as it starts, and so cannot start without it."""
        *others, last = self.get_primaries() or [None]  # type: ignore[no-untyped-call]
        for node in others:
            with suppress(redis.ConnectionError, redis.TimeoutError):
                return super().command(target_nodes=node)
        return super().command(target_nodes=last)


class _Cluster(Topology):
    def __init__(self, settings: RedisSettings, options: dict[str, Any]) -> None:
        if options.pop("db", 0):
            raise InputError("A Cluster has only database 0. End `redis.url` with /0.")
        self._seeds = settings.node_addresses
        if not self._seeds or settings.url != RedisSettings().url:
            self._seeds.insert(0, _address_in(options))
        self.address = ", ".join(_spelt(*seed) for seed in self._seeds)
        self._options = {k: v for k, v in options.items() if k not in ("host", "port")}
        self._client: Any = None
        self._opening = threading.Lock()

    def client(self) -> Any:
        if self._client is None:
            with self._opening:  # bounded by the timeouts of the one who holds it
                self._client = self._client or _ClusterClient(
                    startup_nodes=[ClusterNode(*seed) for seed in self._seeds],  # type: ignore[no-untyped-call]
                    dynamic_startup_nodes=False,  # their names may outlast every node's address
                    require_full_coverage=False,
                    retry=no_retry(),
                    connection_pool_class=Pool,
                    **self._options,
                )
        return self._client

    def disconnect(self) -> None:
        if self._client is not None:
            self._client.disconnect_connection_pools()

    def server_of(self, key: str) -> Any:
        return self.client().get_node_from_key(key).redis_connection

    def address_of(self, key: str) -> str:
        node = self.client().get_node_from_key(key)
        return _spelt(node.host, node.port)
