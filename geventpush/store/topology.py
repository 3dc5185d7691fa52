"""Opens redis-py's client for one server, Sentinel or Cluster. None connects until it is used."""

import threading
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
    RedisPool,
    connection_options,
    no_retry,
    url_warnings,
    uses_tls,
)
from geventpush.store.sentinels import Sentinels


class Topology:
    """A single server. Subclasses replace what differs for Sentinel and Cluster."""

    warnings: list[str]
    """Warnings about options in the URL that have no effect."""

    def __init__(self, _settings: RedisSettings, options: dict[str, Any], _like: Any) -> None:
        self.address: str = options.get("path") or _host_and_port(*_address_in(options))
        self._pool: Any = RedisPool(retry=no_retry(), **options)  # type: ignore[no-untyped-call]
        self._client: Any = redis.Redis(connection_pool=self._pool)

    def client(self) -> Any:
        return self._client

    def disconnect(self) -> None:
        self._pool.disconnect()

    def note_failure(self, error: Exception) -> None:
        """Prepare for a failed call to be tried again."""
        if isinstance(error, redis.ReadOnlyError):
            self.disconnect()  # The host's name may by now lead to the new primary.

    def server_of(self, key: str) -> Any:
        """Return a client of the one server that holds the key."""
        return self.client()

    def address_of(self, key: str) -> str:
        return self.address


def open_topology(settings: RedisSettings, connections: int, like: Topology | None) -> Topology:
    """Open a topology with its own connections. It shares what `like` knows of the servers."""
    kind = _Cluster if settings.cluster else _Sentinel if settings.sentinels else Topology
    pool = {"max_connections": connections, "timeout": TIMEOUT_S}
    topology = kind(settings, pool | connection_options(settings), like)
    topology.warnings = url_warnings(settings)
    return topology


def _address_in(options: dict[str, Any]) -> tuple[str, int]:
    return options.get("host", "localhost"), options.get("port", REDIS_PORT)


def _host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class _WaitingSentinelPool(SentinelConnectionPool, RedisPool):
    """Waits for a free connection, where Sentinel's own pool would raise."""


class _Sentinel(Topology):
    def __init__(self, settings: RedisSettings, options: dict[str, Any], like: Any) -> None:
        listed = ", ".join(_host_and_port(*each) for each in settings.sentinel_addresses)
        self.address = f"{settings.master} via {listed}"
        self._sentinels: Sentinels = like._sentinels if like else Sentinels(settings, options)
        options["connection_class"] = (
            SentinelManagedSSLConnection if uses_tls(options) else SentinelManagedConnection
        )
        self._pool = _WaitingSentinelPool(  # type: ignore[no-untyped-call]
            settings.master, self._sentinels, retry=no_retry(), **options
        )
        self._client = redis.Redis(connection_pool=self._pool)

    def client(self) -> Any:
        # This drops the connections to a replaced primary, which may still accept writes.
        self._pool.get_master_address()
        return self._client

    def note_failure(self, _error: Exception) -> None:
        self._sentinels.is_in_doubt = True

    def disconnect(self) -> None:
        self._pool.disconnect()
        self._sentinels.disconnect()

    def address_of(self, key: str) -> str:
        return _host_and_port(*self._pool.get_master_address())


class _ClusterClient(redis.RedisCluster):
    def command(self, **_options: Any) -> Any:
        """Ask any primary that answers for COMMAND. redis-py asks only the first as it starts, and
        so could not start while that one is down.
        """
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
        self.address = ", ".join(_host_and_port(*seed) for seed in self._seeds)
        self._options = {k: v for k, v in options.items() if k not in ("host", "port")}
        self._client = None
        self._like = like
        self._opening = threading.Lock()

    def client(self) -> Any:
        if self._client is None:
            with self._opening:  # The holder's socket timeouts bound this wait.
                self._client = self._client or _ClusterClient(
                    startup_nodes=[ClusterNode(*seed) for seed in self._nodes()],  # type: ignore[no-untyped-call]
                    dynamic_startup_nodes=False,  # Their names may outlast the nodes' addresses.
                    require_full_coverage=False,
                    retry=no_retry(),
                    connection_pool_class=RedisPool,
                    **self._options,
                )
        return self._client

    def note_failure(self, _error: Exception) -> None:
        """Do nothing, since redis-py's Cluster client finds the slot's new node by itself."""

    def disconnect(self) -> None:
        if self._client is not None:
            self._client.disconnect_connection_pools()

    def server_of(self, key: str) -> Any:
        return self.client().get_node_from_key(key).redis_connection

    def address_of(self, key: str) -> str:
        node = self.client().get_node_from_key(key)
        return _host_and_port(node.host, node.port)

    def _nodes(self) -> list[tuple[str, int]]:
        known = self._like._client.get_nodes() if self._like and self._like._client else []
        return [*self._seeds, *((node.host, node.port) for node in known)]
