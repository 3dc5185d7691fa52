"""Builds the daemon's parts, starts them, and stops them in order."""

import gc
import signal
from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gevent
from gevent import monkey
from gevent.event import Event
from gevent.pool import Pool

from geventpush import __version__, logs, open_files
from geventpush.backoffice.poller import POLL_S, Poller
from geventpush.engine import housekeeping, receipts
from geventpush.engine.app_loop import AppLoop
from geventpush.engine.dispatcher import Dispatcher
from geventpush.engine.guard import at_most, surviving
from geventpush.engine.heartbeat import Heartbeat
from geventpush.engine.intake import Intake
from geventpush.engine.reporter import PROGRESS_EVERY_S, Reporter, log_notice
from geventpush.engine.runtime import App, Runtime
from geventpush.engine.scheduler import Scheduler
from geventpush.errors import GeventpushError, InputError
from geventpush.export import exporter
from geventpush.export.tables import open_tables
from geventpush.logs import Outage, log
from geventpush.model.status import State
from geventpush.operations.winner_chooser import CHOOSE_EVERY_S, WinnerChooser
from geventpush.settings import Settings
from geventpush.store import server_checks
from geventpush.store.embedded import EmbeddedRedis, compact
from geventpush.store.link import Link
from geventpush.store.opening import open_redis
from geventpush.store.shard import Shard, load_scripts
from geventpush.web.event_service import EventService

if TYPE_CHECKING:
    from geventpush.web.service import WebService

_SPARE_CONNECTIONS = 32
_SETTLE_WAIT_S = 10
_LAST_CALL_S = 2
_COMPACT_EVERY_S = 5
_HOUR_S = 3600
_DAY_S = 86400
_IDLE_APPS_PER_ROUND = 20
_LOADED_ON_FIRST_USE = ("geventpush.model.languages", "encodings.idna")
_PORT_IS_OPEN = (
    "The settings have no `http.api_keys` or `http.keys` any more, so whoever reaches the port can"
    " send and read. If that is a mistake, put them back and reload."
)


def run_daemon(config: Path | None, pool_size: int, process: int | None = None) -> None:
    """Run the daemon until SIGTERM or SIGINT. SIGHUP reloads the settings."""
    if not monkey.is_module_patched("socket"):
        raise RuntimeError("start the daemon through `geventpush`, which monkey-patches first")
    stopping, reloading = Event(), Event()
    handlers = [
        gevent.signal_handler(signal.SIGTERM, stopping.set),
        gevent.signal_handler(signal.SIGINT, stopping.set),
        gevent.signal_handler(signal.SIGHUP, reloading.set),
    ]
    output = logs.configure()
    try:
        open_files.raise_limit()
        _preload()
        settings = Settings(config)
        connections = pool_size + _SPARE_CONNECTIONS
        with open_redis(settings, as_daemon=True, connections=connections) as (link, embedded):
            daemon = Daemon(link, embedded, settings, pool_size, process)
            unsettled = daemon.run(stopping, reloading)
        log.info("daemon.stopped", unsettled_slices=unsettled)
    finally:
        output.flush(_LAST_CALL_S)
        del handlers


def _preload() -> None:
    """Load now what is otherwise loaded on first use, when no file descriptor may be free."""
    load_scripts()
    for module in _LOADED_ON_FIRST_USE:
        import_module(module)


def _fixed_at_start(settings: Settings) -> dict[str, object]:
    """The settings that a reload cannot change, by their names in an error."""
    return {
        "[redis] or `data_dir`": settings.redis or settings.data_dir,
        "`http.listen`": settings.http and settings.http.listen,
        "`tracking.listen`": settings.tracking and settings.tracking.address,
    }


class Daemon:
    def __init__(
        self,
        link: Link,
        embedded: EmbeddedRedis | None,
        settings: Settings,
        pool_size: int,
        process: int | None,
    ) -> None:
        link.outage = Outage("redis")
        self._embedded = embedded
        self._pool_size = pool_size
        self._process = process
        self._runtime = runtime = Runtime(link, settings)
        pool = Pool(pool_size)
        self._heartbeat = Heartbeat(runtime, pool, log_notice)
        self._dispatcher = Dispatcher(runtime, self._heartbeat, pool)
        self._reporter = Reporter(runtime, pool, pool_size)
        self._scheduler = Scheduler(runtime)
        self._intake = gevent.Greenlet(Intake(runtime, self._dispatcher.wake).run)
        self._backoffice = Poller(link, settings)
        self._chooser = WinnerChooser(runtime)
        self._exporter = exporter.Exporter(runtime)
        self._exporter.use(open_tables(settings))
        self._events = EventService(runtime, process)
        self._web = self._web_service(pool) if settings.http else None

    def _web_service(self, pool: Pool) -> "WebService":
        """Load the HTTP API, which takes 7 MB that a daemon without [http] can save."""
        from geventpush.web.context import WebContext  # noqa: PLC0415
        from geventpush.web.service import WebService  # noqa: PLC0415

        recorder = self._events.recorder
        context = WebContext(self._runtime, self._heartbeat, self._reporter, pool, recorder)
        return WebService(context, self._process, self._events)

    def run(self, stopping: Event, reloading: Event) -> int:
        """Run until `stopping` is set, and return how many slices could not be settled.

        Those are recovered when their leases expire.
        """
        if self._web:
            self._web.listen()  # Listen first, so that /healthz can say that Redis is down.
        background = [gevent.spawn(self._keep_redis_alive)]
        starting = gevent.spawn(self._wait_for_redis)
        either: list[Any] = [starting, stopping]
        gevent.wait(either, count=1)
        try:
            if not starting.ready():
                starting.kill()
                return 0
            if refusal := starting.get():
                raise refusal
            self._start()
            background.append(gevent.spawn(self._reload_on_request, reloading))
            stopping.wait()
            return self._stop()
        finally:
            gevent.killall(background, timeout=1)

    def _wait_for_redis(self) -> GeventpushError | None:
        """Wait for Redis, check it, and start the heartbeat.

        An error is returned and not raised, or gevent would print it.
        """
        shards = [app.shard for app in self._runtime.apps.values()]
        try:
            for shard in shards:
                server_checks.describe(shard)
                shard.check_format()
            for risk in dict.fromkeys(chain.from_iterable(map(server_checks.risks, shards))):
                log.warning("redis.unsafe", reason=risk)
            self._heartbeat.start()
        except GeventpushError as error:
            return error
        return None

    def _start(self) -> None:
        # Slices make many short-lived tuples and no cycles, so frequent collections only cost time.
        gc.freeze()
        gc.set_threshold(50_000, 20, 20)
        # Allocate and free 8 MB. After that, glibc keeps each page's buffers, instead of returning
        # them to the kernel and faulting them in again.
        bytes(8 * 2**20)
        try:
            self._events.start()
            if self._web:
                self._web.start()
        except InputError:  # Another program has the port.
            self._try_briefly(self._heartbeat.stop)
            raise
        log.info(
            "daemon.started",
            version=__version__,
            daemon=self._heartbeat.name,
            pool=self._pool_size,
            apps=list(self._runtime.apps),
            redis=self._runtime.link.address,
            http=self._web.url if self._web else None,
            **({"own_http": self._web.own_url} if self._web and self._process else {}),
            **({"tracking_http": self._events.url} if self._events.url else {}),
        )
        self._dispatcher.start()
        self._intake.start()
        self._scheduler.start()
        self._scheduler.every(POLL_S, "backoffice", lambda: self._backoffice.poll())  # noqa: PLW0108 (a reload replaces it)
        self._scheduler.every(exporter.POLL_S, "export", self._exporter.poll)
        self._schedule_housekeeping()

    def _schedule_housekeeping(self) -> None:
        runtime, every = self._runtime, self._scheduler.every

        def for_apps(
            seconds: float, task: str, work: Callable[[App], None], per_round: int, *keys: str
        ) -> None:
            every(seconds, task, partial(AppLoop(runtime, task, per_round, keys).run, work))

        some, sweep_s = _IDLE_APPS_PER_ROUND, min(10, runtime.sender.retention / 2)
        for_apps(1, "rescue", partial(housekeeping.rescue, runtime), some, "lease_ends")
        for_apps(CHOOSE_EVERY_S, "winners", self._chooser.choose_due, some, "winners_due")
        for_apps(sweep_s, "sweep", partial(housekeeping.sweep, runtime), some)
        if any(map(receipts.providers_of, runtime.apps.values())):
            for_apps(receipts.POLL_S, "receipts", receipts.fetch, len(runtime.apps))
        for_apps(_DAY_S, "credentials", housekeeping.warn_of_ending_credentials, len(runtime.apps))
        for_apps(_DAY_S, "holds", housekeeping.release_mended_holds, len(runtime.apps))
        every(_HOUR_S, "stranded", partial(housekeeping.warn_of_stranded_apps, runtime))
        every(PROGRESS_EVERY_S, "progress", self._reporter.watch_runs)
        every(runtime.sender.heartbeat, "report", self._reporter.log_heartbeat)
        if self._embedded:
            every(_COMPACT_EVERY_S, "compact", self._compact_if_quiet)

    def _compact_if_quiet(self) -> None:
        runs = self._reporter.statuses
        if not any(run.state is State.SENDING and not run.is_urgent for run in runs):
            compact(self._runtime.link)

    def _stop(self) -> int:
        log.info("daemon.stopping", busy=len(self._dispatcher.pool))
        self._heartbeat.stop_sending()
        closing = [gevent.spawn(self._web.stop)] if self._web else []
        closing.append(gevent.spawn(self._events.stop))
        self._intake.kill(timeout=1)
        self._scheduler.stop()
        closing.append(gevent.spawn(self._try_briefly, self._scheduler.release_feeds))
        self._backoffice.close()
        self._chooser.stop()
        self._exporter.use(None)
        unsettled = self._dispatcher.stop(self._runtime.sender.request_timeout + _SETTLE_WAIT_S)
        gevent.joinall(closing, timeout=_SETTLE_WAIT_S)
        self._try_briefly(self._heartbeat.stop)
        self._runtime.close()
        return unsettled

    @staticmethod
    def _try_briefly(to_redis: Callable[[], None]) -> None:
        """Make a last call to Redis while stopping. It may fail or time out."""
        with at_most(_LAST_CALL_S), surviving("stop"):
            to_redis()

    def _reload_on_request(self, reloading: Event) -> None:
        while reloading.wait():
            reloading.clear()
            with surviving("reload"):
                self._reload()

    def _reload(self) -> None:
        old = self._runtime.settings
        try:
            self._load(settings := Settings(old.path))
        except GeventpushError as error:
            log.error("settings.rejected", reason=f"{error} The old settings stay in force.")
            self._heartbeat.note_reload(is_rejected=True)
            return
        self._heartbeat.note_reload(is_rejected=False)
        log.info("settings.reloaded", apps=list(self._runtime.apps))
        if old.http and settings.http and old.http.asks_who_calls > settings.http.asks_who_calls:
            log.warning("http.open", reason=_PORT_IS_OPEN)
        self._schedule_housekeeping()

    def _load(self, settings: Settings) -> None:
        """Put the settings in force. Whatever can refuse them comes before the first change."""
        runtime = self._runtime
        before, after = _fixed_at_start(runtime.settings), _fixed_at_start(settings)
        if changed := [name for name in before if before[name] != after[name]]:
            raise InputError(f"{changed[0]} has changed, which takes a restart.")
        for app in settings.apps:
            Shard(runtime.link, app).check_format()
        backoffice, tables = Poller(runtime.link, settings), open_tables(settings)
        runtime.load(settings)
        self._exporter.use(tables)
        self._events.reload()
        if self._web:
            self._web.reload()
        self._backoffice, stale = backoffice, self._backoffice
        stale.close()

    def _keep_redis_alive(self) -> None:
        while self._embedded:
            gevent.sleep(0.5)
            with surviving("embedded_redis"):
                self._embedded.revive()
