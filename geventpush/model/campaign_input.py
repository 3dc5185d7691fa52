"""Reads a campaign or an edit as people type it, before it is converted to a struct."""

import re
from pathlib import Path

from geventpush.documents import Table, parse_document, read_bytes
from geventpush.errors import InputError
from geventpush.model.message_input import (
    KeyPath,
    check_number,
    dotted,
    walk,
    with_channel,
    with_normal_message,
)
from geventpush.model.variants import (
    read_canary,
    with_normal_variants,
)

_CAMPAIGN_WIDE_KEYS = ("canary", "expires_after", "on_doubt")
_EXPERIMENT_LINES = {
    "control": rb""".*%""",
    "winner": rb""".*\btest[ \t]*=""",
    "goal": rb"""[ \t]*\{.*\bwithin[ \t]*=""",
}
"""Campaign-wide keys that a message's data may have too, each with what tells ours apart."""
_TOML_HEADER = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*\[", re.MULTILINE)


def read_campaign_file(path: Path) -> Table:
    """Read a campaign or an edit, and refuse a line that TOML has put into the wrong table.

    A line added at the end of a file lands in the last table. If that table takes any key, as
    [message.data] does, only the file's text tells such a line from `data = { canary = 5 }`.
    """
    content = read_bytes(path, "campaign file")
    raw = parse_document(content, path, is_json=path.suffix.lower() == ".json")
    header = _TOML_HEADER.search(content)
    below = content[header.end() :] if header else b""
    suspects = [
        key
        for key, value in (dict.fromkeys(_CAMPAIGN_WIDE_KEYS, b"") | _EXPERIMENT_LINES).items()
        if re.search(rb"\n[ \t]*%b[ \t]*=%b" % (key.encode(), value), below)
    ]
    for keys, _ in walk(raw, ()) if suspects else ():
        if len(keys) > 2 and keys[-1] in suspects:
            hint = f' If it does belong there, put the key in quotes: "{keys[-1]}".'
            raise _misplaced(keys, path, hint)
    return raw


def in_normal_form(raw: Table, source: object) -> Table:
    """Refuse a key that stands in the wrong section, and give each value its one spelling."""
    for section in ("message", "audience", "schedule"):
        for key in (*_CAMPAIGN_WIDE_KEYS, *_EXPERIMENT_LINES, "rate", "category", "track"):
            if isinstance(raw.get(section), dict) and key in raw[section]:
                raise _misplaced((section, key), source)
    raw = dict(with_normal_variants(with_normal_message(raw, source), source))
    if isinstance(raw.get("canary"), str | float):
        raw["canary"] = read_canary(raw["canary"], source)
    if isinstance(audience := raw.get("audience"), dict):
        raw = with_channel(raw, audience.get("channel"))
    if type(raw.get("id")) is int:
        raw["id"] = str(raw["id"])
    if isinstance(raw.get("goal"), str):
        raw["goal"] = {"name": raw["goal"]}
    # PHP writes an empty table as [].
    if raw.get("schedule") == []:
        del raw["schedule"]
    params = raw["audience"].get("params") if isinstance(raw.get("audience"), dict) else None
    if params == []:
        raw["audience"] = raw["audience"] | {"params": {}}
    for name, value in params.items() if isinstance(params, dict) else ():
        check_number(value, path := ("audience", "params", name), source)
        if isinstance(value, list | dict):
            raise InputError(
                f"{source}: `{dotted(path)}` must be one value. For a list, give each item a"
                " parameter, as in `IN (:a, :b)`.",
                dotted(path),
            )
    return raw


def _misplaced(path: KeyPath, source: object, hint: str = "") -> InputError:
    return InputError(
        f"{source}: `{path[-1]}` stands inside `{dotted(path[:-1])}`, where it has no effect."
        f" Move it to the top of the file, above the first [section].{hint}",
        dotted(path),
    )
