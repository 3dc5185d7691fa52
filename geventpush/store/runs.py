"""Creating, finding and controlling runs."""

from collections.abc import Iterator
from functools import partial
from itertools import count, takewhile
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from geventpush.errors import ConflictError, InputError, UnreachableError
from geventpush.model.campaign import OnDoubt
from geventpush.model.history import Entry
from geventpush.model.message import Message
from geventpush.model.run import RETRY_MARK, Plan, campaign_of
from geventpush.model.schedule import Timing
from geventpush.model.urgent import URGENT_RUN
from geventpush.store import drafts, gate, history
from geventpush.store.keys import FORMAT
from geventpush.store.shard import Shard, new_token
from geventpush.store.uploads import Upload
from geventpush.units import Share

MAX_OPEN_RUNS = 10_000
_MAX_TITLE = 100
_MAX_SEARCH_TEXT = 2000
_NEVER_MS = 9 * 10**12

Submitted = Literal["created", "same", "different", "past"]


def create(
    shard: Shard,
    run: str,
    plan: Plan,
    staged: Upload,
    *,
    not_after_ms: int | None = None,
    entry: Entry | None = None,
    draft: drafts.Change | None = None,
) -> Submitted:
    """Create the run with its uploaded rows, unless its id is taken or `not_after_ms` is past."""
    fields = new_fields(plan, staged.pages)
    if plan.timing and plan.timing.cron:
        first = next(plan.timing.upcoming(shard.now_ms()))
        fields |= cron_fields(first)
    args = {
        "run": run,
        "format": FORMAT,
        "fingerprint": plan.fingerprint,
        "fields": fields,
        "not_after": not_after_ms,
        "max_open": MAX_OPEN_RUNS,
        "history": entry and entry.with_plan(plan),
        "draft": draft,
    }
    try:
        answer = change(shard, "submit", args, gate.admit(shard, plan), staged.key)
    except ConflictError:
        shard.command("unlink", staged.key)
        raise
    if answer == b"incomplete":
        raise UnreachableError("Redis lost part of the audience. Nothing is queued; send it again.")
    if answer == b"moved":
        raise drafts.DraftMovedError(run)
    if answer == b"crowded":
        raise InputError(
            f"`{shard.app}` has {MAX_OPEN_RUNS:,} runs that have not ended, which is the limit."
            " Cancel some, or wait for them."
        )
    return msgspec.convert(answer.decode(), Submitted)  # type: ignore[no-any-return]


def change(shard: Shard, script: str, args: dict[str, Any], plan: Plan | None, *keys: str) -> Any:
    """Run a script that creates or controls a run, and return its reply.

    `plan`, if the script stores one, must have passed `gate.admit`. `args["history"]` is the
    `Entry` to record, if there is one.
    """
    if entry := args.get("history"):
        args = {**args, "history": history.pack(replace(entry, run=args["run"]))}
    args = {**args, "token": new_token(), "needs": plan and ",".join(plan.needs)}
    return shard.script(script, args, blobs=[msgspec.json.encode(plan)], more_keys=keys)


def new_fields(plan: Plan, pages: int) -> dict[str, object]:
    """Return the fields that scripts need from a plan, since they never parse one."""
    fields: dict[str, object] = {
        "providers": ",".join(plan.providers),
        "pages": pages,
        "rate": plan.rate or 0,
        "revision": plan.revision,
        "expires_after": plan.expires_after_ms,
        **_text_fields(plan),
    }
    if plan.on_doubt is OnDoubt.SKIP:
        fields["skips_doubt"] = 1
    if plan.canary:
        fields["canary"] = plan.canary
    if plan.canary_share:
        fields["canary_share"] = Share(plan.canary_share).text
    if experiment := plan.experiment:
        fields["variants"] = len(experiment.variants)
        if experiment.winner and not experiment.earlier_winner:
            fields["winner_after"] = experiment.winner.after_ms
    if plan.approval:
        fields |= plan.approval.limits
    return fields | _time_fields(plan)


def _time_fields(plan: Plan) -> dict[str, object]:
    if not (timing := plan.timing):
        return {}
    fields: dict[str, object] = {
        "grace": timing.grace_ms,
        "due_at": timing.at_ms,
        "feed_at": timing.first_ms,
        "expires_at": timing.last_ms + plan.expires_after_ms,
    }
    if timing.local and plan.experiment and plan.experiment.winner:
        fields["is_local"] = 1
    return fields


def _text_fields(plan: Plan) -> dict[str, str]:
    """Return what a list shows of the message, and what a search looks through."""
    texts = [
        " ".join(text[:_MAX_SEARCH_TEXT].split())
        for message in plan.variants.values()
        for text in _titles_and_bodies(message)
        if text
    ]
    search_text = " ".join(dict.fromkeys(texts))[:_MAX_SEARCH_TEXT].casefold()
    return {"title": next(iter(texts), "")[:_MAX_TITLE], "search_text": search_text}


def _titles_and_bodies(message: Message) -> Iterator[str | None]:
    yield from (message.title, message.body)
    for translation in message.languages.values():
        yield from (translation.title, translation.body)


def cron_fields(occurrence: Timing) -> dict[str, object]:
    return {
        "cron_moment": occurrence.moment,
        "due_at": occurrence.at_ms,
        "feed_at": occurrence.first_ms,
        "expires_at": _NEVER_MS,
    }


def open_ids(shard: Shard) -> list[str]:
    return [run.decode() for run in shard.command("zrange", shard.keys.open_runs, 0, -1)]


def all_ids(shard: Shard, last: int = 0) -> list[str]:
    """Return the ended runs and then the open ones, oldest first: all, or only the `last` few."""
    # The open runs are read first, so that one which ends meanwhile is not missed.
    indexes = (shard.keys.open_runs, shard.keys.ended_runs)
    still_open, ended = shard.pipeline([("zrange", index, -last, -1) for index in indexes])
    return [run.decode() for run in dict.fromkeys(ended + still_open)][-last:]


def ids_of(shard: Shard, wanted: str) -> list[str]:
    """Return the run of that name and, for a campaign's id, its retries or occurrences.

    Some may have been swept.
    """
    if campaign_of(wanted) != wanted or wanted == URGENT_RUN:
        return [] if ":" in wanted else [wanted]  # With a colon, it would name another key.
    if not was_submitted(shard, wanted):
        return []
    state, cron_moment = shard.command("hmget", shard.keys_of(wanted).run, "state", "cron_moment")
    if state and not cron_moment:
        retries = (f"{wanted}{RETRY_MARK}{number}" for number in count(1))
        return [wanted, *takewhile(partial(was_submitted, shard), retries)]
    # The open runs are read first, so that one which ends meanwhile is not missed.
    indexes = (shard.keys.open_runs, shard.keys.ended_runs)
    found = shard.link.call(
        lambda client: [
            run.decode()
            for index in indexes
            for run, _ in client.zscan_iter(index, match=f"{wanted}@*", count=1000)
        ]
    )
    return list(dict.fromkeys([wanted, *found]))


def by_time(shard: Shard) -> tuple[dict[str, int], dict[str, int]]:
    """Return the open runs with their times of creation, and the ended with their times of end."""
    keys = (shard.keys.open_runs, shard.keys.ended_runs)
    still_open, ended = (
        {run.decode(): int(at_ms) for run, at_ms in found}
        for found in shard.pipeline([("zrange", key, 0, -1, False, True) for key in keys])
    )
    return {run: at_ms for run, at_ms in still_open.items() if run not in ended}, ended


def was_submitted(shard: Shard, run: str) -> bool:
    """Whether the id is taken, which it stays for a year after its run is swept."""
    return bool(shard.command("hexists", shard.keys.fingerprints, run))


def has_content(shard: Shard, run: str, fingerprint: str) -> bool:
    """Whether `fingerprint` is that of the run's first or latest content."""
    known = shard.command("hget", shard.keys.fingerprints, run) or b""
    return fingerprint in known.decode().split(",")


def plan_of(shard: Shard, run: str) -> Plan | None:
    plain, gated = shard.command("hmget", shard.keys_of(run).run, "plan", "gated_plan")
    return msgspec.json.decode(plain or gated, type=Plan) if plain or gated else None


def control(shard: Shard, run: str, action: str, plan: Plan | None = None, /, **args: Any) -> bool:
    """Apply an action of lua/control.lua. Return False if there was nothing to change."""
    return bool(change(shard, "control", {"run": run, "action": action, **args}, plan))


def add_providers(shard: Shard, run: str, plan: Plan) -> bool:
    """Store `plan`, which lists more providers. False if an edit or a first page came first."""
    providers = ",".join(plan.providers)
    return control(shard, run, "add_providers", plan, revision=plan.revision, providers=providers)


def edit(
    shard: Shard,
    run: str,
    old: Plan,
    new: Plan,
    entry: Entry | None = None,
    draft: drafts.Change | None = None,
) -> bool:
    """Replace the plan `old` with `new`.

    Return False if the run has ended, another edit came first, or a move comes after a start.
    """
    details: dict[str, object] = {
        "revision": new.revision,
        "rate": new.rate,
        "fingerprint": new.fingerprint,
        "draft": draft,
        "limits": new.approval.limits if new.approval and new.approval != old.approval else None,
    }
    details |= {"history": entry and entry.with_plan(new), **_text_fields(new)}
    if new.timing and new.timing != old.timing:
        details |= _move(shard, run, new, old.timing, new.timing)
        details["history"] = entry and entry.with_plan(new).with_move(old.timing, new.timing)
    return control(shard, run, "edit", gate.admit(shard, new), old_revision=old.revision, **details)


def _move(
    shard: Shard, run: str, plan: Plan, old: Timing | None, timing: Timing
) -> dict[str, object]:
    """Return what the script needs to move a run, or a cron campaign's later runs."""
    if not timing.cron:
        return {"times": _time_fields(plan)}
    latest, moment = shard.command("hmget", shard.keys_of(run).run, "last_run", "cron_moment")
    last_run = (latest or b"").decode()
    if moment and old and replace(old, grace_ms=timing.grace_ms) == timing:
        first = timing.occurrence(int(moment))  # It may be overdue, and must not be dropped.
    else:
        last = plan_of(shard, last_run) if last_run else None
        first = timing.first_after_move(last.timing if last else None, shard.now_ms())
    return {"times": _time_fields(plan) | cron_fields(first), "last_run": last_run or None}
