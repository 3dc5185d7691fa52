"""Prints the outcome of `send --dry-run`, `--to-user` and `--to-testers`."""

import json
from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from operator import attrgetter

from geventpush.cli.common import notice, print_json, say
from geventpush.cli.display import format_duration, show_breakdown
from geventpush.cli.wait import NONE_ACCEPTED
from geventpush.errors import UnreachableError
from geventpush.model.analysis import percent
from geventpush.model.outcome import Outcome
from geventpush.model.sensitivity import Detectable
from geventpush.model.timestamps import utc
from geventpush.operations.dry_run import DryRun
from geventpush.operations.send_to_user import Answer


def show_dry_run(dry_run: DryRun, *, as_json: bool) -> None:
    if as_json:
        print_json(dry_run.public())
    else:
        _show_counts(dry_run)
        _show_detectable(dry_run.detectable)
        _show_times(dry_run)
        for sample in dry_run.samples:
            size = f"{sample.bytes:,} of {sample.limit:,} bytes"
            of = f" of variant {sample.variant}" if sample.variant else ""
            text = f"{sample.language} text"
            say(f"Sample{of} for {sample.platform}, {text}, row {sample.id} ({size}):")
            for name, value in sample.headers.items():
                say(f"  {name}: {value}")
            say(f"  {json.dumps(sample.payload, ensure_ascii=False)}")
    for warning in dry_run.warnings:
        notice(warning, "yellow")


def _show_counts(dry_run: DryRun) -> None:
    def with_examples(reasons: Mapping[str, int]) -> dict[str, int]:
        examples = dry_run.example_ids
        return {
            f"{why} (such as row {', '.join(map(str, examples[why]))})": n
            for why, n in reasons.items()
        }

    sendable = dry_run.platforms.total()
    say(f"{dry_run.id} ({dry_run.app}): a dry run, so nothing is sent")
    if dry_run.category:
        say(f"Category: {dry_run.category}")
    say(f"Would be sent, {sendable:,} of {dry_run.total:,}:")
    show_breakdown("", dry_run.platforms)
    show_breakdown("Languages:", dict(dry_run.languages.most_common()))
    show_breakdown("Would be skipped:", with_examples(dry_run.skipped))
    show_breakdown("Would fail:", with_examples(dry_run.failed))
    show_breakdown("Would expire:", dry_run.expired)
    awaiting = Counter({f"for the {what}": n for what, n in dry_run.awaiting.items()})
    show_breakdown("Would wait first:", awaiting + dry_run.deferred)
    say(f"Would reach {dry_run.sendable_users:,} of {dry_run.users:,} users.")
    arms = dry_run.arms.values()
    show_breakdown(
        "Users in each arm:",
        {
            f"{a.name} ({a.sendable:,} of {a.devices:,} devices would be sent)": a.users
            for a in arms
        },
    )


def _show_detectable(cases: list[Detectable]) -> None:
    if cases:
        say("The smallest differences in rate that a report would probably show:")
    for (arm, against), alike in groupby(cases, attrgetter("arm", "against")):
        steps = [f"{c.base:.0%} to {percent(c.base + c.difference)}" for c in alike if c.difference]
        shown = f"from {', or '.join(steps)}" if steps else "none, with so few users"
        say(f"  {arm} against {against}: {shown}")


def _show_times(dry_run: DryRun) -> None:
    show_breakdown("Waves:", {utc(at): wave.total() for at, wave in sorted(dry_run.waves.items())})
    show_breakdown("In the fallback zone:", {"with no valid `timezone`": dry_run.fallback_zone})
    if dry_run.next_runs:
        say("Next runs:")
        for at in dry_run.next_runs:
            say(f"  {utc(at)}")
    say(f"Expected to take about {format_duration(max(dry_run.forecast.seconds, 1))}.")


def show_answers(answers: list[Answer], *, as_json: bool) -> int:
    """Print what became of each of the user's devices. Return the exit code."""
    if as_json:
        names = ["id", "platform", "outcome", "reason", "explanation"]
        names += ["variant", "language"] if any(a.variant or a.language for a in answers) else []
        print_json([{name: getattr(answer, name) for name in names} for answer in answers])
    else:
        for answer in answers:
            device = f"Device {answer.id} ({answer.platform or 'no platform'})"
            device += f", variant {answer.variant}" if answer.variant else ""
            device += f", {answer.language} text" if answer.language else ""
            say(f"{device}: {answer.outcome}. {answer.explanation}")
        notice("That was a test. The campaign is not submitted, and its results will not show it.")
    if any(answer.outcome is Outcome.ACCEPTED for answer in answers):
        return 0
    return UnreachableError.exit_code if any(a.is_unreachable for a in answers) else NONE_ACCEPTED
