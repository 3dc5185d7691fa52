"""The filters and tests that compiled templates call.

Each takes its value's column after the value, so that a row which fails can name the column.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from jinja2 import Environment, Undefined, filters

from geventpush.model.cooperative import give_way
from geventpush.model.template_values import (
    NULL,
    UnfitError,
    as_condition,
    as_number,
    compare,
    is_null,
    unfit,
)

MAX_TEXT_LENGTH = 8192
"""The limit on the text that a filter is given, and on all the texts that one device gets."""

Filter = Callable[..., Any]

_LONG_TEXT = 200
_NO_DEFAULT: Any = object()
_jinja = Environment()


def _on_text(apply: Filter) -> Filter:
    """Wrap a filter of text: it takes numbers such as a CSV's `42` too, and limits the length."""

    def bounded(value: object, column: str, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(value, list | tuple) or len(text := str(value)) > MAX_TEXT_LENGTH:
            raise unfit(column, "is too long for a filter")
        if len(text) > _LONG_TEXT:  # Some filters take a millisecond, and a row may call hundreds.
            give_way()
        return apply(text, *args, **kwargs)

    return bounded


_truncate_text = _on_text(partial(filters.do_truncate, _jinja))


def _truncate(value: object, column: str, /, *args: Any, **kwargs: Any) -> Any:
    """Truncate text. NULL stays NULL, so that a `default` after it still applies."""
    return value if isinstance(value, Undefined) else _truncate_text(value, column, *args, **kwargs)


def _length(value: object, _: str, /) -> int:
    return len(value if isinstance(value, list | tuple) else str(value))


def _default(value: object, column: str, /, default_value: Any = "", boolean: bool = False) -> Any:
    is_absent = not as_condition(value, column) if boolean else is_null(value, column)
    return default_value if is_absent else value


def _converted(kind: type[int | float], value: object, column: str, default: Any) -> Any:
    try:
        number = as_number(value, column)
    except UnfitError:
        if default is _NO_DEFAULT:
            raise
        return default
    return kind(number or 0) if number is not None or default is _NO_DEFAULT else default


def _int(value: object, column: str, /, default: Any = _NO_DEFAULT, base: int = 10) -> Any:
    if base != 10 and isinstance(value, str):
        value = filters.do_int(value, value, base)  # type: ignore[arg-type]
    return _converted(int, value, column, default)


def _float(value: object, column: str, /, default: Any = _NO_DEFAULT) -> Any:
    return _converted(float, value, column, default)


def _round(value: object, column: str, /, *args: Any, **kwargs: Any) -> Any:
    if (number := as_number(value, column)) is None:
        return NULL
    return filters.do_round(number if isinstance(number, int) else float(number), *args, **kwargs)


def _negative(value: object, column: str, /) -> Any:
    if (number := as_number(value, column)) is None:
        return NULL
    return -number if isinstance(number, int | float) else str(-number)


def _chain(left: object, links: tuple[tuple[str, tuple[str, str]], ...], *rest: Any) -> bool:
    """Evaluate a comparison such as `1 < points < 5`. A link is an operator and its two columns."""
    for (op, columns), right in zip(links, rest, strict=True):
        if not compare(left, op, right, columns):
            return False
        left = right
    return True


FILTERS: dict[str, Filter] = {
    "default": _default,
    "upper": _on_text(filters.do_upper),
    "lower": _on_text(filters.do_lower),
    "title": _on_text(filters.do_title),
    "capitalize": _on_text(filters.do_capitalize),
    "trim": _on_text(filters.do_trim),
    "truncate": _truncate,
    "urlencode": _on_text(filters.do_urlencode),
    "length": _length,
    "int": _int,
    "float": _float,
    "round": _round,
}
TESTS: dict[str, Filter] = {
    "defined": lambda value, column: not is_null(value, column),
    "undefined": is_null,
    "none": is_null,
}
OPERATORS: dict[str, Filter] = {
    "condition": as_condition,
    "flag": lambda value, column: as_condition(value, column, is_flag=True),
    "compare": compare,
    "chain": _chain,
    "negative": _negative,
}
"""Filters that take the place of Jinja's operators. A template cannot name them."""
