"""Pushes that are not plain notifications: their types, Live Activities, and broadcast channels."""

import re
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, Struct

from geventpush.documents import Table
from geventpush.model.timestamps import read_exact_time
from geventpush.units import Choice, Duration

MAX_CHANNEL_LENGTH = 256
_CHANNEL = re.compile(r"[A-Za-z0-9+/_-]+={0,2}")


class PushType(Choice):
    ALERT = "alert"
    BACKGROUND = "background"
    VOIP = "voip"
    PUSH_TO_TALK = "pushtotalk"
    LOCATION = "location"
    COMPLICATION = "complication"
    FILE_PROVIDER = "fileprovider"
    LIVE_ACTIVITY = "liveactivity"
    WIDGETS = "widgets"
    CONTROLS = "controls"
    MDM = "mdm"


CALLS = (PushType.VOIP, PushType.PUSH_TO_TALK)


class ActivityEvent(Choice):
    START = "start"
    UPDATE = "update"
    END = "end"


_ONLY_WITH = {
    **dict.fromkeys(
        ["attributes_type", "attributes", "input_push_token", "input_push_channel"],
        ActivityEvent.START,
    ),
    "dismiss_at": ActivityEvent.END,
}


class LiveActivity(Struct, frozen=True, omit_defaults=True):
    """Starts, updates or ends a Live Activity. The message's text, if it has any, is its alert."""

    event: ActivityEvent
    content_state: Table
    attributes_type: Annotated[str, Meta(min_length=1)] | None = None
    attributes: Table | None = None
    stale_at: int | float | str | None = None
    dismiss_at: int | float | str | None = None
    relevance: int | float | None = None
    timestamp: int | float | str | None = None
    input_push_token: bool = False
    input_push_channel: str | None = None

    def __post_init__(self) -> None:
        for key, event in _ONLY_WITH.items():
            given = getattr(self, key)
            if given is not None and given is not False and self.event is not event:
                raise ValueError(f'`{key}` goes with `event = "{event}"`; remove it')
        if self.event is ActivityEvent.START and self.attributes_type is None:
            raise ValueError("a start needs `attributes_type`, the name of the app's struct")
        if self.input_push_channel is not None:
            check_channel(self.input_push_channel, "input_push_channel")
            if self.input_push_token:
                raise ValueError("give either `input_push_token` or `input_push_channel`, not both")
        self.times(0)

    def times(self, now_s: int) -> tuple[int, int | None, int | None]:
        """Return `timestamp`, which is now by default, `stale_at` and `dismiss_at`, in seconds."""
        if self.timestamp is not None:
            now_s = read_exact_time(self.timestamp, "timestamp") // 1000
        return (
            now_s,
            _time_from(now_s, self.stale_at, "stale_at"),
            _time_from(now_s, self.dismiss_at, "dismiss_at"),
        )


def check_channel(channel: str, key: str = "channel") -> None:
    """Raise ValueError unless it looks like the id of a broadcast channel."""
    if len(channel) > MAX_CHANNEL_LENGTH or not _CHANNEL.fullmatch(channel):
        raise ValueError(f"`{key}` must be an id as `geventpush channels list` prints it")


def _time_from(start_s: int, given: float | str | None, key: str) -> int | None:
    if given is None:
        return None
    with suppress(ValueError):
        return start_s + round(Duration.parse(0 if str(given).lower() == "now" else given))
    try:
        return read_exact_time(given, key) // 1000
    except ValueError as error:
        raise ValueError(f'{error}, or a duration like "10m"') from None
