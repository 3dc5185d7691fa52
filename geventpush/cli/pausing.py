"""The commands that pause and resume one campaign, or all of them."""

import click

from geventpush.cli.common import app_option, config_option, notice, open_workspace, say
from geventpush.cli.display import one_line
from geventpush.cli.wait import warn_if_no_daemon
from geventpush.errors import InputError
from geventpush.model.status import RunStatus
from geventpush.operations import control, control_all
from geventpush.operations.workspace import Workspace

_MOST_LISTED = 20
_id_argument = click.argument("wanted", metavar="[ID]", required=False)


@click.command()
@_id_argument
@click.option("--all", "every", is_flag=True, help="Every campaign, and those submitted later.")
@click.option("--urgent", is_flag=True, help="With --all: make urgent pushes wait too.")
@app_option
@config_option
def pause(wanted: str | None, app: str | None, *, every: bool, urgent: bool) -> None:
    """Stop sending within a second, and keep the rest for `resume`."""
    if (wanted is not None) == every:
        raise InputError("Give either a campaign's ID or --all.")
    if urgent and not every:
        raise InputError("--urgent goes with --all.")
    with open_workspace() as workspace:
        if wanted is not None:
            list_runs(control.pause(workspace, wanted, app))
        else:
            list_runs(control_all.pause_everything(workspace, app, urgent_too=urgent))
            for line in paused_all_lines(workspace, app):
                say(line)


@click.command()
@_id_argument
@click.option("--all", "every", is_flag=True, help="Undo `pause --all`.")
@click.option("--held", is_flag=True, help="Every run that is held.")
@click.option("--force", is_flag=True, help="Override a hold: what the provider refuses will fail.")
@app_option
@config_option
def resume(wanted: str | None, app: str | None, *, every: bool, held: bool, force: bool) -> None:
    """Go on after a pause or a hold."""
    if (wanted is not None) + every + held != 1:
        raise InputError("Give one of a campaign's ID, --all and --held.")
    if every and force:
        raise InputError("--all lifts no hold, so it takes no --force. Use --held --force.")
    with open_workspace() as workspace:
        if wanted is not None:
            found = control.resume(workspace, wanted, app, force=force)
        elif held:
            found = control_all.resume_held(workspace, app, force=force)
        else:
            was_paused = control_all.paused_apps(workspace, app)
            found = control_all.resume_everything(workspace, app)
        list_runs(found)
        if held and not found:
            say("No run is held.")
        if every and (was_paused or found):
            say("Campaigns may send again. Any that was paused for another cause stays paused.")
        elif every:
            say("Nothing was paused by `pause --all`.")
        for name in dict.fromkeys(run.app for run in found):
            for line in paused_all_lines(workspace, name):
                notice(line, "yellow")
            warn_if_no_daemon(workspace, name)


def paused_all_lines(workspace: Workspace, app: str | None) -> list[str]:
    return [
        f"Every campaign of {each.app} is paused, new ones too, by {each.who} since"
        f" {each.since[:16].replace('T', ' ')} UTC."
        f" Urgent pushes {'wait too' if each.urgent_too else 'still go'}."
        " To go on: geventpush resume --all"
        for each in control_all.paused_apps(workspace, app)
    ]


def list_runs(runs: list[RunStatus]) -> None:
    for run in runs[:_MOST_LISTED]:
        say(one_line(run))
    if len(runs) > _MOST_LISTED:
        say(f"And {len(runs) - _MOST_LISTED:,} more.")


COMMANDS = (pause, resume)
