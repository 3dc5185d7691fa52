"""Converts a back-office row into a campaign, and a campaign's progress into cells of its row."""

from datetime import datetime

import msgspec

from geventpush.backoffice.table import STAFF_COLUMNS, Row
from geventpush.documents import Table, parse_document, unknown_key
from geventpush.errors import InputError
from geventpush.model.campaign import Campaign, digest_of, parse_campaign
from geventpush.model.message_input import MAX_BYTES
from geventpush.model.run import Plan
from geventpush.model.schedule import Timing
from geventpush.model.sections import to_written
from geventpush.model.status import RunStatus, State
from geventpush.model.timestamps import iso
from geventpush.model.variants import WrittenVariant
from geventpush.units import UNLIMITED, Rate

_SOURCE = "the row"
_EXPERIMENT = "push_experiment"
_EXPERIMENT_KEYS = ("variants", "control", "canary", "winner", "track", "goal")
_MAX_JSON_VALUES = 100_000


class RowClaim(msgspec.Struct, frozen=True):
    """Ties a row to its campaign. It is written in the `taken` column before that is queued."""

    row: str
    """The row's id. A copy of the row has another, and so counts as new."""
    app: str
    campaign: str
    fingerprint: str
    cells: str = ""
    """A digest of the staff's columns, as they were when last looked at."""
    epoch: str | None = None
    """Redis's epoch, kept until the campaign is known to be queued.

    While Redis still has that epoch it has lost nothing, so queuing again is safe.
    """
    revision: int = 1
    """The campaign's revision when its message was last compared with the row."""

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def claim_of(row: Row) -> RowClaim | None:
    try:
        claim = msgspec.json.decode(row["taken"] or "", type=RowClaim)
    except msgspec.DecodeError:
        return None
    return claim if claim.row == str(row["id"]) else None


def request_of(row: Row) -> str | None:
    """Return the state that staff have set since we last wrote one, or None."""
    word = str(row["state"]).strip().lower().replace("canceled", "cancelled")
    # A form that staff opened a while ago may save a state of ours again. That is no request.
    is_ours = row["state"] == row["synced_state"] or word in ("scheduled", "sending", "done")
    return word if word == "ready" or not is_ours else None


def cells_digest(row: Row) -> str:
    given = {name: str(row[name]) for name in STAFF_COLUMNS if row[name] not in (None, "")}
    return digest_of(given)[:16]


def has_cells(row: Row, digest: str) -> bool:
    """Whether the staff's columns still match a `cells_digest` or a `canonical_digest`."""
    if cells_digest(row) == digest:
        return True
    try:
        return canonical_digest(row) == digest
    except InputError:
        return False


def canonical_digest(row: Row) -> str:
    """Like `cells_digest`, but ignoring how JSON is spelled, which a JSON column changes."""
    experiment = _json(row, _EXPERIMENT)
    digests = {
        "message": digest_of(_json(row, "message")),
        _EXPERIMENT: digest_of(experiment) if experiment else None,
    }
    return cells_digest(row | digests)


def digest_after(row: Row, cells: Row) -> str:
    """The digest that the row will match once these cells are written.

    Version 0.2 knows only `cells_digest`, so that is used unless a column may respell new JSON.
    """
    writes_json = cells.get("message") or cells.get(_EXPERIMENT)
    return (canonical_digest if writes_json else cells_digest)(row | cells)


def cells_showing(plan: Plan, row: Row) -> Row:
    """Return the cells that must change for the row to show the plan's message, rate and time."""
    shown, rest = to_campaign(row), to_written(plan.message)
    cells: Row = {}
    if plan.experiment and shown.variants:
        rest = dict(plan.experiment.shared)
        variants = {v.name: WrittenVariant(v.own, v.weight) for v in plan.experiment.variants}
        if variants != shown.variants:
            keys = _json(row, _EXPERIMENT) | {"variants": variants}
            cells[_EXPERIMENT] = msgspec.json.encode(keys).decode()
    if digest_of(to_written(shown.message)) != digest_of(rest):
        for key in ("title", "body"):
            # A column loses the spaces around its text, so such a text stays in the JSON.
            fits = key in rest and rest[key] and rest[key] == rest[key].strip()
            cells[key] = rest.pop(key) if fits else None
        if digest_of(_json(row, "message")) != digest_of(rest):
            cells["message"] = msgspec.json.encode(rest).decode() if rest else None
    if shown.rate.limit != plan.rate:
        cells["rate"] = (Rate(plan.rate) if plan.rate else UNLIMITED).text
    if plan.timing and plan.timing != (shown.schedule and shown.schedule.timing()):
        if shown.schedule and shown.schedule.has_offset:
            raise InputError("`send_at` has a type of the staff's own, which may respell a time.")
        cells |= _time_cells(plan.timing, row)
    return cells


def _time_cells(timing: Timing, row: Row) -> Row:
    """Each cell is spelled as the database will give it back, or it would count as a change."""
    written = timing.written()
    return {
        "send_at": None if timing.cron else str(datetime.fromisoformat(written["at"])),
        "local_time": timing.local if isinstance(row["local_time"], bool) else int(timing.local),
        **{name: written.get(name) for name in ("cron", "timezone", "grace")},
    }


def to_campaign(row: Row) -> Campaign:
    def given(*columns: str, **renamed: str) -> Table:
        pairs = [*zip(columns, columns, strict=True), *renamed.items()]
        cells = {
            key: row[column].strip() if isinstance(row[column], str) else row[column]
            for key, column in pairs
        }
        return {key: cell for key, cell in cells.items() if cell not in (None, "")}

    for name in STAFF_COLUMNS:
        if "\ufffd" in str(row[name]):
            raise InputError(f"`{name}` holds garbled text. Write it again, as UTF-8.")
    if not given("segment"):
        raise InputError("`segment` is empty. Name one of the [segments] in the settings.")
    message, text = _json(row, "message"), given("title", "body")
    for key in message.keys() & text.keys():
        raise InputError(f"`{key}` stands in its own column and in `message` too. Keep one.")
    document = {
        "id": f"backoffice-{row['id']}",
        **given("app", "rate", "expires_after", "on_doubt", "category", id="campaign_id"),
        **(given("canary") if row["canary"] else {}),
        "audience": {**given("segment", "recheck_after"), "params": _json(row, "params")},
        "message": message | text,
    }
    for key, value in _json(row, _EXPERIMENT).items():
        if key not in _EXPERIMENT_KEYS:
            raise unknown_key(f"`{_EXPERIMENT}`", (key,), _EXPERIMENT_KEYS)
        if key in document:
            raise InputError(f"`{key}` stands in its own column and in `{_EXPERIMENT}`. Keep one.")
        document[key] = value
    if when := given("cron", at="send_at"):
        document["schedule"] = when | given("timezone", "grace", local="local_time")
    elif row["local_time"] not in (None, "", 0):
        raise InputError("`local_time` is set, but no time. Fill in `send_at` or `cron`.")
    return parse_campaign(document, _SOURCE)


def _json(row: Row, column: str) -> Table:
    text = row[column]
    if isinstance(text, str):
        text = text.encode()
    elif not isinstance(text, bytes):
        # If staff have given the column a JSON type, the driver has decoded it already.
        text = msgspec.json.encode(text)
    # Check the size first, since parsing blocks the loop.
    if len(text) > MAX_BYTES or text.count(b",") + text.count(b"[") > _MAX_JSON_VALUES:
        raise InputError(
            f"`{column}` is over {MAX_BYTES >> 20} MB or {_MAX_JSON_VALUES:,} values. Shorten it."
        )
    is_empty = text.strip() in (b"", b"null", b"[]")
    return {} if is_empty else parse_document(text, f"`{column}`", is_json=True)


def progress_of(campaign: RunStatus, latest: RunStatus) -> dict[str, object]:
    """Return the cells that show a campaign's progress.

    `latest` differs from `campaign` only for cron, whose row shows its latest run while that lasts.
    """
    shown = latest if latest.is_live and campaign.is_live else campaign
    troubles = [f"{name}: {why}" for name, why in (shown.holds | shown.outages).items()]
    if shown.winner_due_ms and shown.is_live:
        troubles.append(
            f"The rest wait for the winner, which is due at {iso(shown.winner_due_ms)}."
        )
    next_run_ms = campaign.cron and campaign.cron.next_run_ms
    # A paused run of a live cron campaign must not show as `paused`. That would mean that no more
    # runs start, and leave staff no way to ask for that.
    state = campaign.state if State.PAUSED in (shown.state, campaign.state) else shown.state
    counts = {name: count for name, count in latest.tally().items() if name != "total_final"}
    return {
        "state": state.value,
        "synced_state": None if campaign.is_over and latest.is_over else state.value,
        "reason": shown.reason or " ".join(troubles) or None,
        "run": latest.id,
        "next_run": iso(next_run_ms) if isinstance(next_run_ms, int) else None,
        **counts,
    }
