"""Recognises time zones, by their IANA names and as devices and frameworks report them."""

import re
from datetime import timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from tzlocal.windows_tz import win_tz

from geventpush.model.rails_zones import RAILS_CITIES, RAILS_NAMES

_NOT_PLACES = {"localtime", "posixrules", "Factory"}
_MAX_LENGTH = 100
_HOUR_S, _QUARTER_S = 3600, 900
_WESTMOST_S, _EASTMOST_S = -12 * _HOUR_S, 14 * _HOUR_S

_LISTED = re.compile(r"\((?:gmt|utc)[^)]*\)(.+)")
"""A zone as a drop-down list shows it: "(GMT-05:00) Lima".

Such an offset holds only in winter, so the name decides.
"""
_DESCRIBED = re.compile(r"(\w+/\S+) \(.*")
"""A zone as iOS prints it: "America/Lima (current)"."""
_CLOCK_OFFSET = re.compile(
    r"""(?:gmt|utc)? (?P<sign>[+-])
        (?: (?P<hours>\d\d?(?:\.\d+)?) | (?P<whole>\d\d?):(?P<minutes>[0-5]\d)(?::00)? )""",
    re.VERBOSE | re.ASCII,
)
_WITHOUT_COLON = re.compile(r"^((?:gmt|utc)[+-]\d\d?|[+-][01]\d)(\d\d)$")
_NUMBER = re.compile(r"([+-]?\d+)(?:\.0+)?", re.ASCII)


@cache
def iana_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - _NOT_PLACES}


def zone_name(text: object) -> str | None:
    """Return the IANA name that the text spells in any letter case, or None."""
    return iana_names().get(_normal_name(str(text)))


def device_zone(cell: object) -> tzinfo | None:
    """Return the zone that a `timezone` cell means, or None if it is unknown or ambiguous."""
    return _read_zone(str(cell)[:_MAX_LENGTH].strip().lower())


@lru_cache(4096)
def _read_zone(text: str) -> tzinfo | None:
    if decorated := _LISTED.fullmatch(text) or _DESCRIBED.fullmatch(text):
        text = decorated[1]
    if name := zone_name(text) or zone_name(_other_names().get(_normal_name(text))):
        return ZoneInfo(name)
    seconds = _offset_s("".join(text.split()).replace("\N{MINUS SIGN}", "-"))
    if seconds is None or seconds % _QUARTER_S or not _WESTMOST_S <= seconds <= _EASTMOST_S:
        return None
    return timezone(timedelta(seconds=seconds))


def _offset_s(text: str) -> float | None:
    """Read an offset as seconds. East of UTC is positive, as in Java and ISO 8601."""
    if clock := _CLOCK_OFFSET.fullmatch(_WITHOUT_COLON.sub(r"\1:\2", text)):
        hours = float(clock["hours"] or clock["whole"]) + int(clock["minutes"] or 0) / 60
        return round(hours * _HOUR_S) * (-1 if clock["sign"] == "-" else 1)
    if not (number := _NUMBER.fullmatch(text)):
        return None
    seconds = int(number[1])
    if abs(seconds) >= 1000 * _HOUR_S:  # Android gives milliseconds
        return seconds / 1000
    # A smaller number may be a row's id, or minutes, whose sign JavaScript reverses.
    return seconds if seconds == 0 or abs(seconds) >= _HOUR_S else None


@cache
def _other_names() -> dict[str, str]:
    """Return the IANA name for each zone name of Windows and of Rails."""
    cities = {
        city: f"{region}/{city}" for region, names in RAILS_CITIES.items() for city in names.split()
    }
    names = {"Z": "UTC", **win_tz, **cities, **RAILS_NAMES}
    return {_normal_name(name): zone for name, zone in names.items()}


def _normal_name(text: str) -> str:
    return text.strip().lower().replace(" ", "_")
