"""Reads timestamps from an audience's cells, and writes them in ISO 8601."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

from dateutil import parser

from geventpush.model.devices import Cell
from geventpush.units import Duration

_EPOCH_NUMBER = re.compile(r"\d{9,19}(\.\d+)?")
_YEAR_FIRST = re.compile(r"\d{4}\D")
_HAS_DATE = re.compile(r"\d+\D+\d+")
_DAY_MS = 86_400_000


def read_moment(cell: Cell, now_ms: int, zone: tzinfo = UTC) -> int | None:
    """Read a cell as epoch milliseconds, or return None if it is no date.

    A time without an offset is taken to be in `zone`. 01/02/2026 is read as the later of its two
    meanings that has already come, which at worst gives a dead token one try too many.
    """
    text = str(cell).strip()
    if _EPOCH_NUMBER.fullmatch(text):
        number = float(text) * 1000
        while number > 1e14:  # The cell was in milliseconds or finer.
            number /= 1000
        return round(number)
    with suppress(ValueError, OverflowError):
        return epoch_ms(datetime.fromisoformat(text), zone)
    if not _HAS_DATE.search(text) or len(text) > 64:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            orders = [False] if _YEAR_FIRST.match(text) else [False, True]
            readings = [epoch_ms(parser.parse(text, dayfirst=order), zone) for order in orders]
    except (ValueError, ArithmeticError):
        return None
    return max((at for at in readings if at <= now_ms + _DAY_MS), default=min(readings))


def read_time(text: str, duration_from: Callable[[int], int]) -> int | None:
    """Read an ISO 8601 time that a person typed, in UTC unless it has an offset, or a duration.

    `duration_from` turns a duration's milliseconds into a time. Return None for anything else.
    """
    with suppress(ValueError):
        return duration_from(Duration.parse(text).ms)
    with suppress(ValueError, OverflowError):
        return epoch_ms(datetime.fromisoformat(text.strip().upper().removesuffix("UTC").rstrip()))
    return None


def read_exact_time(given: float | str, field: str) -> int:
    """Read an epoch number, or a time with an offset, as milliseconds. Raises ValueError."""
    text, at_ms = str(given), None
    if re.fullmatch(r"\d{9,19}(\.\d+)?", text):
        at_ms = read_moment(text, 0)
    elif re.search(r"(Z|:\d\d(\.\d+)? ?[+-]\d\d(:?\d\d)?)$", text):
        with suppress(ValueError):
            at_ms = epoch_ms(datetime.fromisoformat(text))
    if at_ms is None:
        raise ValueError(f'`{field}` must be epoch seconds, or like "2027-01-08T09:00:00Z"')
    return max(0, at_ms)


def registered_after(cell: Cell, dead_since_ms: int, now_ms: int) -> bool:
    registered = None if cell is None else read_moment(cell, now_ms)
    return registered is not None and registered > dead_since_ms


def epoch_ms(moment: datetime, zone: tzinfo = UTC) -> int:
    return round((moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp() * 1000)


def iso(at_ms: int) -> str:
    moment = datetime.fromtimestamp(at_ms / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def utc(at_ms: int) -> str:
    """A time for a person to read, such as "2027-01-08 09:00 UTC"."""
    return utc_of_iso(iso(at_ms))


def utc_of_iso(text: str) -> str:
    return text[:19].replace("T", " ").removesuffix(":00") + " UTC"
