"""Starts a new run for the devices that failed in an earlier one."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from geventpush.audience.columns import named_rows_in_pages
from geventpush.errors import ConflictError
from geventpush.model.devices import Page
from geventpush.model.erasure import is_blank
from geventpush.model.outcome import Outcome
from geventpush.model.run import RETRY_MARK
from geventpush.model.status import RunStatus
from geventpush.operations.workspace import Workspace
from geventpush.store import ledger, runs, uploads
from geventpush.store.shard import Shard


def retry(workspace: Workspace, wanted: str, app: str | None) -> RunStatus:
    source = workspace.latest(wanted, app)
    if source.is_urgent:
        raise ConflictError("The messages of urgent pushes are not kept. Push them again.")
    shard = workspace.shard(source.app)
    # The new run is named after the old, so two people who retry at once start only one.
    base, _, number = source.id.partition(RETRY_MARK)
    run = f"{base}{RETRY_MARK}{int(number or 0) + 1}"
    if runs.was_submitted(shard, run):
        raise ConflictError(f"`{source.id}` was retried already. Retry `{run}` instead.")
    plan = runs.plan_of(shard, source.id)
    if not source.is_over or plan is None:
        raise ConflictError(f"`{source.id}` is still {source.state}. Retry it when it has ended.")
    # If the old run is itself a retry, the devices that it never reached have still failed.
    outcomes = {Outcome.FAILED, *((Outcome.CANCELLED, Outcome.EXPIRED) if number else ())}
    staged = uploads.upload(shard, _pages(_rows(shard, source.id, outcomes)))
    if not staged.rows:
        raise ConflictError(f"`{source.id}` has no failed devices to retry.")
    timing = None
    # Keep the local time, or the retry would wake some users in the night.
    if plan.timing and plan.timing.local:
        timing = replace(plan.timing, repeats_from_ms=shard.now_ms())
    plan = replace(
        plan, query=None, timing=timing, canary=None, canary_share=0, staged_by=None, approval=None
    )
    if plan.experiment and source.winner:
        plan = replace(plan, experiment=replace(plan.experiment, earlier_winner=source.winner.name))
    if plan.has_live_activity and not number:
        plan = replace(plan, state_at_ms=max(plan.state_at_ms, source.due_ms or 0))
    runs.create(shard, run, plan, staged, entry=workspace.entry("retry"))
    return workspace.latest(run, source.app)


def _rows(shard: Shard, run: str, outcomes: set[Outcome]) -> Iterator[dict[str, Any]]:
    """Rebuild, from the run's ledger, the audience's rows for devices with those outcomes."""
    for entry in ledger.entries(shard, run):
        for ending in entry.endings:
            if ending.outcome in outcomes and ending.devices.tokens:
                columns = ending.devices.columns(ending.platform)
                columns["token"] = ending.devices.stored_tokens()
                for at, row in enumerate(zip(*columns.values(), strict=True)):
                    if not is_blank(ending.devices, at):
                        yield dict(zip(columns, row, strict=True))


def _pages(rows: Iterator[dict[str, Any]]) -> Iterator[Page]:
    for chunk in named_rows_in_pages(rows):
        names = dict.fromkeys(name for row in chunk for name in row)
        yield Page({name: [row.get(name) for row in chunk] for name in names})
