"""Chores that the scheduler repeats for each app. Any daemon may run them at any time."""

from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import gevent

from geventpush.engine.runtime import NOT_CONFIGURED, App, Runtime
from geventpush.errors import GeventpushError
from geventpush.logs import alert, log
from geventpush.providers.base import CERTIFICATE_EXPIRED, EXPIRY_WARNING_DAYS
from geventpush.store import apps, caps, exports, lanes, progress, retention, runs
from geventpush.store.daemons import DAEMON_ALIVE_MS

_AT_RISK = (
    "Rows that are not exported are near or past their retention. They are lost once they exceed"
    " `export.max_wait` or `export.max_backlog`. `geventpush status` shows why the export lags."
)
_LOST = (
    "Retention removed these rows before they were exported, since they exceeded"
    " `export.max_wait` or `export.max_backlog`."
)


def rescue(runtime: Runtime, app: App) -> None:
    """Put back the slices of daemons that died or froze."""
    expired, outage = lanes.expired_leases(app.shard), app.shard.link.outage
    # After an outage of Redis every lease looks expired, so give the daemons time to renew them.
    if outage and outage.up_for < runtime.sender.lease:
        return
    for lease in expired:
        if lanes.rescue(app.shard, lease):
            log.warning("slice.rescued", app=app.name, **lease.log_fields())


def sweep(runtime: Runtime, app: App) -> None:
    exports.announce(app.shard, runtime.settings.export)
    swept = retention.sweep(app.shard, runtime.sender)
    for run in swept.runs:
        log.info("run.swept", app=app.name, run=run)
    for owner, rows in swept.lost.items():
        log.error("export.lost", app=app.name, run=owner, rows=rows, reason=_LOST)
    if swept.is_waiting or _is_export_long_stuck(runtime, app):
        alert("export.at_risk", app=app.name, reason=_AT_RISK)
    for category in app.categories.values():
        if category.caps:
            caps.sweep(app.shard, category)


def _is_export_long_stuck(runtime: Runtime, app: App) -> bool:
    if not (runtime.settings.export and exports.troubles(app.shard)):
        return False
    return exports.lag(app.shard).seconds > runtime.sender.retention / 2


def warn_of_stranded_apps(runtime: Runtime) -> None:
    # This asks every shard, so it uses a link that gives up if one of them is down.
    with suppress(GeventpushError), closing(runtime.link.another()) as link:
        unconfigured = apps.unconfigured(link, runtime.apps)
        if unconfigured:  # A daemon that has just died still looks alive.
            gevent.sleep(DAEMON_ALIVE_MS / 1000)
        for shard in unconfigured:
            if reason := apps.describe_if_stranded(shard):
                log.warning("app.stranded", app=shard.app, reason=reason)


def warn_of_ending_credentials(app: App) -> None:
    for name, provider in app.providers.items():
        if (ends := provider.credential_ends) is None:
            continue
        left = ends - datetime.now(UTC)
        if left < timedelta(days=EXPIRY_WARNING_DAYS):
            (log.warning if left > timedelta() else log.error)(
                "credential.expiring",
                app=app.name,
                provider=name,
                file=str(provider.credential_file),
                ends_at=ends.isoformat(),
                days_left=max(left.days, 0),
            )


def release_mended_holds(app: App) -> None:
    """Lift the holds for an expired certificate or a missing provider, if a reload mended that.

    A hold that a provider's reply caused needs a person.
    """
    for status in progress.statuses(app.shard, runs.open_ids(app.shard)):
        for name, reason in status.holds.items():
            provider = app.providers.get(name)
            is_local = reason.startswith((CERTIFICATE_EXPIRED, NOT_CONFIGURED))
            if is_local and provider and not provider.has_expired:
                runs.control(app.shard, status.id, "release", provider=name)
