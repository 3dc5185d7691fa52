"""Verified TLS connections, direct or through a proxy."""

import socket
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import certifi
import gevent

from geventpush.errors import InputError, first_line
from geventpush.transport.proxy import Proxy, choose_proxy
from geventpush.transport.traffic import Traffic

DEFAULT_PORTS = {"https": 443, "http": 80}
# TCP keep-alive holds NAT entries open, and finds a dead link between campaigns. HTTP/2 PINGs could
# do the same, but FCM punishes them.
_KEEPALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


class NoHttp2Error(ConnectionError):
    """The TLS handshake succeeded, and the server did not choose HTTP/2."""


@dataclass(frozen=True, slots=True)
class Endpoint:
    host: str
    port: int
    authority: str
    scheme: str = "https"

    @classmethod
    def parse(cls, url: str, key: str = "endpoint") -> "Endpoint":
        try:
            parts = urlsplit(url.strip())
            if parts.scheme == "https" and parts.hostname and parts.path in ("", "/"):
                parts.hostname.encode("idna")
                if not ("@" in url or parts.query) and parts.netloc.isascii():
                    return cls(parts.hostname, parts.port or 443, parts.netloc)
        except ValueError:
            pass
        raise ValueError(f'`{key}` must be a bare https address, like "https://localhost:8443"')

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.authority}"


@dataclass(frozen=True)
class Dialer:
    """How one provider reaches its servers: the CAs that it trusts, its proxy and its limits."""

    ca_file: Path | None = None
    proxy: str | None = field(default=None, repr=False)
    proxy_password: str | None = field(default=None, repr=False)
    ca_pem: str | None = field(default=None, repr=False)
    """The certificates themselves, in place of `ca_file`."""
    timeout: float = 10
    """The seconds that connecting, or a request, may take."""
    max_connections: int = 1
    traffic: Traffic = field(default_factory=Traffic)

    @cached_property
    def http2(self) -> ssl.SSLContext:
        return _client_context(self.ca_file, self.ca_pem, ["h2", "http/1.1"])

    @cached_property
    def http1(self) -> ssl.SSLContext:
        return _client_context(self.ca_file, self.ca_pem, ["http/1.1"])

    def proxy_for(self, url: str) -> Proxy | None:
        return choose_proxy(url, self.proxy, self.proxy_password)

    @contextmanager
    def deadline(self) -> Iterator[None]:
        """End the block with TimeoutError after `timeout`. No `except OSError` inside delays it."""
        with gevent.Timeout(self.timeout, False):  # type: ignore[arg-type]
            yield
            return
        raise TimeoutError(f"no answer within {self.timeout:g} s")

    def connect(self, endpoint: Endpoint, *, http2: bool) -> socket.socket:
        """Open a connection, and resolve the name afresh. The caller sets the deadline.

        Plain HTTP is tunnelled too, or a proxy's refusal could pass for the server's reply.
        """
        address, proxy = (endpoint.host, endpoint.port), self.proxy_for(endpoint.url)
        with proxy.tunnel(*address) if proxy else socket.create_connection(address) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            plain.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option, value in _KEEPALIVE.items():
                if hasattr(socket, option):
                    plain.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
            if endpoint.scheme == "http":
                return plain.dup()
            secure = (self.http2 if http2 else self.http1).wrap_socket(
                plain, server_hostname=endpoint.host.rstrip("."), do_handshake_on_connect=False
            )
        try:
            secure.do_handshake()
            if http2 and secure.selected_alpn_protocol() != "h2":
                raise NoHttp2Error("the server does not offer HTTP/2")
        except BaseException:
            secure.close()
            raise
        return secure


def _client_context(
    ca_file: Path | None, ca_pem: str | None, protocols: list[str]
) -> ssl.SSLContext:
    """A context that trusts only `ca_file` or `ca_pem` if one is given, or else the usual CAs."""
    try:
        context = ssl.create_default_context(cafile=ca_file, cadata=ca_pem)
    except OSError as error:
        if ca_pem:
            raise InputError("`ca` holds a damaged certificate. Copy it again.") from None
        raise InputError(
            f"Cannot use the ca_file {ca_file}: {first_line(error)}."
            " It must be a readable file of PEM certificates."
        ) from None
    if ca_file is None and ca_pem is None:
        context.load_verify_locations(certifi.where())  # some Pythons see no system store
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.set_alpn_protocols(protocols)
    return context


def load_identity(context: ssl.SSLContext, pem: bytes, password: bytes | None = None) -> None:
    """Give the context a client certificate, through a temporary file as `ssl` demands."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(pem)
        file.flush()
        context.load_cert_chain(file.name, password=password)
