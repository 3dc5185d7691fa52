"""Serves /metrics for Prometheus.

Counters are this daemon's own. Gauges of the queue are the same on every daemon.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from geventpush import __version__
from geventpush.engine.runtime import App
from geventpush.errors import UnreachableError
from geventpush.model.events import EventKind
from geventpush.model.outcome import Outcome
from geventpush.model.status import State
from geventpush.store import exports, gorush, pushes, waiting
from geventpush.transport.traffic import LATENCY_BOUNDS_S
from geventpush.web.context import WebContext

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"


_CATALOGUE = {
    "info": ("version", "Always 1."),
    "workers": ("", "The size of the pool."),
    "workers_busy": ("", "Greenlets that hold a slice."),
    "dependency_up": (
        "dependency name",
        "0 while Redis or a database does not answer this daemon.",
    ),
    "reconnects_total": ("dependency name", "Times that Redis or a database came back."),
    "http_requests_total": ("route status", "Requests answered."),
    "events_ignored_total": ("reason", "Opens and receipts that changed nothing."),
    "events_total": ("app event", "Opens and receipts that were a device's first."),
    "devices_total": ("app provider outcome reason", "Devices that ended."),
    "requeues_total": ("app provider", "Devices put back to be tried later."),
    "provider_connections_total": ("app provider", "Connections opened."),
    "certificate_expiry_timestamp_seconds": ("app provider", "When the client certificate ends."),
    "push_list_entries": ("app", "Urgent pushes that no daemon has taken yet."),
    "pushes_waiting": ("app", "Urgent pushes that wait for their time or for a look-up."),
    "feedback_waiting": ("app", "Failures that the feedback hook has not taken yet."),
    "queue_devices": ("app provider kind", "Devices that are pending."),
    "queue_age_seconds": ("app provider kind", "How long the oldest has been due."),
    "lanes_held": ("app provider", "Runs held for a person to mend the settings."),
    "provider_backed_off": ("app provider", "1 while devices wait for it."),
    "runs": ("app state", "Runs of campaigns that have not ended."),
    "runs_stalled": ("app", "Runs whose due work stands still."),
    "export_lag_rows": ("app", "Results, events and dead tokens that are not exported yet."),
    "export_lag_seconds": ("app", "The age of the oldest of those."),
    "export_failing": ("app", "1 while the export cannot write to one of its tables."),
}
"""The labels and the help text of each metric. A name that ends in `_total` is a counter."""


def _family(name: str, samples: Mapping[Any, float]) -> Metric:
    labels, meaning = _CATALOGUE[name]
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"geventpush_{name}", meaning, labels=labels.split())
    for values, value in samples.items():
        family.add_metric(values, value)
    return family


class _Collected(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


class Metrics(Collector):
    def __init__(self, context: WebContext) -> None:
        self.requests: Counter[tuple[str, ...]] = Counter()
        """The count of answered requests, by route and status."""
        self._context = context
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def render(self, only: Collection[str] | None) -> bytes:
        """Return all metrics, or with `only` just those that belong to these apps."""
        if only is None:
            return generate_latest(self._registry)
        apps = [app for app in self._context.runtime.apps.values() if app.name in only]
        return generate_latest(_Collected(self._of_apps(apps)))

    def collect(self) -> Iterable[Metric]:
        apps = list(self._context.runtime.apps.values())
        yield from self._of_daemon()
        yield from self._of_apps(apps)

    def _of_apps(self, apps: list[App]) -> Iterator[Metric]:
        yield from _of_sending(apps)
        kinds = [(app.name, kind.value) for app in apps if app.sign for kind in EventKind]
        yield _family("events_total", {key: self._context.recorder.recorded[key] for key in kinds})
        # While an app's Redis is down, the metrics of its queue are left out, so that none is
        # stale.
        if reached := [app for app in apps if self._context.has_redis(app.name)]:
            with suppress(UnreachableError):
                yield from self._of_lists(reached)
                yield from self._of_runs(reached)
                yield from self._of_export(reached)

    def _of_daemon(self) -> Iterator[Metric]:
        context, runtime = self._context, self._context.runtime
        outages = {("database", name): runtime.database_outage(name) for name in runtime.databases}
        is_up = {key: not outage.is_down for key, outage in outages.items()}
        for app in runtime.apps.values():
            key = ("redis", app.name if app.shard.link.is_sharded else "")
            is_up[key] = context.has_redis(app.name)
            outages |= {key: app.shard.link.outage} if app.shard.link.outage else {}
        yield _family("info", {(__version__,): 1})
        yield _family("workers", {(): context.heartbeat.pool_size})
        yield _family("workers_busy", {(): len(context.pool)})
        yield _family("dependency_up", is_up)
        yield _family("reconnects_total", {key: each.recoveries for key, each in outages.items()})
        yield _family("http_requests_total", self.requests)
        ignored = context.recorder.ignored
        yield _family("events_ignored_total", {(reason,): n for reason, n in ignored.items()})

    def _of_lists(self, apps: list[App]) -> Iterator[Metric]:
        shards = {(app.name,): self._context.shard(app.name) for app in apps}
        entries = {key: pushes.length(each, each.keys.push_list) for key, each in shards.items()}
        yield _family("push_list_entries", entries)
        held = {key: waiting.count(each) for key, each in shards.items()}
        yield _family("pushes_waiting", held)
        feedback = {key: gorush.count_feedback(each) for key, each in shards.items()}
        yield _family("feedback_waiting", feedback)

    def _of_export(self, apps: list[App]) -> Iterator[Metric]:
        shards = {(app.name,): self._context.shard(app.name) for app in apps}
        is_on = self._context.runtime.settings.export
        lags = {key: exports.lag(each) for key, each in shards.items() if is_on}
        yield _family("export_lag_rows", {key: lag.rows for key, lag in lags.items()})
        yield _family("export_lag_seconds", {key: lag.seconds for key, lag in lags.items()})
        yield _family("export_failing", {key: bool(lag.troubles) for key, lag in lags.items()})

    def _of_runs(self, apps: list[App]) -> Iterator[Metric]:
        """Yield the queue's gauges, from the reporter's last reading, two seconds old at most."""
        lanes = [(app.name, name) for app in apps for name in app.providers]
        queues = [(*lane, kind) for lane in lanes for kind in ("campaign", "urgent")]
        open_states = (State.SCHEDULED, State.SENDING, State.PAUSED)
        depth, age = _zeros(queues), _zeros(queues)
        held, backed_off = _zeros(lanes), _zeros(lanes)
        states = _zeros((app.name, state.value) for app in apps for state in open_states)
        stalled = _zeros((app.name,) for app in apps)
        for run in (run for run in self._context.reporter.statuses if (run.app,) in stalled):
            states[run.app, run.state.value] += not run.is_urgent
            stalled[(run.app,)] += (run.app, run.id) in self._context.reporter.stalled
            for name, lane in run.lanes.items():
                queue = (run.app, name, "urgent" if run.is_urgent else "campaign")
                depth[queue] += lane.devices
                held[run.app, name] += name in run.holds
                backed_off[run.app, name] |= name in run.outages
                if run.state is State.SENDING and name not in run.holds:
                    age[queue] = max(age[queue], lane.overdue_ms)
        yield _family("queue_devices", depth)
        yield _family("queue_age_seconds", {queue: ms / 1000 for queue, ms in age.items()})
        yield _family("lanes_held", held)
        yield _family("provider_backed_off", backed_off)
        yield _family("runs", states)
        yield _family("runs_stalled", stalled)


def _zeros(keys: Iterable[tuple[str, ...]]) -> Counter[tuple[str, ...]]:
    return Counter(dict.fromkeys(keys, 0))


def _of_sending(apps: list[App]) -> Iterator[Metric]:
    meters = {(app.name, name): app.meters for app in apps for name in app.providers}
    traffic = {key: each.traffic[key[1]] for key, each in meters.items()}
    endings = _zeros((*key, Outcome.ACCEPTED.value, "") for key in meters)
    expiries = {}
    for app in apps:
        endings.update({(app.name, *kind): count for kind, count in app.meters.endings.items()})
        for name, provider in app.providers.items():
            if provider.credential_ends:
                expiries[app.name, name] = provider.credential_ends.timestamp()
    connections = {key: each.connections for key, each in traffic.items()}
    yield _family("devices_total", endings)
    yield _family("requeues_total", {key: each.retries[key[1]] for key, each in meters.items()})
    yield _family("provider_connections_total", connections)
    yield _family("certificate_expiry_timestamp_seconds", expiries)
    latency = HistogramMetricFamily(
        "geventpush_provider_latency_seconds",
        "From a request to its reply.",
        labels=["app", "provider"],
    )
    bounds = [*(str(float(bound)) for bound in LATENCY_BOUNDS_S), "+Inf"]
    for key, each in traffic.items():
        buckets = list(zip(bounds, accumulate(each.replies), strict=True))
        latency.add_metric(key, buckets, each.waited_s)
    yield latency
