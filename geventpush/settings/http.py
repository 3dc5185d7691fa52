"""The [http] section of the settings."""

import re
from ipaddress import ip_address
from typing import Annotated, NamedTuple, Self

from msgspec import Meta, Struct, field

from geventpush.errors import InputError
from geventpush.settings.team import (
    MAX_KEYS,
    Grant,
    KeySettings,
    ProxyAuthSettings,
    Role,
    check_key,
)
from geventpush.units import Duration

MAX_SYNC_TIMEOUT_S = 100
"""A request must stop waiting before Redis drops its receipts, after 120 s."""

_LISTEN = re.compile(r"(?:(?P<host>[\w.]*|\[[0-9a-fA-F:.]+\]):)?(?P<port>[0-9]{1,5})")
_HEADER = re.compile(r"[\w-]+: ?[!-~][ -~]*", re.ASCII)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str | int) -> Self:
        try:
            match = _LISTEN.fullmatch(str(text).strip())
            if not match or int(match["port"]) > 65535:
                raise ValueError
            usual = {None: "127.0.0.1", "localhost": "127.0.0.1", "": "0.0.0.0"}
            host = usual.get(match["host"]) or match["host"].strip("[]")
            return cls(str(ip_address(host)), int(match["port"]))
        except ValueError:
            raise ValueError(
                '`listen` must be an IP address and a port, like "127.0.0.1:8088" or "[::1]:8088"'
            ) from None

    def for_process(self, process: int) -> Self:
        """Return the private address of daemon `--process N`: the port plus N. Port 0 stays 0."""
        if self.port + process > 65535:
            raise InputError("`http.listen`'s port plus --process is over 65535. Lower the port.")
        return self._replace(port=self.port and self.port + process)

    @property
    def is_loopback(self) -> bool:
        return ip_address(self.host).is_loopback

    @property
    def url(self) -> str:
        return f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


class GorushSettings(Struct, frozen=True):
    """The [http.gorush] section."""

    app: str | None = None
    max_notification: Annotated[int, Meta(ge=1, le=10_000)] = 100
    sync: bool = False
    sync_timeout: Duration = Duration(30)
    hide_token: bool = True
    hide_messages: bool = False
    feedback_hook_url: str | None = None
    feedback_header: list[str] = []
    feedback_timeout: Duration = Duration(10)
    feedback_ca_file: str | None = None

    def __post_init__(self) -> None:
        for key in ("sync_timeout", "feedback_timeout"):
            if not 0.1 <= getattr(self, key) <= MAX_SYNC_TIMEOUT_S:
                raise ValueError(f'`{key}` must be from "100ms" to "{MAX_SYNC_TIMEOUT_S}s"')
        url = self.feedback_hook_url
        if url and not re.fullmatch(
            r"https?://([^\s/]+@)?(\[[\da-f:]+\]|\w[\w.-]*)(:\d{1,5})?([/?]\S*)?", url
        ):
            raise ValueError('`feedback_hook_url` must be like "https://shop.example.com/failures"')
        if not all(map(_HEADER.fullmatch, self.feedback_header)):
            raise ValueError('`feedback_header` must be a list like ["X-Api-Key: secret"]')


class HttpSettings(Struct, frozen=True):
    listen: str | int = "127.0.0.1:8088"
    api_keys: list[str] = []
    keys: Annotated[dict[str, KeySettings], Meta(max_length=MAX_KEYS)] = {}
    proxy_auth: ProxyAuthSettings | None = None
    allow_anyone_without_a_key: bool = False
    allowed_hosts: list[str] = []
    max_connections: Annotated[int, Meta(ge=1, le=10_000)] = 256
    max_backlog: Annotated[int, Meta(ge=1, le=10**9)] = 1_000_000
    gorush: GorushSettings = field(default_factory=GorushSettings)

    def __post_init__(self) -> None:
        if not (self.address.is_loopback or self.asks_who_calls or self.allow_anyone_without_a_key):
            raise ValueError(
                "`listen` is beyond loopback, so anyone who reaches the port could send to your"
                " users. Add `api_keys`, or set `allow_anyone_without_a_key = true`"
            )
        for key in self.api_keys:
            check_key(key, "`api_keys` must each")
        owners = dict.fromkeys(map(str.strip, self.api_keys), "api_keys")
        for name, each in self.keys.items():
            if not re.fullmatch(r"\w[\w.@+ -]{0,99}", name):
                raise ValueError("a key's name may have up to 100 letters, digits, spaces and .@+-")
            if (owner := owners.setdefault(each.key.strip(), f"keys.{name}")) != f"keys.{name}":
                raise ValueError(f"`keys.{name}` has the same key as `{owner}`. Give each its own")
        if not all(re.fullmatch(r"[\w.-]+", host) for host in self.allowed_hosts):
            raise ValueError('`allowed_hosts` must be bare names, like ["push.example.com"]')

    @property
    def asks_who_calls(self) -> bool:
        return bool(self.api_keys or self.keys or self.proxy_auth)

    @property
    def all_keys(self) -> dict[str, KeySettings]:
        """Every key by its name. Those of `api_keys` are admins, named by their place."""
        listed = enumerate(self.api_keys)
        admins = {f"api_keys[{at}]": KeySettings(key=key, role=Role.ADMIN) for at, key in listed}
        return admins | self.keys

    @property
    def grants(self) -> list[Grant]:
        return [*self.keys.values(), *(self.proxy_auth.people.values() if self.proxy_auth else ())]

    @property
    def address(self) -> Address:
        return Address.parse(self.listen)
