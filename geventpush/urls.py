"""Splits a database's or Redis's URL so that no part of a password lands in another part.

The drivers' parsers cut an unescaped password at its first `@`, `/`, `?` or `#`, and then quote
the rest in an error, as a host or a database.
"""

import re
from collections.abc import Container
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

from geventpush.redaction import NOT_SHOWN, looks_secret

_HOST = re.compile(r"(?:\[(?P<ip>[\w:.%]+)\]|(?P<name>%2[fF].*?|[\w.%~-]*))(?::(?P<port>\d{0,5}))?")
_OPTION = re.compile(r"([?&])([\w.-]+)=([^&]*)")
_MAY_BE_THE_REST = re.compile(r"@[^@/?]*[/?]|^\d+/[^?]*\?[^=]*=")
"""Matches a "password" that holds a host or a port with a path.

Then the URL's last @ may belong to an option, and not end the login.
"""
_TRUE, _FALSE = ("true", "1", "yes", "on", "t", "y"), ("false", "0", "no", "off", "f", "n")


@dataclass(frozen=True, slots=True)
class Url:
    """The parts of a URL, unescaped. Those that it lacks are empty."""

    scheme: str
    user: str
    password: str = field(repr=False)
    hosts: list[tuple[str, int | None]]
    path: str
    options: list[tuple[str, str]] = field(repr=False)

    def describe_unknown(self, option: str) -> str:
        """Name an unknown option in an error, unless it may be the rest of a password."""
        names = [name for name, _ in self.options]
        before = names[: names.index(option)]
        if before and plain_name(before[-1]).endswith(("password", "passwd")):
            return f"after `{before[-1]}` (in which an & must be written %26)"
        return f"`{NOT_SHOWN if looks_secret(option) else option}`"


def plain_name(option: str) -> str:
    """Normalise an option's name: `sslMode`, `ssl-mode` and `ssl_mode` all become `sslmode`."""
    return re.sub(r"[_-]", "", option.lower())


def as_flag(value: str) -> bool | None:
    return True if value.lower() in _TRUE else False if value.lower() in _FALSE else None


def split_url(text: str, known_options: Container[str]) -> Url:
    """Split the URL. Raise ValueError if it is malformed, or if its password's end is unclear."""

    def escape(option: re.Match[str]) -> str:
        is_known = plain_name(option[2]) in known_options
        return option[0].replace("@", "%40") if is_known else option[0]

    scheme, slashes, rest = text.strip().partition("://")
    rest, login = _OPTION.sub(escape, rest), ""
    if not rest.startswith("/"):  # a socket's path may hold an @
        login, _, rest = rest.rpartition("@")
    if "%00" in text:  # libpq would drop all that follows it
        raise ValueError
    user, _, password = login.partition(":")
    if not slashes or re.search(r"[/?]", user) or _MAY_BE_THE_REST.search(password):
        raise ValueError
    rest, _, query = rest.partition("?")
    rest = rest.partition("#")[0]
    hosts, slash, path = rest.partition("/")
    return Url(
        scheme.lower(),
        unquote(user),
        unquote(password),
        [_split_host(host) for host in hosts.split(",")],
        unquote(slash + path),
        parse_qsl(query),
    )


def _split_host(text: str) -> tuple[str, int | None]:
    match = _HOST.fullmatch(text)
    if not match or int(match["port"] or 0) >= 2**16:
        raise ValueError
    host = unquote(match["ip"] or match["name"])
    if not host.startswith("/"):
        host.encode("idna")  # This raises for an empty or overlong label, as the resolver would.
    return host, int(match["port"]) if match["port"] else None
