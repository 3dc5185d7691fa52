"""When a campaign goes out: at an instant or by cron, in one zone or in each device's own."""

import re
import warnings
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from dateutil import parser
from msgspec import Struct
from msgspec.structs import replace

from geventpush.documents import Table, suggest
from geventpush.model.timestamps import epoch_ms
from geventpush.model.zones import device_zone, iana_names, zone_name
from geventpush.units import Duration, duration_text

_HOUR_MS = 3_600_000
_EAST_MS, _WEST_MS = 14 * _HOUR_MS, 12 * _HOUR_MS
"""How far the outermost time zones lie from UTC."""
_MAX_GRACE_S = 7 * 86400
_CRON_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LIKE_THIS = 'Write it like "2027-01-08 09:00"'
DEFAULT_GRACE = Duration(7200)


class Timing(Struct, frozen=True, omit_defaults=True):
    """A schedule as it is stored. With `cron` it belongs to a campaign, and without to one run."""

    grace_ms: int
    zone: str = "UTC"
    local: bool = False
    cron: str | None = None
    moment: int = 0
    """The chosen time, in epoch milliseconds.

    With `local`, a wall-clock time written as if in UTC.
    """
    repeats_from_ms: int = 0
    """When a local-time run was retried, or 0.

    A wave that is still within its grace goes then. The others go at their local time on a later
    day.
    """

    def instant_in(self, zone: str | tzinfo) -> int:
        """Return when the run is due in that zone, in epoch milliseconds.

        A time that a clock change skips comes an hour later. A time that it repeats counts once.
        """
        if not self.local:
            return self.moment
        wall = datetime.fromtimestamp(self.moment / 1000, UTC)
        wall = wall.replace(tzinfo=ZoneInfo(zone) if isinstance(zone, str) else zone)
        while self.repeats_from_ms and epoch_ms(wall) + self.grace_ms < self.repeats_from_ms:
            wall += timedelta(days=1)
        return max(epoch_ms(wall), self.repeats_from_ms)

    @property
    def at_ms(self) -> int:
        return self.instant_in(self.zone)

    @property
    def first_ms(self) -> int:
        """The earliest time at which the run is due in any zone."""
        return self.repeats_from_ms or (self.moment - _EAST_MS if self.local else self.moment)

    @property
    def last_ms(self) -> int:
        """The latest time at which the run is due in any zone."""
        if self.repeats_from_ms:
            return self.repeats_from_ms + _EAST_MS + _WEST_MS
        return self.moment + _WEST_MS if self.local else self.moment

    @property
    def wall_clock(self) -> datetime:
        """The chosen time as a clock shows it, with no zone."""
        at = datetime.fromtimestamp(self.moment / 1000, UTC if self.local else ZoneInfo(self.zone))
        return at.replace(tzinfo=None)

    @property
    def label(self) -> str:
        """The occurrence's time, as the id of a cron campaign's run spells it."""
        at = datetime.fromtimestamp(self.at_ms / 1000, UTC)
        # A time that the zone skips shares its instant with a real one, so it is marked `-gap`.
        shown = epoch_ms(at.astimezone(ZoneInfo(self.zone)).replace(tzinfo=UTC))
        return f"{at:%Y%m%dT%H%MZ}{'-gap' if self.local and shown != self.moment else ''}"

    def written(self) -> Table:
        """Return the `[schedule]` that gives this timing."""
        keys = {
            "at": None if self.cron else f"{self.wall_clock:%Y-%m-%dT%H:%M:%S}".removesuffix(":00"),
            "cron": self.cron,
            "timezone": self.zone,
            "local": self.local,
            "grace": self.grace_ms != DEFAULT_GRACE.ms and duration_text(self.grace_ms),
        }
        return {key: value for key, value in keys.items() if value}

    @property
    def words(self) -> str:
        """The time for a person to read, such as "2027-01-08 09:00 Asia/Shanghai"."""
        when = f"`{self.cron}`" if self.cron else self.written()["at"].replace("T", " ")
        return f"{when} {'local time' if self.local else self.zone}"

    def occurrence(self, moment: int) -> "Timing":
        return replace(self, cron=None, moment=moment)

    def after(self, moment: int) -> Iterator["Timing"]:
        """Yield the cron's occurrences after that moment."""
        for match in self._matches(moment):
            if epoch_ms(match) > moment:  # in a repeated hour, cronsim may offer the first pass
                moment = epoch_ms(match)
                yield self.occurrence(moment)

    def _matches(self, moment: int, *, reverse: bool = False) -> CronSim:
        start = datetime.fromtimestamp(moment / 1000, UTC if self.local else ZoneInfo(self.zone))
        return CronSim(self.cron or "", start, reverse)

    def upcoming(self, now_ms: int) -> Iterator["Timing"]:
        """Yield the occurrences that are still ahead in the schedule's own zone."""
        start = now_ms - _WEST_MS if self.local else now_ms
        return (each for each in self.after(start) if each.at_ms > now_ms)

    def first_after_move(self, last: "Timing | None", now_ms: int) -> "Timing":
        """Return the next occurrence of a changed cron, whose latest run has the timing `last`.

        A local-time run starts ahead of its time, and goes on until that has come in every zone.
        The occurrences that have begun beside it, or that would repeat its push, are left out.
        """
        last_due_ms = last.at_ms if last else 0
        upcoming = self.upcoming(max(last_due_ms, now_ms))
        if last and last.local and last.last_ms > now_ms:
            taken = last.wall_clock
            if all(field.isdigit() for field in (self.cron or "").split()[:2]):
                # The cron comes at most once a day, so that run stands for its whole date.
                taken = taken.replace(hour=23, minute=59)
            upcoming = (each for each in upcoming if each.wall_clock > taken)
        return next(each for each in upcoming if last_due_ms <= now_ms or each.first_ms > now_ms)

    def catch_up(self, due: int, now_ms: int) -> tuple["Timing", "Timing"]:
        """Return the latest occurrence that has come, and the next. Earlier ones do not run."""
        chosen = self.occurrence(due)
        # Skip ahead, since a year of occurrences a minute apart would take long to walk through.
        long_ago = now_ms - _EAST_MS - _WEST_MS
        if long_ago > due:
            due = max(due, epoch_ms(next(self._matches(long_ago, reverse=True))) - 1)
        for each in self.after(due):
            if each.at_ms > now_ms:
                # Otherwise a zone far to the east could get this run and the next at once.
                if self.local:
                    gap_ms = each.moment - chosen.moment
                    chosen = replace(chosen, grace_ms=min(self.grace_ms, gap_ms))
                return chosen, each
            chosen = each
        raise AssertionError("a cron that has come round once comes round again")


class Schedule(Struct, frozen=True):
    """When a campaign goes out: `at` a time or by `cron`, in `timezone` or in each `local` zone."""

    at: Any = None
    cron: str | None = None
    timezone: str | None = None
    grace: Duration = DEFAULT_GRACE.as_default()
    local: bool = False

    def __post_init__(self) -> None:
        if (self.at is None) == (self.cron is None):
            raise ValueError("give either `at` or `cron`; to send now, leave [schedule] out")
        if not 1 <= self.grace <= _MAX_GRACE_S:
            raise ValueError('`grace` must be from "1s" to "7d"')
        self.timing()

    @property
    def has_offset(self) -> bool:
        return self.at is not None and has_offset(self.at)

    def timing(self) -> Timing:
        zone = None if self.timezone is None else zone_name(self.timezone)
        if self.timezone is not None and zone is None:
            hint = _suggest_zone(self.timezone)
            raise ValueError(f"`timezone` is {self.timezone!r}, which is no IANA zone. {hint}")
        at = None if self.at is None else _read_at(self.at)
        if at and at.tzinfo:
            if self.local:
                raise ValueError("`local` needs a wall-clock time; take the offset off `at`")
            offsets = (timedelta(), at.astimezone(ZoneInfo(zone)).utcoffset()) if zone else None
            if offsets and at.utcoffset() not in offsets:
                raise ValueError(f"the offset of `at` is not that of {zone} then; give only one")
            return Timing(self.grace.ms, moment=epoch_ms(at))
        if zone is None:
            raise ValueError('add a `timezone`, such as "Asia/Shanghai" or "UTC"')
        if at is None:
            return Timing(self.grace.ms, zone, self.local, _read_cron(self.cron or ""))
        moment = epoch_ms(at.replace(tzinfo=UTC if self.local else ZoneInfo(zone)))
        return Timing(self.grace.ms, zone, self.local, moment=moment)


def has_offset(at: object) -> bool:
    """Whether `at` names its offset from UTC. Raises ValueError if it is no time."""
    return _read_at(at).tzinfo is not None


def _suggest_zone(text: str) -> str:
    zone = device_zone(text)
    if isinstance(zone, ZoneInfo):
        return f"Did you mean `{zone.key}`?"
    # An offset gets no nearest name, since "Etc/GMT+8" lies west of UTC.
    return suggest(text, () if zone else iana_names().values(), 'Write one like "Asia/Shanghai".')


def _read_cron(text: str) -> str:
    cron = _CRON_ALIASES.get(text.strip().lower(), " ".join(text.split()))
    if len(cron.split()) != 5 or len(cron) > 500:
        raise ValueError('`cron` must have five fields, minute to weekday, like "0 9 * * 1-5"')
    for field, span in zip(cron.split(), (60, 24, 31, 12, 7), strict=True):
        if any(int(step) > span for step in re.findall(r"/(\d+)", field)):
            raise ValueError(
                f"`cron`: the step of `{field}` is over {span}, where cron starts anew"
            )
    try:
        next(CronSim(cron, datetime(2024, 1, 1, tzinfo=UTC)))
    except CronSimError as error:
        raise ValueError(f'`cron`: {str(error).lower()}; write it like "0 9 * * 1-5"') from None
    except StopIteration:
        raise ValueError("`cron` never comes round; check its day and month") from None
    return cron


def _read_at(value: object) -> datetime:
    """Parse `at`, guessing nothing: not the order of day and month, a missing part, or "CST"."""
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    # dateutil reads "UTC+8" as POSIX does, with the sign reversed.
    spelled = re.sub(r"(?i)\s*(UTC|GMT)\s*(?=[+-]\d)", " ", text[:100])
    # Refuse what dateutil misreads: it takes "21.30h" for 21:18, and the last of two times.
    if re.search(r"(?i)\d[.,]\d+ ?h|:\d\d[^+-]*[^\d:+-]\d\d?:\d", spelled):
        raise ValueError(f"`at` is {text!r}, which is not one clear time. {_LIKE_THIS}")
    orders = [False] if re.match(r"\d{4}", spelled) else [False, True]
    defaults = [datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1)]  # noqa: DTZ001

    def only_utc(name: str | None, offset: int | None) -> int | None:
        if name and name.upper() not in ("UTC", "GMT", "Z"):
            raise LookupError(name)
        return offset

    read = partial(parser.parse, spelled, tzinfos=only_utc)
    try:
        with warnings.catch_warnings(action="ignore"):
            readings = [{read(default=d, dayfirst=order) for d in defaults} for order in orders]
    except LookupError as error:
        raise ValueError(
            f"`at` names the zone {error}, which is ambiguous; use `timezone`"
        ) from None
    except (ValueError, ArithmeticError):
        raise ValueError(f"`at` is {text!r}, which is no date and time. {_LIKE_THIS}") from None
    if len(readings[0]) > 1 or not re.search(r"\d{4}", spelled):
        raise ValueError(f"`at` is {text!r}, which lacks a full date or a time. {_LIKE_THIS}")
    if readings[0] != readings[-1]:
        raise ValueError(f"`at` is {text!r}, where day and month could swap. {_LIKE_THIS}")
    at = readings[0].pop()
    if not 1971 <= at.year <= 2200:
        raise ValueError(f"`at` is in the year {at.year}. {_LIKE_THIS}")
    return at
