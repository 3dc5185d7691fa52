"""Decides who may call: checks the API key, and refuses requests made by other sites' pages."""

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
# These hosts are always served: IP addresses, and names that nobody can register.
_LOCAL_HOST = re.compile(r"\[[0-9a-f:.]+\]|[0-9.]+|[^.]*|.*\.(localhost|internal|cluster\.local)")


def admit(request: falcon.Request, http: HttpSettings) -> None:
    """Raise RefusalError unless the request may be served."""
    if request.path in WITHOUT_KEY:
        return
    _refuse_other_sites(request)
    if http.api_keys:
        _check_key(request.env.get("HTTP_AUTHORIZATION", ""), http.api_keys)
    else:
        _check_host(request.env.get("HTTP_HOST", ""), http.allowed_hosts)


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


def _check_key(header: str, keys: Sequence[str]) -> None:
    scheme, _, value = header.partition(" ")
    given = b""
    if scheme.lower() == "bearer":
        given = value.strip().encode("latin-1")
    elif scheme.lower() == "basic":
        with suppress(ValueError):
            given = base64.b64decode(value).partition(b":")[2]
    # Comparing digests hides the keys' lengths, and comparing all of them hides which matched.
    digest = hashlib.sha256(given).digest()
    known = (hashlib.sha256(key.strip().encode()).digest() for key in keys)
    if not sum(hmac.compare_digest(digest, each) for each in known):
        raise RefusalError(
            401,
            "Give one of `http.api_keys`, as `Authorization: Bearer KEY` or as the password of"
            " Basic authentication.",
        )
