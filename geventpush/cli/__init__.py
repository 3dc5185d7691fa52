"""The command line. It parses and prints; `operations` does the work."""

import sys

import click

from geventpush import __version__
from geventpush.cli import (
    backup,
    campaigns,
    channels,
    demo,
    history,
    init,
    pausing,
    report,
    results,
    sandbox,
    schemas,
    setup,
    users,
)
from geventpush.cli.common import config_option, config_path, notice
from geventpush.errors import GeventpushError

_INTERRUPTED = 130


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--pool",
    type=click.IntRange(1, 1000),
    default=16,
    show_default=True,
    help="Greenlets that send. Each keeps up to 1,000 devices in flight.",
)
@click.option(
    "--process",
    type=click.IntRange(1, 999),
    metavar="N",
    help="This daemon's number among several on a host. They share the port of `http.listen`,"
    " and each also listens on that port plus N.",
)
@config_option
@click.version_option(__version__, message="geventpush %(version)s")
@click.pass_context
def main(context: click.Context, pool: int, process: int | None) -> None:
    """Send push campaigns to phones and browsers.

    With no command, run the daemon in the foreground. New here? Try `geventpush demo`.
    """
    if context.invoked_subcommand is None:
        from geventpush.daemon import run_daemon  # noqa: PLC0415 (commands start faster without it)

        run_daemon(config_path(), pool, process)


for command in (
    init.init,
    demo.demo,
    sandbox.sandbox,
    *schemas.COMMANDS,
    users.users,
    channels.channels,
    report.report,
    *setup.COMMANDS,
    *backup.COMMANDS,
    *campaigns.COMMANDS,
    *pausing.COMMANDS,
    history.history,
    *results.COMMANDS,
):
    main.add_command(command)


def run() -> None:
    """Run the command line, and turn each error into a message and an exit code."""
    try:
        exit_code = main(prog_name="geventpush", standalone_mode=False)
        sys.stdout.flush()  # Flush now, while a full disk can still be reported.
        sys.exit(exit_code)
    except GeventpushError as error:
        notice(f"Error: {error}", "red")
        sys.exit(error.exit_code)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(_INTERRUPTED)
