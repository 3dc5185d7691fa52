"""Reads one run's audience page by page, and queues it as jobs.

The cursor is in Redis and moves with each page's jobs, so a feeder may die at any line.
Each page must wait for Redis only a few times, or the senders run out of jobs.
"""

from collections.abc import Callable
from contextlib import suppress

import gevent
from gevent.pool import Group
from msgspec.structs import replace

from geventpush.audience.prefetch import Prefetcher
from geventpush.audience.query import SqlAudience
from geventpush.engine.cron import start_occurrence
from geventpush.engine.runtime import Runtime
from geventpush.errors import GeventpushError, InputError, UnreachableError
from geventpush.logs import Outage, alert, log
from geventpush.model.devices import Page
from geventpush.model.personal import columns_used
from geventpush.model.run import Plan
from geventpush.pipeline.erasure import blank_page
from geventpush.pipeline.feed import feed_page, log_skipped
from geventpush.pipeline.look_ups import LiveLookUps, lacking
from geventpush.pipeline.render import Renderer
from geventpush.providers import token_cleaners
from geventpush.store import feeds, runs
from geventpush.store.feeds import Feed
from geventpush.store.link import RedisFullError
from geventpush.store.pages import file_digests

MAX_SHARE_OF_REDIS = 0.7
_ROOM_WAIT_S = 0.25
_FIRST_RETRY_S = 0.25
_LAST_RETRY_S = 5.0


class Feeder:
    def __init__(
        self, runtime: Runtime, app: str, run: str, on_new_run: Callable[[], None]
    ) -> None:
        self._on_new_run = on_new_run
        self._runtime = runtime
        self._shard = runtime.apps[app].shard
        self._app = app
        self._run = run
        self._audience: Prefetcher | None = None
        self._filing = Group()
        self._retry_s = _FIRST_RETRY_S
        self._redis_full = Outage("redis_memory", app=app, run=run)

    def run(self) -> None:
        """Returns when the feed has ended, is paused, or has passed to another feeder."""
        try:
            self._feed()
        finally:
            self._forget_rows_read_ahead()

    def _feed(self) -> None:
        while feed := feeds.open_feed(self._shard, self._run):
            if not self._has_room(feed):
                runs.control(self._shard, self._run, "note_no_room")
                self._forget_rows_read_ahead()
                gevent.sleep(_ROOM_WAIT_S)
                continue
            try:
                if feed.plan.timing and (due := feed.position.cron_moment) is not None:
                    start_occurrence(self._shard, feed, feed.plan.timing, due)
                    self._on_new_run()
                elif added := self._providers_added(feed):
                    plan = replace(feed.plan, providers=[*feed.plan.providers, *added])
                    runs.add_providers(self._shard, self._run, plan)
                elif not self._feed_page(feed):
                    return
            except RedisFullError as error:
                self._redis_full.begin(error)
                self._wait()
            except (UnreachableError, InputError) as error:
                self._cannot_read(feed, error)
            except Exception as error:
                # Pause the run. Otherwise the page would fail for ever, even after a cancel.
                self._cannot_read(
                    feed, InputError(f"{type(error).__name__}; see the daemon's log.")
                )
                raise
            else:
                self._redis_full.end()
                self._retry_s = _FIRST_RETRY_S

    def _has_room(self, feed: Feed) -> bool:
        # A run may always have one job, so a paused campaign that fills the queue starves no other.
        if feed.position.pending < self._runtime.sender.batch_size:
            return True
        memory = self._shard.info("memory")
        limit = memory.get("maxmemory") or float("inf")
        return bool(
            feed.position.queued_bytes < self._runtime.sender.max_queued
            and memory.get("used_memory", 0) < MAX_SHARE_OF_REDIS * limit
        )

    def _providers_added(self, feed: Feed) -> list[str]:
        """The providers that the app has gained since a scheduled campaign was submitted."""
        plan, app = feed.plan, self._runtime.apps.get(self._app)
        if feed.cursor or plan.message.channel or not (plan.timing and app):
            return []
        added = []
        for name in sorted(app.providers.keys() - set(plan.providers)):
            try:
                for message in plan.variants.values():
                    Renderer(message, type(app.providers[name]), plan.track)
                added.append(name)
            except InputError as error:
                about = {"app": self._app, "run": self._run, "provider": name}
                alert("provider.left_out", **about, reason=str(error))
        return added

    def _feed_page(self, feed: Feed) -> bool:
        if not (read := self._read(feed)):
            return False
        page, next_cursor = read
        if feed.plan.query and not feed.position.is_closing:
            _check_columns(feed.plan, page)
        cleaners = token_cleaners(self._runtime.settings, self._app, feed.plan.providers)
        look_ups, batch_size = LiveLookUps(self._shard, self._run), self._runtime.sender.batch_size
        self._filing.join()
        fed_page = feed_page(page, feed.plan, cleaners, look_ups, feed.position.now_ms, batch_size)
        blank_page(self._shard, self._run, fed_page)
        if not feeds.commit(self._shard, feed, fed_page, next_cursor):
            return False
        self._filing.spawn(self._file_digests)
        if app := self._runtime.apps.get(self._app):
            app.meters.count_endings(fed_page.endings)
        log_skipped(self._app, self._run, fed_page.endings)
        return True

    def _file_digests(self) -> None:
        """File the last page's digests, while the feeder opens and reads the next page."""
        with suppress(GeventpushError):  # The next look-up files what is left, or fails too.
            file_digests(self._shard, self._run)

    def _read(self, feed: Feed) -> tuple[Page, bytes | None] | None:
        query = feed.plan.query
        if query is None:
            return feeds.read_staged(self._shard, feed)
        database = self._runtime.databases.get(query.database)
        if database is None:
            raise InputError(lacking(f"database `{query.database}`"))
        if self._audience is None or self._audience.database is not database:
            self._forget_rows_read_ahead()
            self._audience = Prefetcher(SqlAudience(database, query, feed.plan.default_platform))
        read = self._audience.read(feed.cursor)
        self._runtime.database_outage(query.database).end()
        return read

    def _cannot_read(self, feed: Feed, error: UnreachableError | InputError) -> None:
        if feed.position.is_closing:
            log.warning("feed.abandoned", app=self._app, run=self._run, reason=str(error))
            runs.control(self._shard, self._run, "close_feed")
        elif isinstance(error, InputError) or feed.plan.query is None:
            reason = f"The audience cannot be read. {error}"
            runs.control(self._shard, self._run, "pause", cause="audience", reason=reason)
        else:
            self._runtime.database_outage(feed.plan.query.database).begin(error)
            runs.control(self._shard, self._run, "note_feed_trouble", reason=str(error))
            self._wait()

    def _forget_rows_read_ahead(self) -> None:
        """Drop the prefetched rows, since after a wait the query may no longer give them."""
        if self._audience:
            self._audience.forget()

    def _wait(self) -> None:
        self._forget_rows_read_ahead()
        gevent.sleep(self._retry_s)
        self._retry_s = min(2 * self._retry_s, _LAST_RETRY_S)


def _check_columns(plan: Plan, page: Page) -> None:
    """Raises InputError if the query has lost a column that the campaign needs."""
    if not (lost := set(plan.columns) - {"platform", *page.columns}):
        return
    needed = [name for message in plan.variants.values() for name in columns_used(message)]
    needed += ["language"] if any(each.languages for each in plan.variants.values()) else []
    needed = [*needed, "timezone"] if plan.timing and plan.timing.local else needed
    if lost := lost.intersection(needed):
        raise InputError(
            f"The query has lost the column `{min(lost)}`, which the campaign needs."
            " Put it back, or edit the message to do without it."
        )
