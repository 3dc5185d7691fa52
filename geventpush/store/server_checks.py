"""Checks that an app's Redis server can run our scripts, and will not lose data."""

from geventpush.errors import InputError, UnreachableError
from geventpush.store.link import NEEDS_CLUSTER
from geventpush.store.shard import Shard

OLDEST_VERSION = 7
_TEST_WRITE_BYTES = 2**14
"""More than a disk block, since fewer bytes might still fit in a file on a full disk."""


def describe(shard: Shard) -> str:
    """Return the server's make and version. Raises InputError if it cannot run our scripts."""
    server = shard.info("server")
    version = str(server.get("redis_version", ""))
    if version and int(version.partition(".")[0]) < OLDEST_VERSION:
        raise InputError(f"Redis is version {version}. Upgrade it to {OLDEST_VERSION}.0 or later.")
    mode = server.get("redis_mode") or server.get("server_mode")
    if mode == "sentinel":
        raise InputError(
            "`redis.url` names a Sentinel. List it in `sentinels` instead, and add `master`."
        )
    if mode == "cluster" and not shard.link.is_sharded:
        raise InputError(NEEDS_CLUSTER)
    if "valkey_version" in server:
        return f"Valkey {server['valkey_version']}"
    return f"Redis {version or 'of unknown version'}"


def check_writing(shard: Shard) -> None:
    """Raise UnreachableError if Redis's disk is full.

    Redis learns that only when it writes, so this sets and deletes a key.
    """
    key = shard.keys.upload("check")
    shard.command("set", key, bytes(_TEST_WRITE_BYTES), ex=60)
    shard.command("delete", key)
    files = shard.info("persistence")
    if "err" in (files.get("aof_last_write_status"), files.get("aof_last_bgrewrite_status")):
        raise UnreachableError(
            f"Redis at {shard.address()} cannot write its append-only file. Free space on its"
            " disk; its log has the cause."
        )


def risks(shard: Shard) -> list[str]:
    """Describe server settings that may lose a campaign, and URL options that have no effect."""
    found = list(shard.link.topology.warnings)
    policy = shard.info("memory").get("maxmemory_policy", "noeviction")
    if policy != "noeviction":
        found.append(
            f"Redis may evict queued devices, as its maxmemory-policy is {policy}."
            " Set `maxmemory-policy noeviction`."
        )
    if not shard.info("persistence").get("aof_enabled", 1):
        found.append(
            "Redis has no append-only file, so a crash forgets campaigns or repeats part of"
            " one. Set `appendonly yes`."
        )
    return found
