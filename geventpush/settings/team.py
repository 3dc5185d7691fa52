"""The [http.keys.NAME] and [http.proxy_auth] sections, which say who has which role."""

import re
from enum import StrEnum
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated

from msgspec import Meta, Struct

MIN_KEY_LENGTH = 16
MAX_KEYS = 1000
MAX_PEOPLE = 10_000


class Role(StrEnum):
    PUSHER = "pusher"
    VIEWER = "viewer"
    AUTHOR = "author"
    APPROVER = "approver"
    ADMIN = "admin"


class Grant(Struct, frozen=True, kw_only=True):
    """What a key or a person may do. Without `apps`, it holds for every app."""

    role: Role
    apps: list[str] | None = None
    broadcast: bool = False
    """Lets a pusher address a whole topic or segment, which is a campaign that nobody approves."""

    def __post_init__(self) -> None:
        if self.apps == []:
            raise ValueError("`apps` is empty. Name an app, or remove it to allow every app")
        if self.broadcast and self.role not in (Role.PUSHER, Role.ADMIN):
            raise ValueError('`broadcast` goes with `role = "pusher"`. Remove it')


class KeySettings(Grant, frozen=True, kw_only=True):
    key: str

    def __post_init__(self) -> None:
        super().__post_init__()
        check_key(self.key, "`key` must")


class ProxyAuthSettings(Struct, frozen=True):
    header: str
    trusted: Annotated[list[str], Meta(max_length=100)]
    people: Annotated[dict[str, Grant], Meta(max_length=MAX_PEOPLE)]

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9-]{1,100}", self.header.strip()):
            raise ValueError('`header` must be a name with no underscore, like "X-Forwarded-Email"')
        if not self.networks or any(network.prefixlen == 0 for network in self.networks):
            raise ValueError(
                "`trusted` must list the proxy's own addresses, since whoever connects from one"
                " can claim to be anyone"
            )
        if len({name.strip().lower() for name in self.people} - {""}) < len(self.people):
            raise ValueError("`people` has a blank name, or one name twice. Letter case is ignored")

    @property
    def networks(self) -> list[IPv4Network | IPv6Network]:
        try:
            return [ip_network(each.strip(), strict=False) for each in self.trusted]
        except ValueError:
            raise ValueError(
                '`trusted` must be IP addresses or networks, like ["10.0.0.5", "10.1.0.0/24"]'
            ) from None


def check_key(key: str, subject: str) -> None:
    if not re.fullmatch(f"[!-~]{{{MIN_KEY_LENGTH},}}", key.strip()):
        raise ValueError(
            f"{subject} have {MIN_KEY_LENGTH} or more ASCII characters, and no space. Make one"
            " with `openssl rand -hex 24`"
        )
