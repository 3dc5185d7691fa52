"""Prints runs and daemons for a person to read."""

from collections.abc import Mapping

from geventpush.cli.common import say
from geventpush.model.outcome import Outcome
from geventpush.model.status import LATE_AFTER_S, DaemonFacts, RunStatus, State
from geventpush.model.timestamps import iso, utc
from geventpush.providers import advice_for
from geventpush.store.exports import Lag

_MOST_REASONS = 10
_LONG_WAIT_MS = 30_000
_BASES = {
    "proven": "",
    "unproven": ", unproven: it led, but not clearly",
    "person": ", as a person chose",
}
_OUTCOMES_IN_LIST = (Outcome.ACCEPTED, Outcome.DEAD, Outcome.FAILED)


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
    for line in [*_notes(status), *_advice(status)]:
        say(line)


def one_line(run: RunStatus) -> str:
    pending = f", with {run.pending:,} pending" if run.started_ms else ""
    return " ".join([f"{run.id}: {run.state}{pending}.", *waiting_lines(run)])


def format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def waiting_lines(status: RunStatus) -> list[str]:
    """A sentence that says when the run goes on, if it waits for a time; else nothing."""
    if status.state is State.SCHEDULED and status.due_ms > status.read_ms:
        return [f"{'Its next run' if status.is_cron else 'It'} is due at {utc(status.due_ms)}."]
    if status.state is State.PAUSED and not status.started_ms and status.due_ms > status.read_ms:
        subject = "its next run" if status.is_cron else "it"
        return [f"Once resumed, {subject} is due at {utc(status.due_ms)}."]
    if status.winner_due_ms and status.is_live:
        return [
            f"{status.awaiting_winner:,} wait for the winner, due at {utc(status.winner_due_ms)}."
        ]
    if (until := status.waiting_until_ms) and until > status.read_ms + _LONG_WAIT_MS:
        asleep = " Some wait for their quiet hours to end." if status.deferred_until_ms else ""
        return [f"The next devices are due at {utc(until)}.{asleep}"]
    return []


def trouble_lines(status: RunStatus) -> list[str]:
    """A sentence for each of the run's holds and outages."""
    starts = {
        "database": "The audience will be tried again.",
        "settings": "It waits.",
        "winner": "The winner cannot be chosen yet.",
    }
    return [f"{name} is held. {why}" for name, why in status.holds.items()] + [
        f"{starts.get(name, f'{name} is backed off, and will be tried again.')} {why}"
        for name, why in status.outages.items()
    ]


def show_breakdown(heading: str, counts: Mapping[str, int]) -> None:
    """Print each count beside its label. If all are zero, print nothing."""
    if any(counts.values()):
        if heading:
            say(heading)
        for label, count in counts.items():
            say(f"  {count:>10,}  {label}")


def _notes(status: RunStatus) -> list[str]:
    notes = waiting_lines(status)
    if status.winner:
        notes.append(f"The winner is `{status.winner.name}`{_BASES[status.winner.basis]}.")
        if caveat := status.winner.caveat:
            notes.append(f"{caveat.capitalize()}.")
    elif status.awaiting_winner and status.is_live and not status.winner_due_ms:
        notes.append(f"{status.awaiting_winner:,} wait for the winner, which comes after the test.")
    if status.waiting_pushes:
        notes.append(f"Pushes that wait for their time or a look-up: {status.waiting_pushes:,}.")
    if status.late_s > LATE_AFTER_S:
        late = format_duration(status.late_s)
        notes.append(f"It started {late} late; it was due at {utc(status.due_ms)}.")
    if status.fallback_zone:
        notes.append(f"{status.fallback_zone:,} had no valid `timezone`, and go by the campaign's.")
    if status.unexported:
        notes.append(f"Rows that are not exported yet: {status.unexported:,}.")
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
    if status.users:
        reached = f"{status.accepted_users:,} with an accepted device"
        say(f"  {'users':<10}{status.users:>12,}  ({reached})")
    show_breakdown("Devices that reported:", {kind.value: n for kind, n in status.events.items()})
    show_breakdown("Reasons:", dict(list(status.reasons.items())[:_MOST_REASONS]))


def _advice(status: RunStatus) -> list[str]:
    """Sentences that say what keeps the run from sending, and what to do about it."""
    lines = trouble_lines(status)
    if status.reason and not (status.holds and status.reason.startswith(tuple(status.holds))):
        lines.append(status.reason)
    if status.holds:
        lines.append(
            f"Mend that, reload the daemon with SIGHUP, then: geventpush resume {status.id}\n"
            "If the settings are right, add --force, and the devices that are refused will fail."
        )
    elif status.state is State.PAUSED:
        which = "--all" if status.paused_by == "all" else status.id
        lines.append(f"To go on: geventpush resume {which}")
    elif status.is_over and not status.counts[Outcome.ACCEPTED]:
        lines += [f"{reason}: {advice}" for reason, advice in advice_for(status.reasons)]
    return lines


def show_runs(statuses: list[RunStatus]) -> None:
    show_table([_run_row(status) for status in statuses], text_columns=4)


def show_export(app: str, lag: Lag) -> None:
    behind = f"is {format_duration(lag.seconds)} behind. Rows that wait: {lag.rows:,}."
    say(f"\nThe export of {app} {behind if lag.rows else 'has no rows waiting.'}")
    if lag.erasures:
        say(f"  Erasures that wait for its database: {lag.erasures:,}.")
    for trouble in lag.troubles:
        say(f"  {trouble}")


def show_daemons(daemons: list[DaemonFacts]) -> None:
    show_table([_daemon_row(daemon) for daemon in daemons], text_columns=3)


def show_table(rows: list[dict[str, str]], text_columns: int) -> None:
    """Print rows under their keys. The columns after the first `text_columns` align right."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligns = ["<" if at < text_columns else ">" for at in range(len(widths))]
    for line in lines:
        say("  ".join(map("{:{}{}}".format, line, aligns, widths)))


def _run_row(status: RunStatus) -> dict[str, str]:
    held = f" ({', '.join(status.holds)} held)" if status.holds else ""
    due = iso(status.due_ms or status.created_ms)[:16].replace("T", " ")
    shown = {each.name: status.counts[each] for each in _OUTCOMES_IN_LIST}
    other = status.total - status.pending - sum(shown.values())
    counts = {"TOTAL": status.total, "PENDING": status.pending, **shown, "OTHER": other}
    texts = {"ID": status.id, "APP": status.app, "STATE": status.state + held, "DUE (UTC)": due}
    return texts | {heading: f"{count:,}" for heading, count in counts.items()}


def _daemon_row(each: DaemonFacts) -> dict[str, str]:
    started, busy = each.started_at[:19].replace("T", " "), f"{each.busy}/{each.pool}"
    return {"DAEMON": each.name, "VERSION": each.version, "STARTED (UTC)": started, "BUSY": busy}
