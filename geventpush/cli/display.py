"""Runs, as a person reads them."""

from geventpush.cli.common import say
from geventpush.model.outcome import Outcome
from geventpush.model.status import LATE_AFTER_S, DaemonFacts, RunStatus, State
from geventpush.model.timestamps import iso
from geventpush.providers import working_types

_MOST_REASONS = 10
_LONG_WAIT_MS = 30_000


def show_run(status: RunStatus) -> None:
    ended = status.total - status.pending
    headline = f"{status.id} ({status.app}): {status.state}"
    if status.is_over and status.seconds:
        headline += f" in {status.seconds:,.1f} s"
        if status.state is State.DONE and ended >= 1000:
            headline += f", {ended / status.seconds:,.0f} devices a second"
    say(headline)
    if status.started_ms or status.total or status.is_urgent:
        _show_counts(status)
    for line in [*_notes(status), *_what_next(status)]:
        say(line)


def utc(at_ms: int) -> str:
    return iso(at_ms)[:19].replace("T", " ").removesuffix(":00") + " UTC"


def spoken_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def waiting_lines(status: RunStatus) -> list[str]:
    if status.state is State.SCHEDULED and status.due_ms > status.read_ms:
        return [f"{'Its next run' if status.is_cron else 'It'} is due at {utc(status.due_ms)}."]
    if (until := status.waiting_until_ms) and until > status.read_ms + _LONG_WAIT_MS:
        return [f"The next devices are due at {utc(until)}."]
    return []


def outage_lines(status: RunStatus) -> list[str]:
    return [
        f"The audience will be tried again. {why}"
        if name == "database"
        else f"{name} is backed off, and will be tried again. {why}"
        for name, why in status.outages.items()
    ]


def _notes(status: RunStatus) -> list[str]:
    notes = waiting_lines(status)
    if status.late_s > LATE_AFTER_S:
        notes.append(
            f"It started {spoken_duration(status.late_s)} late; it was due at {utc(status.due_ms)}."
        )
    if status.fallback_zone:
        notes.append(f"{status.fallback_zone:,} had no valid `timezone`, and go by the campaign's.")
    if status.revision > 1:
        notes.append(f"It was edited, and is at revision {status.revision}.")
    if status.cron and not status.is_cron:
        at = status.cron.next_run_ms
        notes.append(
            f"The next run is due at {utc(at)}." if at else f"Later runs are {status.cron.state}."
        )
    return notes


def _show_counts(status: RunStatus) -> None:
    rows = [(outcome.value, count) for outcome, count in status.counts.items() if count]
    rows += [("pending", status.pending)] if status.pending else []
    for label, count in rows:
        say(f"  {label:<10}{count:>12,}")
    say(f"  {'total':<10}{status.total:>12,}{'' if status.total_final else '  so far'}")
    if status.reasons:
        say("Reasons:")
    for reason, count in list(status.reasons.items())[:_MOST_REASONS]:
        say(f"  {count:>10,}  {reason}")


def _what_next(status: RunStatus) -> list[str]:
    lines = [f"{name} is held. {why}" for name, why in status.holds.items()]
    lines += outage_lines(status)
    if status.reason and not (status.holds and status.reason.startswith(tuple(status.holds))):
        lines.append(status.reason)
    if status.holds:
        lines.append(
            f"Mend that, reload the daemon with SIGHUP, then: geventpush resume {status.id}\n"
            "If the settings are right, add --force, and the devices that are refused will fail."
        )
    elif status.state is State.PAUSED:
        lines.append(f"To go on: geventpush resume {status.id}")
    elif status.is_over and not status.counts[Outcome.ACCEPTED]:
        lines += [
            f"{reason}: {advice}"
            for kind in working_types()
            for reason, advice in kind.advice.items()
            if reason in status.reasons and not reason.startswith("HTTP_")  # which is anyone's
        ]
    return lines


def show_runs(statuses: list[RunStatus]) -> None:
    header = [
        "ID",
        "APP",
        "STATE",
        "DUE (UTC)",
        "TOTAL",
        "PENDING",
        "ACCEPTED",
        "DEAD",
        "FAILED",
        "OTHER",
    ]
    _show_table([header, *map(_row, statuses)], words=4)


def show_daemons(daemons: list[DaemonFacts]) -> None:
    rows = [
        [
            each.name,
            each.version,
            each.started_at[:19].replace("T", " "),
            f"{each.busy}/{each.pool}",
        ]
        for each in daemons
    ]
    _show_table([["DAEMON", "VERSION", "STARTED (UTC)", "BUSY"], *rows], words=3)


def _show_table(rows: list[list[str]], words: int) -> None:
    """After so many columns of words come numbers, which stand to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = enumerate(zip(row, widths, strict=True))
        say("  ".join(cell.ljust(w) if at < words else cell.rjust(w) for at, (cell, w) in cells))


def _row(status: RunStatus) -> list[str]:
    named = [
        status.pending,
        *(status.counts[o] for o in (Outcome.ACCEPTED, Outcome.DEAD, Outcome.FAILED)),
    ]
    state = (
        f"{status.state} ({', '.join(status.holds)} held)" if status.holds else status.state.value
    )
    due = iso(status.due_ms or status.created_ms)[:16].replace("T", " ")
    counts = [status.total, *named, status.total - sum(named)]
    return [status.id, status.app, state, due, *(f"{count:,}" for count in counts)]
