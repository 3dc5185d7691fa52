"""Broadcast channels, each of which is queued and counted as one device."""

from collections.abc import Iterable

from geventpush.errors import InputError
from geventpush.providers.base import Provider


def broadcaster(kinds: Iterable[type[Provider]]) -> type[Provider]:
    """The provider that has channels. Raises InputError if none of these has."""
    for kind in kinds:
        if kind.has_channels:
            return kind
    raise InputError("A `channel` needs APNs. Give the app an [apps.NAME.apns] section.", "channel")


def channel_token(channel: str) -> str:
    """The token of the device that stands for a channel.

    It is a broadcast only in a message that names the channel, so no stored token can cause one.
    """
    return channel.encode().hex()
