"""The `results` and `tokens` commands, which print a row of CSV or JSON for each device."""

import csv
import sys
from collections.abc import Iterable, Sequence
from operator import attrgetter

import click
import msgspec

from geventpush.cli.common import app_option, config_option, notice, open_workspace, printable, say
from geventpush.errors import InputError
from geventpush.model.outcome import Outcome
from geventpush.model.timestamps import read_time
from geventpush.model.urgent import URGENT_RUN
from geventpush.operations.results import DeviceResult, Filter
from geventpush.operations.results import results as find_results
from geventpush.operations.tokens import RetiredToken, retired, revive_all, revive_tokens
from geventpush.operations.workspace import Workspace

_RESULT_COLUMNS = [name for name in DeviceResult.__struct_fields__ if name != "app"]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

format_option = click.option(
    "--format",
    "style",
    type=click.Choice(["csv", "jsonl"], case_sensitive=False),
    default="csv",
    show_default=True,
)
since_option = click.option(
    "--since", metavar="T", help='Only from then on: "2027-01-08 09:00" in UTC, or "24h" ago.'
)


@click.command()
@click.argument("wanted", metavar="[ID]", required=False)
@click.option("--user", help="Only this user_id.")
@click.option("--token", help="Only this device token.")
@click.option("--id", "row", help="Only this row id, or this urgent push.")
@click.option("--outcome", type=click.Choice([o.value for o in Outcome], case_sensitive=False))
@since_option
@format_option
@app_option
@config_option
def results(
    *,
    wanted: str | None,
    user: str | None,
    token: str | None,
    row: str | None,
    outcome: str | None,
    since: str | None,
    style: str,
    app: str | None,
) -> None:
    """Print what happened to each device, in one campaign or in all."""
    with open_workspace() as workspace:
        runs = workspace.all_runs(app) if wanted is None else workspace.find(wanted, app)
        where = Filter(
            user,
            token,
            Outcome(outcome) if outcome else None,
            row,
            _since_ms(workspace, app, since),
        )
        _print_rows(_RESULT_COLUMNS, find_results(workspace, runs, where), style)
        for run in runs:
            if not run.is_over and not run.is_cron and run.started_ms:
                warning = f"`{run.id}` has not ended, and its pending devices are not listed."
                notice(warning, "yellow")


@click.group()
def tokens() -> None:
    """Tokens that a provider called gone, which campaigns skip."""


@tokens.command()
@since_option
@format_option
@app_option
@config_option
def dead(since: str | None, style: str, app: str | None) -> None:
    """Print them whole, with their row ids."""
    with open_workspace() as workspace:
        found = retired(workspace, app, _since_ms(workspace, app, since))
        _print_rows(RetiredToken.__struct_fields__, found, style)


@tokens.command()
@click.argument("given", metavar="[TOKEN]...", nargs=-1)
@click.option("--run", metavar="ID", help="All that this run or campaign retired or found refused.")
@click.option("--all", "everything", is_flag=True, help="Every retired or refused token.")
@app_option
@config_option
def revive(given: tuple[str, ...], run: str | None, app: str | None, *, everything: bool) -> None:
    """Let campaigns send to them again, and to tokens that were recently refused."""
    if bool(given) + bool(run) + everything != 1:
        raise InputError("Say which tokens: list them, or give --run ID, or give --all.")
    with open_workspace() as workspace:
        count = revive_tokens(workspace, app, given) if given else revive_all(workspace, app, run)
        say(f"Revived {count:,} {'token' if count == 1 else 'tokens'}.")


def _since_ms(workspace: Workspace, app: str | None, since: str | None) -> int:
    if since is None:
        return 0
    if (at_ms := read_time(since, lambda ms: workspace.shards(app)[0].now_ms() - ms)) is None:
        raise InputError(
            f"--since is {since[:100]!r}, which is no time or duration. Write one like"
            ' "2027-01-08 09:00+01:00", or "24h" for that long ago.'
        )
    return at_ms


def _print_rows(names: Sequence[str], records: Iterable[object], style: str) -> None:
    """Print those attributes of each record, as CSV or as JSON lines."""
    output, rows = sys.stdout, map(attrgetter(*names), records)
    output.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    if style == "jsonl":
        encode = msgspec.json.Encoder().encode
        output.writelines(
            encode(dict(zip(names, row, strict=True))).decode() + "\n" for row in rows
        )
    else:
        writer = csv.writer(output, lineterminator="\n")
        writer.writerow(names)
        writer.writerows(
            [_safe_cell(cell) if type(cell) is str else cell for cell in row] for row in rows
        )
    output.flush()


def _safe_cell(cell: str) -> str:
    """Put a quote before text that a spreadsheet would run as a formula.

    `@urgent` starts like one too, but is left alone, since it calls no function.
    """
    if cell == URGENT_RUN:
        return cell
    cell = cell if cell.isprintable() else printable(cell)
    return f"'{cell}" if cell.lstrip(" \n").startswith(_FORMULA_STARTS) else cell


COMMANDS = (results, tokens)
