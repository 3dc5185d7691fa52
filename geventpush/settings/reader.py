"""Finds and reads the settings file.

A section is decoded only when a command asks for it, so that `pause` works in a shell
that lacks the providers' secrets.
"""

import os
from collections.abc import Collection
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from msgspec.structs import replace

from geventpush.documents import convert, read_document, suggest
from geventpush.errors import ForbiddenError, InputError
from geventpush.redaction import is_file_name, looks_secret, shown_path
from geventpush.settings.checks import check_layout
from geventpush.settings.http import HttpSettings
from geventpush.settings.people import UsersSettings
from geventpush.settings.redis import FILE_KEYS, RedisSettings
from geventpush.settings.sections import (
    BackofficeSettings,
    DatabaseSettings,
    ExportSettings,
    GoalSettings,
    SenderSettings,
)
from geventpush.settings.segments import SegmentSettings
from geventpush.settings.tracking import TrackingSettings
from geventpush.settings.variables import Expander

T = TypeVar("T")


def choose_path(given: Path | None) -> Path:
    """Return the given path, else $GEVENTPUSH_CONFIG, else ./geventpush.toml."""
    return (given or Path(os.environ.get("GEVENTPUSH_CONFIG") or "geventpush.toml")).absolute()


class Settings:
    def __init__(self, path: Path | None = None) -> None:
        self.path = choose_path(path)
        if not os.path.lexists(self.path):
            raise InputError(
                f"There is no settings file at {shown_path(self.path)}. Write one with"
                " `geventpush init`, or name yours with --config or GEVENTPUSH_CONFIG."
            )
        self._expander = Expander(self.path)
        self._raw = read_document(self.path, "settings file")
        check_layout(self._raw, self.path)
        self.apps = {app: list(providers) for app, providers in self.raw("apps").items()}
        """The names of each app's providers."""
        self.databases = list(self.raw("databases"))
        self.segments = list(self.raw("segments"))
        self.goals = list(self.raw("goals"))
        self._is_limited = False

    def limited_to(self, apps: Collection[str]) -> Self:
        """Return a copy that has only these apps, and raises ForbiddenError for any other."""
        limited = copy(self)
        limited.apps = {app: providers for app, providers in self.apps.items() if app in apps}
        limited._is_limited = True
        return limited

    @cached_property
    def data_dir(self) -> Path:
        given = self.section(str, "data_dir") if "data_dir" in self._raw else "var"
        if looks_secret(given) and not self._expander.is_path(given):
            raise InputError(f"{self.path}: `data_dir` looks like a secret. If not, create it.")
        return self.resolve(given)

    @cached_property
    def redis(self) -> RedisSettings | None:
        if "redis" not in self._raw:
            return None
        redis = self.section(RedisSettings, "redis")
        files = {key: str(self.resolve(path)) for key in FILE_KEYS if (path := getattr(redis, key))}
        return replace(redis, **files)

    @cached_property
    def sender(self) -> SenderSettings:
        return self.section(SenderSettings, "sender")

    @cached_property
    def platforms(self) -> dict[str, str]:
        """The operator's own words for a `platform` cell, each with the provider that it means."""
        return self.section(dict[str, str], "platforms")

    @cached_property
    def users(self) -> UsersSettings:
        return self.section(UsersSettings, "users")

    @cached_property
    def backoffice(self) -> BackofficeSettings | None:
        return self.section(BackofficeSettings, "backoffice") if "backoffice" in self._raw else None

    @cached_property
    def export(self) -> ExportSettings | None:
        return self.section(ExportSettings, "export") if self.has("export") else None

    @cached_property
    def http(self) -> HttpSettings | None:
        if "http" not in self._raw:
            return None
        http = self.section(HttpSettings, "http")
        if http.gorush.app is not None:
            self.choose_app(http.gorush.app)
        for app in (app for grant in http.grants for app in grant.apps or ()):
            self.choose_app(app)
        return http

    @cached_property
    def tracking(self) -> TrackingSettings | None:
        return self.section(TrackingSettings, "tracking") if "tracking" in self._raw else None

    def database(self, name: str) -> DatabaseSettings:
        return self.section(DatabaseSettings, "databases", self.choose_database(name))

    def segment(self, name: str) -> SegmentSettings:
        name = self._choose("segment", name, self.segments)
        return self.section(SegmentSettings, "segments", name)

    def goal(self, name: str) -> GoalSettings:
        return self.section(GoalSettings, "goals", self._choose("goal", name, self.goals))

    def choose_app(self, name: str | None) -> str:
        if self._is_limited and name is not None and name not in self.apps:
            raise ForbiddenError(f"You may use only these apps: {', '.join(self.apps)}.", "app")
        return self._choose("app", name, list(self.apps))

    def choose_database(self, name: str | None) -> str:
        return self._choose("database", name, self.databases)

    def resolve(self, path: str) -> Path:
        """Turn a path in the settings into an absolute one.

        A `_file` value that is no file is refused here. It may be the key itself, which a later
        error would print as a path.
        """
        resolved = self._expander.to_path(path)
        key = self._expander.file_keys.get(path)
        if key and not is_file_name(path) and not os.path.lexists(resolved):
            inline = key.rpartition(".")[2].removesuffix("_file")
            shown = self._expander.variables.get(path, "its value")
            raise InputError(
                f"`{key}` must be the path of a file, not its content. There is no file at"
                f" {shown}, which is not shown since it might be a secret."
                + (f" The content goes in `{inline}`." if key.startswith("apps.") else "")
            )
        return resolved

    def has(self, section: str) -> bool:
        """Whether the file has that section, even an empty one."""
        return section in self._raw

    def raw(self, *keys: str) -> Any:
        """Return what the file has under these keys, with no variable filled in. Absent is {}."""
        value: Any = self._raw
        for key in keys:
            value = value.get(key, {})
        return value

    def section(self, shape: type[T], *keys: str) -> T:
        """Decode what the file has under these keys, with its variables filled in."""
        at = ".".join(keys)
        expanded = self._expander.expand(self.raw(*keys), at)
        try:
            return convert(expanded, shape, self.path, at)
        except InputError as error:
            words = str(error)
            # Unlike `redact`, this hides short values from the environment too.
            for value, variables in self._expander.variables.items():
                words = words.replace(repr(value), variables)
            raise InputError(words, error.field) from None

    def _choose(self, kind: str, name: str | None, known: list[str]) -> str:
        """Return `name` if it is known. It may be None where there is only one choice."""
        if not known:
            raise InputError(
                f"{self.path} has no {kind}. Add a [{kind}s.{name or 'main'}] section.", kind
            )
        if name is None and len(known) > 1:
            raise InputError(
                f"There are several {kind}s: {', '.join(known)}. Name the {kind}.", kind
            )
        if name is not None and name not in known:
            said = self._expander.variables.get(name, name)
            raise InputError(f"{self.path} has no {kind} `{said}`. {suggest(name, known)}", kind)
        return name or known[0]
