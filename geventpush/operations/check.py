"""The checks of `geventpush check`: tries everything that the settings name.

It goes on after a fault, so that one run shows them all.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from geventpush.audience.goal import open_goal
from geventpush.audience.users import open_users
from geventpush.clock import describe_skew
from geventpush.errors import GeventpushError, InputError
from geventpush.export.schema import COLUMNS
from geventpush.export.tables import Tables, open_tables
from geventpush.model.categories import read_categories
from geventpush.providers import open_provider, provider_types
from geventpush.providers.base import EXPIRY_WARNING_DAYS, Provider
from geventpush.redaction import redact
from geventpush.settings import Settings
from geventpush.sql.connecting import open_database
from geventpush.store import apps, daemons, pushes, server_checks
from geventpush.store.opening import open_redis
from geventpush.store.shard import Shard
from geventpush.transport.tls import Dialer

_FULL_BYTES = 2**20
_LOW_BYTES = 2**30


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    level: Literal["ok", "warning", "error"]
    detail: str
    exit_code: int = 0


def check(settings: Settings) -> Iterator[Finding]:
    yield from catching("settings", _check_sections(settings))
    yield from catching("http", _check_http(settings))
    yield from catching("tracking", _check_tracking(settings))
    yield from catching("redis", _check_redis(settings))
    for name in settings.databases:
        yield from catching(f"databases.{name}", _check_database(settings, name))
    yield from catching("users", _check_users(settings))
    for name in settings.goals:
        yield from catching(f"goals.{name}", _check_goal(settings, name))
    yield from catching("export", _check_export(settings))
    for app in settings.apps:
        yield from catching(f"apps.{app}", _check_app(settings, app))


def catching(subject: str, findings: Iterator[Finding]) -> Iterator[Finding]:
    """Yield a check's findings without secrets. An error in the check becomes its last one."""
    try:
        for finding in findings:
            yield replace(finding, detail=redact(finding.detail))
    except GeventpushError as error:
        yield Finding(subject, "error", str(error), error.exit_code)


def _check_sections(settings: Settings) -> Iterator[Finding]:
    _ = settings.sender, settings.platforms, settings.users, read_categories(settings)
    for name in settings.segments:
        segment = settings.segment(name)
        settings.choose_database(segment.database)
        for param in (each for each in segment.params if f":{each}" not in segment.sql):
            raise InputError(
                f"{settings.path}: `segments.{name}.params.{param}` is not in the segment's SQL."
                f" Use `:{param}` there, or remove it."
            )
    yield Finding("settings", "ok", str(settings.path))


def _check_http(settings: Settings) -> Iterator[Finding]:
    if not (http := settings.http):
        return
    if http.asks_who_calls:
        given = [f"`{key}`" for key in ("api_keys", "keys", "proxy_auth") if getattr(http, key)]
        yield Finding("http", "ok", f"{http.address.url} asks for one of {', '.join(given)}")
    elif http.address.is_loopback:
        yield Finding("http", "ok", f"{http.address.url} is open to all users of this host")
    else:
        detail = f"Whoever reaches {http.address.url} can send and read. Set `http.api_keys`."
        yield Finding("http", "warning", detail)
    if ca_file := http.gorush.feedback_ca_file:
        _ = Dialer(settings.resolve(ca_file)).http1
    if http.gorush.app is None and len(settings.apps) > 1:
        detail = "gorush's API is off until `http.gorush.app` names one of the apps"
        yield Finding("http", "ok", detail)


def _check_tracking(settings: Settings) -> Iterator[Finding]:
    if not (tracking := settings.tracking):
        return
    main = settings.http and settings.http.address
    if tracking.address and main and tracking.address.port == main.port != 0:
        detail = "`tracking.listen` has the port of `http.listen`. Give it one of its own."
        yield Finding("tracking", "error", detail, InputError.exit_code)
    elif address := tracking.address or main:
        yield Finding("tracking", "ok", f"{address.url}/e takes opens and receipts from anyone")
    else:
        detail = "No port takes opens and receipts. Set `tracking.listen`, or add [http]."
        yield Finding("tracking", "warning", detail)


def _check_disk(folder: Path) -> Iterator[Finding]:
    """Look for free space in the folder where the private Redis keeps its files."""
    existing = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    with suppress(OSError):  # Opening Redis will report a bad folder.
        free = shutil.disk_usage(existing).free
        remedy = "Redis stops taking writes when it is full. Free some space, or move `data_dir`."
        if free < _FULL_BYTES:
            yield Finding("disk", "error", f"The disk of {existing} is full. {remedy}", 1)
        elif free < _LOW_BYTES:
            detail = f"The disk of {existing} has {free >> 20:,} MB left. {remedy}"
            yield Finding("disk", "warning", detail)


def _check_redis(settings: Settings) -> Iterator[Finding]:
    if not settings.redis:
        yield from _check_disk(settings.data_dir)
    with open_redis(settings) as (link, embedded):
        shards = [Shard(link, app) for app in settings.apps]
        servers: dict[str, list[Shard]] = {}
        for shard in shards:
            servers.setdefault(shard.address(), []).append(shard)
        for address, its_shards in servers.items():
            shard = its_shards[0]
            detail = f"{server_checks.describe(shard)} at {address}"
            if link.is_sharded:
                names = (f"`{each.app}`" for each in its_shards)
                detail += f" is the Cluster's shard for {', '.join(names)}"
            elif address != link.address:
                detail += f" is the primary of {link.address}"
            if not embedded:  # For the private Redis, `_check_disk` has done this.
                server_checks.check_writing(shard)
            yield Finding("redis", "ok", f"the private {detail}" if embedded else detail)
            yield from (Finding("redis", "warning", risk) for risk in server_checks.risks(shard))
            if skew := describe_skew(shard.now_ms() / 1000):
                yield Finding("redis", "warning", skew)
        for shard in shards:
            yield from _check_shard(shard)
        for stranger in apps.unconfigured(link, settings.apps):
            if reason := apps.describe_if_stranded(stranger):
                yield Finding("redis", "warning", reason)


def _check_shard(shard: Shard) -> Iterator[Finding]:
    app, keys = shard.app, shard.keys
    shard.check_format()
    yield Finding("redis", "ok", f"results of `{app}` are in the sorted set {keys.results}")
    misplaced = pushes.length(shard, keys.push_list_without_braces)
    rejected = pushes.length(shard, keys.rejected)
    yield from catching("redis", _check_push_list(shard))
    if misplaced:
        detail = (
            f"{misplaced:,} pushes wait in {keys.push_list_without_braces}, which nothing reads."
            f" The braces are part of the key: {keys.push_list}"
        )
        yield Finding("redis", "warning", detail)
    detail = f"malformed ones are set aside in {keys.rejected} ({rejected:,} there)"
    yield Finding("redis", "warning" if rejected else "ok", detail)
    if names := sorted(daemon.name for daemon in daemons.alive(shard)):
        yield Finding("daemon", "ok", f"`{app}` is served by {', '.join(names)}")
    else:
        detail = f"None is alive for `{app}`. Start one: geventpush --pool 16"
        yield Finding("daemon", "warning", detail)


def _check_push_list(shard: Shard) -> Iterator[Finding]:
    pushes.check_list(shard)
    key = shard.keys.push_list
    waiting = pushes.length(shard, key)
    detail = f"urgent pushes for `{shard.app}` go in the list {key} ({waiting:,} waiting)"
    yield Finding("redis", "ok", detail)


def _check_database(settings: Settings, name: str) -> Iterator[Finding]:
    with closing(open_database(settings, name)) as database:
        database.check()
        yield Finding(f"databases.{name}", "ok", f"{database.dialect} answers")


def _check_users(settings: Settings) -> Iterator[Finding]:
    if settings.raw("users", "sql"):
        with closing(open_users(settings)) as users:
            columns = users.check(next(iter(settings.apps), ""))
        yield Finding("users", "ok", f"`users.sql` gives {', '.join(columns)}")


def _check_goal(settings: Settings, name: str) -> Iterator[Finding]:
    with open_goal(settings, name, next(iter(settings.apps))) as query:
        columns = "user_id, time, value" if query.has_value else "user_id, time"
        yield Finding(f"goals.{name}", "ok", f"its SQL gives {columns}")
        yield from (Finding(f"goals.{name}", "warning", each) for each in query.warnings())


def _check_export(settings: Settings) -> Iterator[Finding]:
    def check_table(tables: Tables, name: str) -> Iterator[Finding]:
        tables.check(name)
        yield Finding("export", "ok", f"the table `{tables.prefix}{name}` can be written")

    if not (tables := open_tables(settings)):
        return
    with closing(tables):
        tables.database.check()
        for name in COLUMNS:
            yield from catching("export", check_table(tables, name))
        if tables.dialect == "sqlite" and not tables.has_wal():
            detail = (
                "Audiences and other readers of this file wait while the export commits."
                " To end that, run `PRAGMA journal_mode = WAL` in it once."
            )
            yield Finding("export", "warning", detail)
        if not (on_dead := tables.check_on_dead(next(iter(settings.apps)))):
            return
        if on_dead.can_be_explained:
            yield Finding("export", "ok", "the database accepts `on_dead`, which was not run")
        else:
            yield Finding("export", "warning", "`on_dead` is a CALL, which cannot be tried.")
        if not on_dead.uses_token:
            detail = "`on_dead` lacks `:token`, so it also hits a row that has a new token by now."
            yield Finding("export", "warning", detail)


def _check_app(settings: Settings, app: str) -> Iterator[Finding]:
    for kind in provider_types(settings, app):
        subject = f"apps.{app}.{kind.name}"
        yield from catching(subject, _check_provider(subject, kind, settings, app))


def _check_provider(
    subject: str, kind: type[Provider], settings: Settings, app: str
) -> Iterator[Finding]:
    # Nothing is sent, so the provider signs its own credential instead of sharing the daemons'.
    provider = open_provider(kind, settings, app, lambda _name, _stale, fresh: fresh)
    with closing(provider):
        ends = provider.credential_ends
        if ends and 0 <= (ends - datetime.now(UTC)).days < EXPIRY_WARNING_DAYS:
            detail = f"{provider.credential_file} ends on {ends:%Y-%m-%d}. Renew it."
            yield Finding(subject, "warning", detail)
        yield Finding(subject, "ok", provider.check())
