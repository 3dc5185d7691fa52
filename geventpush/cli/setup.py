"""The commands for setting up: `vapid` and `check`."""

import os
from itertools import chain
from pathlib import Path

import click

from geventpush.backoffice.poller import check_table
from geventpush.cli.common import (
    config_option,
    config_path,
    interruptible,
    json_option,
    notice,
    print_json,
    printable,
    say,
)
from geventpush.errors import InputError
from geventpush.operations.check import Finding, catching
from geventpush.operations.check import check as run_checks
from geventpush.settings.reader import Settings

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


@click.command()
@json_option
@config_option
def check(*, as_json: bool) -> int:
    """Test the settings, Redis, the databases and the keys. Sends nothing."""
    findings = []
    with interruptible():
        try:
            settings = Settings(config_path())
            table = catching("backoffice", check_table(settings))
            for finding in chain(run_checks(settings), table):
                findings.append(finding)
                if not as_json:
                    level = click.style(f"{finding.level:<8}", fg=_COLOURS[finding.level])
                    click.echo(level + printable(f"{finding.subject}: {finding.detail}"))
        except InputError as error:
            if not as_json:
                raise
            findings.append(Finding("settings", "error", str(error), error.exit_code))
    exit_code = max(finding.exit_code for finding in findings)
    if as_json:
        checks = [{"subject": f.subject, "level": f.level, "detail": f.detail} for f in findings]
        print_json({"ok": not exit_code, "checks": checks})
    return exit_code


@click.command()
@click.argument("file", type=click.Path(path_type=Path), default="vapid.pem")
def vapid(file: Path) -> None:
    """Make a key for Web Push, unless FILE exists, and print its public half."""
    from geventpush.providers.webpush import vapid as keys  # noqa: PLC0415 (others start faster)

    if not os.path.lexists(file):
        keys.write_key(file)
        notice(f"Wrote {file}. Keep it secret, and back it up: subscriptions work only with it.")
    notice("Browsers subscribe with this `applicationServerKey`:")
    say(keys.public_key(keys.load_key(file)))


COMMANDS = (vapid, check)
