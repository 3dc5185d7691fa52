"""Keeps a daemon from running what it cannot honour. See "The gate" in docs/run-state.md."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from geventpush.errors import ConflictError
from geventpush.logs import log
from geventpush.model.features import EXPERIMENTS, FEATURES, needs_of, needs_of_push
from geventpush.model.run import Plan
from geventpush.model.status import DaemonFacts
from geventpush.model.urgent import UrgentPush
from geventpush.store import daemons
from geventpush.store.keys import GATED_FORMAT
from geventpush.store.shard import Shard

_FENCE = {"format 2 needs geventpush 0.3": "-inf"}
"""A member of `lanes` that names no lane. Version 0.2 does not read the format again when it
reconnects, so a daemon that was starting or cut off as the format rose would go on sending. It
fails to parse this name instead, before any claim. Later versions skip its score."""


def require(shard: Shard, needs: Collection[str]) -> None:
    """Call this before storing anything that binds every run of the app, such as an opt-out.

    Raises ConflictError while a live daemon lacks one of `needs`. Afterwards, a daemon that lacks
    one refuses to start, and one that is running sends nothing for the app.
    """
    if needs:
        _raise_format(shard, needs)
        shard.command("sadd", shard.keys.needs, *needs)


def admit(shard: Shard, plan: Plan) -> Plan:
    """Return the plan with its `needs`, ready to store. Refuses as `require` does."""
    if needs := needs_of(plan):
        _raise_format(shard, needs)
    # A daemon that knows of no reserves would take their lane for finished, and drop it.
    if plan.canary_share or (plan.experiment and plan.experiment.winner):
        require(shard, [EXPERIMENTS])
    return replace(plan, needs=needs)


def admit_pushes(
    shard: Shard,
    pushes: Iterable[UrgentPush],
    needs_of: Callable[[UrgentPush], set[str]] = needs_of_push,
) -> None:
    """Call this before queueing urgent pushes. Refuses as `require` does.

    All of an app's pushes share one run, so a feature that one uses is required of every daemon.
    """
    needs = sorted(set[str]().union(*map(needs_of, pushes)))
    if needs and not all(shard.command("smismember", shard.keys.needs, needs)):
        require(shard, needs)


def describe_lack(alive: Sequence[DaemonFacts], needs: Collection[str]) -> str | None:
    """Name the daemons that lack one of `needs`, with the remedy. None if there are none."""
    for need in needs:
        if names := [f"{d.name} (version {d.version})" for d in alive if need not in d.features]:
            return (
                f"This needs the feature `{need}`, which these daemons lack: {', '.join(names)}."
                " Upgrade or stop them."
            )
    return None


def script(shard: Shard, name: str, args: dict[str, Any]) -> Any:
    """Run a script that starts work on a run. Returns None if this daemon must leave it alone."""
    reply = shard.script(name, {**args, "features": dict.fromkeys(FEATURES, True)})
    if isinstance(reply, bytes):
        _log_once(shard.app, args["run"], reply)
        return None
    return reply


@lru_cache(1024)
def _log_once(app: str, run: str, need: bytes) -> None:
    reason = f"It needs the feature `{need.decode()}`, which this daemon lacks. Upgrade it."
    log.warning("run.left_alone", app=app, run=run, reason=reason)


def _raise_format(shard: Shard, needs: Collection[str]) -> None:
    if unknown := set(needs).difference(FEATURES):
        raise ConflictError(
            f"This needs the feature `{min(unknown)}`, which this geventpush lacks. Upgrade it."
        )
    if lack := describe_lack(daemons.alive(shard), needs):
        raise ConflictError(lack)
    shard.command("zadd", shard.keys.lanes, _FENCE)
    shard.command("hset", shard.keys.meta, "format", GATED_FORMAT)
