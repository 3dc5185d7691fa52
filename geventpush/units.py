"""Parses quantities as people type them: "30s", "600000/min", "2GB", "10%"."""

import math
import re
from decimal import Decimal
from enum import StrEnum
from typing import Self

import msgspec

_SECONDS = {
    **dict.fromkeys(["ms"], 0.001),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}
_BYTES = {"b": 1, "kb": 2**10, "mb": 2**20, "gb": 2**30, "tb": 2**40}
_AMOUNT = re.compile(r"(\d{1,12}(?:\.\d+)?) *(/?) *([a-z]+)")
_PERCENTAGE = re.compile(r"(\d{1,12}(?:\.\d{0,6})?|\.\d{1,6})\s*%")
_LONGEST_S = 3650 * 86400
_SLOWEST = 0.001 / 86400
_LARGEST = 1024 * _BYTES["tb"]


def _split(value: object) -> tuple[float, str, str]:
    match = _AMOUNT.fullmatch(str(value).strip().lower())
    return (float(match[1]), match[2], match[3]) if match else (0, "", "")


class Quantity(float):
    @classmethod
    def parse(cls, value: object) -> Self:
        raise NotImplementedError

    def as_default(self) -> Self:
        """Wrap this as a struct's default.

        msgspec could not put it in the OpenAPI document as is.
        """
        return msgspec.field(default_factory=lambda: self)


class Duration(Quantity):
    """A length of time, in seconds."""

    @classmethod
    def parse(cls, value: object) -> Self:
        if value in (0, "0"):
            return cls(0)
        amount, slash, unit = _split(value)
        if slash or unit not in _SECONDS:
            raise ValueError(
                f'{value!r:.100} is not a duration; write one like "30s", "10m" or "7d"'
            )
        if amount * _SECONDS[unit] > _LONGEST_S:
            raise ValueError(f'{value!r:.100} is too long; the limit is "3650d"')
        return cls(amount * _SECONDS[unit])

    @property
    def ms(self) -> int:
        return round(self * 1000)


def duration_text(ms: int) -> str:
    """The duration as `Duration.parse` reads it, in the largest unit that gives a whole number."""
    sizes = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
    return next(f"{ms // size}{unit}" for unit, size in sizes.items() if ms % size == 0)


class DurationOrNever(Duration):
    """Seconds; infinite for "never"."""

    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(math.inf) if str(value).strip().lower() == "never" else super().parse(value)


class Rate(Quantity):
    """A rate, in devices a second. It is infinite when unlimited."""

    @classmethod
    def parse(cls, value: object) -> Self:
        if str(value).strip().lower() == "unlimited":
            return cls(math.inf)
        amount, slash, unit = _split(value)
        if not (amount and slash and unit in _SECONDS):
            raise ValueError(
                f'{value!r:.100} is not a rate; write one like "500/s", "600000/min" or "unlimited"'
            )
        if amount / _SECONDS[unit] < _SLOWEST:
            raise ValueError(f'{value!r:.100} is too slow; the limit is "0.001/d"')
        return cls(amount / _SECONDS[unit])

    @property
    def text(self) -> str:
        """The rate as `parse` would read it, in a unit that gives a whole number if one does."""
        if self.limit is None:
            return "unlimited"
        for unit in ("s", "min", "h", "d"):
            if (count := round(self * _SECONDS[unit])) / _SECONDS[unit] == self:
                return f"{count}/{unit}"
        return f"{Decimal(repr(self.limit)):f}/s"

    @property
    def limit(self) -> float | None:
        return None if math.isinf(self) else float(self)


class Size(Quantity):
    """A size, in bytes."""

    @classmethod
    def parse(cls, value: object) -> Self:
        amount, slash, unit = _split(value)
        if slash or not amount or unit not in _BYTES:
            raise ValueError(f'{value!r:.100} is not a size; write one like "500MB" or "2GB"')
        if amount * _BYTES[unit] > _LARGEST:
            raise ValueError(f'{value!r:.100} is too large; the limit is "1024TB"')
        return cls(amount * _BYTES[unit])


class Share(Quantity):
    """A part of a whole, from 0 to 1. It is written as a percentage."""

    @classmethod
    def parse(cls, value: object) -> Self:
        if not (match := _PERCENTAGE.fullmatch(str(value).strip())):
            raise ValueError(
                f'{value!r:.100} is not a percentage; write one like "10%" or "0.5%", in quotes'
            )
        if (percent := Decimal(match[1])) > 100:
            raise ValueError(f'{value!r:.100} is too large; the limit is "100%"')
        return cls(percent / 100)

    @property
    def text(self) -> str:
        return f"{self * 100:.6f}".rstrip("0").rstrip(".") + "%"


UNLIMITED = Rate(math.inf)


class Choice(StrEnum):
    """An enum whose words may be typed in any letter case."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return next((word for word in cls if word == str(value).strip().lower()), None)
