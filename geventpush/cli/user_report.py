"""Prints the report on a user, and that of their erasure, for a person to read."""

from collections.abc import Iterable

from geventpush.cli.common import say
from geventpush.cli.display import show_breakdown
from geventpush.model.devices import Cell
from geventpush.model.timestamps import utc_of_iso
from geventpush.operations.erase import Erased
from geventpush.operations.user_facts import UserReport

_MOST_LINES = 10
_TOKEN_SHOWN = 24


def show_user(report: UserReport) -> None:
    def line(app: str, *cells: object) -> str:
        shown = [app, *cells] if len(report.apps) > 1 else cells
        return "  ".join(str(cell) for cell in shown if cell)

    say(f"User {_short(report.user, 80)}{in_apps(report.apps)}:")
    for sentence in report.summary:
        say(f"  {sentence}")
    _section(
        "Devices",
        (
            line(d.app, _row(d.id), d.platform, _short(d.token), not d.is_valid and "(invalid)")
            for d in report.devices or ()
        ),
    )
    _section(
        "Dead tokens",
        (
            line(d.app, d.platform, _short(d.token), f"{d.reason} since {utc_of_iso(d.since)}")
            + (f", tried again after {utc_of_iso(d.until)}" if d.until else "")
            for d in report.dead_tokens
        ),
    )
    _section(
        "Caps",
        (
            line(cap.app, cap.category, cap.cap, f"{cap.used} of {cap.most} used")
            + (f", room again at {utc_of_iso(cap.room_at)}" if cap.room_at else "")
            for cap in report.caps
        ),
    )
    _section("Waiting", (line(w.app, w.run, _row(w.id), w.platform, w.why) for w in report.waiting))
    _section(
        "Rejected pushes", (line(r.app, utc_of_iso(r.time), r.reason) for r in report.rejected)
    )
    _section(
        "Results, latest first",
        (
            line(r.app, utc_of_iso(r.time), r.run, _row(r.id), r.platform, f"{r.outcome}: {r.why}")
            + (f" The device reported: {', '.join(r.events)}." if r.events else "")
            for r in report.results
        ),
    )
    _section("Runs without them", (line(m.app, m.run, m.why) for m in report.not_in_audience))
    _section("Could not see", report.unseen)


def show_erasure(done: Erased) -> None:
    say(f"Erased user {_short(done.user, 80)}{in_apps(done.apps)}.")
    removed = done.removed
    counts = {
        "results blanked": removed.results,
        "waiting rows blanked": removed.waiting_rows,
        "urgent pushes removed": removed.pushes,
        "dead tokens removed": removed.dead_tokens,
        "rows blanked or removed in the export's tables": removed.exported_rows,
        "events blanked": removed.events,
    }
    show_breakdown("", counts)
    if not any(counts.values()):
        say("Redis held no rows of theirs.")
    say("They are opted out for good. Only digests are kept of them, until `users opt-in`.")
    say("\nThis cannot reach:")
    for each in done.out_of_reach:
        say(f"  {each.what} {each.until}")


def in_apps(apps: list[str]) -> str:
    return f" in every app ({', '.join(apps)})" if len(apps) > 1 else f" in {apps[0]}"


def _section(heading: str, lines: Iterable[str]) -> None:
    if listed := list(lines):
        say(f"\n{heading}:")
        for line in listed[:_MOST_LINES]:
            say(f"  {line}")
        if len(listed) > _MOST_LINES:
            say(f"  And {len(listed) - _MOST_LINES} more, which --json lists.")


def _row(cell: Cell) -> str:
    return "" if cell is None else f"id {cell}"


def _short(text: str, most: int = _TOKEN_SHOWN) -> str:
    return text if len(text) <= most else f"{text[:most]}..."
