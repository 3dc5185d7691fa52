"""Who may call: a key where there are keys, and never a page of another site."""

import base64
import hashlib
import hmac
import re
from collections.abc import Sequence
from contextlib import suppress

import falcon

from geventpush.settings.http import HttpSettings
from geventpush.web.problems import RefusalError

WITHOUT_KEY = ("/healthz", "/readyz")
# An address, or a name that nobody can register.
_LOCAL_HOST = re.compile(r"\[[0-9a-f:.]+\]|[0-9.]+|[^.]*|.*\.(localhost|internal|cluster\.local)")


def admit(request: falcon.Request, http: HttpSettings) -> None:
    if request.path in WITHOUT_KEY:
        return
    _refuse_other_sites(request)
    if http.api_keys:
        _check_key(request.env.get("HTTP_AUTHORIZATION", ""), http.api_keys)
    else:
        _check_host(request.env.get("HTTP_HOST", ""), http.allowed_hosts)


def _refuse_other_sites(request: falcon.Request) -> None:
    """A browser adds a Basic password by itself, so a key does not settle this.

    It also adds these headers, which no page can forge. Programs send neither.
    """
    if request.path == "/" and request.method == "GET":
        return  # a link to the console
    site, origin = request.env.get("HTTP_SEC_FETCH_SITE"), request.env.get("HTTP_ORIGIN")
    if site is not None:
        is_own = site in ("same-origin", "none")
    else:
        is_own = origin is None or origin.partition("://")[2] == request.env.get("HTTP_HOST")
    if not is_own:
        raise RefusalError(403, "A page of another site cannot call this. Call it from a server.")


def _check_host(header: str, allowed: Sequence[str]) -> None:
    """Another site could point its own name at this address, and then pass for our origin."""
    host = re.sub(r":\d*$", "", header.lower())
    if not _LOCAL_HOST.fullmatch(host) and host not in map(str.lower, allowed):
        raise RefusalError(
            403,
            f"Without keys, the name {host[:100]!r} is not served. Add it to `http.allowed_hosts`,"
            " or set `http.api_keys`.",
        )


def _check_key(header: str, keys: Sequence[str]) -> None:
    scheme, _, value = header.partition(" ")
    given = b""
    if scheme.lower() == "bearer":
        given = value.strip().encode("latin-1")
    elif scheme.lower() == "basic":
        with suppress(ValueError):
            given = base64.b64decode(value).partition(b":")[2]
    # Digests, so that not even the length shows; and every key, so that its place does not.
    digest = hashlib.sha256(given).digest()
    known = (hashlib.sha256(key.strip().encode()).digest() for key in keys)
    if not sum(hmac.compare_digest(digest, each) for each in known):
        raise RefusalError(
            401,
            "Give one of `http.api_keys`, as `Authorization: Bearer KEY` or as the password of"
            " Basic authentication.",
        )
