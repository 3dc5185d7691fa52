"""Chooses the HTTP proxy for an address, if there is one, and opens a tunnel through it."""

import base64
import http.client
import re
import socket
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

DIRECT = "none"
_REFUSAL = re.compile(r"Tunnel connection failed: (\d+)")


class ProxyError(OSError):
    """A proxy failed or refused. The text is fit to show, and holds no password."""


@dataclass(frozen=True, slots=True)
class Proxy:
    host: str
    port: int
    user: str = ""
    password: str = field(default="", repr=False)

    @classmethod
    def parse(cls, url: str, password: str | None = None) -> Self:
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            if parts.scheme == "http" and parts.hostname and parts.path in ("", "/"):
                parts.hostname.encode("idna")
                user, secret = unquote(parts.username or ""), unquote(parts.password or "")
                if not (parts.query or parts.fragment or " " in parts.hostname):
                    return cls(parts.hostname, parts.port or 80, user, password or secret)
        except ValueError:
            pass
        raise ValueError('must be an HTTP proxy, like "http://user@proxy.example.com:3128"')

    @property
    def address(self) -> str:
        return f"{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    def tunnel(self, host: str, port: int) -> socket.socket:
        """Open a socket to the host with CONNECT. The caller sets the deadline."""
        headers = {"Host": f"{host}:{port}"}
        if self.user:
            pair = base64.b64encode(f"{self.user}:{self.password}".encode())
            headers["Proxy-Authorization"] = f"Basic {pair.decode()}"
        connection = http.client.HTTPConnection(self.host, self.port)
        connection.set_tunnel(host, port, headers)
        try:
            connection.connect()
        except BaseException as error:
            connection.close()
            if isinstance(error, OSError | http.client.HTTPException):
                raise ProxyError(f"the proxy {self.address} {self._explain(error)}") from None
            raise
        tunnel: socket.socket = connection.sock
        return tunnel

    def _explain(self, error: BaseException) -> str:
        if not (refusal := _REFUSAL.search(str(error))):
            return f"does not answer ({getattr(error, 'strerror', None) or type(error).__name__})"
        if (status := refusal[1]) not in ("401", "407"):  # tinyproxy says 401 to a wrong password
            return f"does not let it through (HTTP {status})"
        said = "refuses the user name or the password" if self.user else "wants a password"
        return f"{said} (HTTP {status}); see `proxy` and `proxy_password`"


def choose_proxy(url: str, setting: str | None, password: str | None = None) -> Proxy | None:
    """Choose by the `proxy` setting, or else as curl does: by https_proxy, no_proxy and so on."""
    if setting is not None:
        return None if setting.strip().lower() in ("", DIRECT) else Proxy.parse(setting, password)
    from requests.utils import get_environ_proxies, select_proxy  # noqa: PLC0415 (it is slow)

    try:
        found = select_proxy(url, get_environ_proxies(url))
        return Proxy.parse(found, password) if found else None
    except ValueError as error:
        raise ProxyError(f"the proxy in the environment {error}") from None
