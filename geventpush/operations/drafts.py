"""Saves, finds, rejects and deletes drafts. `approval` approves them."""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from geventpush.documents import Table, suggest
from geventpush.errors import ConflictError, InputError, NotFoundError, UnreachableError
from geventpush.model.campaign import Campaign
from geventpush.model.drafts import CountState, Draft, DraftState
from geventpush.model.history import Entry
from geventpush.model.timestamps import iso
from geventpush.operations.workspace import Workspace
from geventpush.settings.checks import NAME, NAME_RULE
from geventpush.store import drafts, runs
from geventpush.store.drafts import Stored
from geventpush.store.shard import Shard

MAX_DRAFT_BYTES = 256 * 2**10
MAX_AUTHORS = 100


def find(workspace: Workspace, name: str, app: str | None) -> tuple[Draft, Stored]:
    shards = workspace.shards(app)
    stored = [drafts.read(shard, name) for shard in shards] if NAME.fullmatch(name) else []
    found = [(each.draft, each) for each in stored if each.draft]
    if len(found) > 1:
        apps = ", ".join(draft.app for draft, _ in found)
        raise InputError(f"Several apps have a draft `{name}`: {apps}. Choose with `app`.", "app")
    if not found:
        raise NotFoundError(f"There is no draft {name[:100]!r}. It may have been deleted.")
    return found[0]


def page_of_drafts(
    workspace: Workspace, app: str | None, start: int, limit: int
) -> tuple[list[Draft], int | None]:
    """Return the drafts that are not approved, the latest first, and where the next page starts."""
    shards = {shard.app: shard for shard in workspace.shards(app)}
    listed = sorted(
        (-order, shard.app, name)
        for shard in shards.values()
        for name, order in drafts.open_ids(shard).items()
    )
    found = (drafts.read(shards[own], name).draft for _, own, name in listed[start:][:limit])
    return list(filter(None, found)), start + limit if start + limit < len(listed) else None


def save(workspace: Workspace, app: str, name: str, campaign: Table, base: int | None) -> Draft:
    """Store `campaign` as the next revision, however incomplete it is.

    `base` is the revision that the caller started from, or 0 for a new draft. With it, a
    revision that someone has saved since is not replaced.
    """
    if not NAME.fullmatch(name):
        raise InputError(f"A draft's id must be {NAME_RULE}.", "id")
    _check_outline(campaign)
    shard = workspace.shard(app)
    stored, who, is_edit = drafts.read(shard, name), workspace.who, runs.was_submitted(shard, name)
    old = stored.draft
    if old and (listed := _devices(campaign)) and listed == [{}] * len(_devices(old.campaign)):
        campaign["audience"]["devices"] = _devices(old.campaign)  # See `with_blank_devices`.
    # This also makes it safe to repeat a save whose reply was lost.
    if old and old.state is DraftState.OPEN and _as_json(old.campaign) == _as_json(campaign):
        return old
    if is_edit and base == 0 and "audience" in campaign:
        raise ConflictError(f"There is a campaign `{name}` already. Choose another id.", "id")
    if old and base is not None:
        _refuse_to_overwrite(old, base)
    earlier = [*authors_of_run(shard, name), *stored.authors]
    if len(authors := list(dict.fromkeys([*earlier, who]))) > MAX_AUTHORS:
        raise InputError(f"The draft has {MAX_AUTHORS} authors, which is the limit. Copy it.")
    new = Draft(
        id=name,
        app=shard.app,
        revision=stored.revision + 1,
        state=DraftState.OPEN,
        campaign=campaign,
        is_edit=is_edit,
        authors=authors,
        saved_by=who,
        saved_at=iso(shard.now_ms()),
        note=old.note if old else None,
    )
    drafts.change(
        shard, stored.change_to(new, workspace.entry("save").with_draft(new.revision, campaign))
    )
    return new


def _check_outline(campaign: Table) -> None:
    """Refuse what no campaign could grow from.

    Devices in the wrong place would be shown to viewers, kept in the history and missed by erasure.
    """
    if len(_as_json(campaign)) > MAX_DRAFT_BYTES:
        raise InputError(f"The draft is over the limit of {MAX_DRAFT_BYTES >> 10} KB. Shorten it.")
    for key in sorted(campaign.keys() - Campaign.__struct_fields__):
        hint = suggest(key, Campaign.__struct_fields__)
        raise InputError(f"A campaign has no key `{key[:100]}`. {hint}", key[:100])
    if not isinstance(audience := campaign.get("audience") or {}, dict):
        raise InputError('`audience` must be a table, like {"segment": "NAME"}.', "audience")
    if not isinstance(audience.get("devices") or [], list):
        raise InputError("`audience.devices` must be a list.", "audience.devices")


def _as_json(campaign: Table) -> bytes:
    """Unlike Python's `==`, this tells `true` from 1."""
    return msgspec.json.encode(campaign, order="sorted")


def with_blank_devices(campaign: Table) -> Table:
    """Return the campaign with {} for each listed device. Saving that again keeps the devices."""
    if devices := _devices(campaign):
        return campaign | {"audience": campaign["audience"] | {"devices": [{}] * len(devices)}}
    return campaign


def _devices(campaign: Table) -> list[object]:
    return (campaign.get("audience") or {}).get("devices") or []


def _refuse_to_overwrite(old: Draft, base: int) -> None:
    if base == old.revision or (base == 0 and old.state is DraftState.APPROVED):
        return
    if base == 0:
        raise ConflictError(f"There is a draft `{old.id}` already. Choose another id.", "id")
    raise ConflictError(
        f"This draft has a revision {old.revision}, by {old.saved_by}, so yours is not saved."
        f' Read theirs, and to replace it, save again with "revision": {old.revision}.',
        "revision",
    )


def authors_of_run(shard: Shard, name: str) -> list[str]:
    plan = runs.plan_of(shard, name)
    return plan.approval.authors if plan and plan.approval else []


def check_revision(draft: Draft, revision: int | None) -> None:
    if revision not in (None, draft.revision):
        raise ConflictError(
            f"The draft is at revision {draft.revision}, which {draft.saved_by} saved, and not at"
            f" {revision}. Read it again.",
            "revision",
        )


def note_first_count_seen(workspace: Workspace, draft: Draft) -> None:
    """Bind the caller's approval to the draft's count, unless they have been shown one already."""
    shard, count = workspace.shard(draft.app), draft.count
    is_ready = draft.state is DraftState.OPEN and count and count.state is CountState.DONE
    if count and is_ready and not drafts.count_seen_by(shard, draft.id, workspace.who):
        with suppress(UnreachableError):  # A draft can be read while Redis is full.
            drafts.note_seen(shard, draft.id, count, workspace.who)


def entry_about(workspace: Workspace, draft: Draft, action: str, note: str | None = None) -> Entry:
    return replace(workspace.entry(action, note), revision=draft.revision)


def reject(
    workspace: Workspace, name: str, app: str | None, revision: int | None, note: str | None
) -> Draft:
    draft, stored = find(workspace, name, app)
    check_revision(draft, revision)
    if draft.state is DraftState.APPROVED:
        raise ConflictError(f"It was approved already, by {draft.decided_by}. Cancel the campaign.")
    rejected = replace(draft, state=DraftState.REJECTED, decided_by=workspace.who, note=note)
    if rejected != draft:
        entry = entry_about(workspace, draft, "reject", note)
        drafts.change(workspace.shard(draft.app), stored.change_to(rejected, entry))
    return rejected


def delete(workspace: Workspace, name: str, app: str | None, revision: int | None) -> Draft:
    """Delete the draft, and return it. A campaign that came of it goes on."""
    draft, stored = find(workspace, name, app)
    check_revision(draft, revision)
    entry = entry_about(workspace, draft, "delete")
    drafts.change(workspace.shard(draft.app), stored.change_to(None, entry))
    return draft
