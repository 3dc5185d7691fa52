"""Reads a cell's meaning, where a template takes it as a number or a condition, or compares it.

Exports write most values as text, in many spellings. A cell is read as its author meant it, or
raises `UnfitError` with its column's name. A cell that is only printed is never read.
"""

import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from jinja2 import Undefined

NULL = Undefined()
"""An empty cell, as templates see it. It prints as nothing, is false, and takes a `default`."""
_NOTHING = (NULL, None, "")

Number = int | float | Decimal

_MAX_NUMBER_LENGTH = 100
_SPACES = "'\u2019 \u00a0\u2009\u202f"
_is_plain_number = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d\d?)?").fullmatch
_is_ambiguous = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}").fullmatch
_GROUPED = [
    # The groups of two are India's, as in 1,25,000.
    re.compile(r"([+-]?[1-9]\d{0,2}(?:,\d{3})+|[+-]?[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d+))?()"),
    re.compile(r"([+-]?[1-9]\d{0,2}(?:\.\d{3})+)(?:,(\d+))?()"),
    re.compile(rf"([+-]?[1-9]\d{{0,2}}(?:[{_SPACES}]\d{{3}})+)(?:[.,](\d+))?()"),
    re.compile(r"([+-]?\d+),(\d+)([eE][+-]?\d\d?)?"),
]
_SIGNS = r"[-+\u2212()%\s$¢£¥\u20a0-\u20c0元円]*"
_amount_in = re.compile(
    rf"{_SIGNS}(?:[A-Z]{{1,2}}\$|(?:[A-Z]{{3}}|R[sp]|kr)\.?\s)?{_SIGNS}"
    rf"(?P<digits>\d(?:[\d.,{_SPACES}]*\d)?)"
    rf"(?:[eE][+-]?\d+)?{_SIGNS}(?:(?<=\s)[^\W\d]{{1,3}}\.?)?"
).fullmatch
_is_iso_date = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:.*)?").fullmatch
_starts_as_date = re.compile(
    r"\d\d?([./-])\d\d?\1\d{4}|\d\d?/\d\d?/\d\d|\d{4}([./-])\d\d?\2\d\d?(?![\d.])"
).match
_MISSING = {
    *("NaN", "nan", "NaT", "None", "<NA>", "N/A", "n/a", "undefined"),
    *("NULL", "null", "(NULL)", "(null)", "\\N", "inf", "-inf", "Infinity", "-Infinity"),
    *("#N/A", "#NV", "#ERROR!", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"),
}

# These include MySQL's spellings of a BIT(1) and of no date, and Excel's FALSE in other languages.
_FALSE = {
    *("false", "\0", "\\0", "0x00", "b'0'", "0000-00-00", "0000-00-00 00:00:00"),
    *("falsch", "faux", "falso", "onwaar", "falsk", "falskt", "fałsz", "ложь"),
}
_NO = {"f", "n", "no", "off", "nein", "non", "否", "-"}
_YES = {"true", "t", "y", "yes", "on", "\1", "0x01", "b'1'"}
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "lteq": operator.le,
    "gt": operator.gt,
    "gteq": operator.ge,
}


class UnfitError(Exception):
    """The message cannot be rendered for this device.

    The text is stored as the device's reason, and so quotes no value.
    """


class _FalseText(str):
    """Text such as `0.00`, which prints as it is written and is false."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return False


def unfit(column: str, fault: str) -> UnfitError:
    return UnfitError(f"TemplateError: {f'`{column}`' if column else 'a constant'} {fault}")


def is_null(value: object, column: str) -> bool:
    """Whether the cell is NULL.

    Text like `#N/A` or `None` raises, since it could be a value too.
    """
    if isinstance(value, str):
        if value.strip() not in _MISSING:
            return False
    elif not isinstance(value, float) or math.isfinite(value):
        return value is None or isinstance(value, Undefined)
    raise unfit(column, "holds a mark for a missing value, such as NaN or #N/A")


def as_number(value: object, column: str) -> Number | None:
    """Read the cell as a number. Return None for NULL and for blank text."""
    if type(value) is int:
        return value
    if isinstance(value, str) and (number := _read_number(value)) is not None:
        return number
    if is_null(value, column) or (isinstance(value, str) and not value.strip()):
        return None
    if isinstance(value, int | float):
        return value
    if isinstance(value, str) and _is_ambiguous(value.strip()):
        raise unfit(column, "has a comma that could mark thousands or decimals")
    raise unfit(column, "is not a plain number")


def as_condition(value: object, column: str, *, is_flag: bool = False) -> object:
    """Return the value in a form that is true or false as its author meant.

    Words like `no` and `f` are false only for a flag, which is a value that the condition does not
    go on to print. Elsewhere they may be Norway's code, or a name.
    """
    if is_null(value, column) or not isinstance(value, str):
        return value
    word = value.strip().lower()
    if word in _FALSE or (is_flag and word in _NO) or ("0" in word and _is_zero(value)):
        return _FalseText(value)
    return value


def compare(left: object, op: str, right: object, columns: tuple[str, str]) -> bool:
    """Compare two values by meaning. `op` is Jinja's name for the operator.

    `columns` names the column of each side, with "" for a constant.
    """
    if type(left) is type(right) is int and op in _OPERATORS:
        return _OPERATORS[op](left, right)
    if op in ("eq", "ne"):
        return _equals(left, right, columns) is (op == "eq")
    if op in ("in", "notin"):
        return _contains(left, right, columns) is (op == "in")
    if is_null(left, columns[0]) or is_null(right, columns[1]):
        return False  # as in SQL, NULL is neither more nor less than anything
    if any(isinstance(side, str) and _starts_as_date(side) for side in (left, right)):
        return _OPERATORS[op](*_as_dates(str(left), str(right), columns))
    # Two cells compare as numbers if either looks like one. With a constant in quotes both must,
    # since it may be a date or a version.
    enough = any if all(columns) else all
    if isinstance(left, str) and isinstance(right, str) and not enough(map(_amount, (left, right))):
        return _OPERATORS[op](left, right)
    return _compare_numbers(left, _OPERATORS[op], right, columns)


def _as_dates(left: str, right: str, columns: tuple[str, str]) -> tuple[str, str]:
    """Return two texts that sort as their dates do. Only dates like 2026-03-01 are accepted."""
    for text, column in zip((left, right), columns, strict=True):
        if not (_is_iso_date(text) or re.fullmatch(r"(\d{4}(-\d\d)?)?", text)):
            raise unfit(column, "is not a date like 2026-03-01, so it cannot be put in order")
    return left.replace(" ", "T", 1), right.replace(" ", "T", 1)


def _equals(left: object, right: object, columns: tuple[str, str]) -> bool:
    if left is NULL or right is NULL:  # a CSV's empty cell is NULL, and must still equal ''
        return left in _NOTHING and right in _NOTHING
    if isinstance(left, str) and isinstance(right, str):
        if not columns[1] and right.lower() in ("true", "false"):
            word = left.strip().lower()
            return word in _YES if right.lower() == "true" else word in _FALSE or word in _NO
        are_amounts = all(columns) and left != right and _amount(left) and _amount(right)
        if not are_amounts or _read_number(left) is _read_number(right) is None:
            return left == right
    elif isinstance(left, str) and isinstance(right, int | float):
        return _text_equals_number(left, right, columns)
    elif isinstance(right, str) and isinstance(left, int | float):
        return _text_equals_number(right, left, (columns[1], columns[0]))
    elif not (isinstance(left, int | float) and isinstance(right, int | float)):
        return left == right
    return _compare_numbers(left, operator.eq, right, columns)


def _text_equals_number(text: str, number: float, columns: tuple[str, str]) -> bool:
    word = text.strip().lower()
    if number in (0, 1) and (word in _YES or word in _NO or word in _FALSE):
        return number == (word in _YES)
    if not columns[0] and _read_number(text) is None:
        return False
    if isinstance(number, bool) and word and _read_number(text) is None:
        raise unfit(columns[0], "is neither true nor false")
    is_a_word = not _amount(text) and _read_number(text) is None and text.strip() not in _MISSING
    return not is_a_word and _compare_numbers(text, operator.eq, number, columns)


def _contains(item: object, whole: object, columns: tuple[str, str]) -> bool:
    if isinstance(whole, list | tuple):
        return any(_equals(item, each, columns) for each in whole)
    if isinstance(item, Undefined) or isinstance(whole, Undefined):
        return False
    if not isinstance(item, str):
        raise unfit(columns[0], "is a number, which `in` finds only in a list")
    return item in str(whole)


def _compare_numbers(
    left: object, holds: Callable[[Any, Any], bool], right: object, columns: tuple[str, str]
) -> bool:
    first, second = as_number(left, columns[0]), as_number(right, columns[1])
    if first is None or second is None:
        return False
    if isinstance(first, float) or isinstance(second, float):
        return holds(float(first), float(second))
    return holds(first, second)


def _is_zero(text: str) -> bool:
    amount = _amount(text)
    return _read_number(amount["digits"] if amount else text) == 0


def _amount(text: str) -> re.Match[str] | None:
    """Match anything that people read as a number, such as `$5`, `12%` or `(1,250)`."""
    found = _amount_in(text) if len(text) <= _MAX_NUMBER_LENGTH else None
    if found and (_is_ambiguous(found["digits"]) or _read_number(found["digits"]) is not None):
        return found
    return None


def _read_number(text: str) -> Decimal | None:
    """Read text as a number, or return None unless it has exactly one reading.

    A single point always marks decimals.
    """
    if len(text) > _MAX_NUMBER_LENGTH:
        return None
    text = text.strip().replace("\u2212", "-")
    if _is_plain_number(text):
        return Decimal(text)
    if text[-1:].isdigit() and not _is_ambiguous(text):
        for pattern in _GROUPED:
            if parts := pattern.fullmatch(text):
                whole = re.sub(f"[.,{_SPACES}]", "", parts[1])
                return Decimal(f"{whole}.{parts[2] or 0}{parts[3] or ''}")
    return None
