"""Pauses or resumes every campaign at once, in one app or in all.

Each function returns the runs that it changed. It is safe to repeat, and so finishes a broken call.
"""

from collections.abc import Iterable

from geventpush.errors import ConflictError
from geventpush.model.features import PAUSE_ALL
from geventpush.model.history import Entry
from geventpush.model.status import RunStatus, State
from geventpush.model.urgent import URGENT_RUN
from geventpush.operations.workspace import Workspace
from geventpush.store import daemons, gate, pause_all, progress, runs, search
from geventpush.store.pause_all import PausedApp
from geventpush.store.shard import Shard


def pause_everything(
    workspace: Workspace, app: str | None, *, urgent_too: bool = False
) -> list[RunStatus]:
    """Pause every campaign, and those submitted later. One that is paused keeps its own cause."""
    return pause_apps(workspace, workspace.shards(app), urgent_too=urgent_too)


def pause_apps(workspace: Workspace, shards: list[Shard], *, urgent_too: bool) -> list[RunStatus]:
    for shard in shards:  # Every app is asked first, so that a refusal leaves them all unchanged.
        if lack := gate.describe_lack(daemons.alive(shard), [PAUSE_ALL]):
            raise ConflictError(f"{lack} Nothing is paused. Meanwhile, pause each campaign by id.")
    for shard in shards:
        pause_all.begin(shard, workspace.who, urgent_too=urgent_too)
    found = [
        (each.state, shard, run)
        for shard in shards
        for run, each in search.summaries(shard, runs.open_ids(shard), is_brief=True)
        if run != URGENT_RUN
    ]
    # What is sending stops first, since thousands of scheduled runs take some seconds.
    found.sort(key=lambda each: each[0] is not State.SENDING)
    entry = workspace.entry("pause", "With every other campaign.")
    return _apply("pause_all", entry, [each[1:] for each in found])


def resume_everything(workspace: Workspace, app: str | None) -> list[RunStatus]:
    """Undo `pause_everything`. A run that was paused for another cause stays so."""
    shards = workspace.shards(app)
    for shard in shards:
        pause_all.end(shard)
    entry = workspace.entry("resume", "With every other campaign.")
    return _apply("resume_all", entry, [(s, run) for s in shards for run in runs.open_ids(s)])


def resume_held(workspace: Workspace, app: str | None, *, force: bool) -> list[RunStatus]:
    """Lift every hold. A run that was also paused, by a person or a canary, stays paused."""
    released = []
    for shard in workspace.shards(app):
        held = [run for run, each in search.summaries(shard, runs.open_ids(shard)) if each.is_held]
        for status in progress.statuses(shard, held):
            for name in status.holds:
                note = f"The hold on {name}{', with force' if force else ''}."
                entry = workspace.entry("resume", note)
                runs.control(shard, status.id, "release", provider=name, force=force, history=entry)
        released += progress.statuses(shard, held)
    return released


def paused_apps(workspace: Workspace, app: str | None) -> list[PausedApp]:
    return [paused for shard in workspace.shards(app) if (paused := pause_all.read(shard))]


def _apply(action: str, entry: Entry, found: Iterable[tuple[Shard, str]]) -> list[RunStatus]:
    changed: dict[Shard, list[str]] = {}
    for shard, run in found:
        if runs.control(shard, run, action, history=entry):
            changed.setdefault(shard, []).append(run)
    return [each for shard, names in changed.items() for each in progress.statuses(shard, names)]
