"""Follows a run for `--wait`: with a progress bar on a terminal, else a line every 5 seconds."""

import time
from collections.abc import Callable

import gevent

from geventpush.cli.common import notice, printable
from geventpush.cli.display import trouble_lines, waiting_lines
from geventpush.errors import UnreachableError
from geventpush.model.outcome import Outcome
from geventpush.model.status import RunStatus, State
from geventpush.operations.workspace import Workspace

STOPPED_SHORT = 3
"""The exit code for a run that is paused or cancelled."""
NONE_ACCEPTED = 4
"""The exit code for a run that is done, with none of its devices accepted."""
_POLL_S = 0.1
_PLAIN_LINE_EVERY_S = 5
_REDIS_PATIENCE_S = 600


def no_daemon_notice(app: str) -> str:
    return (
        f"No daemon is alive for `{app}`, so nothing moves until one starts: geventpush --pool 16"
    )


def warn_if_no_daemon(workspace: Workspace, app: str) -> None:
    if not workspace.has_daemon(app):
        notice(no_daemon_notice(app), "yellow")


def exit_code(status: RunStatus) -> int:
    if status.state is not State.DONE:
        return STOPPED_SHORT
    return NONE_ACCEPTED if status.total and not status.counts[Outcome.ACCEPTED] else 0


def wait_for(
    workspace: Workspace, status: RunStatus, on_poll: Callable[[], None] | None = None
) -> RunStatus:
    """Show progress until the run ends or pauses, and return its last status."""
    from rich import console, progress  # noqa: PLC0415 (slow to import, and only this draws)

    terminal = console.Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=24),
        progress.TextColumn("{task.fields[counts]}", markup=False),
        progress.TimeRemainingColumn(),
        console=terminal,
        auto_refresh=False,
        transient=True,
        disable=not terminal.is_terminal,
        speed_estimate_period=5,
    )
    task = bar.add_task(status.id, total=None, counts="")
    shown: set[str] = set()
    heard_at = printed_at = time.monotonic()
    with bar:
        while not (status.is_over or status.state is State.PAUSED):
            gevent.sleep(_POLL_S)
            if on_poll:
                on_poll()
            try:
                status = workspace.latest_of(workspace.refresh(status))
                troubles, heard_at = _troubles(workspace, status), time.monotonic()
            except UnreachableError:
                if time.monotonic() - heard_at > _REDIS_PATIENCE_S:
                    raise
                troubles = {"Redis does not answer. Still waiting."}
            for trouble in sorted(troubles - shown):
                terminal.print(printable(trouble), style="yellow")
            shown = troubles
            ended, counts = status.total - status.pending, _counts(status)
            total = status.total if status.total_final else None
            bar.update(task, completed=ended, total=total, counts=counts, refresh=True)
            if bar.disable and time.monotonic() - printed_at > _PLAIN_LINE_EVERY_S:
                printed_at = time.monotonic()
                terminal.print(f"{status.id}: {counts}")
    return status


def _troubles(workspace: Workspace, status: RunStatus) -> set[str]:
    if status.is_over or status.state is State.PAUSED:
        return set()  # The summary that follows shows them.
    no_daemon = [] if workspace.has_daemon(status.app) else [no_daemon_notice(status.app)]
    return {*trouble_lines(status), *waiting_lines(status), *no_daemon}


def _counts(status: RunStatus) -> str:
    ended = status.total - status.pending
    speed = f", {ended / status.seconds:,.0f}/s" if status.seconds else ""
    return f"{ended:,} of {status.total:,}{'' if status.total_final else '+'}{speed}"
