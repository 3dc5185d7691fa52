"""Opens the database that a [databases.NAME] section describes."""

from geventpush.audience.database import Database
from geventpush.audience.sqlite import Sqlite
from geventpush.errors import InputError
from geventpush.settings import Settings

_DIALECTS = {
    "mysql": "mysql",
    "mariadb": "mysql",
    "postgres": "postgresql",
    "postgresql": "postgresql",
}


def open_database(settings: Settings, name: str) -> Database:
    """Connects on first use."""
    section = settings.database(name)
    if (dialect := dialect_of(settings, name)) == "sqlite":
        path = section.url.strip().partition(":///")[2].partition("?")[0]
        return Sqlite(name, section.query_timeout, settings.resolve(path))
    from geventpush.audience.servers import Server  # noqa: PLC0415 (SQLAlchemy is slow to import)

    return Server(name, dialect, section)


def dialect_of(settings: Settings, name: str) -> str:
    """Needs no password, unless that is in the URL."""
    scheme, _, rest = settings.section(str, "databases", name, "url").strip().partition("://")
    scheme = scheme.partition("+")[0].lower()  # we pick the driver: most others block the loop
    if scheme == "sqlite" and rest.startswith("/"):
        return scheme
    if scheme not in _DIALECTS:
        raise InputError(
            f"{settings.path}: `databases.{name}.url` must start with mysql://, postgresql://"
            " or sqlite:///."
        )
    return _DIALECTS[scheme]
