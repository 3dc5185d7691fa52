"""What Redis knows of the export: how far it has come, its lease and its troubles.

The cursors that count are in the database. Redis has copies, for retention and for `status`.
"""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from geventpush.model.features import EXPORT
from geventpush.model.urgent import URGENT_RUN
from geventpush.settings.sections import ExportSettings
from geventpush.store import daemons, events, export_erasures, ledger, runs
from geventpush.store.shard import Shard

_LEASE_MS = 3000
_RUNS_AT_ONCE = 500
_RUNS_DATED = 20


class Backlog(NamedTuple):
    """What is not exported of one run. export_backlog.lua gives the fields in this order."""

    name: str
    created_ms: int
    has_results: int
    results: int
    events: int
    pending: int
    ended: int
    next_entry: int
    next_event: int
    trimmed_entries: int
    trimmed_devices: int


class Progress(msgspec.Struct, omit_defaults=True):
    """How many of a run's ledger entries and their devices, or of its events, are exported."""

    run: str
    created_at: int
    entries: int | None = None
    devices: int | None = None
    events: int | None = None


class Lag(NamedTuple):
    rows: int
    seconds: float
    """The age of the oldest of those rows."""
    erasures: int
    troubles: list[str]


def announce(shard: Shard, settings: ExportSettings | None) -> None:
    """Make every daemon's retention wait for the export, or end that once no daemon exports."""
    shard.script("export_claim", _limits(settings) if settings else {})


def claim(shard: Shard, settings: ExportSettings) -> bool:
    """Announce the export, and take or renew its lease. False if another daemon has it."""
    lease = {"daemon": daemons.own_name(), "lease_ms": _LEASE_MS}
    return bool(shard.script("export_claim", _limits(settings) | lease))


def _limits(settings: ExportSettings) -> dict[str, object]:
    return {"max_wait_ms": settings.max_wait.ms, "max_backlog": settings.max_backlog}


def is_on(shard: Shard) -> bool:
    return bool(shard.command("exists", shard.keys.export))


def has_been_on(shard: Shard) -> bool:
    return bool(shard.command("sismember", shard.keys.needs, EXPORT))


def step(shard: Shard) -> str | None:
    """The database's step as of the latest `note`."""
    stored: bytes | None = shard.command("hget", shard.keys.export, "step")
    return None if stored is None else stored.decode()


def note(
    shard: Shard,
    step: str,
    progress: Sequence[Progress],
    dead_ms: int | None = None,
    *,
    only_lowers: bool = False,
) -> None:
    """Copy cursors from the database. Tokens retired before `dead_ms` are exported."""
    for start in range(0, len(progress) or 1, _RUNS_AT_ONCE):
        some = progress[start : start + _RUNS_AT_ONCE]
        is_last = start + _RUNS_AT_ONCE >= len(progress)
        args = {"progress": some, "only_lowers": only_lowers, "dead_ms": dead_ms}
        keys = _keys_of(shard, [each.run for each in some])
        shard.script("export_note", args | {"step": step if is_last else None}, more_keys=keys)


def note_troubles(shard: Shard, by_task: Mapping[str, str | None]) -> dict[str, str]:
    """Store why each task failed, or with None that it did not. Return all that are stored.

    A failure gives up the lease, since another daemon may do better.
    """
    key = shard.keys.export_troubles
    failed = {task: why for task, why in by_task.items() if why}
    commands: list[tuple[object, ...]] = [("hdel", key, "", *by_task.keys() - failed.keys())]
    if failed:
        commands += [("hset", key, None, None, failed), ("unlink", shard.keys.export_lease)]
    stored = shard.pipeline([*commands, ("expire", key, 86400), ("hgetall", key)])[-1]
    return {task.decode(): why.decode() for task, why in stored.items()}


def troubles(shard: Shard) -> list[str]:
    return sorted({why.decode() for why in shard.command("hvals", shard.keys.export_troubles)})


def backlogs(shard: Shard, names: Sequence[str], *, is_all: bool = False) -> list[Backlog]:
    """List those of the runs that have rows to export, or all that exist."""
    found = []
    for start in range(0, len(names), _RUNS_AT_ONCE):
        some = names[start : start + _RUNS_AT_ONCE]
        args = {"runs": some, "is_all": is_all}
        reply = shard.script("export_backlog", args, more_keys=_keys_of(shard, some))
        found += [Backlog(name.decode(), *counts) for name, *counts in reply]
    return found


def _keys_of(shard: Shard, names: Sequence[str]) -> list[str]:
    return [key for keys in map(shard.keys_of, names) for key in (keys.run, keys.ledger)]


def dead_tokens_behind(shard: Shard) -> tuple[int, list[int]]:
    """Return how many dead tokens are not exported, and the time of the first if there is one."""
    index, since = shard.keys.dead_since, shard.command("hget", shard.keys.export, "dead_ms") or 0
    count, first = shard.pipeline(
        [("zcount", index, since, "+inf"), ("zrangebyscore", index, since, "+inf", 0, 1, True)]
    )
    return count, [int(at_ms) for _, at_ms in first]


def lag(shard: Shard) -> Lag:
    behind = backlogs(shard, runs.all_ids(shard))
    rows, times = dead_tokens_behind(shard)
    rows += sum(run.results + run.events for run in behind)
    for run in {*behind[:_RUNS_DATED], *(run for run in behind if run.name == URGENT_RUN)}:
        if run.has_results:
            times += islice((e.at_ms for e in ledger.entries(shard, run.name, run.next_entry)), 1)
        if run.events:
            times += islice((e.at_ms for e in events.read(shard, run.name, run.next_event)), 1)
    seconds = max(shard.now_ms() - min(times), 0) / 1000 if times else 0
    return Lag(rows, seconds, export_erasures.count(shard), troubles(shard))
