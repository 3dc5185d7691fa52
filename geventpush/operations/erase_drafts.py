"""Takes an erased user out of the audiences of drafts."""

from contextlib import suppress

from msgspec.structs import replace

from geventpush.documents import Table
from geventpush.model.devices import Page
from geventpush.model.drafts import DraftState
from geventpush.operations.person import Person
from geventpush.store import drafts
from geventpush.store.shard import Shard

_COLUMNS = ("id", "user_id", "token", "platform")


def erase_from_drafts(shard: Shard, person: Person) -> None:
    for name in drafts.all_ids(shard):
        while not _erase_from(shard, name, person):
            pass  # Someone saved the draft meanwhile.


def _erase_from(shard: Shard, name: str, person: Person) -> bool:
    stored = drafts.read(shard, name)
    old = stored.draft.campaign.get("audience") if stored.draft else None
    if not (stored.draft and isinstance(old, dict)) or (new := _without(old, person)) == old:
        return True
    draft = replace(stored.draft, campaign=stored.draft.campaign | {"audience": new})
    if draft.state is not DraftState.APPROVED:  # Its count no longer holds.
        draft = replace(draft, revision=draft.revision + 1)
    with suppress(drafts.DraftMovedError):
        drafts.change(shard, stored.change_to(draft, None))
        return True
    return False


def _without(audience: Table, person: Person) -> Table:
    """A draft may be half written, so nothing in it can be taken to have its proper type."""
    if isinstance(params := audience.get("params"), dict):
        audience = audience | {"params": params | dict.fromkeys(person.params_about(params))}
    if isinstance(devices := audience.get("devices"), list):
        rows = [
            {key.lower(): cell for key, cell in each.items() if isinstance(cell, str | int)}
            if isinstance(each, dict)
            else {}
            for each in devices
        ]
        page = Page({name: [row.get(name) for row in rows] for name in _COLUMNS})
        platform = str(audience.get("platform") or "") or None
        theirs = {row.position for row in person.rows_in(page, platform)}
        kept = [each for at, each in enumerate(devices) if at not in theirs]
        audience = audience | {"devices": kept}
    return audience
