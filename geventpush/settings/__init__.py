"""The settings file.

A section is decoded only when a command asks for it, so that `pause` works in a shell
that lacks the providers' secrets.
"""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct
from msgspec.structs import replace

from geventpush.documents import Table, check_keys, convert, read_document, suggest
from geventpush.errors import InputError
from geventpush.redaction import NOT_SHOWN, is_file_name, looks_secret, register, shown_path
from geventpush.settings.http import HttpSettings
from geventpush.settings.redis import FILE_KEYS, RedisSettings
from geventpush.units import Duration, Size

DEFAULT_FILE = "geventpush.toml"
# Names become parts of Redis keys, where braces, colons and spaces would mean something.
NAME = re.compile(r"\w[\w.-]{0,99}")
NAME_RULE = "up to 100 letters, digits, dots, dashes and underscores"
_VARIABLE = re.compile(
    r"\$\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?:\}|:-(?:(?P<default>(?:[^{}]|\{[^{}]*\})*+)\})?)"
)
_SECRET_KEY = re.compile(r"(?:password|secret|api_keys)$")

T = TypeVar("T")


class SenderSettings(Struct, frozen=True):
    batch_size: Annotated[int, Meta(ge=1, le=1000)] = 1000
    lease: Duration = Duration(30)
    request_timeout: Duration = Duration(10)
    max_attempts: Annotated[int, Meta(ge=1, le=100)] = 5
    retry_delay: Duration | None = None
    """If it is not set, each provider has its own."""
    retention: Duration = Duration(7 * 86400)
    max_results: Annotated[int, Meta(ge=1)] = 50_000_000
    max_queued: Size = Size(2 * 2**30)
    dead_token_retention: Duration = Duration(365 * 86400)
    heartbeat: Duration = Duration(10)
    stall_after: Duration = Duration(60)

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


class SegmentSettings(Struct, frozen=True):
    sql: str
    database: str | None = None


class BackofficeSettings(Struct, frozen=True):
    database: str | None = None
    table: str = "push_campaigns"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(\w{1,64}\.)?\w{1,64}", self.table):
            raise ValueError('`table` must be a plain name, like "push_campaigns" or "ops.pushes"')


class _Outline(Struct):
    """Every key of the file. Providers know their own sections."""

    apps: dict[str, dict[str, Table]] = {}
    data_dir: str = "var"
    redis: RedisSettings | None = None
    sender: SenderSettings | None = None
    databases: dict[str, DatabaseSettings] = {}
    segments: dict[str, SegmentSettings] = {}
    platforms: dict[str, str] = {}
    backoffice: BackofficeSettings | None = None
    http: HttpSettings | None = None


def choose_path(given: Path | None) -> Path:
    return (given or Path(os.environ.get("GEVENTPUSH_CONFIG") or DEFAULT_FILE)).absolute()


class Settings:
    def __init__(self, path: Path | None = None) -> None:
        self.path = choose_path(path)
        if not os.path.lexists(self.path):
            raise InputError(
                f"There is no settings file at {shown_path(self.path)}. Write one with"
                " `geventpush init`, or name yours with --config or GEVENTPUSH_CONFIG."
            )
        self._variables: dict[str, str] = {}
        """Each value that has come from the environment, to the variables that it came from."""
        self._file_keys: dict[str, str] = {}
        """Each value that has been read for a `_file` key, to that key."""
        self._raw = read_document(self.path, "settings file")
        check_keys(self._raw, _Outline, self.path)
        self.apps = {app: self._tables("apps", app) for app in self._tables("apps")}
        self.databases = self._tables("databases")
        self.segments = self._tables("segments")
        if not self.apps:
            raise InputError(f"{self.path} has no app. Add a section such as [apps.shop.apns].")
        for app, providers in self.apps.items():
            if not NAME.fullmatch(app):
                raise InputError(f"{self.path}: rename the app {app!r}; use {NAME_RULE}.")
            if not providers:
                raise InputError(f"{self.path}: add [apps.{app}.apns] or [apps.{app}.fcm].")

    @cached_property
    def data_dir(self) -> Path:
        given = self.section(str, "data_dir") if "data_dir" in self._raw else "var"
        if looks_secret(given) and not self._is_path(given):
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
        """The provider for each further value that a `platform` cell may have."""
        return self.section(dict[str, str], "platforms")

    @cached_property
    def backoffice(self) -> BackofficeSettings | None:
        return self.section(BackofficeSettings, "backoffice") if "backoffice" in self._raw else None

    @cached_property
    def http(self) -> HttpSettings | None:
        if "http" not in self._raw:
            return None
        http = self.section(HttpSettings, "http")
        if http.gorush.app is not None:
            self.choose_app(http.gorush.app)
        return http

    def database(self, name: str) -> DatabaseSettings:
        return self.section(DatabaseSettings, "databases", self.choose_database(name))

    def segment(self, name: str) -> SegmentSettings:
        return self.section(
            SegmentSettings, "segments", self._choose("segment", name, self.segments)
        )

    def choose_app(self, name: str | None) -> str:
        return self._choose("app", name, list(self.apps))

    def choose_database(self, name: str | None) -> str:
        return self._choose("database", name, self.databases)

    def resolve(self, path: str) -> Path:
        """Refuses a `_file` value that is no file, since errors would print a key as its path."""
        resolved = self.path.parent / os.path.expanduser(path)  # noqa: PTH111 (Path's can raise)
        key = self._file_keys.get(path)
        if key and not is_file_name(path) and not os.path.lexists(resolved):
            inline = key.rpartition(".")[2].removesuffix("_file")
            raise InputError(
                f"`{key}` must be the path of a file, not its content. There is no file at"
                f" {self._variables.get(path, 'its value')}, which is not shown since it might be"
                " a secret."
                + (f" The content goes in `{inline}`." if key.startswith("apps.") else "")
            )
        return resolved

    def raw(self, *keys: str) -> Any:
        value: Any = self._raw
        for key in keys:
            value = value.get(key, {})
        return value

    def section(self, shape: type[T], *keys: str) -> T:
        at = ".".join(keys)
        expanded = self._expand(self.raw(*keys), at)
        try:
            return convert(expanded, shape, self.path, at)
        except InputError as error:
            words = str(error)
            for value, variables in self._variables.items():  # short ones too, unlike `redact`
                words = words.replace(repr(value), variables)
            raise InputError(words, error.field) from None

    def _tables(self, *keys: str) -> list[str]:
        """The names of the tables inside a section, which may hold nothing else."""
        at, section = ".".join(keys), self.raw(*keys)
        if not isinstance(section, dict):
            raise InputError(f"{self.path}: `{at}` must be a section, such as [{at}.main].")
        for name, value in section.items():
            if not isinstance(value, dict):
                example = {"apps": "shop.apns"}.get(at, "apns" if keys[0] == "apps" else "main")
                raise InputError(
                    f"{self.path}: `{at}.{name}` belongs in a section such as [{at}.{example}]."
                )
        return list(section)

    def _choose(self, kind: str, name: str | None, known: list[str]) -> str:
        if not known:
            raise InputError(
                f"{self.path} has no {kind}. Add a [{kind}s.{name or 'main'}] section.", kind
            )
        if name is None and len(known) > 1:
            raise InputError(
                f"There are several {kind}s: {', '.join(known)}. Name the {kind}.", kind
            )
        if name is not None and name not in known:
            said = self._variables.get(name, name)
            raise InputError(f"{self.path} has no {kind} `{said}`. {suggest(name, known)}", kind)
        return name or known[0]

    def _expand(self, value: object, at: str) -> object:
        if isinstance(value, dict):
            return {key: self._expand(item, f"{at[:200]}.{key}") for key, item in value.items()}
        if isinstance(value, list):
            return [self._expand(item, at) for item in value]
        if not isinstance(value, str):
            return value
        if "\0" in value:
            raise InputError(f"{self.path}: `{at}` holds a NUL character. Remove it.")
        text = self._substitute(value, at)
        if names := [match["name"] for match in _VARIABLE.finditer(value)]:
            self._variables[text] = " and ".join(f"${{{name}}}" for name in names)
        elif not at.endswith(".sql") and (_SECRET_KEY.search(at) or looks_secret(text)):
            self._keep_secret(text, NOT_SHOWN)
        if at.endswith("_file"):
            self._file_keys[text] = at
        return text

    def _substitute(self, text: str, at: str) -> str:
        def from_environment(match: re.Match[str]) -> str:
            name, default = match["name"], match["default"]
            if not match[0].endswith("}"):
                raise InputError(
                    f"{self.path}: in `{at}`, the default of {name} must end with }}, and may hold"
                    " one level of further variables."
                )
            if default is not None and not os.environ.get(name):
                return self._substitute(default, at)
            if name not in os.environ:
                raise InputError(
                    f"{self.path}: `{at}` uses the environment variable {name},"
                    " which is not set. Export it, or write the value in the file."
                )
            self._keep_secret(os.environ[name], f"${{{name}}}")
            return os.environ[name]

        return _VARIABLE.sub(from_environment, text)

    def _keep_secret(self, value: str, stand_in: str) -> None:
        if not (is_file_name(value) or self._is_path(value)):
            register(value, stand_in)

    def _is_path(self, value: str) -> bool:
        """Whether it exists, or starts with a folder that does."""
        start = re.match(r"~|\.\.?(?=/)|/*[^/]*", value)
        return bool(start and os.path.lexists(self.path.parent / os.path.expanduser(start[0])))  # noqa: PTH111
