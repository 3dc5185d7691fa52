"""Lets a person choose a run's winner before its time."""

from geventpush.documents import suggest
from geventpush.errors import ConflictError, InputError
from geventpush.model.status import RunStatus
from geventpush.operations.workspace import Workspace
from geventpush.store import runs, winners


def choose_winner(workspace: Workspace, wanted: str, app: str | None, variant: str) -> RunStatus:
    """Send that variant to those who await the winner of the run, or of a campaign's latest run.

    Repeating a choice is no error.
    """
    status = workspace.latest(wanted, app)
    shard = workspace.shard(status.app)
    plan = runs.plan_of(shard, status.id)
    if not (plan and plan.experiment and plan.experiment.winner):
        raise ConflictError(f"`{status.id}` has no `winner` key, so nobody waits for one.")
    names = {each.name.lower(): each.name for each in plan.experiment.variants}
    if (name := names.get(variant.strip().lower())) is None:
        hint = suggest(variant, names.values())
        raise InputError(f"`{status.id}` has no variant {variant[:100]!r}. {hint}", "variant")
    winners.declare_winner(shard, status.id, name, False, workspace.entry("winner", f"`{name}`."))
    status = workspace.refresh(status)
    if status.winner is None:
        why = "has not started a run yet" if status.is_cron else "no longer waits for a winner"
        raise ConflictError(f"`{status.id}` {why}, so there is nothing to choose.")
    if status.winner.name != name:
        raise ConflictError(
            f"The winner of `{status.id}` is `{status.winner.name}` already. To change what the"
            " pending devices get, `edit` that variant."
        )
    return status
