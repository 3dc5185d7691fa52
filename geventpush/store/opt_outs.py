"""Which users have opted out, of everything or of one category, and until when."""

import math
from collections.abc import Iterable, Sequence

from geventpush.errors import InputError
from geventpush.model.features import PEOPLE
from geventpush.store import gate
from geventpush.store.shard import Shard

MAX_OPT_OUTS = 50_000_000
_AT_ONCE = 1000


def admit(shard: Shard, count: int) -> None:
    """Raise InputError unless the app can take that many opt-outs, and its daemons obey them."""
    gate.require(shard, [PEOPLE])
    if shard.command("zcard", shard.keys.opt_outs) + count > MAX_OPT_OUTS:
        raise InputError(
            f"`{shard.app}` may hold {MAX_OPT_OUTS:,} opt-outs, and these would pass that. Nothing"
            " is stored. Opt in the users whom your audiences leave out anyway."
        )


def add(shard: Shard, users: Sequence[bytes], category: str | None, until_ms: int | None) -> None:
    """Record an opt-out for each digest. It replaces an earlier one of the same category."""
    admit(shard, len(users))
    for start in range(0, len(users), _AT_ONCE):
        args = {"category": category or "", "ends": until_ms or "+inf"}
        shard.script("opt_out", args, blobs=[b"".join(users[start : start + _AT_ONCE])])


def remove(shard: Shard, users: Sequence[bytes], category: str | None) -> int:
    """Lift the users' opt-out of exactly this category, or their general one. Returns how many."""
    members = [_member(user, category) for user in users]
    return sum(
        shard.command("zrem", shard.keys.opt_outs, *members[start : start + _AT_ONCE])
        for start in range(0, len(members), _AT_ONCE)
    )


def ends_of(shard: Shard, users: Sequence[bytes], category: str | None) -> list[float]:
    """When each user's opt-out of exactly this category ends: 0 if there is none, or infinity."""
    ends: list[float] = []
    for start in range(0, len(users), _AT_ONCE):
        members = [_member(user, category) for user in users[start : start + _AT_ONCE]]
        ends += (end or 0 for end in shard.command("zmscore", shard.keys.opt_outs, members))
    return ends


def of_user(shard: Shard, user: bytes, categories: Iterable[str]) -> dict[str | None, int | None]:
    """The user's opt-outs that hold now, each with its end. The general one has the key None."""
    names, now_ms = [None, *categories], shard.now_ms()
    ends = shard.command("zmscore", shard.keys.opt_outs, [_member(user, name) for name in names])
    return {
        name: None if math.isinf(end) else int(end)
        for name, end in zip(names, ends, strict=True)
        if end and end > now_ms
    }


def version(shard: Shard) -> bytes | None:
    """A value that changes with each new opt-out. None if the app has never had one."""
    return shard.command("hget", shard.keys.meta, "opt_outs_version")  # type: ignore[no-any-return]


def among(shard: Shard, users: bytes, category: str | None, at_ms: int) -> list[int]:
    """The positions of the packed digests whose users are opted out of all, or of `category`."""
    args = {"category": category, "at": at_ms}
    return list(shard.script("find_opt_outs", args, blobs=[users]))


def _member(user: bytes, category: str | None) -> bytes:
    return user + (category or "").encode()
