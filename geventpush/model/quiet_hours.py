"""The part of each day in which a user's own clock says to send nothing."""

import re
from datetime import datetime, tzinfo
from functools import lru_cache
from itertools import count
from typing import NamedTuple, Self

_DAY_MINUTES = 1440
_MINUTE_MS = 60_000
_TIME = r"(\d\d?)(?:[:.]([0-5]\d))? *([ap]m)?"
_RANGE = re.compile(rf"{_TIME} *(?:-|\N{{EN DASH}}|\N{{EM DASH}}|~|to) *{_TIME}")


class QuietHours(NamedTuple):
    """From `start` up to `end`, both in minutes after midnight. It may span midnight."""

    start: int
    end: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _RANGE.fullmatch(text.strip().lower())
        # "10-8" and "10-8am" could start in the morning or at night.
        if not match or not all(_is_clear(*match.group(at, at + 1, at + 2)) for at in (1, 4)):
            raise ValueError(f'{text!r:.100} is no span of the day; write it like "22:00-08:00"')
        start, end = (_minutes(*match.group(at, at + 1, at + 2)) for at in (1, 4))
        if start == end:
            raise ValueError(f"{text!r:.100} ends as it starts; leave some of the day for sending")
        return cls(start, end)

    def __str__(self) -> str:
        return "-".join(f"{minutes // 60:02}:{minutes % 60:02}" for minutes in self)

    def look_ahead(self, zone: tzinfo, at_ms: int) -> tuple[bool, int]:
        """Whether it is quiet in the zone at that instant, and the instant when that changes."""
        is_quiet, minute = _look_ahead(self, zone, at_ms // _MINUTE_MS)
        return is_quiet, minute * _MINUTE_MS


def _is_clear(hour: str, minute: str | None, half: str | None) -> bool:
    if half:
        return 1 <= int(hour) <= 12
    return minute is not None and int(hour) * 60 + int(minute) <= _DAY_MINUTES


def _minutes(hour: str, minute: str | None, half: str | None) -> int:
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    return (hours * 60 + int(minute or 0)) % _DAY_MINUTES


@lru_cache(8192)
def _look_ahead(hours: QuietHours, zone: tzinfo, minute: int) -> tuple[bool, int]:
    """Like `QuietHours.look_ahead`, in minutes since the epoch."""

    def shown(at: int) -> int:
        local = datetime.fromtimestamp(at * 60, zone)
        return local.hour * 60 + local.minute

    def is_quiet(at: int) -> bool:
        return (shown(at) - hours.start) % _DAY_MINUTES < (hours.end - hours.start) % _DAY_MINUTES

    is_quiet_now = is_quiet(minute)
    boundary = hours.end if is_quiet_now else hours.start
    change = minute + (boundary - shown(minute)) % _DAY_MINUTES
    if shown(change) != boundary:  # The clocks change before then, so walk there.
        change = next(at for at in count(minute) if is_quiet(at) != is_quiet_now)
    return is_quiet_now, change
