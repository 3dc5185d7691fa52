"""Gathers all that is known of one user, to answer "why did they get nothing?"."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cached_property

import msgspec

from geventpush.audience.query import SqlAudience
from geventpush.audience.users import MAX_DEVICES_OF_A_USER
from geventpush.errors import GeventpushError
from geventpush.model.categories import read_categories
from geventpush.model.devices import Cell, Job, LedgerEntry, Page
from geventpush.model.events import EventKind
from geventpush.model.run import Plan
from geventpush.model.status import RunStatus
from geventpush.model.timestamps import iso
from geventpush.model.urgent import URGENT_RUN
from geventpush.operations import user_pushes, user_words
from geventpush.operations.person import Person, Row
from geventpush.operations.results import Filter, results_in
from geventpush.operations.user_facts import (
    CapUse,
    DeadDevice,
    Missed,
    OptOutInForce,
    Pending,
    UserDevice,
    UserReport,
    UserResult,
)
from geventpush.operations.user_names import digests_of_user, read_user
from geventpush.operations.workspace import Workspace
from geventpush.sql.connecting import open_database
from geventpush.store import caps, contents, dead_tokens, erasures, events, opt_outs, progress, runs
from geventpush.store.shard import Shard

SEARCH_S = 10.0
"""After this long the search stops, and the report names what it has not seen."""
MAX_LISTED = 100
"""The most results, and the most of each other list, in a report."""
_MOST_QUERIES = 5

_decode_entry = msgspec.msgpack.Decoder(LedgerEntry).decode
_decode_job = msgspec.msgpack.Decoder(Job).decode
_decode_page = msgspec.msgpack.Decoder(Page).decode


class _TimeIsUpError(Exception):
    pass


def report_on_user(workspace: Workspace, app: str | None, given: object) -> UserReport:
    name, shards = read_user(given), workspace.shards(app)
    report = UserReport(name, [shard.app for shard in shards])
    searches = {shard.app: _Search(workspace, shard, report) for shard in shards}
    for search in searches.values():
        search.read_devices_and_rules()
    _search_runs(searches, workspace.all_runs(app), report)
    for search in searches.values():
        search.read_dead_tokens()
        search.read_rejected_pushes()
    report.rejected.sort(key=lambda push: push.time, reverse=True)
    report.results.sort(key=lambda result: result.time, reverse=True)
    if len(report.results) > MAX_LISTED:
        report.unseen.append(
            f"Only their latest {MAX_LISTED} results are listed. `results --user` prints them all."
        )
    for listed in (report.results, report.waiting, report.rejected, report.not_in_audience):
        del listed[MAX_LISTED:]
    report.unseen = list(dict.fromkeys(report.unseen))
    report.summary = user_words.summarise(report)
    return report


def _search_runs(
    searches: dict[str, "_Search"], found: list[RunStatus], report: UserReport
) -> None:
    """Search the open runs, and then the others from the latest back, while there is time."""
    found = sorted(found, key=lambda run: (run.ended_ms or run.read_ms, run.created_ms))[::-1]
    deadline, done = time.monotonic() + SEARCH_S, 0
    try:
        for search in searches.values():
            search.deadline = deadline
            search.read_waiting_pushes()
        for status in found:
            searches[status.app].read_run(status)
            done += 1
    except _TimeIsUpError:
        report.unseen.append(
            f"The search stopped after {SEARCH_S:.0f} s, with {len(found) - done:,} of the older"
            " runs left. `results --user` reads them all."
        )


class _Search:
    """Adds what one app knows to the report."""

    def __init__(self, workspace: Workspace, shard: Shard, report: UserReport) -> None:
        self.deadline = float("inf")
        self._workspace, self._shard, self._report, self._app = workspace, shard, report, shard.app
        self._person = Person(workspace.settings, shard.app, report.user)
        self._categories = read_categories(workspace.settings)
        self._users = digests_of_user(report.user)
        self._opted_out: dict[str | None, int | None] = {}
        self._queries = 0

    @cached_property
    def _has_daemon(self) -> bool:
        return self._workspace.has_daemon(self._app)

    def read_devices_and_rules(self) -> None:
        shard, report = self._shard, self._report
        rows = self._person.read_devices()
        if isinstance(rows, list):
            devices = (UserDevice(self._app, r.device.ids[0], r.platform, *_token(r)) for r in rows)
            report.devices = [*(report.devices or ()), *devices]
        elif rows is None:
            report.unseen.append("Their devices, since the settings have no `sql` under [users].")
        else:
            report.unseen.append(f"Their devices. {rows}")
        if erasures.among(shard, self._person.digest):
            report.erased_in.append(self._app)
        for user in self._users:
            self._opted_out |= opt_outs.of_user(shard, user, self._categories)
        for name, ends_ms in self._opted_out.items():
            report.opt_outs.append(
                OptOutInForce(self._app, name, iso(ends_ms) if ends_ms else None)
            )
        now_ms = shard.now_ms()
        for name, category in self._categories.items():
            times = [at for user in self._users for at in caps.charges_of(shard, name, user)]
            for cap in category.caps:
                used = sorted(at for at in times if at > now_ms - cap.window_ms)
                room_at = iso(used[-cap.most] + cap.window_ms) if len(used) >= cap.most else None
                report.caps.append(CapUse(self._app, name, cap.text, len(used), cap.most, room_at))

    def read_dead_tokens(self) -> None:
        now_ms = self._shard.now_ms()
        for dead in dead_tokens.records(self._shard, sorted(self._person.token_digests)):
            if dead and (dead.until_ms is None or dead.until_ms > now_ms):
                since, until = (
                    iso(dead.dead_since_ms),
                    iso(dead.until_ms) if dead.until_ms else None,
                )
                self._report.dead_tokens.append(
                    DeadDevice(self._app, dead.platform, dead.token, dead.reason, since, until)
                )

    def read_rejected_pushes(self) -> None:
        self._report.rejected += user_pushes.rejected_for(self._shard, self._person)

    def read_waiting_pushes(self) -> None:
        shard, person = self._shard, self._person
        for push in user_pushes.waiting_for(shard, person):
            urgent = progress.status_of(shard, URGENT_RUN)
            wait = user_words.why_unreleased(
                push, urgent, shard.now_ms(), has_daemon=self._has_daemon
            )
            wait = self._with_rules(wait, push["category"], is_bound=bool(push["category"]))
            self._add_waiting(
                URGENT_RUN, push["key"] if push["id"] is None else push["id"], None, wait
            )
            if len(self._report.waiting) > MAX_LISTED:
                return

    def read_run(self, status: RunStatus) -> None:
        """Go the way that rows go, so that one which moves on meanwhile is still found."""
        self._check_time()
        report, plan = self._report, runs.plan_of(self._shard, status.id)
        before, is_known = (len(report.waiting), len(report.results)), True
        is_unread = status.ended_ms is None and not status.total_final
        if plan and is_unread and not plan.query:
            self._add_unread(status, plan, list(self._staged_rows(status, plan)))
        if status.ended_ms is None:
            self._read_jobs(status, plan)
        self._read_ledger(status)
        if not plan or (len(report.waiting), len(report.results)) != before:
            return
        if is_unread and plan.query:
            if rows := self._queried_rows(status, plan):
                self._add_unread(status, plan, rows)
                return
            is_known = rows is not None
        if is_known and not (status.is_cron and status.is_over):
            why = user_words.why_missed(status, plan, is_erased=self._app in report.erased_in)
            report.not_in_audience.append(Missed(self._app, status.id, why))

    def _staged_rows(self, status: RunStatus, plan: Plan) -> Iterator[Row]:
        first = contents.next_page(self._shard, status.id)
        for _, blob in contents.staged_pages(self._shard, plan.staged_by or status.id, first):
            self._check_time()
            yield from self._person.rows_in(_decode_page(blob), plan.default_platform)

    def _queried_rows(self, status: RunStatus, plan: Plan) -> list[Row] | None:
        """Ask the run's query for the user. If it cannot say, note that and return None."""
        self._queries += 1
        if "user_id" not in plan.columns:
            problem = "Its query has no `user_id`."
        elif plan.query is None or self._queries > _MOST_QUERIES:
            problem = f"Only the queries of the latest {_MOST_QUERIES} runs are asked."
        else:
            try:
                with closing(
                    open_database(self._workspace.settings, plan.query.database)
                ) as source:
                    page = SqlAudience(source, plan.query, plan.default_platform).of_users(
                        [self._report.user], MAX_DEVICES_OF_A_USER + 1
                    )
                return self._person.rows_in(page, plan.default_platform)
            except (GeventpushError, ValueError) as error:
                problem = str(error)
        self._report.unseen.append(
            f"Whether `{status.id}` has them in the audience that it has yet to read. {problem}"
        )
        return None

    def _add_unread(self, status: RunStatus, plan: Plan, rows: list[Row]) -> None:
        for row in rows:
            wait = user_words.why_unread(status, plan, has_daemon=self._has_daemon)
            wait = self._with_rules(wait, plan.category or self._categories.default, is_bound=True)
            self._add_waiting(status.id, row.device.ids[0], row.platform, wait)

    def _read_jobs(self, status: RunStatus, plan: Plan | None) -> None:
        theirs: dict[str, list[tuple[int, Job]]] = {}
        for name, blob in contents.jobs(self._shard, status.id):
            self._check_time()
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                job = _decode_job(blob) if self._person.may_be_in(blob) else None
                if job and (found := self._person.positions_in(job.devices)):
                    theirs[str(name)] = [
                        (at, job.with_devices(job.devices.pick([at]))) for at in found
                    ]
        providers = plan.providers if plan else status.lanes
        for slot in contents.slots(self._shard, status.id, providers, theirs) if theirs else ():
            for job in [job for at, job in theirs[slot.job] if at in slot.positions]:
                wait = user_words.why_queued(status, job, slot, has_daemon=self._has_daemon)
                if plan:
                    category = plan.category or self._categories.default
                else:
                    category = next(iter(job.pushes.values())).category
                wait = self._with_rules(wait, category, is_bound=bool(plan or category))
                self._add_waiting(status.id, job.devices.ids[0], slot.provider, wait)

    def _with_rules(
        self, wait: user_words.Wait, category: str | None, *, is_bound: bool
    ) -> user_words.Wait:
        if is_bound and not self._opted_out.keys().isdisjoint([None, category]):
            return wait._replace(why=f"{wait.why} While their opt-out holds, it will be skipped.")
        return wait

    def _add_waiting(
        self, run: str, row: Cell, platform: str | None, wait: user_words.Wait
    ) -> None:
        until = iso(wait.until_ms) if wait.until_ms else None
        self._report.waiting.append(
            Pending(self._app, run, row, platform, wait.cause, until, wait.why)
        )

    def _read_ledger(self, status: RunStatus) -> None:
        count = 0
        for _, blob in contents.ledger_entries(self._shard, status.id):
            self._check_time()
            if count > MAX_LISTED:
                return
            if self._person.may_be_in(blob):
                entry = _decode_entry(blob)
                for ending in entry.endings:
                    ending.devices = ending.devices.pick(self._person.positions_in(ending.devices))
                found = results_in(entry, self._app, status.id, Filter())
                for result, kinds in zip(found, self._events_in(status, entry), strict=True):
                    why = user_words.why_ended(result.outcome, result.reason, result.variant)
                    self._report.results.append(
                        UserResult(**msgspec.structs.asdict(result), why=why, events=kinds)
                    )
                    count += 1

    def _events_in(self, status: RunStatus, entry: LedgerEntry) -> Iterator[list[EventKind]]:
        """Yield the events of each of the entry's devices."""
        for ending in entry.endings:
            may_have = any(status.events.values()) and events.may_have_arrived(ending)
            for device in map(ending.devices.digest, range(len(ending.devices))):
                yield events.kinds_of(self._shard, status.id, device) if may_have else []

    def _check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise _TimeIsUpError


def _token(row: Row) -> tuple[str, bool]:
    """The row's token, and whether one of the app's providers can send to it."""
    return row.device.tokens[0], bool(row.device.digests)
