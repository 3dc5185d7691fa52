"""A campaign's history. The script that makes a change records it, through lua/lib_history.lua."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from geventpush.documents import Table
from geventpush.model.history import Entry
from geventpush.model.timestamps import iso
from geventpush.store.shard import Shard, new_token

MAX_CONTENT_BYTES = 128 * 2**10
_MAX_NOTE = 2000
_TOO_LONG = f"Its text is over {MAX_CONTENT_BYTES >> 10} KB, and is not kept."


class Packed(msgspec.Struct, frozen=True, omit_defaults=True):
    """An entry as a script takes it. `facts` and `content` are JSON, which it does not parse."""

    who: str
    facts: str
    content: str | None = None


def pack(entry: Entry) -> Packed:
    content = msgspec.json.encode(entry.content) if entry.content is not None else b""
    note = entry.note and entry.note[:_MAX_NOTE]
    if len(content) > MAX_CONTENT_BYTES:
        content, note = b"", f"{note or ''} {_TOO_LONG}".strip()
    facts = msgspec.json.encode(replace(entry, note=note, content=None))
    return Packed(entry.who, facts.decode(), content.decode() or None)


def record(shard: Shard, campaign: str, entry: Entry) -> None:
    """Record an action that changes nothing else in Redis, such as a test send."""
    shard.script("record_history", {"run": campaign, "token": new_token(), "history": pack(entry)})


def entries(shard: Shard, campaign: str) -> Iterator[Entry]:
    """Yield the entries that are kept, oldest first."""
    fields = shard.command("hgetall", shard.keys_of(campaign).history)
    for number in sorted(int(field) for field in fields if field.isdigit()):
        at_ms, content_number, facts = fields[b"%d" % number].split(b" ", 2)
        content = fields.get(b"content." + content_number)
        yield replace(
            msgspec.json.decode(facts, type=Entry),
            time=iso(int(at_ms)),
            content=msgspec.json.decode(content, type=Table) if content else None,
        )
