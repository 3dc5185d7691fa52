"""The options of a connection, and the pool for them, which are alike for every topology."""

import ssl
import time
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from geventpush.errors import InputError, first_line
from geventpush.redis_settings import RedisSettings

TIMEOUT_S = 5
_SURELY_OPEN_S = 0.1


class Pool(redis.BlockingConnectionPool):
    def ensure_connection(self, connection: Any) -> None:
        """Under gevent, redis-py's look at an idle socket costs as much as the command itself."""
        now = time.monotonic()
        if not (connection.is_connected and now < getattr(connection, "trusted_until", 0)):
            super().ensure_connection(connection)
        connection.trusted_until = now + _SURELY_OPEN_S


def no_retry() -> Retry:
    """redis-py's own would replay commands blindly."""
    return Retry(NoBackoff(), 0)


def connection_options(settings: RedisSettings) -> dict[str, Any]:
    """Raises InputError now for what would otherwise fail at every connection."""
    url = settings.url.strip()
    try:
        parts = urlsplit(url)
        if "@" in parts.fragment + parts.query + (parts.path if parts.netloc else ""):
            raise ValueError
        options = {
            "connection_class": redis.Connection,
            "socket_timeout": TIMEOUT_S,
            "socket_connect_timeout": TIMEOUT_S,
            "protocol": 2,
            **redis.connection.parse_url(url),  # type: ignore[no-untyped-call]
            **_given(username=settings.username, password=settings.password),
            "decode_responses": False,
        }
        if parts.scheme == "rediss" or settings.tls or settings.ca_file or settings.cert_file:
            options |= _tls_options(settings)
        if "path" in options and (settings.cluster or settings.sentinels or uses_tls(options)):
            raise InputError("Cluster, Sentinel and TLS need a host in `redis.url`, not a socket.")
        pool = Pool(**options)  # type: ignore[no-untyped-call]
        pool.connection_class(**pool.connection_kwargs)  # refuses an unknown option
    except (ValueError, TypeError, redis.RedisError):
        raise InputError(
            "`redis.url` must look like redis://host:6379/0, rediss://host:6379/0 or"
            " unix:///path. A password with special characters is easier to give in `password`."
        ) from None
    return options


def uses_tls(options: dict[str, Any]) -> bool:
    return options["connection_class"] is redis.SSLConnection


def _given(**options: str | None) -> dict[str, str]:
    return {name: value for name, value in options.items() if value}


def _tls_options(settings: RedisSettings) -> dict[str, Any]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    key, wanted = "ca_file", "PEM certificates"
    try:
        if settings.ca_file:
            context.load_verify_locations(settings.ca_file)
        key, wanted = "cert_file", "a PEM certificate, with its unencrypted key or a `key_file`"
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise InputError(
            f"Cannot use `redis.{key}`, {getattr(settings, key)}: {first_line(error)}."
            f" It must be a readable file of {wanted}."
        ) from None
    files = _given(
        ssl_ca_certs=settings.ca_file,
        ssl_certfile=settings.cert_file,
        ssl_keyfile=settings.key_file,
    )
    verified = {"ssl_cert_reqs": "required", "ssl_check_hostname": True}
    return {"connection_class": redis.SSLConnection, **verified, **files}
