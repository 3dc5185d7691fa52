"""Queries that span many apps: which have work, and which are missing from the settings."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from geventpush.store import daemons, progress, pushes, runs, waiting
from geventpush.store.link import Link
from geventpush.store.shard import Shard

_KEYS_AT_ONCE = 2000
_MOST_STEPS_OF_A_SCAN = 1000
_MOST_UNCONFIGURED = 100
_SIGN_OF_AN_APP = re.compile(rb"geventpush:\{([\w.\-\x80-\xff]+)\}:(?:runs:open|push_list)")


def with_work(shards: Sequence[Shard], work_keys: Sequence[str]) -> set[str]:
    """Return the apps that have something due under any of `work_keys`, which name RedisKeys.

    Raises InputError if Redis is sharded, since one script cannot then look at several apps.
    """
    keys = _keys_of(tuple(shards), tuple(work_keys))
    return {
        shards[(start + at) // len(work_keys)].app
        for start in range(0, len(keys), _KEYS_AT_ONCE)
        for at in shards[0].script("find_work", {}, more_keys=keys[start : start + _KEYS_AT_ONCE])
    }


@lru_cache(16)
def _keys_of(shards: tuple[Shard, ...], names: tuple[str, ...]) -> list[bytes]:
    """They are kept encoded, since an idle daemon would spend much of its time on making them."""
    return [getattr(shard.keys, name).encode() for shard in shards for name in names]


def unconfigured(link: Link, known: Collection[str]) -> list[Shard]:
    """The apps that have open runs or waiting pushes in Redis, and are not among `known`."""
    names = sorted(link.call(_stored_names).difference(known))
    return [Shard(link, name) for name in names[:_MOST_UNCONFIGURED]]


def describe_if_stranded(shard: Shard) -> str | None:
    """Return a warning if work waits for an unconfigured app that no other daemon serves."""
    if any(each.name != daemons.own_name() for each in daemons.alive(shard)):
        return None
    unended = [s for s in progress.statuses(shard, runs.open_ids(shard)) if not s.is_over]
    campaigns = sum(s.is_live and not s.is_urgent for s in unended)
    urgent = pushes.length(shard, shard.keys.push_list)
    urgent += waiting.count(shard)
    urgent += sum(status.pending for status in unended if status.is_urgent)
    if not (campaigns or urgent):
        return None
    return (
        f"Redis holds unfinished work of the app `{shard.app}` (campaigns: {campaigns:,}, urgent"
        f" pushes: {urgent:,}). The settings have no such app, and no daemon serves it. If it was"
        f" renamed, keep [apps.{shard.app}] too until that work is sent or cancelled."
    )


def _stored_names(client: Any) -> set[str]:
    """Scan for the names of apps that have work.

    It gives up after about a million keys on each server, since other programs may share it.
    """
    servers = [node.redis_connection for node in getattr(client, "get_primaries", list)()]
    return {
        match[1].decode(errors="replace")
        for server in servers or [client]
        for keys in islice(_scan(server), _MOST_STEPS_OF_A_SCAN)
        for key in keys
        if (match := _SIGN_OF_AN_APP.fullmatch(key))
    }


def _scan(server: Any) -> Iterator[list[bytes]]:
    cursor = None
    while cursor != 0:
        cursor, keys = server.scan(cursor or 0, match="geventpush:{*", count=1000)
        yield keys
