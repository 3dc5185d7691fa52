"""The `backoffice schema` and `export schema` commands, which print the SQL for their tables."""

from collections.abc import Callable

import click

from geventpush.backoffice.table import schema as backoffice_schema
from geventpush.cli.common import config_option, config_path, notice, say
from geventpush.export.schema import schema as export_schema
from geventpush.settings.reader import Settings, choose_path
from geventpush.settings.sections import BackofficeSettings, ExportSettings
from geventpush.sql.connecting import dialect_of
from geventpush.sql.tables import DIALECTS

_ALIASES = {"mariadb": "mysql", "postgres": "postgresql"}

dialect_option = click.option(
    "--dialect",
    type=click.Choice([*DIALECTS, *_ALIASES], case_sensitive=False),
    help="Default: that of its database in the settings, else all three.",
)


@click.group()
def backoffice() -> None:
    """The table in which staff set up campaigns."""


@backoffice.command("schema")
@dialect_option
@config_option
def print_backoffice_schema(dialect: str | None) -> None:
    """Print its CREATE TABLE."""
    settings = _settings()
    section = settings.backoffice if settings else None
    table = (section or BackofficeSettings()).table
    _print(lambda each: backoffice_schema(each, table), dialect or _dialect(settings, section))


@click.group()
def export() -> None:
    """The tables to which daemons copy results, events and dead tokens."""


@export.command("schema")
@dialect_option
@config_option
def print_export_schema(dialect: str | None) -> None:
    """Print the SQL that creates them."""
    settings = _settings()
    section = settings.export if settings else None
    prefix = (section or ExportSettings()).table_prefix
    _print(lambda each: export_schema(each, prefix), dialect or _dialect(settings, section))


def _settings() -> Settings | None:
    return Settings(config_path()) if config_path() or choose_path(None).exists() else None


def _dialect(
    settings: Settings | None, section: BackofficeSettings | ExportSettings | None
) -> str | None:
    if not (settings and section):
        return None
    return dialect_of(settings, settings.choose_database(section.database))


def _print(schema: Callable[[str], str], dialect: str | None) -> None:
    if dialect:
        say(schema(_ALIASES.get(dialect, dialect)))
    else:
        say("\n\n".join(f"-- {each}\n{schema(each)}" for each in DIALECTS))
        notice("For just one of them, add --dialect.")


COMMANDS = (backoffice, export)
