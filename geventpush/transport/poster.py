"""POSTs to a URL that an operator or a plug-in wrote, through the HTTP/1.1 client."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import requests

from geventpush import __version__
from geventpush.transport.exchange import MaySend, NoReply, Reply
from geventpush.transport.http1 import Http1Client
from geventpush.transport.tls import DEFAULT_PORTS, Endpoint


class Poster(Http1Client):
    def post(
        self,
        url: str,
        body: bytes,
        headers: Mapping[str, str],
        may_send: MaySend = lambda: True,
    ) -> Reply | NoReply | None:
        """Works as `send` does. No error quotes the URL, which may hold a secret."""
        endpoint, path, fields = _prepared(url, tuple(headers.items()))
        return self.send(
            endpoint, path, body, {**fields, "Content-Length": str(len(body))}, may_send
        )


@lru_cache(32)
def _prepared(
    url: str, headers: tuple[tuple[str, str], ...]
) -> tuple[Endpoint, str, Mapping[str, str]]:
    """The endpoint, path and headers. They are cached, since a connection waits for this."""
    try:
        # requests quotes the URL, checks the headers, and turns user:password@ into Basic auth.
        request: Any = requests.Request("POST", url, dict(headers)).prepare()
        parts = urlsplit(request.url)
        default_port, authority = DEFAULT_PORTS[parts.scheme], parts.netloc.rpartition("@")[2]
        endpoint = Endpoint(parts.hostname, parts.port or default_port, authority, parts.scheme)
        endpoint.host.encode("idna")
    except (ValueError, KeyError):
        raise ConnectionError("its URL or a header is not valid") from None
    request.headers.setdefault("User-Agent", f"geventpush/{__version__}")
    request.headers.pop("Content-Length", None)
    return endpoint, request.path_url, dict(request.headers)
