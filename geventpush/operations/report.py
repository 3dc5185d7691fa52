"""Builds a campaign's report: who is in each arm, who opened or converted, and what that shows."""

from contextlib import nullcontext
from typing import NamedTuple

from geventpush.audience.goal import open_goal
from geventpush.errors import InputError, NotFoundError
from geventpush.model.analysis import Analysis
from geventpush.model.experiment import Measure
from geventpush.model.goal import PlannedGoal
from geventpush.model.report import Arm, Report, Window
from geventpush.model.roster import Roster
from geventpush.model.run import RETRY_MARK, Plan
from geventpush.model.status import RunStatus
from geventpush.model.timestamps import iso, utc
from geventpush.operations.arms import EVERYONE, Assignment
from geventpush.operations.conversions import count_conversions
from geventpush.operations.workspace import Workspace
from geventpush.store import runs

_OPENS_COME_FOR_MS = 86_400_000
"""A report by opens is final this long after the last push."""
_SLICE_MS = 60_000
"""A push may have left this long before the ledger recorded it."""
_CHOICES = {
    "proven": "`{name}` was chosen for the rest, since it then had clearly the best rate of {by}",
    "unproven": "`{name}` was chosen for the rest, unproven, as no variant was then clearly best",
    "person": "a person chose `{name}` for the rest",
}
_NO_OPENS = "No open was reported. Check that the app sends `gp_ref` back to `/e`."


class _Counts(NamedTuple):
    arms: list[Arm]
    weights: list[float] | None
    """None while rows are still being read, since the arms were then counted at different times."""
    after_test: Arm
    window_ms: range
    is_sending: bool
    warnings: list[str]


def find_run(workspace: Workspace, wanted: str, app: str | None) -> RunStatus:
    """Return the run to report on: a cron campaign's latest, and for a retry, what it retries."""
    found = workspace.find(wanted, app)
    if RETRY_MARK in wanted:
        found = workspace.find(wanted.partition(RETRY_MARK)[0], found[0].app)
    if found[0].is_urgent:
        raise NotFoundError("Urgent pushes have no report. See their `results`.")
    if firsts := [status for status in found if RETRY_MARK not in status.id]:
        return firsts[-1]
    raise _gone(wanted)


def build_report(
    workspace: Workspace,
    status: RunStatus,
    by: Measure | None = None,
    goal: PlannedGoal | None = None,
) -> Report:
    """Report on the run. `by` and `goal` replace the campaign's own."""
    plan = _plan_of(workspace, status)
    goal = None if by is Measure.OPENS else goal or plan.goal
    if by is Measure.OPENS and not plan.track:
        raise InputError("The campaign has no `track`, so its opens are unknown.", "by")
    if by is Measure.GOAL and not goal:
        raise InputError("The campaign has no `goal`. `report --goal NAME` can count one.", "by")
    by = Measure.GOAL if goal else Measure.OPENS if plan.track else None
    counts = _count(workspace, status, plan, goal)
    window = counts.window_ms
    is_final = not counts.is_sending and (by is None or status.read_ms >= window.stop)
    analysis = Analysis(counts.arms, counts.weights, by, is_final=is_final)
    winner, basis = analysis.winner, analysis.winner and "proven"
    # A run that chooses its winner has no other, whatever later numbers say.
    if plan.experiment and plan.experiment.winner:
        winner, basis = (status.winner.name, status.winner.basis) if status.winner else (None, None)
    final_ms = None if is_final or counts.is_sending else window.stop
    reached, opened = zip(*((arm.reached, arm.opened) for arm in counts.arms), strict=True)
    lacks_opens = plan.track and is_final and any(reached) and not any(opened)
    return Report(
        id=status.id,
        app=status.app,
        summary=f"{_summary(analysis, status, plan, final_ms)}."
        if window
        else "Nothing has been sent.",
        by=by,
        goal=goal.name if goal else None,
        window=Window(iso(window.start), iso(window.stop)) if goal and window else None,
        final=is_final,
        arms=analysis.arms,
        comparisons=analysis.comparisons,
        winner=winner,
        winner_basis=basis,
        after_test=counts.after_test if counts.after_test.users else None,
        sizes_off=analysis.sizes_off,
        warnings=[*counts.warnings, _NO_OPENS] if lacks_opens else counts.warnings,
    )


def _summary(analysis: Analysis, status: RunStatus, plan: Plan, final_ms: int | None) -> str:
    """What the numbers show, and then which variant was chosen, or what to wait for.

    `final_ms` is when the numbers will be final, if that is known and still to come.
    """
    summary, rule = analysis.summary(), plan.experiment and plan.experiment.winner
    if rule and (winner := status.winner):
        by = "opens" if rule.by is Measure.OPENS else "conversions"
        choice = _CHOICES[winner.basis].format(name=winner.name, by=by)
        choice += f"; {winner.caveat}" if winner.caveat else ""
        # Early numbers face a stricter test than the choice did, and must not seem to deny it.
        if winner.basis == "proven" and analysis.is_undecided and final_ms:
            return f"{choice}; the numbers are final at {utc(final_ms)}"
        return f"{summary}; {choice}"
    if rule and status.winner_due_ms and status.is_live:
        return f"{summary}; the winner is due to be chosen at {utc(status.winner_due_ms)}"
    if analysis.is_undecided and final_ms:
        return f"{summary}; the numbers are final at {utc(final_ms)}"
    return summary


def leader_of(workspace: Workspace, status: RunStatus) -> tuple[str, bool]:
    """Return the variant that leads by the run's `winner.by`, and whether it is proven best."""
    plan = _plan_of(workspace, status)
    rule = plan.experiment and plan.experiment.winner
    by = rule.by if rule else Measure.GOAL
    counts = _count(workspace, status, plan, plan.goal if by is Measure.GOAL else None)
    # This is the only look that is acted on, so it needs no stricter p than a final one.
    analysis = Analysis(counts.arms, counts.weights, by, is_final=True)
    return analysis.leader, analysis.winner is not None


def _count(
    workspace: Workspace, status: RunStatus, plan: Plan, goal: PlannedGoal | None
) -> _Counts:
    shares = plan.experiment.arms if plan.experiment else {EVERYONE: 1}
    # The goal is tried first, so that a database that is away costs no walk of the ledger.
    with open_goal(workspace.settings, goal.name, status.app) if goal else nullcontext() as query:
        assigned = Assignment(workspace.shard(status.app), status.id, shares)
        is_sending = assigned.has_pending or not status.total_final
        sent_ms = [*assigned.sent_ms, status.read_ms] if is_sending else assigned.sent_ms
        window = _window(status, sent_ms, goal.within_ms if goal else _OPENS_COME_FOR_MS)
        warnings = []
        if query and window:
            warnings = count_conversions(query, assigned.arms.values(), window, status.read_ms)
    _plan_of(workspace, status)  # This raises if the run was swept while it was being read.

    def arm(name: str, roster: Roster) -> Arm:
        is_counted = query and roster is not assigned.after_test
        opened = roster.opened if plan.track else None
        converted = roster.converted if is_counted else None
        value = round(roster.value, 6) if query and is_counted and query.has_value else None
        return Arm(name, roster.users, roster.reached, opened, converted, value)

    arms = [arm(name, roster) for name, roster in assigned.arms.items()]
    weights = list(shares.values()) if status.total_final else None
    rest = arm("after_test", assigned.after_test)
    return _Counts(arms, weights, rest, window, is_sending, warnings)


def _window(status: RunStatus, sent_ms: list[int], within_ms: int) -> range:
    """The time from the first push until `within_ms` after the last. Empty before the run starts.

    The control group has no time of sending, so only one window for everybody is fair to it.
    """
    if status.started_ms is None:
        return range(0)
    first_ms = max(status.started_ms, min(sent_ms, default=0) - _SLICE_MS)
    # Many tables keep whole seconds, so the window opens on one.
    return range(first_ms // 1000 * 1000, max([status.started_ms, *sent_ms]) + within_ms)


def _plan_of(workspace: Workspace, status: RunStatus) -> Plan:
    if plan := runs.plan_of(workspace.shard(status.app), status.id):
        return plan
    raise _gone(status.id)


def _gone(run: str) -> NotFoundError:
    return NotFoundError(f"`{run}` has ended, and its results are past their retention.")
