"""Builds SQL text for each dialect, and wraps an operator's SELECT as a subquery."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from geventpush.errors import InputError

_STANDARD = r"""'[^']*' | "[^"]*" """
_QUOTED = {
    "sqlite": _STANDARD + r"| `[^`]*` | \[[^\]]*\]",
    "postgresql": r"\b[eE]'(?:[^'\\]|\\.|'')*' |"
    + _STANDARD
    + r"| (?<![\w$])\$(?P<tag>\w*)\$.*?\$(?P=tag)\$",
    "mysql": r"""'(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" | `[^`]*` """,
}
_LINE_COMMENT = {
    "sqlite": r"--[^\n]*",
    "postgresql": r"--[^\n]*",
    "mysql": r"(?:--(?=\s|$)|\#)[^\n]*",
}
_LEXERS = {
    dialect: re.compile(
        rf"""(?P<quoted>{quoted})
           | (?P<blank>{_LINE_COMMENT[dialect]} | /\*.*?\*/ | \s+)
           | (?P<end>;)
           | (?<![:\w\]]):(?P<parameter>[A-Za-z_]\w*)
           | .""",
        re.VERBOSE | re.DOTALL,
    )
    for dialect, quoted in _QUOTED.items()
}


@dataclass(frozen=True, slots=True)
class Subquery:
    text: str
    """The SQL, with the driver's own style of placeholder."""
    values: tuple[object, ...]


class Expression(str):
    """SQL of our own that replaces a parameter in the text, instead of being bound."""


class ValueList(tuple[object, ...]):
    """A parameter that stands after IN. It becomes a list in brackets, with each value bound."""

    __slots__ = ()


def parameter_names(dialect: str, sql: str) -> set[str]:
    """Find each `:name` outside of strings and comments."""
    return {name for lexeme in _LEXERS[dialect].finditer(sql) if (name := lexeme["parameter"])}


def placeholder(dialect: str) -> str:
    return "?" if dialect == "sqlite" else "%s"


def quote(dialect: str, name: str) -> str:
    mark = "`" if dialect == "mysql" else '"'
    return mark + name.replace(mark, mark * 2) + mark


def escape_percent(dialect: str, text: str) -> str:
    """Double each percent sign, for drivers that would read it as a placeholder."""
    return text if dialect == "sqlite" else text.replace("%", "%%")


def as_subquery(dialect: str, sql: str, params: Mapping[str, object]) -> Subquery:
    """Wrap the SELECT, without changing what it means. It is read as by `bind_parameters`."""
    text, names, values = bind_parameters(dialect, sql, params, "SELECT")
    for name in names:
        if name not in params:
            raise InputError(f"The SQL uses `:{name}`. Give `{name}` a value in `audience.params`.")
    for name in params:
        if name not in names:
            raise InputError(f"The SQL has no `:{name}`. Remove `{name}` from `audience.params`.")
    # The line break ends a closing `--` comment.
    return Subquery(f"({text}\n) AS audience", tuple(values))


def bind_parameters(
    dialect: str, sql: str, params: Mapping[str, object], kind: str
) -> tuple[str, list[str], list[object]]:
    """Bind each `:name` outside of strings and comments, and drop a closing semicolon.

    Return the text for the driver, the names in the order of their use, and the values to bind.
    `kind` is what an error asks for in place of several statements.
    """
    parts: list[str] = []
    names: list[str] = []
    values: list[object] = []
    has_ended = False
    brackets = 0  # Inside brackets, PostgreSQL's `a[1 :n]` is a slice.
    for lexeme in _LEXERS[dialect].finditer(sql):
        brackets += {"[": 1, "]": -1}.get(lexeme[0], 0)
        if lexeme["end"]:
            has_ended = True
        elif has_ended and not lexeme["blank"]:
            raise InputError(f"The SQL holds more than one statement. Give a single {kind}.")
        elif lexeme["parameter"] and (not brackets or lexeme["parameter"] in params):
            names.append(lexeme["parameter"])
            text, bound = _bind(dialect, params.get(lexeme["parameter"]))
            parts.append(text)
            values += bound
        elif not has_ended:
            parts.append(escape_percent(dialect, lexeme[0]))
    return "".join(parts), names, values


def _bind(dialect: str, value: object) -> tuple[str, tuple[object, ...]]:
    """Return the text that takes a parameter's place, and the values that it binds."""
    if isinstance(value, Expression):
        return value, ()
    if isinstance(value, ValueList):
        return f"({', '.join([placeholder(dialect)] * len(value))})", value
    return placeholder(dialect), (value,)
