"""Turns a database's URL, as a hosting service hands it out, into arguments for our driver."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from geventpush.documents import suggest
from geventpush.errors import InputError
from geventpush.settings import DatabaseSettings
from geventpush.sql import url_options
from geventpush.sql.server_tls import OptionError, read_tls
from geventpush.urls import Url, as_flag, plain_name, split_url

_NUMBERS = {"port": 2**16 - 1, "client_flag": 2**32 - 1, "max_allowed_packet": 2**30}
_FLAGS = ("autocommit", "local_infile", "binary_prefix")
_FOUND_ROWS = 2
"""MySQL's client flag that makes an UPDATE count the rows that it matched."""


@dataclass(frozen=True, slots=True)
class DriverArguments:
    arguments: dict[str, Any] = field(repr=False)
    """The keyword arguments for the driver's `connect`."""
    password: str = field(repr=False)
    search_path: str | None


def read_url(
    name: str, dialect: str, settings: DatabaseSettings, ca_file: Path | None
) -> DriverArguments:
    try:
        url = split_url(settings.url, url_options.known(dialect))
        options = _driver_options(dialect, url)
        tls = read_tls(dialect, url.options, ca_file)
        search_path = options.pop("search_path", [None])[-1]
        if dialect == "mysql":
            arguments = _for_pymysql(url, options) | tls.for_pymysql()
        else:
            arguments = _for_psycopg(url, options) | tls.for_psycopg()
    except OptionError as error:
        raise InputError(f"In `databases.{name}`, the option {error}") from None
    except ValueError:
        raise InputError(
            f"`databases.{name}.url` must look like {dialect}://user@host:port/name."
            " A password with special characters is easier to give apart, in `password`."
        ) from None
    if password := settings.password or arguments.get("password", ""):
        # Given text, PyMySQL would send the password in Latin-1.
        as_bytes = password.encode(errors="surrogateescape")
        arguments["password"] = as_bytes if dialect == "mysql" else password
    given = {key: value for key, value in arguments.items() if value not in ("", None)}
    return DriverArguments(given, password, search_path)


def _driver_options(dialect: str, url: Url) -> dict[str, list[str]]:
    own, options = url_options.FOR_DRIVER[dialect], dict[str, list[str]]()
    for name, value in url.options:
        plain = plain_name(name)
        if plain in own:
            options.setdefault(own[plain], []).append(value)
        elif plain in url_options.SEARCH_PATH and dialect == "postgresql":
            # Prisma's `schema` is one name, in its exact letter case.
            options["search_path"] = [f'"{value}"' if plain == "schema" else value]
        elif plain in url_options.TIME_ZONES:
            if not re.fullmatch(r"(?i)(Etc/)?(UTC|GMT)|Z|[+ ]00:00", value):
                raise OptionError(
                    f"`{name}` is not supported: times without a zone are read as UTC. Remove it,"
                    " and convert such columns in the SQL."
                )
        elif plain not in url_options.IGNORED and plain not in url_options.TLS:
            hint = suggest(name, [*own.values(), "sslmode"], "Remove it from `url`.")
            raise OptionError(f"{url.describe_unknown(name)} is unknown. {hint}")
    return options


def _hosts_and_database(url: Url) -> tuple[list[tuple[str, int | None]], str]:
    """Return the hosts and the database's name. Cloud SQL writes a socket as `@//folder/name`."""
    if url.path.startswith("//") and url.hosts == [("", None)]:
        folder, _, database = url.path[1:].rpartition("/")
        return [(folder, None)], database
    return url.hosts, url.path[1:]


def _for_pymysql(url: Url, options: dict[str, list[str]]) -> dict[str, Any]:
    [(host, port)], database = _hosts_and_database(url)
    arguments: dict[str, Any] = {"user": url.user, "password": url.password}
    arguments |= {"host": host, "port": port, "database": database}
    arguments |= {name: _typed(name, values[-1]) for name, values in options.items()}
    if arguments["host"].startswith("/"):
        arguments["unix_socket"] = arguments.pop("host")
    if charset := arguments.get("charset"):
        # Go's URLs list several character sets.
        arguments["charset"] = charset.partition(",")[0].replace("-", "")
    return arguments | {"client_flag": arguments.get("client_flag", 0) | _FOUND_ROWS}


def _for_psycopg(url: Url, options: dict[str, list[str]]) -> dict[str, Any]:
    hosts, database = _hosts_and_database(url)
    if listed := options.pop("host", None):
        usual_port = hosts[0][1]
        hosts = [_listed_host(each, usual_port) for value in listed for each in value.split(",")]
    arguments: dict[str, Any] = {"user": url.user, "password": url.password, "dbname": database}
    arguments["host"] = ",".join(host for host, _ in hosts)
    if any(port for _, port in hosts):
        arguments["port"] = ",".join(str(port or "") for _, port in hosts)
    options.pop("autocommit", None)  # We open a transaction for every read.
    if ports := options.pop("port", None):
        arguments["port"] = ",".join(ports)
    return arguments | {name: values[-1] for name, values in options.items()}


def _listed_host(text: str, usual_port: int | None) -> tuple[str, int | None]:
    """Split SQLAlchemy's `host=name:port`, or pg8000's path of a socket, into host and port."""
    match = re.fullmatch(r"([\w.-]*):(\d+)|(/.*)/\.s\.PGSQL\.(\d+)", text)
    return (match[1] or match[3] or "", int(match[2] or match[4])) if match else (text, usual_port)


def _typed(name: str, value: str) -> object:
    if name in _NUMBERS:
        if not value.isdecimal() or int(value) > _NUMBERS[name]:
            raise OptionError(f"`{name}` must be a whole number, up to {_NUMBERS[name]:,}.")
        return int(value)
    return bool(as_flag(value)) if name in _FLAGS else value
