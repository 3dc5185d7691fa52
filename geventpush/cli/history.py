"""The command that prints who did what to a campaign."""

import json
from collections.abc import Iterator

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
from geventpush.model.history import Entry
from geventpush.operations.history import history_of

_TEXT_KEYS = ("message.", "variants.", "rate")


@click.command()
@click.argument("wanted", metavar="ID")
@json_option
@app_option
@config_option
def history(wanted: str, app: str | None, *, as_json: bool) -> None:
    """Show who did what to a campaign, and the text of each revision."""
    with open_workspace() as workspace:
        entries = history_of(workspace, wanted, app)
    if as_json:
        print_json(msgspec.to_builtins(entries))
        return
    if not entries:
        notice(f"Nothing is recorded for `{wanted}`, since an earlier release submitted it.")
    shown: dict[str, str] = {}
    for entry in entries:
        say(_headline(entry))
        if entry.content is not None:
            # A run's entries and an edit's draft have only the text, so the other keys carry over.
            kept = {key: value for key, value in shown.items() if not key.startswith(_TEXT_KEYS)}
            before, shown = shown, kept | dict(_flattened(entry.content))
            for key in {**before, **shown}:
                if before.get(key) != shown.get(key):
                    say(f"    {key} = {shown[key]}" if key in shown else f"    {key} is removed")


def _headline(entry: Entry) -> str:
    when = entry.time[:19].replace("T", " ")
    revision = f", revision {entry.revision}" if entry.revision else ""
    note = f". {' '.join(entry.note.split())}" if entry.note else ""
    what = f"{entry.action} {entry.run or 'the draft'}{revision}{note}"
    return f"{when} UTC  {entry.who} ({entry.via}): {what}"


def _flattened(table: dict[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each value as JSON, under its dotted key."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value, ensure_ascii=False)
