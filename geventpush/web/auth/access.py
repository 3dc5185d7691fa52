"""Finds out who calls, and refuses whom `roles.py` does not allow, or a page of another site."""

import base64
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import unquote

import falcon

from geventpush.errors import ForbiddenError
from geventpush.settings.team import Role
from geventpush.web.auth import roles
from geventpush.web.auth.callers import ANYONE, NOBODY, Caller, Directory
from geventpush.web.context import WebContext
from geventpush.web.problems import RefusalError

COOKIE = "geventpush_session"
_FROM_ANYWHERE = ("/healthz", "/livez", "/readyz")
"""These paths are served to any site's page, and under any host name."""
# These hosts are always served: IP addresses, and names that nobody can register.
_LOCAL_HOST = re.compile(r"\[[0-9a-f:.]+\]|[0-9.]+|[^.]*|.*\.(localhost|internal|cluster\.local)")


class Cookie(NamedTuple):
    name: str
    """The name of the key that opened the session."""
    secret: str


def identify(request: falcon.Request, context: WebContext) -> Caller:
    """Return who makes the request. Raise RefusalError unless it may go on to its route."""
    if request.path in _FROM_ANYWHERE:
        return NOBODY
    _refuse_other_sites(request)
    if not context.http.asks_who_calls:
        _check_host(request.env.get("HTTP_HOST", ""), context.http.allowed_hosts)
        return ANYONE
    if roles.roles_of(request.method, request.path) is roles.PUBLIC:
        return NOBODY
    directory = context.directory
    key = _given_key(request.env.get("HTTP_AUTHORIZATION", ""))
    # A wrong key is passed over, since a proxy may send an `Authorization` of its own.
    if caller := directory.with_key(key):
        return caller
    person = _named_by_proxy(request, directory)
    if caller := directory.person(person) or _signed_in(request, context):
        return caller
    if person:
        raise RefusalError(
            403, f"{person[:100]!r} has no role here. Ask to be added to `http.proxy_auth.people`."
        )
    raise RefusalError(
        401,
        "Sign in, or give a key of the settings as `Authorization: Bearer KEY` or as the password"
        " of Basic authentication.",
    )


def check_role(caller: Caller, allowed: frozenset[Role]) -> None:
    if allowed is not roles.PUBLIC and caller.role not in allowed:
        raise ForbiddenError(
            f"This needs the role {roles.in_words(allowed)}, and `{caller.name}` has the role"
            f" `{caller.role}`."
        )


def is_from_page(request: falcon.Request) -> bool:
    """Whether a page's script calls. A Basic challenge would open the browser's prompt over it."""
    env = request.env
    return (
        request.path == "/v1/session"
        or env.get("HTTP_SEC_FETCH_SITE") == "same-origin"
        # A browser sends `Sec-Fetch-Site` only over TLS or to loopback.
        or not env.keys().isdisjoint(("HTTP_REFERER", "HTTP_ORIGIN", "HTTP_X_REQUESTED_WITH"))
    )


def client_address(request: falcon.Request, directory: Directory) -> str:
    """Return the socket's peer or, if that is a trusted proxy, the address that it forwards for."""
    peer: str = request.env["REMOTE_ADDR"]
    forwarded = request.env.get("HTTP_X_FORWARDED_FOR", "").rpartition(",")[2].strip()[:100]
    return forwarded if forwarded and directory.is_proxy(peer) else peer


def read_cookie(request: falcon.Request, directory: Directory) -> Cookie | None:
    """Return the session's cookie, if there is one and its key still exists."""
    name, _, secret = request.cookies.get(COOKIE, "").rpartition(".")
    return Cookie(unquote(name), secret) if unquote(name) in directory.keys else None


def _given_key(header: str) -> bytes:
    scheme, _, value = header.partition(" ")
    if scheme.lower() == "bearer":
        return value.encode("latin-1")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return b""


def _named_by_proxy(request: falcon.Request, directory: Directory) -> str:
    """Return the name in the proxy's header, or "" unless the socket's peer is a trusted proxy."""
    proxy = directory.http.proxy_auth
    if not (proxy and directory.is_proxy(request.env["REMOTE_ADDR"])):
        return ""
    name = request.get_header(proxy.header.strip(), default="")
    return name.encode("latin-1").decode(errors="replace")


def _signed_in(request: falcon.Request, context: WebContext) -> Caller | None:
    directory = context.directory
    cookie = read_cookie(request, directory)
    if not (cookie and context.sessions(cookie.name).is_open(cookie.secret)):
        return None
    caller = directory.with_key(directory.keys[cookie.name].encode())
    return caller and replace(caller, proof="session")


def _refuse_other_sites(request: falcon.Request) -> None:
    """Refuse a request that a browser makes for another site's page.

    A key is no protection here, since a browser adds a saved Basic password by itself. But it also
    adds `Sec-Fetch-Site` or `Origin`, which no page can forge. Programs send neither.
    """
    if request.path == "/" and request.method == "GET":
        return  # Any site may link to the console.
    site, origin = request.env.get("HTTP_SEC_FETCH_SITE"), request.env.get("HTTP_ORIGIN")
    if site is not None:
        is_own = site in ("same-origin", "none")
    else:
        is_own = origin is None or origin.partition("://")[2] == request.env.get("HTTP_HOST")
    if not is_own:
        raise RefusalError(403, "A page of another site cannot call this. Call it from a server.")


def _check_host(header: str, allowed: Sequence[str]) -> None:
    """Refuse an unknown host name.

    Otherwise another site could point its own name at this address, and pass for our origin.
    """
    host = re.sub(r":\d*$", "", header.lower())
    if not _LOCAL_HOST.fullmatch(host) and host not in map(str.lower, allowed):
        raise RefusalError(
            403,
            f"Without keys, the name {host[:100]!r} is not served. Add it to `http.allowed_hosts`,"
            " or set `http.api_keys`.",
        )
