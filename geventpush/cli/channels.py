"""The `channels` commands, which manage Apple's broadcast channels. They need no Redis."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import click

from geventpush.cli.common import (
    config_option,
    config_path,
    interruptible,
    json_option,
    notice,
    print_json,
    say,
)
from geventpush.errors import InputError
from geventpush.model.push_types import check_channel
from geventpush.providers import open_provider, provider_types
from geventpush.providers.channels import broadcaster
from geventpush.settings import Settings

if TYPE_CHECKING:
    from geventpush.providers.apns.channels import Channels

_app_option = click.option("--app", help="Needed if the settings have several apps.")


@click.group()
@config_option
def channels() -> None:
    """Manage the channels on which Apple broadcasts Live Activities."""


@channels.command()
@click.option("--store", is_flag=True, help="Keep the latest push for phones that are offline.")
@json_option
@_app_option
@config_option
def create(store: bool, as_json: bool, app: str | None) -> None:
    """Create a channel, and print its id."""
    with _open_channels(app) as found:
        channel = found.create(stores_latest=store)
    print_json({"channel": channel}) if as_json else say(channel)


@channels.command("list")
@json_option
@_app_option
@config_option
def list_all(as_json: bool, app: str | None) -> None:
    """Print the id of each channel."""
    with _open_channels(app) as found:
        listed = found.all()
    if as_json:
        print_json({"channels": listed})
    elif listed:
        say("\n".join(listed))
    else:
        notice("The app has no channels in this `environment`.")


@channels.command()
@click.argument("ids", metavar="CHANNEL...", nargs=-1, required=True)
@_app_option
@config_option
def delete(ids: tuple[str, ...], app: str | None) -> None:
    """Delete channels for good."""
    try:
        for channel in ids:
            check_channel(channel, "CHANNEL")
    except ValueError as error:
        raise InputError(f"{error}.") from None
    with _open_channels(app) as found:
        for channel in dict.fromkeys(ids):
            found.delete(channel)
            say(f"Deleted {channel}.")


@contextmanager
def _open_channels(app: str | None) -> "Iterator[Channels]":
    from geventpush.providers.apns.channels import Channels  # noqa: PLC0415 (slow to load)
    from geventpush.providers.apns.provider import Apns  # noqa: PLC0415

    settings = Settings(config_path())
    app = settings.choose_app(app)
    kind = broadcaster(provider_types(settings, app))
    # This signs a token of its own, since the daemons' shared one is in Redis.
    apns = open_provider(kind, settings, app, lambda _name, _stale, fresh: fresh)
    assert isinstance(apns, Apns)
    with interruptible(), closing(apns):
        yield Channels(apns)
