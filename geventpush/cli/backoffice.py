"""The `backoffice schema` command, which prints the definition of the back office's table."""

import click

from geventpush.backoffice.table import DIALECTS, schema
from geventpush.cli.common import config_option, config_path, notice, say
from geventpush.settings.reader import Settings, choose_path
from geventpush.settings.sections import BackofficeSettings
from geventpush.sql.connecting import dialect_of

_ALIASES = {"mariadb": "mysql", "postgres": "postgresql"}


@click.group()
def backoffice() -> None:
    """The table in which staff set up campaigns."""


@backoffice.command("schema")
@click.option(
    "--dialect",
    type=click.Choice([*DIALECTS, *_ALIASES], case_sensitive=False),
    help="Default: that of the back office's database, else all three.",
)
@config_option
def print_schema(dialect: str | None) -> None:
    """Print its CREATE TABLE."""
    section = None
    if config_path() or choose_path(None).exists():
        settings = Settings(config_path())
        if (section := settings.backoffice) and not dialect:
            dialect = dialect_of(settings, settings.choose_database(section.database))
    table = (section or BackofficeSettings()).table
    if dialect:
        say(schema(_ALIASES.get(dialect, dialect), table))
    else:
        say("\n\n".join(f"-- {each}\n{schema(each, table)}" for each in DIALECTS))
        notice("For just one of them, add --dialect.")
