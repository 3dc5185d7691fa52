"""Makes an operator's SELECT fit inside another, without changing what it means."""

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
    """In the driver's own style of placeholder."""
    values: tuple[object, ...]


class Expression(str):
    """SQL of our own, which stands where a parameter's value would."""


def placeholder(dialect: str) -> str:
    return "?" if dialect == "sqlite" else "%s"


def quote(dialect: str, name: str) -> str:
    mark = "`" if dialect == "mysql" else '"'
    return mark + name.replace(mark, mark * 2) + mark


def literal(dialect: str, text: str) -> str:
    """Keeps a percent sign from being read as a placeholder."""
    return text if dialect == "sqlite" else text.replace("%", "%%")


def as_subquery(dialect: str, sql: str, params: Mapping[str, object]) -> Subquery:
    """Drops the closing semicolon and binds each `:name`, outside of strings and comments."""
    parts: list[str] = []
    names: list[str] = []
    has_ended = False
    brackets = 0  # inside them, PostgreSQL's `a[1 :n]` is a slice
    for token in _LEXERS[dialect].finditer(sql):
        brackets += {"[": 1, "]": -1}.get(token[0], 0)
        if token["end"]:
            has_ended = True
        elif has_ended and not token["blank"]:
            raise InputError("The SQL holds more than one statement. Give a single SELECT.")
        elif token["parameter"] and (not brackets or token["parameter"] in params):
            names.append(token["parameter"])
            value = params.get(token["parameter"])
            parts.append(value if isinstance(value, Expression) else placeholder(dialect))
        elif not has_ended:
            parts.append(literal(dialect, token[0]))
    for name in names:
        if name not in params:
            raise InputError(f"The SQL uses `:{name}`. Give `{name}` a value in `audience.params`.")
    for name in params:
        if name not in names:
            raise InputError(f"The SQL has no `:{name}`. Remove `{name}` from `audience.params`.")
    values = tuple(params[name] for name in names if not isinstance(params[name], Expression))
    # The line break ends a closing `--` comment.
    return Subquery(f"({''.join(parts)}\n) AS audience", values)
