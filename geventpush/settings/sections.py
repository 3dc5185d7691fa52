"""The sections of the settings file, as structs. [http] and [redis] have files of their own."""

import re
from typing import Annotated

from msgspec import Meta, Struct

from geventpush.documents import Table
from geventpush.settings.http import HttpSettings
from geventpush.settings.people import CategorySettings, UsersSettings
from geventpush.settings.redis import RedisSettings
from geventpush.settings.segments import SegmentSettings
from geventpush.settings.tracking import TrackingSettings
from geventpush.units import Duration, DurationOrNever, Size


class SenderSettings(Struct, frozen=True):
    batch_size: Annotated[int, Meta(ge=1, le=1000)] = 1000
    lease: Duration = Duration(30)
    request_timeout: Duration = Duration(10)
    max_attempts: Annotated[int, Meta(ge=1, le=100)] = 5
    retry_delay: Duration | None = None
    """The delay before a retry. With None, each provider uses its own default."""
    retention: Duration = Duration(7 * 86400)
    max_results: Annotated[int, Meta(ge=1)] = 50_000_000
    max_queued: Size = Size(2 * 2**30)
    dead_token_retention: Duration = Duration(365 * 86400)
    heartbeat: Duration = Duration(10)
    stall_after: Duration = Duration(60)
    recheck_after: DurationOrNever | None = None
    """How long a query's row may wait before the query is asked for it again. None is never."""

    def __post_init__(self) -> None:
        for key in ("lease", "retention", "stall_after"):
            if getattr(self, key) < 1:
                raise ValueError(f'`{key}` must be at least "1s"')
        for key in ("request_timeout", "heartbeat"):
            if getattr(self, key) < 0.1:
                raise ValueError(f'`{key}` must be at least "100ms"')


class DatabaseSettings(Struct, frozen=True):
    url: str
    password: str | None = None
    ca_file: str | None = None
    query_timeout: Duration = Duration(60)

    def __post_init__(self) -> None:
        if self.query_timeout < 1:
            raise ValueError('`query_timeout` must be at least "1s"')


class GoalSettings(Struct, frozen=True):
    sql: str
    database: str | None = None
    timezone: str | None = None
    """The zone of times that carry none. None is UTC."""


class BackofficeSettings(Struct, frozen=True):
    database: str | None = None
    table: str = "push_campaigns"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(\w{1,64}\.)?\w{1,64}", self.table):
            raise ValueError('`table` must be a plain name, like "push_campaigns" or "ops.pushes"')


class ExportSettings(Struct, frozen=True):
    database: str | None = None
    on_dead: Annotated[str, Meta(max_length=10_000)] | None = None
    table_prefix: str = "push_"
    max_wait: Duration = Duration(7 * 86400)
    """How long past its retention Redis keeps a row that is not exported."""
    max_backlog: Annotated[int, Meta(ge=1, le=10**12)] = 10_000_000
    """How many rows beyond `max_results` it keeps meanwhile."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(\w{1,64}\.)?\w{0,40}", self.table_prefix, re.ASCII):
            raise ValueError('`table_prefix` must be plain, like "push_" or "analytics.push_"')
        if self.max_wait < 1:
            raise ValueError('`max_wait` must be at least "1s"')


class SettingsFile(Struct):
    """Every key that the file may have. Each provider checks its own section of `apps`."""

    apps: dict[str, dict[str, Table]] = {}
    data_dir: str = "var"
    redis: RedisSettings | None = None
    sender: SenderSettings | None = None
    databases: dict[str, DatabaseSettings] = {}
    segments: dict[str, SegmentSettings] = {}
    goals: dict[str, GoalSettings] = {}
    users: UsersSettings | None = None
    categories: dict[str, CategorySettings] = {}
    platforms: dict[str, str] = {}
    backoffice: BackofficeSettings | None = None
    export: ExportSettings | None = None
    http: HttpSettings | None = None
    tracking: TrackingSettings | None = None
