"""The commands `backup` and `restore`."""

from pathlib import Path

import click

from geventpush.cli.common import config_option, config_path, interruptible, say
from geventpush.cli.pausing import list_runs
from geventpush.operations import backup as operations
from geventpush.settings import Settings
from geventpush.store.snapshots import kept_data

_file_argument = click.argument("file", type=click.Path(path_type=Path))


@click.command()
@_file_argument
@config_option
def backup(file: Path) -> None:
    """Write all that the private Redis holds to FILE. Sending goes on meanwhile."""
    with interruptible():
        operations.back_up(Settings(config_path()), file)
    say(f"Wrote {file}, {file.stat().st_size:,} bytes. It holds device tokens, so keep it private.")


@click.command()
@_file_argument
@config_option
def restore(file: Path) -> None:
    """Replace all that the private Redis holds with the backup in FILE, and pause everything."""
    settings = Settings(config_path())
    with interruptible():
        unfinished = operations.restore(settings, file)
    say(f"Restored {file}. Until `geventpush resume --all`, not even an urgent push goes out.")
    if (kept := kept_data(settings.data_dir)).exists():
        say(f"What it replaced is in {kept}.")
    if unfinished:
        say("\nThese had not ended when the backup was made:")
        list_runs(unfinished)
    say(
        "\nThe backup knows nothing of what happened after it was made. So before you resume:\n"
        "  1. Cancel each campaign and delayed push that has since been sent or cancelled.\n"
        "  2. Repeat the edits, pauses, opt-outs and erasures that have been made since."
    )


COMMANDS = (backup, restore)
