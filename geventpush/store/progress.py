"""Reads a run's hash into a RunStatus."""

from collections.abc import Sequence

from msgspec.structs import replace

from geventpush.model.events import EventKind
from geventpush.model.features import TRACKING
from geventpush.model.outcome import Outcome
from geventpush.model.status import ChosenWinner, CronStatus, LaneStatus, RunStatus, State
from geventpush.model.urgent import URGENT_RUN
from geventpush.store import daemons, gate, waiting
from geventpush.store.shard import Shard

_RUNS_AT_ONCE = 200
_REST_SHOWN_MS = 5000
"""A rest stays in the status this much longer, to cover the next try."""


def statuses(shard: Shard, runs: Sequence[str]) -> list[RunStatus]:
    """Return the runs' statuses, oldest first. A run that has been swept is left out."""
    found = []
    for start in range(0, len(runs), _RUNS_AT_ONCE):
        chunk = runs[start : start + _RUNS_AT_ONCE]
        reads = [("hgetall", shard.keys_of(run).run) for run in chunk]
        *hashes, is_exported = shard.pipeline([*reads, ("exists", shard.keys.export)])
        now_ms = shard.now_ms()
        for run, fields in zip(chunk, hashes, strict=True):
            if fields:
                text = {k.decode(): v.decode() for k, v in fields.items() if k != b"cursor"}
                status = _status(shard, run, text, now_ms)
                found.append(
                    replace(status, unexported=_unexported(text)) if is_exported else status
                )
    return sorted(found, key=lambda status: (status.created_ms, status.id))


def status_of(shard: Shard, run: str) -> RunStatus | None:
    return next(iter(statuses(shard, [run])), None)


def status_of_submitted(shard: Shard, run: str) -> RunStatus:
    """Return the run's status, or an empty `done` one if it has been swept."""
    if status := status_of(shard, run):
        return status
    reason = "It ended earlier, and its results are past their retention."
    fields = {"state": State.DONE.value, "reason": reason, "providers": "", "fed": "1"}
    return _status(shard, run, fields, 0)


def _status(shard: Shard, run: str, fields: dict[str, str], now_ms: int) -> RunStatus:
    def number(field: str) -> int:
        return int(fields.get(field, 0))

    holds = {key[:-5]: hold for key, hold in fields.items() if key.endswith(".hold")}
    outages = {"database": fields["feed_trouble"]} if "feed_trouble" in fields else {}
    if number("pending") and now_ms < number("rests_until") + _REST_SHOWN_MS:
        outages[fields["rests_for"]] = fields["rest_reason"]
    waiting_pushes, stuck = waiting.summary(shard) if "is_urgent" in fields else (0, None)
    outages |= {"database": stuck} if stuck else {}
    outages |= {"winner": fields["winner_trouble"]} if "winner_trouble" in fields else {}
    winner = None
    if "winner" in fields:
        winner = ChosenWinner(fields["winner"], fields["winner_basis"], number("winner_rows"))
    awaiting_winner = 0 if winner else number("awaiting_winner")
    winner_due_ms = number("winner_due_at") if awaiting_winner else 0
    moves, dues, lanes = [], [], {}
    for name in fields["providers"].split(","):
        if number(f"{name}.pending") == number(f"{name}.reserved") > 0:
            lanes[name] = LaneStatus(number(f"{name}.pending"), 0)
        elif number(f"{name}.pending"):
            trouble, due_ms = _look_at_lane(shard, run, name, now_ms)
            if not trouble and number(f"{name}.waits_until") > now_ms:
                trouble = fields[f"{name}.waits_for"]
            outages |= {name: trouble} if trouble else {}
            dues.append(due_ms)
            overdue_ms = max(now_ms - (due_ms or now_ms), 0)
            waits_for_rate = f"{name}.waits_for_rate" in fields
            lanes[name] = LaneStatus(number(f"{name}.pending"), overdue_ms, waits_for_rate)
            if name not in holds:
                # A failed probe makes its job due anew, which must not count as progress.
                is_ahead = due_ms > now_ms or not trouble
                moves.append(max(number(f"{name}.moved_at"), due_ms if is_ahead else 0))
    state, deferred_ms = State(fields["state"]), number("deferred_until")
    is_drained = "is_urgent" in fields and not number("pending")
    is_tracked = TRACKING in fields.get("needs", "").split(",")
    reasons = {key[7:]: int(count) for key, count in fields.items() if key.startswith("reason:")}
    next_run_ms = number("due_at") if state is State.SCHEDULED else None
    cron = CronStatus(state, next_run_ms, fields.get("last_run"))
    return RunStatus(
        id=run,
        app=shard.app,
        state=State.DONE if is_drained else state,
        reason=fields.get("reason") or _describe_unmet_needs(shard, fields),
        holds=holds,
        outages=outages,
        total=number("total"),
        total_final="fed" in fields or is_drained,
        pending=number("pending"),
        lanes=lanes,
        counts={outcome: number(outcome.value) for outcome in Outcome},
        reasons=dict(sorted(reasons.items(), key=lambda item: -item[1])),
        created_ms=number("created_at"),
        due_ms=number("due_at"),
        started_ms=number("started_at") or None,
        ended_ms=number("ended_at") or None,
        moved_ms=min(moves, default=max(number("moved_at"), number("feed_at"), winner_due_ms)),
        waiting_until_ms=min(dues)
        if state is State.SENDING and min(dues, default=0) > now_ms
        else None,
        deferred_until_ms=deferred_ms if number("pending") and deferred_ms > now_ms else None,
        read_ms=now_ms,
        revision=number("revision") or 1,
        fallback_zone=number("fallback_zone"),
        cron=cron if "cron_moment" in fields else None,
        users=number("users") if "users" in fields else None,
        accepted_users=number("accepted_users") if "users" in fields else None,
        events={kind: number(kind) for kind in EventKind if is_tracked},
        waiting_pushes=waiting_pushes,
        title=fields.get("title") or None,
        paused_by=fields.get("paused_by"),
        winner=winner,
        winner_due_ms=winner_due_ms or None,
        awaiting_winner=awaiting_winner,
    )


def _unexported(fields: dict[str, str]) -> int:
    def number(field: str) -> int:
        return int(fields.get(field, 0))

    passed = max(number("exported_devices"), number("trimmed_devices")) + number("exported_events")
    return max(number("total") - number("pending") + sum(map(number, EventKind)) - passed, 0)


def keep_user_counts(shard: Shard, run: str, users: int, accepted_users: int) -> bool:
    """Store the counts with an ended run. False if it has been swept meanwhile."""
    args = {"run": run, "users": users, "accepted_users": accepted_users}
    return bool(shard.script("keep_user_counts", args))


def _describe_unmet_needs(shard: Shard, fields: dict[str, str]) -> str | None:
    """Say why the run waits for newer daemons, if it does.

    An ordinary run needs one daemon that has its features, and a cron campaign needs all to have
    them.
    """
    if "needs" not in fields or "ended_at" in fields:
        return None
    needs, alive = fields["needs"].split(","), daemons.alive(shard)
    can_run = "cron_moment" not in fields and any({*needs} <= {*each.features} for each in alive)
    return None if can_run else gate.describe_lack(alive, needs)


def _look_at_lane(shard: Shard, run: str, provider: str, now_ms: int) -> tuple[str | None, int]:
    """Return why the lane waits for its provider, and when its first job is due (0 if none is)."""
    keys = shard.keys_of(run, provider)
    (trouble, quota_until, quota_reason), first = shard.pipeline(
        [
            ("hmget", keys.provider, "trouble", "quota_until", "quota_reason"),
            ("zrange", keys.lane, 0, 0, False, True),
        ]
    )
    due_ms = int(first[0][1]) if first else 0
    if run != URGENT_RUN and int(quota_until or 0) > now_ms:
        return quota_reason.decode(), max(due_ms, int(quota_until))
    return trouble and trouble.decode(), due_ms
