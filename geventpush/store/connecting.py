"""Turns [redis] into redis-py's connection options, for a single server, Sentinel or Cluster."""

import ssl
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from geventpush.errors import InputError, first_line
from geventpush.redaction import shown_path
from geventpush.settings.redis import RedisSettings
from geventpush.urls import Url, as_flag, plain_name, split_url

TIMEOUT_S = 5
_SURELY_OPEN_S = 0.1

_SCHEMES = {
    **dict.fromkeys(["redis", "valkey"], "redis"),
    **dict.fromkeys(["rediss", "valkeys", "redis+tls", "redis+ssl", "tls"], "rediss"),
    **dict.fromkeys(["unix", "redis+unix", "redis+socket"], "unix"),
}
# URL options are matched as `plain_name` spells them. These only tune other programs' clients.
_IGNORED = {"family", "pool", "poolsize", "maxretriesperrequest", "enablereadycheck"}
_IGNORED |= {"lazyconnect", "abortconnect", "connecttimeout", "dialtimeout", "readtimeout"}
_ASKING_FOR_TLS = {"ssl", "tls"}
_SKIPPING_VERIFICATION = {"sslcertreqs", "sslcheckhostname", "skipverify", "insecure"}
_FILES = {"sslcacerts": "ca_file", "sslcertfile": "cert_file", "sslkeyfile": "key_file"}
_FOR_REDIS_PY = {
    plain_name(name): name
    for name in (
        *redis.connection.URL_QUERY_ARGUMENT_PARSERS,
        *("username", "password", "host", "port", "path", "client_name", "lib_name", "lib_version"),
        *("encoding", "encoding_errors", "decode_responses"),
        *("ssl_ca_path", "ssl_ca_data", "ssl_password", "ssl_ciphers"),
    )
}
_KNOWN = {*_IGNORED, *_ASKING_FOR_TLS, *_SKIPPING_VERIFICATION, *_FILES, *_FOR_REDIS_PY}
_BAD_URL = (
    "`redis.url` must look like redis://host:6379/0, rediss://host:6379/0 or unix:///path."
    " A password with special characters is easier to give in `password`."
)


class RedisPool(redis.BlockingConnectionPool):
    def ensure_connection(self, connection: Any) -> None:
        """Skip redis-py's check of a socket that was used within the last 0.1 s.

        Under gevent, that check costs as much as the command itself.
        """
        now = time.monotonic()
        if not (connection.is_connected and now < getattr(connection, "trusted_until", 0)):
            super().ensure_connection(connection)
        connection.trusted_until = now + _SURELY_OPEN_S


class _VerifiedConnection(redis.SSLConnection):
    def _error_message(self, exception: BaseException) -> str:
        words: str = super()._error_message(exception)  # type: ignore[no-untyped-call]
        if isinstance(exception, ssl.SSLCertVerificationError):
            return (
                f"certificate verify failed: {exception.verify_message}. Name a private CA's file"
                " in `redis.ca_file`; no option turns the check off, not even `ssl_cert_reqs`"
            )
        return words


def no_retry() -> Retry:
    """Turn redis-py's retries off, since they replay commands blindly. `Link` retries instead."""
    return Retry(NoBackoff(), 0)


def connection_options(settings: RedisSettings) -> dict[str, Any]:
    """Return the options for redis-py's pool.

    Raises InputError now for a setting that would otherwise fail at every connection.
    """
    url = _split(settings)
    options = {
        "connection_class": redis.Connection,
        "socket_timeout": TIMEOUT_S,
        "socket_connect_timeout": TIMEOUT_S,
        "protocol": 2,
        **_parse(url, []),
    }
    given = {plain_name(name): value for name, value in url.options}
    files = {key: getattr(settings, key) or given.get(name) for name, key in _FILES.items()}
    is_asked = any(as_flag(given[name]) is not False for name in _ASKING_FOR_TLS & given.keys())
    is_asked |= given.get("sslcertreqs", "").lower().endswith("required")
    if _SCHEMES[url.scheme] == "rediss" or settings.tls or is_asked or any(files.values()):
        options |= _tls_options(**files, password=given.get("sslpassword", ""))
    if "path" in options and (settings.cluster or settings.sentinels or uses_tls(options)):
        raise InputError("Cluster, Sentinel and TLS need a host in `redis.url`, not a socket.")
    for name, value in url.options:
        options |= _read_option(url, name, value, options)
    login = _given(username=url.user, password=url.password)
    login |= _given(username=settings.username, password=settings.password)
    return options | login | {"decode_responses": False}


def url_warnings(settings: RedisSettings) -> list[str]:
    return [
        f"The option `{name}` of `redis.url` has no effect, since TLS is always verified."
        " Remove it, and name a private CA's certificate in `redis.ca_file`."
        for name, value in _split(settings).options
        if _skips_verification(plain_name(name), value)
    ]


def uses_tls(options: dict[str, Any]) -> bool:
    return options["connection_class"] is _VerifiedConnection


def _skips_verification(option: str, value: str) -> bool:
    if option in ("skipverify", "insecure"):
        return as_flag(value) is not False
    is_strict = as_flag(value) or value.lower().endswith("required")
    return option in _SKIPPING_VERIFICATION and not is_strict


def _split(settings: RedisSettings) -> Url:
    try:
        url = split_url(settings.url, _KNOWN)
        _parse(url, [])
    except (ValueError, KeyError):  # An unknown scheme raises KeyError.
        raise InputError(_BAD_URL) from None
    return url


def _parse(url: Url, options: list[tuple[str, str]]) -> dict[str, Any]:
    """Return redis-py's reading of the URL's host, port and path, with `options` as its query."""
    [(host, port)] = url.hosts
    place = f"[{host}]" if ":" in host else quote(host, safe="")
    text = f"{_SCHEMES[url.scheme]}://{place}:{port or ''}{quote(url.path)}?{urlencode(options)}"
    return dict(redis.connection.parse_url(text))  # type: ignore[no-untyped-call]


def _read_option(url: Url, name: str, value: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return one option of the URL as redis-py takes it, or {} if it is not for redis-py."""
    plain = plain_name(name)
    if plain not in _KNOWN:
        said = url.describe_unknown(name)
        raise InputError(f"The option {said} of `redis.url` is unknown. Remove it.")
    if plain not in _FOR_REDIS_PY or plain in _SKIPPING_VERIFICATION:
        return {}
    own = _FOR_REDIS_PY[plain]
    try:
        option = {own: _parse(url, [(own, value)])[own]}
        pool = RedisPool(**options | option)  # type: ignore[no-untyped-call]
        pool.connection_class(**pool.connection_kwargs).encoder.encode("text")
    except (ValueError, TypeError, LookupError, redis.RedisError):
        raise InputError(
            f"The option `{name}` of `redis.url` has a wrong value, or does not go with"
            f" {url.scheme}://. Mend it or remove it."
        ) from None
    return option


def _given(**options: str | None) -> dict[str, str]:
    return {name: value for name, value in options.items() if value}


def _tls_options(
    ca_file: str | None, cert_file: str | None, key_file: str | None, password: str
) -> dict[str, Any]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    key, path, wanted = "ca_file", ca_file, "PEM certificates"
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
        key, path = "cert_file", cert_file
        wanted = "a PEM certificate, with its unencrypted key or a `key_file`"
        if cert_file:
            context.load_cert_chain(cert_file, key_file, password=password)
    except OSError as error:
        raise InputError(
            f"Cannot use `redis.{key}`, {shown_path(Path(path or ''))}:"
            f" {first_line(error)}. It must be a readable file of {wanted}."
        ) from None
    files = _given(ssl_ca_certs=ca_file, ssl_certfile=cert_file, ssl_keyfile=key_file)
    verified = {"ssl_cert_reqs": "required", "ssl_check_hostname": True}
    return {"connection_class": _VerifiedConnection, **verified, **files}
