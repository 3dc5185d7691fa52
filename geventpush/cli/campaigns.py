"""The commands that start, watch and control campaigns."""

from collections.abc import Callable
from pathlib import Path

import click
import msgspec

from geventpush.cli.common import (
    app_option,
    config_option,
    json_option,
    notice,
    open_workspace,
    print_json,
    say,
    wait_option,
)
from geventpush.cli.display import (
    one_line,
    show_daemons,
    show_export,
    show_run,
    show_runs,
    waiting_lines,
)
from geventpush.cli.dry_run import show_answers, show_dry_run
from geventpush.cli.pausing import paused_all_lines
from geventpush.cli.wait import exit_code, wait_for, warn_if_no_daemon
from geventpush.errors import InputError
from geventpush.model.campaign import parse_campaign
from geventpush.model.campaign_input import read_campaign_file
from geventpush.model.edits import parse_edit
from geventpush.model.status import RunStatus
from geventpush.operations import control, editing
from geventpush.operations.choose_winner import choose_winner
from geventpush.operations.dry_run import run_dry
from geventpush.operations.planning import plan_campaign
from geventpush.operations.retry import retry as start_retry
from geventpush.operations.send_to_testers import send_to_testers
from geventpush.operations.send_to_user import send_to_user
from geventpush.operations.submit import submit
from geventpush.operations.user_counts import with_user_counts
from geventpush.operations.workspace import Workspace
from geventpush.store import export_erasures, exports
from geventpush.store.shard import Shard


def _campaign_command(function: Callable[..., object]) -> click.Command:
    """Make a command that takes a campaign's ID, `--app` and `--config`."""
    for decorate in (config_option, app_option, click.argument("wanted", metavar="ID")):
        function = decorate(function)
    return click.command(function)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@wait_option
@click.option("--dry-run", is_flag=True, help="Read and render every row, and send nothing.")
@click.option("--to-user", metavar="ID", help="Send it now to this user_id only, as a test.")
@click.option("--to-testers", is_flag=True, help="Send every language and variant to the testers.")
@json_option
@click.option("--app", help="The app, if the file names none.")
@config_option
def send(
    file: Path,
    app: str | None,
    to_user: str | None,
    *,
    wait: bool,
    dry_run: bool,
    to_testers: bool,
    as_json: bool,
) -> int:
    """Submit the campaign in FILE, which is TOML or JSON."""
    if dry_run and to_user is not None:
        raise InputError("--dry-run sends nothing, and --to-user sends. Give one of them.")
    if to_testers and (dry_run or to_user is not None):
        raise InputError("--to-testers goes with neither --dry-run nor --to-user. Give one.")
    campaign = parse_campaign(read_campaign_file(file), file, app)
    with open_workspace() as workspace:
        if dry_run:
            show_dry_run(run_dry(workspace, campaign, file.parent), as_json=as_json)
            return 0
        if to_user is not None:
            answers = send_to_user(workspace, campaign, file.parent, to_user)
            return show_answers(answers, as_json=as_json)
        if to_testers:
            planned = plan_campaign(workspace.settings, campaign, file.parent)
            return show_answers(send_to_testers(workspace, planned), as_json=as_json)
        submission = submit(workspace, campaign, file.parent)
        for warning in submission.warnings:
            notice(warning, "yellow")
        if not (is_new := submission.is_new):
            notice(
                f"`{campaign.id}` was already submitted with this content, and is not sent again."
            )
        return _follow(workspace, submission.status, wait=wait, as_json=as_json, is_new=is_new)


@click.command()
@click.argument("wanted", metavar="[ID]", required=False)
@wait_option
@click.option("--daemons", is_flag=True, help="List only the daemons that are alive.")
@json_option
@app_option
@config_option
def status(wanted: str | None, app: str | None, *, wait: bool, daemons: bool, as_json: bool) -> int:
    """Show one campaign, or list them all and the live daemons."""
    if daemons and (wait or wanted is not None):
        raise InputError("--daemons lists no campaign. Give it without an ID or --wait.")
    with open_workspace() as workspace:
        if wanted is not None:
            return _follow(workspace, workspace.latest(wanted, app), wait=wait, as_json=as_json)
        code = 0 if daemons else _list_runs(workspace, app, wait=wait, as_json=as_json)
        alive = workspace.daemons(app)
        if daemons and as_json:
            print_json(msgspec.to_builtins(alive))
        elif alive and not as_json:
            if not daemons:
                say()
            show_daemons(alive)
        for line in paused_all_lines(workspace, app):
            (notice if as_json else say)(line)
        for shard in workspace.shards(app):
            if not (daemons or as_json):
                _show_export(workspace, shard)
            warn_if_no_daemon(workspace, shard.app)
        return code


def _show_export(workspace: Workspace, shard: Shard) -> None:
    if workspace.settings.has("export") or exports.is_on(shard):
        show_export(shard.app, exports.lag(shard))
    elif waiting := export_erasures.count(shard):
        say(f"\nThe export of {shard.app} is off. Erasures that wait for it: {waiting:,}.")


def _list_runs(workspace: Workspace, app: str | None, *, wait: bool, as_json: bool) -> int:
    """Print every run, with `wait` after following those under way. Return the exit code."""
    waited = [
        wait_for(workspace, run)
        for run in workspace.all_runs(app)
        if wait and not (run.is_over or run.is_cron or run.due_ms > run.read_ms)
    ]
    found = workspace.all_runs(app)
    if as_json:
        print_json([run.public() for run in found])
    elif found:
        show_runs(found)
    else:
        notice("No campaigns yet. Submit one with `geventpush send FILE`.")
    return max(map(exit_code, waited), default=0)


@_campaign_command
def cancel(wanted: str, app: str | None) -> None:
    """Stop sending within a second, for good."""
    with open_workspace() as workspace:
        for run in control.cancel(workspace, wanted, app):
            if run.is_cron:
                say(f"{run.id}: {run.state}. No more runs will start.")
            else:
                say(f"{run.id}: {run.state}. What is not yet sent will be recorded as cancelled.")


@_campaign_command
@click.argument("file", type=click.Path(path_type=Path))
def edit(wanted: str, file: Path, app: str | None) -> None:
    """Change a campaign's message or rate, or move one that has not started.

    FILE is the campaign file with those changed, or a file with only the keys that change.
    """
    content = parse_edit(read_campaign_file(file), file)
    with open_workspace() as workspace:
        found, has_changed = editing.edit(workspace, wanted, app, content, file.parent)
    if not has_changed:
        notice("It already has this message, rate and schedule.")
    for run in found:
        say(f"{one_line(run)} It is at revision {run.revision}.")


@_campaign_command
@wait_option
@json_option
def retry(wanted: str, app: str | None, *, wait: bool, as_json: bool) -> int:
    """Start a new run for the devices that failed."""
    with open_workspace() as workspace:
        run = start_retry(workspace, wanted, app)
        return _follow(workspace, run, wait=wait, as_json=as_json, is_new=True)


@_campaign_command
@click.argument("variant")
def winner(wanted: str, variant: str, app: str | None) -> None:
    """Choose the winner now, and send it to those who wait for it."""
    with open_workspace() as workspace:
        run = choose_winner(workspace, wanted, app, variant)
        say(f"{one_line(run)} Its winner is `{run.winner and run.winner.name}`.")
        warn_if_no_daemon(workspace, run.app)


def _follow(
    workspace: Workspace, run: RunStatus, *, wait: bool, as_json: bool, is_new: bool = False
) -> int:
    """Print the run, with `wait` after it has ended or paused. Return the exit code."""
    if wait:
        try:
            run = wait_for(workspace, run)
        except click.Abort:
            notice(f"`{run.id}` goes on. To stop it: geventpush pause {run.id}")
            raise
    run = with_user_counts(workspace, run)
    if as_json:
        print_json(run.public())
    elif is_new and not wait:
        lines = [f"{run.id} ({run.app}) is queued.", *waiting_lines(run)]
        lines += [f"{run.reason} It waits for `resume --all`."] if run.paused_by == "all" else []
        say(" ".join([*lines, f"Follow it with: geventpush status {run.id} --wait"]))
    else:
        show_run(run)
    if not wait:
        warn_if_no_daemon(workspace, run.app)
    return exit_code(run) if wait else 0


COMMANDS = (send, status, cancel, edit, retry, winner)
