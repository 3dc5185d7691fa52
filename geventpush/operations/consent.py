"""Opts users out and in again, in one app or in all."""

import math
from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec import Struct

from geventpush.errors import InputError
from geventpush.model.categories import read_categories
from geventpush.model.timestamps import iso, read_time
from geventpush.operations.user_names import digests_of_user, read_users
from geventpush.operations.workspace import Workspace
from geventpush.store import erasures, opt_outs
from geventpush.store.shard import Shard

_LONGEST_MS = 3650 * 86_400_000


class OptedOut(Struct):
    """A recorded opt-out. `category` is null for a general one, and `until` if it has no end.

    `shortened` counts the users whose earlier opt-out, which this replaces, would have ended later.
    """

    apps: list[str]
    users: int
    category: str | None
    until: str | None
    shortened: int


class StillOut(Struct):
    """How many of the users still have an opt-out: of a `category`, or with null a general one."""

    category: str | None
    users: int


class OptedIn(Struct):
    """`lifted` counts the users who had this opt-out. `remaining` are their others, which hold."""

    apps: list[str]
    users: int
    category: str | None
    lifted: int
    remaining: list[StillOut]


class _Users:
    """The digests of some users. One who is named by a token may have several."""

    def __init__(self, given: Iterable[object]) -> None:
        self.names = read_users(given)
        self.digests: list[bytes] = []
        self._owners: list[str] = []
        for name in self.names:
            self.digests += (digests := digests_of_user(name))
            self._owners += [name] * len(digests)

    def count_out(self, shards: list[Shard], category: str | None, after_ms: float) -> int:
        """Count those who have exactly this opt-out, in any of the apps, until after that time."""
        found = set[str]()
        for shard in shards:
            ends = opt_outs.ends_of(shard, self.digests, category)
            found.update(n for n, end in zip(self._owners, ends, strict=True) if end > after_ms)
        return len(found)


def opt_out(
    workspace: Workspace,
    app: str | None,
    given: Iterable[object],
    category: str | None,
    until: datetime | timedelta | str | None,
) -> OptedOut:
    users, category, shards = _Users(given), _choose(workspace, category), workspace.shards(app)
    until_ms = None if until is None else _read_until(until, shards[0].now_ms())
    for shard in shards:  # Every app is asked first, so that a refusal leaves them all unchanged.
        opt_outs.admit(shard, len(users.digests))
    later = until_ms or math.inf
    ended_later = users.count_out(shards, category, later)
    for shard in shards:
        # An erased user's general opt-out is for good, and only an opt-in lifts it.
        kept = (
            {*erasures.among(shard, b"".join(users.digests))} if until_ms and not category else ()
        )
        digests = [digest for at, digest in enumerate(users.digests) if at not in kept]
        opt_outs.add(shard, digests, category, until_ms)
    shortened = ended_later and ended_later - users.count_out(shards, category, later)
    apps, ends = [shard.app for shard in shards], iso(until_ms) if until_ms else None
    return OptedOut(apps, len(users.names), category, ends, shortened)


def opt_in(
    workspace: Workspace, app: str | None, given: Iterable[object], category: str | None
) -> OptedIn:
    users, category, shards = _Users(given), _choose(workspace, category), workspace.shards(app)
    now_ms = shards[0].now_ms()
    lifted = users.count_out(shards, category, now_ms)
    for shard in shards:
        if category is None:
            erasures.lift(shard, users.digests)
        opt_outs.remove(shard, users.digests, category)
    remaining = [
        StillOut(name, count)
        for name in (None, *read_categories(workspace.settings))
        if (count := users.count_out(shards, name, now_ms))
    ]
    return OptedIn([shard.app for shard in shards], len(users.names), category, lifted, remaining)


def _choose(workspace: Workspace, category: str | None) -> str | None:
    return None if category is None else read_categories(workspace.settings).choose(str(category))


def _read_until(until: datetime | timedelta | str, now_ms: int) -> int:
    """Read a duration from now, or an ISO 8601 time. A time without an offset is in UTC."""
    text = str(until).strip()
    at_ms = read_time(text, lambda ms: now_ms + ms)
    if isinstance(until, timedelta):
        at_ms = now_ms + round(until.total_seconds() * 1000)
    if at_ms is None:
        problem = 'is no time or duration. Write one like "30d" or "2027-01-08 09:00+01:00"'
    elif at_ms <= now_ms:
        problem = "is not in the future. Give a later time, or opt the user in"
    elif at_ms > now_ms + _LONGEST_MS:
        problem = "is over ten years ahead. Leave it out, and the opt-out has no end"
    else:
        return at_ms
    raise InputError(f"`until` is {text[:100]!r}, which {problem}.", "until")
