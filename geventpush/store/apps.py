"""Questions about many apps at once."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from geventpush.store import daemons, progress, pushes, runs
from geventpush.store.link import Link
from geventpush.store.shard import Shard

_KEYS_AT_ONCE = 2000
_MOST_STEPS_OF_A_SCAN = 1000
_MOST_STRANGERS = 100
_SIGN_OF_AN_APP = re.compile(rb"geventpush:\{([\w.\-\x80-\xff]+)\}:(?:runs:open|push_list)")


def with_work(shards: Sequence[Shard], signs: Sequence[str]) -> set[str]:
    """The apps that have something due under any of the keys that `signs` name.

    Raises InputError if Redis is sharded, and so cannot look at several apps in one script.
    """
    keys = [getattr(shard.keys, sign) for shard in shards for sign in signs]
    return {
        shards[(start + at) // len(signs)].app
        for start in range(0, len(keys), _KEYS_AT_ONCE)
        for at in shards[0].script("find_work", {}, more_keys=keys[start : start + _KEYS_AT_ONCE])
    }


def strangers(link: Link, known: Collection[str]) -> list[Shard]:
    """The apps that have open runs or waiting pushes in Redis, and are not among `known`."""
    names = sorted(link.call(_stored_names).difference(known))
    return [Shard(link, name) for name in names[:_MOST_STRANGERS]]


def describe_if_stranded(shard: Shard) -> str | None:
    """A warning, if work waits for an app that no other daemon serves."""
    if any(each.name != daemons.own_name() for each in daemons.alive(shard)):
        return None
    unended = [s for s in progress.statuses(shard, runs.open_ids(shard)) if not s.is_over]
    campaigns = sum(s.is_live and not s.is_urgent for s in unended)
    urgent = pushes.length(shard, shard.keys.push_list)
    urgent += sum(status.pending for status in unended if status.is_urgent)
    if not (campaigns or urgent):
        return None
    return (
        f"Redis holds unfinished work of the app `{shard.app}` (campaigns: {campaigns:,}, urgent"
        f" pushes: {urgent:,}). The settings have no such app, and no daemon serves it. If it was"
        f" renamed, keep [apps.{shard.app}] too until that work is sent or cancelled."
    )


def _stored_names(client: Any) -> set[str]:
    """Gives up after about a million keys on each server, which may be shared with others."""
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
