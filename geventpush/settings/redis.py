"""The [redis] section of the settings."""

import re

from msgspec import Struct

SENTINEL_PORT = 26379
REDIS_PORT = 6379
FILE_KEYS = ("ca_file", "cert_file", "key_file")

_ADDRESS = re.compile(r"(?:(?P<name>[\w.-]+)|\[(?P<ip>[0-9a-fA-F:.]+)\])(?::(?P<port>[0-9]{1,5}))?")


class RedisSettings(Struct, frozen=True):
    url: str = f"redis://127.0.0.1:{REDIS_PORT}/0"
    password: str | None = None
    username: str | None = None
    tls: bool = False
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    cluster: bool = False
    nodes: list[str] = []
    sentinels: list[str] = []
    master: str | None = None
    sentinel_username: str | None = None
    sentinel_password: str | None = None

    def __post_init__(self) -> None:
        if self.cluster and self.sentinels:
            raise ValueError("give either `cluster` or `sentinels`, not both")
        if self.nodes and not self.cluster:
            raise ValueError("`nodes` are those of a Cluster, so add `cluster = true`")
        if self.sentinels and not self.master:
            raise ValueError("`sentinels` needs `master`: the name after `sentinel monitor`")
        for key in ("master", "sentinel_username", "sentinel_password"):
            if getattr(self, key) and not self.sentinels:
                raise ValueError(f'`{key}` needs `sentinels`, like ["10.0.0.1:{SENTINEL_PORT}"]')
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs the `cert_file` that belongs to it")
        _ = self.node_addresses, self.sentinel_addresses  # These raise for a malformed address.

    @property
    def node_addresses(self) -> list[tuple[str, int]]:
        return [_parse_address(text, "nodes", REDIS_PORT) for text in self.nodes]

    @property
    def sentinel_addresses(self) -> list[tuple[str, int]]:
        return [_parse_address(text, "sentinels", SENTINEL_PORT) for text in self.sentinels]


def _parse_address(text: str, key: str, default_port: int) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(text.strip())
    if not match or not 0 < int(match["port"] or default_port) < 2**16:
        raise ValueError(
            f"`{key}` must list each host and port by itself, with no scheme or password,"
            f' like ["10.0.0.1:{default_port}", "10.0.0.2:{default_port}"]'
        )
    return match["name"] or match["ip"], int(match["port"] or default_port)
