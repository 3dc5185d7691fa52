"""Opens the database that a [databases.NAME] section describes."""

from geventpush.errors import InputError
from geventpush.settings import Settings
from geventpush.sql.database import Database
from geventpush.sql.servers import ServerDatabase
from geventpush.sql.sqlite import Sqlite

_DIALECTS = {
    **dict.fromkeys(["mysql", "mariadb", "mysql2", "trilogy", "mysqlgis", "pdo-mysql"], "mysql"),
    **dict.fromkeys(["postgresql", "postgres", "pgsql", "psql", "postgis"], "postgresql"),
    **dict.fromkeys(["sqlite", "sqlite3"], "sqlite"),
}


def open_database(settings: Settings, name: str) -> Database:
    """Return the database of that name. It connects on first use."""
    section = settings.database(name)
    if (dialect := dialect_of(settings, name)) == "sqlite":
        path = section.url.strip().partition(":///")[2].partition("?")[0]
        return Sqlite(name, section.query_timeout, settings.resolve(path))
    ca_file = settings.resolve(section.ca_file) if section.ca_file else None
    return ServerDatabase(name, dialect, section, ca_file)


def dialect_of(settings: Settings, name: str) -> str:
    """Read the dialect from the URL alone, so that a variable in `password` need not be set."""
    scheme, _, rest = settings.section(str, "databases", name, "url").strip().partition("://")
    # A driver named in the URL is ignored, since most drivers block the loop.
    scheme = scheme.lower().removeprefix("jdbc:").partition("+")[0]
    if scheme not in _DIALECTS or (_DIALECTS[scheme] == "sqlite" and not rest.startswith("/")):
        raise InputError(
            f"{settings.path}: `databases.{name}.url` must start with mysql://, postgresql://"
            " or sqlite:///."
        )
    return _DIALECTS[scheme]
