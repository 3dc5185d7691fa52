"""Who calls: the keys and the people of the settings, each with a role and apps."""

import hashlib
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Literal

from geventpush.errors import ForbiddenError
from geventpush.settings import Settings
from geventpush.settings.http import HttpSettings
from geventpush.settings.team import Grant, Role

Proof = Literal["key", "session", "proxy", "none"]


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    role: Role
    apps: tuple[str, ...] | None = None
    """None means every app."""
    proof: Proof = "none"
    """How the caller showed who they are."""
    may_broadcast: bool = False

    def check_broadcast(self, target: str) -> None:
        """Raise ForbiddenError unless the caller may push to everyone in `target` at once."""
        if not (self.may_broadcast or self.role is Role.ADMIN):
            raise ForbiddenError(
                f"A push to {target} is a campaign that nobody has approved. Write a draft, or"
                f" give `{self.name}` `broadcast = true` in the settings."
            )


ANYONE = Caller("anonymous", Role.ADMIN)
"""The caller of a daemon that has no keys."""
NOBODY = Caller("anonymous", Role.VIEWER, ())
"""The caller of a public route, who is not asked for a key."""


class Directory:
    """Finds the callers of one reading of the settings."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.http = http = settings.http or HttpSettings()
        self.keys = {name: each.key.strip() for name, each in http.all_keys.items()}
        """Each key by its name."""
        # A look-up by digest takes a time that says nothing of the key.
        self._by_digest = {
            hashlib.sha256(self.keys[name].encode()).digest(): _caller(name, each, "key")
            for name, each in http.all_keys.items()
        }
        self._proxies = http.proxy_auth.networks if http.proxy_auth else []
        people = http.proxy_auth.people if http.proxy_auth else {}
        self._people = {
            name.strip().lower(): _caller(name.strip().lower(), grant, "proxy")
            for name, grant in people.items()
        }
        self._limited: dict[tuple[str, ...], Settings] = {}

    def with_key(self, key: bytes) -> Caller | None:
        return self._by_digest.get(hashlib.sha256(key.strip()).digest())

    def person(self, name: str) -> Caller | None:
        return self._people.get(name.strip().lower())

    def is_proxy(self, address: str) -> bool:
        return any(ip_address(address) in network for network in self._proxies)

    def settings_of(self, caller: Caller) -> Settings:
        """Return the settings with only the caller's apps."""
        if caller.apps is None:
            return self.settings
        if caller.apps not in self._limited:
            self._limited[caller.apps] = self.settings.limited_to(caller.apps)
        return self._limited[caller.apps]


def _caller(name: str, grant: Grant, proof: Proof) -> Caller:
    apps = tuple(grant.apps) if grant.apps else None
    return Caller(name, grant.role, apps, proof, grant.broadcast)
