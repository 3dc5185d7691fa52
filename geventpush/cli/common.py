"""Options and output that the commands share."""

import json
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import gevent

from geventpush.operations.workspace import Workspace
from geventpush.settings import Settings
from geventpush.store.opening import open_redis

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _remember_config(context: click.Context, _option: object, path: Path | None) -> None:
    if path:
        context.meta["config"] = path


config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    callback=_remember_config,
    expose_value=False,
    help="The settings. Default: $GEVENTPUSH_CONFIG, else ./geventpush.toml.",
)
app_option = click.option("--app", help="Look only in this app.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
wait_option = click.option("--wait", is_flag=True, help="Show progress until it ends or pauses.")


def config_path() -> Path | None:
    """Return the value of `--config`, which may stand before the command or after it."""
    path: Path | None = click.get_current_context().meta.get("config")
    return path


@contextmanager
def interruptible() -> Iterator[None]:
    """Turn Ctrl-C, SIGTERM and SIGHUP into `click.Abort`, so that the command cleans up."""
    command = gevent.getcurrent()
    handlers = [
        gevent.signal_handler(number, gevent.kill, command, click.Abort)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN
    ]
    try:
        yield
    finally:
        for handler in handlers:
            handler.cancel()


@contextmanager
def open_workspace() -> Iterator[Workspace]:
    settings = Settings(config_path())
    with interruptible(), open_redis(settings) as (link, _):
        yield Workspace(settings, link)


def printable(text: str) -> str:
    """Replace control characters, so that text from a file or provider cannot steer a terminal."""
    return _CONTROL_CHARACTERS.sub("?", text.encode(errors="replace").decode())


def say(text: str = "") -> None:
    """Print a command's result, on standard output."""
    click.echo(printable(text))


def notice(text: str, colour: str | None = None) -> None:
    """Print a remark, on standard error."""
    click.secho(printable(text), fg=colour, err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value))
