"""The `report` command, and how a report is printed for a person."""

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
)
from geventpush.cli.display import show_table
from geventpush.documents import convert
from geventpush.model.analysis import percent, points
from geventpush.model.experiment import Measure
from geventpush.model.goal import Goal
from geventpush.model.report import Arm, Comparison, Report
from geventpush.model.timestamps import utc_of_iso
from geventpush.operations.report import build_report, find_run

_LOWEST_P = 0.001


@click.command()
@click.argument("wanted", metavar="ID")
@click.option(
    "--by",
    type=click.Choice([each.value for each in Measure], case_sensitive=False),
    help="What to compare. Default: the goal if there is one.",
)
@click.option("--goal", metavar="NAME", help="Count this goal of the settings instead.")
@click.option("--within", metavar="TIME", help="With --goal: its window. Default: 24h.")
@json_option
@app_option
@config_option
def report(
    *,
    wanted: str,
    by: str | None,
    goal: str | None,
    within: str | None,
    as_json: bool,
    app: str | None,
) -> None:
    """Show what a campaign achieved, and which variant did better."""
    if (within and not goal) or (goal and by == Measure.OPENS):
        raise click.UsageError("--within needs --goal, and --goal does not go with --by opens.")
    given = {"name": goal, **({"within": within} if within else {})}
    other = convert(given, Goal, "--goal").planned() if goal else None
    with open_workspace() as workspace:
        status = find_run(workspace, wanted, app)
        built = build_report(workspace, status, Measure(by) if by else None, other)
    if as_json:
        print_json(msgspec.to_builtins(built))
    else:
        show_report(built)


def show_report(report: Report) -> None:
    say(f"{report.id} ({report.app}): {'final numbers' if report.final else 'the numbers so far'}")
    if window := report.window:
        since, until = utc_of_iso(window.since), utc_of_iso(window.until)
        say(f"The goal `{report.goal}` counts from {since} until {until}.")
    say()
    show_table([_arm_row(arm, report) for arm in report.arms], text_columns=1)
    if rest := report.after_test:
        opened = "" if rest.opened is None else f", {rest.opened:,} opened"
        say(f"Outside the test: {rest.users:,} users, {rest.reached:,} reached{opened}.")
    if report.comparisons:
        say()
        show_table([_comparison_row(each, report) for each in report.comparisons], text_columns=1)
    say(f"\n{report.summary}")
    for warning in report.warnings:
        notice(warning, "yellow")


def _arm_row(arm: Arm, report: Report) -> dict[str, str]:
    counts = {name: getattr(arm, name) for name in ("users", "reached", "opened", "converted")}
    row = {"ARM": arm.name} | {
        name.upper(): f"{n:,}" for name, n in counts.items() if n is not None
    }
    if report.by:
        is_known = arm.rate is not None
        row["RATE"] = percent(arm.rate) if is_known else "-"
        row["95% RANGE"] = f"{percent(arm.low)} to {percent(arm.high)}" if is_known else "-"
    if arm.value is not None:
        row |= {"VALUE": f"{arm.value:,.2f}", "PER USER": f"{arm.value / (arm.users or 1):,.2f}"}
    return row


def _comparison_row(each: Comparison, report: Report) -> dict[str, str]:
    return {
        "COMPARISON": f"{each.arm} against {each.against}",
        "LIFT": f"{points(each.difference)} points",
        "95% RANGE": f"{points(each.low)} to {points(each.high)}",
        "P": f"<{_LOWEST_P}" if each.p < _LOWEST_P else f"{each.p:.3f}",
        "CLEAR": "yes" if each.clear else "no" if report.final else "not yet",
    }
