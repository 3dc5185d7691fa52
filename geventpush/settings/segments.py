"""The settings' [segments.NAME]: a named query, and the parameters that it takes."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date
from typing import Annotated

from msgspec import Meta, Struct

from geventpush.documents import suggest
from geventpush.errors import InputError
from geventpush.units import Choice

MAX_CHOICES = 1000
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

Value = str | int | float | bool


class ParamType(Choice):
    TEXT = "text"
    INTEGER = "integer"
    NUMBER = "number"
    BOOLEAN = "boolean"
    DATE = "date"


def _number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return int(text) if re.fullmatch(r"[+-]?\d+", text) else number


_READERS: dict[ParamType, tuple[Callable[[str], Value], str]] = {
    ParamType.TEXT: (str, "text"),
    ParamType.INTEGER: (int, "a whole number, like 100"),
    ParamType.NUMBER: (_number, "a number, like 12.5"),
    ParamType.BOOLEAN: (lambda text: _BOOLEANS[text.lower()], "true or false"),
    ParamType.DATE: (lambda text: date.fromisoformat(text).isoformat(), "a date, like 2027-01-08"),
}
"""For each type, the function that reads a value from its text, and the words for an error."""


class ParamSettings(Struct, frozen=True):
    """One parameter of a segment. Without a `type`, a value reaches the SQL as it is given."""

    type: ParamType | None = None
    label: str | None = None
    choices: Annotated[list[Value], Meta(max_length=MAX_CHOICES)] = []
    default: Value | None = None

    def __post_init__(self) -> None:
        for choice in self.choices:
            self._typed(choice, "each of `choices`")
        if self.default is not None:
            self.read(self.default, "`default`")

    def read(self, given: Value | None, subject: str) -> Value:
        """Return the value in this type. Raise a ValueError about `subject` if it is not one."""
        if given is None or (self.type and not str(given).strip()):
            if self.default is None:
                raise ValueError(f"{subject} needs a value.")
            given = self.default
        value = self._typed(given, subject)
        choices = [self._typed(choice, subject) for choice in self.choices]
        alike = [each for each in choices if str(each).lower() == str(value).lower()]
        if not choices or value in choices:
            return value
        if not alike:
            hint = suggest(str(value), map(str, choices))
            raise ValueError(f"{subject} cannot be {value!r:.100}. {hint}")
        return alike[0]

    def _typed(self, given: Value, subject: str) -> Value:
        if self.type is None:
            return given
        read, words = _READERS[self.type]
        with suppress(ValueError, KeyError):
            return read(str(given).strip())
        raise ValueError(f"{subject} must be {words}, and not {given!r:.100}.")


class SegmentSettings(Struct, frozen=True):
    sql: str
    database: str | None = None
    label: str | None = None
    params: dict[str, ParamSettings] = {}

    def read_params(self, given: Mapping[str, Value | None], at: str) -> dict[str, Value | None]:
        """Return the values in their types, with the defaults. Errors name a key below `at`."""
        values = dict(given)
        for name, param in self.params.items():
            try:
                values[name] = param.read(given.get(name), f"`{at}.{name}`")
            except ValueError as error:
                raise InputError(str(error), f"{at}.{name}") from None
        return values
