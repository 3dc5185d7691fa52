"""Creating, finding and controlling runs."""

from functools import partial
from itertools import count, takewhile
from typing import Any, Literal

import msgspec

from geventpush.errors import ConflictError, InputError, UnreachableError
from geventpush.model.campaign import OnDoubt
from geventpush.model.run import RETRY_MARK, Plan, campaign_of
from geventpush.model.schedule import Timing
from geventpush.model.urgent import URGENT_RUN
from geventpush.store import gate
from geventpush.store.keys import FORMAT
from geventpush.store.shard import Shard, new_token
from geventpush.store.uploads import Upload

MAX_OPEN_RUNS = 10_000
_NEVER_MS = 9 * 10**12

Submitted = Literal["created", "same", "different", "past"]


def create(
    shard: Shard, run: str, plan: Plan, staged: Upload, *, not_after_ms: int | None = None
) -> Submitted:
    fields = new_fields(plan, staged.pages)
    if plan.timing and plan.timing.cron:
        first = next(plan.timing.upcoming(shard.now_ms()))
        fields |= {**cron_fields(first), "expires_at": _NEVER_MS}
    args = {
        "run": run,
        "format": FORMAT,
        "fingerprint": plan.fingerprint,
        "fields": fields,
        "not_after": not_after_ms,
        "max_open": MAX_OPEN_RUNS,
    }
    try:
        answer = store_plan(shard, "submit", args, gate.admit(shard, plan), staged.key)
    except ConflictError:
        shard.command("unlink", staged.key)
        raise
    if answer == b"incomplete":
        raise UnreachableError("Redis lost part of the audience. Nothing is queued; send it again.")
    if answer == b"crowded":
        raise InputError(
            f"`{shard.app}` has {MAX_OPEN_RUNS:,} runs that have not ended, which is the limit."
            " Cancel some, or wait for them."
        )
    return msgspec.convert(answer.decode(), Submitted)  # type: ignore[no-any-return]


def store_plan(shard: Shard, script: str, args: dict[str, Any], plan: Plan, *more_keys: str) -> Any:
    """Run a script that stores `plan`, which has passed `gate.admit`. Returns its reply."""
    args = {**args, "token": new_token(), "needs": ",".join(plan.needs)}
    return shard.script(script, args, blobs=[msgspec.json.encode(plan)], more_keys=more_keys)


def new_fields(plan: Plan, pages: int) -> dict[str, object]:
    """What the scripts must know of a plan, which they never parse."""
    fields: dict[str, object] = {
        "providers": ",".join(plan.providers),
        "pages": pages,
        "rate": plan.rate or 0,
        "revision": plan.revision,
        "expires_after": plan.expires_after_ms,
    }
    if plan.on_doubt is OnDoubt.SKIP:
        fields["skips_doubt"] = 1
    if plan.canary:
        fields["canary"] = plan.canary
    if timing := plan.timing:
        fields |= {
            "grace": timing.grace_ms,
            "due_at": timing.at_ms,
            "feed_at": timing.first_ms,
            "expires_at": timing.last_ms + plan.expires_after_ms,
        }
    return fields


def cron_fields(occurrence: Timing) -> dict[str, object]:
    return {
        "cron_moment": occurrence.moment,
        "due_at": occurrence.at_ms,
        "feed_at": occurrence.first_ms,
    }


def open_ids(shard: Shard) -> list[str]:
    return [run.decode() for run in shard.command("zrange", shard.keys.open_runs, 0, -1)]


def all_ids(shard: Shard) -> list[str]:
    # In this order, so that a run which ends meanwhile is not missed.
    still_open = open_ids(shard)
    ended = shard.command("zrange", shard.keys.ended_runs, 0, -1)
    return list(dict.fromkeys([*(run.decode() for run in ended), *still_open]))


def ids_of(shard: Shard, wanted: str) -> list[str]:
    """The run of that name and, for a campaign's id, its other runs. Some may be swept."""
    if campaign_of(wanted) != wanted or wanted == URGENT_RUN:
        return [] if ":" in wanted else [wanted]  # With a colon, it would name another key.
    if not was_submitted(shard, wanted):
        return []
    state, cron_moment = shard.command("hmget", shard.keys_of(wanted).run, "state", "cron_moment")
    if state and not cron_moment:
        retries = (f"{wanted}{RETRY_MARK}{number}" for number in count(1))
        return [wanted, *takewhile(partial(was_submitted, shard), retries)]
    # In this order, so that a run which ends meanwhile is not missed.
    indexes = (shard.keys.open_runs, shard.keys.ended_runs)
    found = shard.link.call(
        lambda client: [
            run.decode()
            for index in indexes
            for run, _ in client.zscan_iter(index, match=f"{wanted}@*", count=1000)
        ]
    )
    return list(dict.fromkeys([wanted, *found]))


def latest_ids(shard: Shard, most: int) -> list[str]:
    indexes = (shard.keys.ended_runs, shard.keys.open_runs)
    found = shard.pipeline([("zrange", index, -most, -1) for index in indexes])
    return [run.decode() for names in found for run in names][-most:]


def by_time(shard: Shard) -> tuple[dict[str, int], dict[str, int]]:
    """The open runs with their creation, and the others with their end."""
    keys = (shard.keys.open_runs, shard.keys.ended_runs)
    still_open, ended = (
        {run.decode(): int(at_ms) for run, at_ms in found}
        for found in shard.pipeline([("zrange", key, 0, -1, False, True) for key in keys])
    )
    return {run: at_ms for run, at_ms in still_open.items() if run not in ended}, ended


def was_submitted(shard: Shard, run: str) -> bool:
    """True for a year after the run itself is swept."""
    return bool(shard.command("hexists", shard.keys.fingerprints, run))


def has_content(shard: Shard, run: str, fingerprint: str) -> bool:
    known = shard.command("hget", shard.keys.fingerprints, run) or b""
    return fingerprint in known.decode().split(",")


def plan_of(shard: Shard, run: str) -> Plan | None:
    plain, gated = shard.command("hmget", shard.keys_of(run).run, "plan", "gated_plan")
    return msgspec.json.decode(plain or gated, type=Plan) if plain or gated else None


def control(shard: Shard, run: str, action: str, **details: str | bool) -> bool:
    """See lua/control.lua for the actions. False if there was nothing to change."""
    args = {"run": run, "action": action, "token": new_token(), **details}
    return bool(shard.script("control", args))


def add_providers(shard: Shard, run: str, plan: Plan) -> bool:
    """Stores `plan`, with its longer list of providers. False after an edit or a first page."""
    args = {
        "run": run,
        "action": "add_providers",
        "revision": plan.revision,
        "providers": ",".join(plan.providers),
    }
    return bool(store_plan(shard, "control", args, plan))


def edit(shard: Shard, run: str, old: Plan, new: Plan) -> bool:
    """False if it has ended, or another edit came first."""
    args = {
        "run": run,
        "action": "edit",
        "old_revision": old.revision,
        "revision": new.revision,
        "rate": new.rate,
        "fingerprint": new.fingerprint,
    }
    return bool(store_plan(shard, "control", args, gate.admit(shard, new)))
