"""Reads TOML and JSON into typed structs, with errors that name the file, the key and the fix."""

import difflib
import json
import math
import re
import tomllib
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from geventpush.errors import InputError
from geventpush.redaction import NOT_SHOWN, looks_secret, redact, shown_path
from geventpush.units import Quantity

MAX_FILE_BYTES = 64 * 2**20
MAX_DEPTH = 32
MAX_DOTS_IN_KEYS = 100_000
_MAX_QUOTED = 200

T = TypeVar("T")
Table = dict[str, Any]
_KeyPath = tuple[str | int, ...]
"""The keys and list positions that lead to a value. Only an error joins them."""

_type_info: Callable[[Any], inspect.Type] = cache(inspect.type_info)

_STRING_OR_COMMENT = re.compile(
    r'''"""(?:[^"\\]|\\.|"(?!""))*+"{0,5} | "(?:[^"\\\n]|\\.)*+"? | \#[^\n]*'''
    r"| '''(?:[^']|'(?!''))*+'{0,5} | '[^'\n]*+'?",
    re.VERBOSE | re.DOTALL,
)
_DOTTED = re.compile(
    r"(\[\[[ ]?)? (?<![\w-])[\w-]++ ((?:[ \t]*+\.[ \t]*+[\w-]++)++) [ \t]*+([=\]])?",
    re.VERBOSE,
)

_HINTS = {
    "[=:] *[“”„]": 'Use straight quotes (") around text.',
    r"\A\s*```": "Remove the lines with ``` around it.",
    "\r(?!\n)": "Save it with LF or CRLF line ends.",
    "(?m)(?:^|[=:] ?)\xa0|\xa0=": "Replace its no-break spaces with plain ones.",
}
"""Common mistakes in a file: a pattern that shows each, and the advice for it."""
_PLAIN_TYPES = {
    "`str`": "text in quotes",
    "`int`": "a whole number",
    "`float`": "a decimal number",
    "`bool`": "true or false",
    "`object`": "a table",
    "`array`": "a list",
    "Object missing required field": "add the missing key",
}


def read_bytes(path: Path, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise unreadable(path, what, error) from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"The {what} {path} is over the limit of {MAX_FILE_BYTES >> 20} MB.")
    return content


def unreadable(path: Path, what: str, error: OSError) -> InputError:
    return InputError(
        f"Cannot read the {what} {shown_path(path)}: {error.strerror}."
        " Check the path and its permissions."
    )


def read_document(path: Path, what: str) -> Table:
    return parse_document(read_bytes(path, what), path, is_json=path.suffix.lower() == ".json")


def parse_document(content: bytes, source: object, *, is_json: bool) -> Table:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{source} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    is_json = is_json or text.lstrip().startswith("{")
    try:
        document = _read_json(text) if is_json else _read_toml(text)
        check_values(document)
        # Encoding copies the document, so it is skipped where it cannot fail.
        if not is_json or re.search(r"\\u[dD]", text):
            # This refuses half a surrogate pair, and an endless number.
            msgspec.json.encode(document)
    except RecursionError:
        raise InputError(f"{source} nests deeper than {MAX_DEPTH} levels. Flatten it.") from None
    except ValueError as error:
        hint = next((f" {advice}" for sign, advice in _HINTS.items() if re.search(sign, text)), "")
        syntax = "JSON" if is_json else "TOML"
        raise InputError(f"{source} is not valid {syntax}: {_short(str(error))}.{hint}") from None
    if not isinstance(document, dict):
        raise InputError(f"{source} must hold one JSON object, between {{ and }}.")
    return document


def _read_toml(text: str) -> Table:
    """Parse TOML, after limiting dotted keys: tomllib needs memory by their length squared."""
    dots = 0
    for match in _DOTTED.finditer(_STRING_OR_COMMENT.sub("x", text)):
        opens_list_item, tail, ends_key = match.groups()
        if tail.count(".") > MAX_DEPTH:
            raise RecursionError
        dots += tail.count(".") if ends_key and not opens_list_item else 0
        if dots > MAX_DOTS_IN_KEYS:
            raise ValueError(f"its keys have over {MAX_DOTS_IN_KEYS:,} dots, which is the limit")
    return tomllib.loads(text)


def _short(text: str) -> str:
    """Cut the middle out of a message that quotes a long value."""
    return text if len(text) <= 3 * _MAX_QUOTED else f"{text[:_MAX_QUOTED]}...{text[-_MAX_QUOTED:]}"


def _unique(pairs: list[tuple[str, Any]]) -> Table:
    table: Table = {}
    for name, value in pairs:
        if name in table:
            raise ValueError(f"the key `{name}` stands twice in one object")
        table[name] = value
    return table


_read_json = json.JSONDecoder(object_pairs_hook=_unique).decode


def check_values(value: object, levels_left: int = MAX_DEPTH) -> None:
    """Raise RecursionError for deep nesting, and ValueError for NaN or infinity."""
    if isinstance(value, dict | list):
        if not levels_left:
            raise RecursionError
        for child in value.values() if isinstance(value, dict) else value:
            check_values(child, levels_left - 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is no number that JSON can carry")


def suggest(word: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """Return a sentence that offers the nearest known word, or else `otherwise` or all of them."""
    spellings = {each.lower(): each for each in known}
    if nearest := difflib.get_close_matches(word.lower()[:100], spellings, n=1):
        return f"Did you mean `{spellings[nearest[0]]}`?"
    return otherwise or f"The choices are: {', '.join(spellings.values())}."


def check_keys(raw: object, shape: object, source: object, at: str = "") -> None:
    """Refuse unknown keys at any depth, without looking at values."""
    _walk(raw, _type_info(shape), source, (at,), enums=False)


def _walk(raw: object, shape: inspect.Type, source: object, at: _KeyPath, *, enums: bool) -> None:
    """Refuse unknown keys at any depth, and with `enums` also unknown values of an enum."""
    if isinstance(shape, inspect.UnionType):
        for option in shape.types:
            _walk(raw, option, source, at, enums=enums)
    elif isinstance(shape, inspect.EnumType) and enums and raw is not None:
        _check_enum(raw, shape.cls, source, at)
    elif isinstance(shape, inspect.ListType) and isinstance(raw, list):
        for number, item in enumerate(raw):
            _walk(item, shape.item_type, source, (*at, number), enums=enums)
    elif isinstance(shape, inspect.DictType) and isinstance(raw, dict):
        for name, value in raw.items():
            _walk(value, shape.value_type, source, (*at, name), enums=enums)
    elif isinstance(shape, inspect.StructType) and isinstance(raw, dict):
        fields = {field.encode_name: field.type for field in shape.fields}
        for name, value in raw.items():
            if name not in fields:
                raise unknown_key(source, (*at, name), fields)
            _walk(value, fields[name], source, (*at, name), enums=enums)


def unknown_key(source: object, path: _KeyPath, known: Iterable[str]) -> InputError:
    name = str(path[-1])
    key = _key((*path[:-1], NOT_SHOWN if looks_secret(name) else name))
    return InputError(f"{source}: unknown key `{key}`. {suggest(name, known)}", key)


def _key(path: _KeyPath) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).lstrip(".")[:_MAX_QUOTED]


def _check_enum(raw: object, words: type[Enum], source: object, at: _KeyPath) -> None:
    try:
        words(raw)
    except ValueError:
        choices = " or ".join(f'"{word.value}"' for word in words)
        key, said = _key(at), redact(repr(raw))[:_MAX_QUOTED]
        raise InputError(f"{source}: `{key}` cannot be {said}. Write {choices}.", key) from None


def convert(
    raw: object, shape: type[T], source: object, at: str = "", *, strict: bool = False
) -> T:
    """Convert `raw` to `shape`. An InputError names `source` and the key, below the key `at`."""
    _walk(raw, _type_info(shape), source, (at,), enums=True)
    try:
        # Not strict by default, so that a number may come in quotes, as it must from ${NAME}.
        return msgspec.convert(raw, shape, strict=strict, dec_hook=_parse_quantity)
    except msgspec.ValidationError as error:
        problem, _, path = redact(str(error)).partition(" - at `$")
        problem = _short(problem).replace(" | null", "").replace("Expected", "expected")
        for jargon, plain in _PLAIN_TYPES.items():
            problem = problem.replace(jargon, plain)
        key = (at + path.rstrip("`")).lstrip(".")
        end = "" if problem.endswith("?") else "."
        inner = re.match(r"(?:add the missing key )?`([\w.-]+)`", problem)
        field = f"{key}.{inner[1]}".lstrip(".") if inner else key
        words = f"{source}: {f'`{key}`: ' if key else ''}{problem}{end}"
        raise InputError(words, field or None) from None


def _parse_quantity(shape: type[Quantity], value: object) -> Quantity:
    return shape.parse(value)
