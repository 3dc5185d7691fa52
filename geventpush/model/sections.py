"""The providers' sections of a message: `[message.NAME]`, where NAME is an installed provider.

People write every section as a key of the message. `Message` stores a plug-in's section one level
down, and `to_stored` and `to_written` convert between the two forms. The model learns of providers
only from their entry points. What a section may hold is for `Provider.check_message` to say.
"""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import msgspec

from geventpush.documents import Table, convert, unknown_key
from geventpush.model.message import BUILT_IN_SECTIONS, Message

ENTRY_POINT_GROUP = "geventpush.providers"
_FIELDS = dict.fromkeys(key for key in Message.__struct_fields__ if key != "plugin_sections").keys()


@cache
def installed() -> dict[str, list[EntryPoint]]:
    """The entry points of the installed providers, by name. Nothing is imported.

    A plug-in may have taken a name before geventpush had that provider, and then it keeps the name.
    """
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        found.setdefault(entry.name, []).append(entry)
    for name in found.keys() - BUILT_IN_SECTIONS:
        plugins = [entry for entry in found[name] if not entry.value.startswith("geventpush.")]
        found[name] = plugins or found[name]
    return found


def read_sections(raw: Table, source: object) -> Table:
    """Return new input with its `message` in the stored form. Refuse a key that nobody owns."""
    if not isinstance(message := raw.get("message"), dict) or message.keys() <= _FIELDS:
        return raw
    for key in (key for key in message if key not in _FIELDS):
        if key not in installed():
            raise unknown_key(source, ("message", key), [*_FIELDS, *installed()])
        convert(message[key], Table, source, f"message.{key}")
    return raw | {"message": to_stored(message)}


def to_stored(written: Table) -> Table:
    sections = {key: value for key, value in written.items() if key not in _FIELDS and value}
    return {key: written[key] for key in written if key in _FIELDS} | {"plugin_sections": sections}


def to_written(message: Message) -> Table:
    table: Table = msgspec.to_builtins(message)
    sections: Table = table.pop("plugin_sections", {})
    return table | sections


def with_empty_tables(written: Table) -> Table:
    """Replace [] with {} wherever a built-in provider expects a table, as PHP writes both alike."""
    # The test for [] spares most messages the import of their providers.
    return written | {
        name: _with_tables(section, installed()[name][0].load().section_tables)
        for name, section in written.items()
        if name in BUILT_IN_SECTIONS and "[]" in repr(section) and name in installed()
    }


def _with_tables(value: Any, tables: Table) -> Any:
    if not isinstance(value, dict):
        return {} if value == [] else value
    return value | {key: _with_tables(value[key], tables[key]) for key in tables if key in value}
