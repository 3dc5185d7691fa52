"""Erases a user: opts them out, marks them for the daemons, and blanks all that Redis holds."""

import time
from collections import Counter
from functools import partial

import msgspec
from msgspec.structs import replace

from geventpush.errors import ConflictError, GeventpushError
from geventpush.model.categories import read_categories
from geventpush.model.devices import Devices, Job, LedgerEntry, Page, split_digests
from geventpush.model.erasure import ERASED, blanked, blanked_job, stand_in
from geventpush.model.gorush import Failure
from geventpush.model.run import Plan, campaign_of
from geventpush.model.status import RunStatus
from geventpush.model.timestamps import utc
from geventpush.model.urgent import URGENT_RUN, Device, UrgentPush
from geventpush.model.users import digest_users
from geventpush.operations import user_pushes
from geventpush.operations.erase_drafts import erase_from_drafts
from geventpush.operations.erase_exported import ExportedRows
from geventpush.operations.person import Person
from geventpush.operations.user_names import read_user
from geventpush.operations.workspace import Workspace
from geventpush.providers import installed
from geventpush.store import (
    caps,
    contents,
    dead_tokens,
    erasures,
    events,
    exports,
    opt_outs,
    progress,
    pushes,
    runs,
    tickets,
)
from geventpush.store.shard import Shard, new_token

SETTLE_S = 1.0
"""Within this time, a daemon stores what it had checked just before the user was marked."""

_encode = msgspec.msgpack.encode
_decode_entry = msgspec.msgpack.Decoder(LedgerEntry).decode
_decode_job = msgspec.msgpack.Decoder(Job).decode
_decode_page = msgspec.msgpack.Decoder(Page).decode


class Removed(msgspec.Struct):
    """How many of each were blanked or removed."""

    results: int = 0
    waiting_rows: int = 0
    pushes: int = 0
    dead_tokens: int = 0
    exported_rows: int = 0
    events: int = 0


class OutOfReach(msgspec.Struct):
    """A place that may still have data of the user, and until when."""

    what: str
    until: str


class Erased(msgspec.Struct):
    """A finished erasure. `is_complete` is false if a database was away."""

    user: str
    apps: list[str]
    is_complete: bool
    removed: Removed
    out_of_reach: list[OutOfReach]


_OLD_EXPORTED_ROWS = OutOfReach(
    "The `id` in exported rows that have no `user_id`, if their run is past `retention`.",
    "Until you delete those rows.",
)
_ROWS_OF_STOPPED_EXPORT = OutOfReach(
    "Their rows in the export's tables, since the export is turned off.",
    "Until you delete those rows, or erase them again with [export] in the settings.",
)
_NEVER_REACHED = [
    OutOfReach(
        "Your own tables, and any CSV or campaign file on disk.", "Until you delete them there."
    ),
    OutOfReach(
        "The daemons' logs, which may have row ids and push ids.", "Until they are rotated."
    ),
    OutOfReach(
        "Redis's append-only file and snapshots, also on replicas, and their backups.",
        "Until Redis next rewrites them, as BGREWRITEAOF and BGSAVE make it do.",
    ),
    OutOfReach(
        "A push that a provider has accepted and not yet delivered.", "Until its `ttl` runs out."
    ),
    OutOfReach(
        "The `id` of an urgent push whose devices had ids of their own.",
        "Until 24 hours after the push.",
    ),
    OutOfReach(
        "The `id`, `key` and text of an urgent push that is also for others.",
        "Until it has gone, and for its `id` until their results are past `retention`.",
    ),
    OutOfReach(
        "Anything about them that you wrote in a campaign's id, text or SQL.",
        "Until the run is past `retention`, and for its id a year longer.",
    ),
]


def erase(workspace: Workspace, app: str | None, given: object) -> Erased:
    """Erase the user in one app or in all. It is safe to repeat, and so finishes a broken one."""
    name, shards = read_user(given), workspace.shards(app)
    done = Erased(name, [shard.app for shard in shards], True, Removed(), [])
    for shard in shards:  # Every app is asked first, so that a refusal leaves them all unchanged.
        opt_outs.admit(shard, 1 + erasures.MAX_TOKENS)
    erasers = [_Eraser(workspace, shard, done) for shard in shards]
    for eraser in erasers:
        eraser.ask_database()
    for eraser in erasers:
        eraser.finish()
    done.out_of_reach += _NEVER_REACHED
    return done


class _Eraser:
    """One app's part of an erasure. Creating it opts the user out and marks them."""

    def __init__(self, workspace: Workspace, shard: Shard, done: Erased) -> None:
        self._workspace, self._shard, self._done = workspace, shard, done
        self._person = Person(workspace.settings, shard.app, done.user)
        self._person.token_digests.update(erasures.tokens_of(shard, self._person.digest))
        # These runs get no more rows, so their stand-ins can have a salt that nobody keeps.
        self._salts = dict.fromkeys(runs.by_time(shard)[1], new_token())
        self._exported = ExportedRows(workspace.settings, shard, self._person)
        self._push_ids: set[str] = set()
        self._rows: Counter[str] = Counter()
        self._marked, self._marked_at = -1, 0.0
        self._mark()

    def ask_database(self) -> None:
        if isinstance(error := self._person.read_devices(), GeventpushError):
            what = f"Rows of {self._shard.app} that have a token of theirs and no `user_id`."
            until = f"Until you erase them again, since their tokens could not be read. {error}"
            self._done.is_complete = False
            self._done.out_of_reach.append(OutOfReach(what, until))

    def finish(self) -> None:
        shard, known = self._shard, -1
        # A pass may learn of tokens that rows without a `user_id` have, in what it has passed.
        while known != self._known():
            self._mark()
            known = self._known()
            if self._workspace.has_daemon(shard.app):
                time.sleep(max(self._marked_at + SETTLE_S - time.monotonic(), 0))
            self._done.removed.pushes += user_pushes.erase_user(
                shard, self._person, self._note_push
            )
            self._scrub_tickets()  # first, since a receipt turns a ticket into a dead token
            self._scrub_dead_tokens()
            for status in progress.statuses(shard, runs.all_ids(shard)):
                self._scrub_rows(status)
        self._scrub_what_has_no_rows()
        self._scrub_export()

    def _scrub_export(self) -> None:
        app, unreached = self._shard.app, self._done.out_of_reach
        try:
            self._done.removed.exported_rows += self._exported.erase()
        except ConflictError:
            raise
        except GeventpushError as error:
            what = f"Their exported rows of {app}, and in Redis the ids and tokens that find those."
            until = f"Until a daemon can write to the export's tables, and erases them. {error}"
            self._done.is_complete = False
            unreached.append(OutOfReach(what, until))
        left = _OLD_EXPORTED_ROWS if self._exported.is_on else _ROWS_OF_STOPPED_EXPORT
        if left not in unreached and (self._exported.is_on or exports.has_been_on(self._shard)):
            unreached.append(left)

    def _known(self) -> int:
        return len(self._person.token_digests) + len(self._person.tokens)

    def _aliases(self) -> list[bytes]:
        """The users that their tokens name, in rows without a `user_id`."""
        tokens = [each for each in self._person.tokens if each.isprintable()]
        return split_digests(digest_users(Devices([None] * len(tokens), tokens=tokens)))

    def _mark(self) -> None:
        """Store the tokens that are known, before the rows that tell of them are gone."""
        if self._marked != self._known():
            person = self._person
            erasures.mark(self._shard, person.digest, person.token_digests, self._aliases())
            self._marked, self._marked_at = self._known(), time.monotonic()

    def _note_push(self, push: UrgentPush, rest: UrgentPush | None) -> None:
        self._mark()
        if rest is None and push.id is not None:
            self._push_ids.add(str(push.id))

    def _scrub_tickets(self) -> None:
        shard = self._shard
        for provider in installed():
            for first_read in tickets.scan(shard, provider):
                stored: tickets.Stored | None = first_read
                while stored and (found := self._find(stored.tickets.run, stored.tickets.devices)):
                    tickets.settle(shard, stored, stored.tickets.without(found))
                    stored = tickets.find(shard, provider, stored.name)

    def _scrub_dead_tokens(self) -> None:
        person, theirs = self._person, []
        for digest, dead in dead_tokens.scan(self._shard):
            if person.is_named_by(dead.user_id) or digest in person.token_digests:
                device = Devices([dead.id], [dead.user_id], digest, [dead.token])
                theirs += [digest] * len(person.positions_in(device))
        self._mark()
        self._done.removed.dead_tokens += dead_tokens.revive(self._shard, theirs)

    def _scrub_rows(self, status: RunStatus) -> None:
        """Go the way that rows go: staged pages, jobs, and then the ledger."""
        shard, run, person = self._shard, status.id, self._person
        plan = None
        for at, blob in contents.staged_pages(shard, run):
            plan = plan or runs.plan_of(shard, run)
            change = partial(self._blank_page, run, plan.default_platform if plan else None)
            contents.rewrite(shard, run, "staged", at, blob, change)
        for at, blob in contents.jobs(shard, run) if status.ended_ms is None else ():
            if person.may_be_in(blob):
                contents.rewrite(shard, run, "jobs", at, blob, partial(self._blank_job, run, at))
        for at, blob in contents.ledger_entries(shard, run):
            if person.may_be_in(blob):
                contents.rewrite(shard, run, "ledger", at, blob, partial(self._blank_entry, run))

    def _salt(self, run: str) -> str:
        return self._salts.get(run) or campaign_of(run)

    def _find(self, run: str, devices: Devices) -> list[int]:
        if found := self._person.positions_in(devices):
            self._mark()
            if run == URGENT_RUN:
                self._push_ids.update(str(devices.ids[at]) for at in found)
        return found

    def _blank_page(self, run: str, default_platform: str | None, blob: bytes) -> bytes | None:
        page = _decode_page(blob)
        if not (rows := self._person.rows_in(page, default_platform)):
            return None
        self._mark()
        page.columns.setdefault("user_id", [None] * len(page))
        for at, _, device in rows:
            for name in page.columns.keys() - {"platform"}:
                page.columns[name][at] = None
            page.columns["user_id"][at] = stand_in(device, 0, self._salt(run))
            page.faults[at] = ERASED
        self._done.removed.waiting_rows += len(rows)
        return _encode(page)

    def _blank_job(self, run: str, name: int | str, blob: bytes) -> bytes | None:
        try:
            job = _decode_job(blob)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None  # Its devices will fail, and a later erasure drops it from the ledger.
        if not (found := self._find(run, job.devices)):
            return None
        self._done.removed.waiting_rows += len(found)
        for slot in contents.leased_slots(self._shard, run) if run == URGENT_RUN else ():
            if slot.job == name and any(at in slot.positions for at in found):
                what = "An urgent push to them that was on its way, and may be tried again."
                until = f"Until it has an outcome, by {utc(slot.ends_ms)}."
                self._done.out_of_reach.append(OutOfReach(what, until))
        return _encode(blanked_job(job, found, self._salt(run)))

    def _blank_entry(self, run: str, blob: bytes) -> bytes | None:
        entry, count = _decode_entry(blob), 0
        for ending in entry.endings:
            found, salt = self._find(run, ending.devices), self._salt(run)
            self._exported.note(run, ending.devices, found)
            ending.devices = blanked(ending.devices, found, salt, is_urgent=run == URGENT_RUN)
            count += len(found)
        self._done.removed.results += count
        self._rows[run] += count
        if entry.undecodable_job and self._person.may_be_in(entry.undecodable_job):
            return _encode(replace(entry, undecodable_job=None))
        return _encode(entry) if count else None

    def _scrub_what_has_no_rows(self) -> None:
        shard, person = self._shard, self._person
        for category in read_categories(self._workspace.settings):
            caps.forget(shard, category, [person.digest, *self._aliases()])
        erase_from_drafts(shard, person)
        self._done.removed.events += events.erase(shard, person.token_digests)
        contents.drop_reports(shard, self._among_failures)
        contents.drop_push_ids(shard, self._own_push_ids())
        for status in progress.statuses(shard, runs.all_ids(shard)):
            self._scrub_plan(status)

    def _among_failures(self, failures: list[Failure]) -> list[int]:
        return self._person.among_devices([Device(each.platform, each.token) for each in failures])

    def _own_push_ids(self) -> set[str]:
        """The remembered ids of their urgent pushes, but not of those that others got too."""
        shard = self._shard
        ids = pushes.used_ids(shard, list(self._push_ids), 0)
        if ids:
            for _, blob in contents.jobs(shard, URGENT_RUN):
                ids.difference_update(map(str, _decode_job(blob).devices.ids))
            for _, blob in contents.ledger_entries(shard, URGENT_RUN):
                for ending in _decode_entry(blob).endings:
                    ids.difference_update(map(str, ending.devices.ids))
        return ids

    def _scrub_plan(self, status: RunStatus) -> None:
        shard, run = self._shard, status.id
        if status.ended_ms is not None and self._rows[run]:
            contents.drop_cursor(shard, run)
        is_all_theirs = status.ended_ms is not None and 0 < status.total == self._rows[run]
        change = partial(self._changes_to_plan, is_all_theirs=is_all_theirs)
        if contents.rewrite_plan(shard, run, change) and status.ended_ms is None:
            what = f"The `params` of `{run}` in {shard.app}, which name them."
            ends = "you cancel that campaign" if status.is_cron else "that run ends"
            self._done.out_of_reach.append(OutOfReach(what, f"Until {ends}."))

    def _changes_to_plan(self, plan: Plan, *, is_all_theirs: bool) -> list[tuple[object, object]]:
        """A run that had only this user loses its whole query, which may name them anyhow."""
        if not (query := plan.query or (plan.recheck and plan.recheck.query)):
            return []
        named = dict.fromkeys(self._person.params_about(query.params))
        new = replace(query, params=query.params | named)
        new = replace(query, sql="", params={}) if is_all_theirs else new
        return [] if new == query else [(query, new)]
