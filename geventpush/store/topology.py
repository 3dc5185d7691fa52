"""One server, Sentinel or Cluster, each through redis-py's client. None connects until used."""

import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

import redis
from redis.cluster import ClusterNode
from redis.sentinel import (
    SentinelConnectionPool,
    SentinelManagedConnection,
    SentinelManagedSSLConnection,
)

from geventpush.errors import InputError
from geventpush.settings.redis import REDIS_PORT, RedisSettings
from geventpush.store.connecting import (
    TIMEOUT_S,
    Pool,
    connection_options,
    no_retry,
    url_warnings,
    uses_tls,
)
from geventpush.store.sentinels import Sentinels


class Topology(ABC):
    address: str
    warnings: list[str]
    """Of options in the URL that have no effect."""

    @abstractmethod
    def client(self) -> Any: ...

    @abstractmethod
    def disconnect(self) -> None: ...

    def note_failure(self, _error: Exception) -> None:  # noqa: B027 (a Cluster's client sees to it)
        """Before a call is tried again."""

    def server_of(self, key: str) -> Any:
        """A client of the one server that holds the key."""
        return self.client()

    def address_of(self, key: str) -> str:
        return self.address


def open_topology(settings: RedisSettings, connections: int, like: Topology | None) -> Topology:
    """With connections of its own, and with what `like` has learnt of where the servers are."""
    kind = _Cluster if settings.cluster else _Watched if settings.sentinels else _Single
    pool = {"max_connections": connections, "timeout": TIMEOUT_S}
    topology = kind(settings, pool | connection_options(settings), like)
    topology.warnings = url_warnings(settings)
    return topology


def _address_in(options: dict[str, Any]) -> tuple[str, int]:
    return options.get("host", "localhost"), options.get("port", REDIS_PORT)


def _spelt(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class _Single(Topology):
    def __init__(self, _settings: RedisSettings, options: dict[str, Any], _like: Any) -> None:
        self.address = options.get("path") or _spelt(*_address_in(options))
        self._pool = Pool(retry=no_retry(), **options)  # type: ignore[no-untyped-call]
        self._client = redis.Redis(connection_pool=self._pool)

    def client(self) -> Any:
        return self._client

    def note_failure(self, error: Exception) -> None:
        if isinstance(error, redis.ReadOnlyError):
            self.disconnect()  # the name may by now lead to the new primary

    def disconnect(self) -> None:
        self._pool.disconnect()


class _WaitingSentinelPool(SentinelConnectionPool, Pool):
    """Waits for a free connection, where Sentinel's own pool would raise."""


class _Watched(Topology):
    def __init__(self, settings: RedisSettings, options: dict[str, Any], like: Any) -> None:
        listed = ", ".join(_spelt(*each) for each in settings.sentinel_addresses)
        self.address = f"{settings.master} via {listed}"
        self._sentinels: Sentinels = like._sentinels if like else Sentinels(settings, options)
        options["connection_class"] = (
            SentinelManagedSSLConnection if uses_tls(options) else SentinelManagedConnection
        )
        self._pool: Any = _WaitingSentinelPool(  # type: ignore[no-untyped-call]
            settings.master, self._sentinels, retry=no_retry(), **options
        )
        self._client = redis.Redis(connection_pool=self._pool)

    def client(self) -> Any:
        # Drops the connections to a replaced primary, which may take writes for seconds more.
        self._pool.get_master_address()
        return self._client

    def note_failure(self, _error: Exception) -> None:
        self._sentinels.is_in_doubt = True

    def disconnect(self) -> None:
        self._pool.disconnect()
        self._sentinels.disconnect()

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
    def __init__(self, settings: RedisSettings, options: dict[str, Any], like: Any) -> None:
        if options.pop("db", 0):
            raise InputError("A Cluster has only database 0. End `redis.url` with /0.")
        self._seeds = settings.node_addresses
        if not self._seeds or settings.url != RedisSettings().url:
            self._seeds.insert(0, _address_in(options))
        self.address = ", ".join(_spelt(*seed) for seed in self._seeds)
        self._options = {k: v for k, v in options.items() if k not in ("host", "port")}
        self._client: Any = None
        self._like = like
        self._opening = threading.Lock()

    def client(self) -> Any:
        if self._client is None:
            with self._opening:  # bounded by the timeouts of the one who holds it
                self._client = self._client or _ClusterClient(
                    startup_nodes=[ClusterNode(*seed) for seed in self._nodes()],  # type: ignore[no-untyped-call]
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

    def _nodes(self) -> list[tuple[str, int]]:
        known = self._like._client.get_nodes() if self._like and self._like._client else []
        return [*self._seeds, *((node.host, node.port) for node in known)]
