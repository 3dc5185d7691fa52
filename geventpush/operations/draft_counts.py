"""Counts a draft's audience by a dry run in the background, and keeps the progress in Redis."""

import time
from contextlib import closing, suppress

import gevent
from gevent.pool import Pool
from msgspec.structs import replace

from geventpush.audience.query import SqlAudience
from geventpush.errors import GeventpushError, UnreachableError
from geventpush.logs import log
from geventpush.model.cooperative import TimeSlicer
from geventpush.model.drafts import Count, CountState, Draft, Exclusion
from geventpush.model.outcome import Outcome
from geventpush.model.timestamps import iso
from geventpush.operations.draft_plans import PlannedDraft
from geventpush.operations.dry_run import DryRunner
from geventpush.operations.workspace import Workspace
from geventpush.sql.connecting import open_database
from geventpush.store import drafts
from geventpush.store.shard import new_token

MAX_COUNTS = 4
_PROGRESS_S = 0.5
_POLL_S = 0.05
_MOST_EXCLUSIONS = 50
_give_way = TimeSlicer(turn_s=0.015, rest_s=0.008).give_way
"""The rest is long enough for an urgent push to make several calls to Redis."""


class DraftCounter:
    """One daemon's counts."""

    def __init__(self) -> None:
        self._pool = Pool(MAX_COUNTS)

    def stop(self) -> None:
        self._pool.kill(timeout=1)

    def count(
        self, workspace: Workspace, draft: Draft, planned: PlannedDraft, wait_s: float
    ) -> Count:
        """Count the draft unless a daemon is doing so. Return the count as it is after `wait_s`."""
        shard, count = workspace.shard(draft.app), draft.count
        if not (count and count.state is CountState.COUNTING):
            if self._pool.full():
                raise UnreachableError("Other drafts are being counted. Try again shortly.")
            counting = _Counting(workspace, draft, planned)
            if counting.store(is_first=True):
                self._pool.spawn(counting.run)
        ends = time.monotonic() + wait_s
        while True:
            latest = drafts.read(shard, draft.id).draft
            if not (latest and latest.count and latest.revision == draft.revision):
                raise drafts.DraftMovedError(draft.id)
            if latest.count.state is not CountState.COUNTING or time.monotonic() >= ends:
                return latest.count
            gevent.sleep(_POLL_S)


class _Counting:
    def __init__(self, workspace: Workspace, draft: Draft, planned: PlannedDraft) -> None:
        self._workspace, self._shard = workspace, workspace.shard(draft.app)
        self._name, self._planned = draft.id, planned
        self._token = new_token()
        self._count = Count(CountState.COUNTING, draft.revision, planned.query_digest)

    def store(self, *, is_first: bool = False) -> bool:
        return drafts.store_count(
            self._shard, self._name, self._count, self._token, is_first=is_first
        )

    def run(self) -> None:
        """Renew the lease beside the count, since one page of a slow query may outlast it."""
        began, worker = time.monotonic(), gevent.spawn(self._finished)
        sizer = gevent.spawn_later(_PROGRESS_S, self._note_size)
        try:
            with suppress(UnreachableError):  # The lease then runs out, and the count has failed.
                while not gevent.wait([worker], _PROGRESS_S):
                    if not self.store():
                        return
                took_s, now = round(time.monotonic() - began, 3), iso(self._shard.now_ms())
                self._count = replace(worker.get(), took_s=took_s, counted_at=now)
                self.store()
        finally:
            worker.kill(block=False)
            sizer.kill(block=False)

    def _note_size(self) -> None:
        """Ask how many rows there are, so that the progress is a share. The count needs none."""
        plan = self._planned.planned.plan
        if plan.query is None:
            return
        with (
            suppress(GeventpushError),
            closing(open_database(self._workspace.settings, plan.query.database)) as database,
        ):
            rows = SqlAudience(database, plan.query, plan.default_platform).count_rows()
            self._count = replace(self._count, expected_rows=rows)

    def _finished(self) -> Count:
        try:
            return self._tally()
        except GeventpushError as error:
            reason = str(error)
        except Exception as error:  # noqa: BLE001 (whoever waits for the count must hear of it)
            log.error("task.failed", task="count", reason=str(error), exc_info=error)
            reason = "An unforeseen error. The daemon's log has it, as `task.failed`."
        return replace(self._count, state=CountState.FAILED, error=reason)

    def _note_progress(self, rows: int) -> None:
        self._count = replace(self._count, rows=rows)
        _give_way()

    def _tally(self) -> Count:
        if (live := self._planned.live) and live.started_ms:
            unread = [] if live.total_final else ["Its audience is still being read."]
            waiting = {"rows": live.pending, "devices": live.pending, "warnings": unread}
            return replace(self._count, state=CountState.DONE, **waiting)
        # An edit's count still limits the run after a later move, so it includes late devices.
        planned, is_edit = self._planned.planned, live is not None
        result = DryRunner(
            self._workspace, planned, self._note_progress, is_stored=True, counts_late=is_edit
        ).run()
        ended = {
            Outcome.SKIPPED: result.skipped,
            Outcome.FAILED: result.failed,
            Outcome.EXPIRED: result.expired,
        }
        exclusions = [
            Exclusion(outcome.value, reason, devices)
            for outcome, reasons in ended.items()
            for reason, devices in reasons.items()
        ]
        return replace(
            self._count,
            state=CountState.DONE,
            rows=result.total,
            devices=result.platforms.total(),
            users=result.sendable_users,
            exclusions=sorted(exclusions, key=lambda each: -each.devices)[:_MOST_EXCLUSIONS],
            deferred=dict(result.deferred),
            platforms=dict(result.platforms),
            languages=dict(result.languages.most_common()),
            next_runs=list(map(iso, result.next_runs)),
            expected_s=round(result.forecast.seconds, 1),
            warnings=result.warnings,
        )
