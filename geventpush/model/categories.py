"""A category of messages, such as marketing, with the cap and the quiet hours that bind it."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import NamedTuple, Self, TypeVar
from zoneinfo import ZoneInfo

from geventpush.documents import suggest
from geventpush.errors import InputError
from geventpush.model.quiet_hours import QuietHours
from geventpush.model.zones import zone_name
from geventpush.settings import Settings
from geventpush.settings.people import CategorySettings
from geventpush.units import Duration

MAX_CAPS = 5
MAX_CAP = 100
MAX_CAP_WINDOW_S = 366 * 86400
_CAP = re.compile(r"(\d{1,9}) *(?:/|per|in) *(\d{1,9}(?:\.\d+)?)? *([a-z]+)")

T = TypeVar("T")


class Cap(NamedTuple):
    """A user gets at most `most` messages in any `window_ms`."""

    most: int
    window_ms: int
    text: str

    @classmethod
    def parse(cls, text: str) -> Self:
        most, window_s = 0, 0.0
        if match := _CAP.fullmatch(text.strip().lower()):
            most, amount, unit = int(match[1]), float(match[2] or 1), match[3]
            amount, unit = (7 * amount, "d") if unit in ("w", "week", "weeks") else (amount, unit)
            with suppress(ValueError):
                window_s = Duration.parse(f"{amount}{unit}")
        if not window_s:
            raise ValueError(f'{text!r:.100} is not a cap; write one like "2/24h" or "5/7d"')
        if not (1 <= most <= MAX_CAP and 1 <= window_s <= MAX_CAP_WINDOW_S):
            raise ValueError(
                f'{text!r:.100} is out of range; allow 1 to {MAX_CAP} messages in "1s" to "366d"'
            )
        return cls(most, round(window_s * 1000), text.strip())


@dataclass(frozen=True, slots=True)
class Category:
    name: str
    caps: tuple[Cap, ...] = ()
    quiet_hours: QuietHours | None = None
    zone: tzinfo = UTC
    """The zone of the quiet hours, for a row that has no valid `timezone` of its own."""


class Categories(dict[str, Category]):
    """The settings' categories, by name."""

    default: str | None = None
    """The category of campaigns that name none."""

    def choose(self, name: str, field: str = "category") -> str:
        """The settings' spelling of a name in any letter case. Raises InputError if it has none."""
        for known in self:
            if known.lower() == name.strip().lower():
                return known
        hint = suggest(name, self) if self else "Add a [categories.NAME] section to the settings."
        raise InputError(f"There is no category {name[:100]!r}. {hint}", field)


def read_categories(settings: Settings) -> Categories:
    """Read and check every [categories.NAME] section."""
    categories = Categories()
    for name in settings.raw("categories"):
        given = settings.section(CategorySettings, "categories", name)
        categories[name] = _read_category(name, given, f"{settings.path}: `categories.{name}")
        if given.default and categories.default:
            raise InputError(
                f"{settings.path}: the categories `{categories.default}` and `{name}` both have"
                " `default = true`. Keep one."
            )
        categories.default = name if given.default else categories.default
    return categories


def _read_category(name: str, given: CategorySettings, at: str) -> Category:
    def read(key: str, parse: Callable[[str], T], text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise InputError(f"{at}.{key}`: {error}.") from None

    caps = given.cap.split(",") if isinstance(given.cap, str) else given.cap
    if len(caps) > MAX_CAPS:
        raise InputError(f"{at}.cap` has over {MAX_CAPS} caps. Keep the strictest.")
    hours, zone = given.quiet_hours, given.timezone
    return Category(
        name,
        tuple(read("cap", Cap.parse, cap) for cap in caps),
        None if hours is None else read("quiet_hours", QuietHours.parse, hours),
        UTC if zone is None else read("timezone", _parse_zone, zone),
    )


def _parse_zone(text: str) -> tzinfo:
    if name := zone_name(text):
        return ZoneInfo(name)
    raise ValueError(f'{text!r:.100} is no time zone; write one like "Europe/Berlin"')
