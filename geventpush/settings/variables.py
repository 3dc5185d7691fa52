"""Fills in `${NAME}` from the environment, and registers possible secrets for redaction."""

import os
import re
from pathlib import Path

from geventpush.errors import InputError
from geventpush.redaction import NOT_SHOWN, is_file_name, looks_secret, register

_VARIABLE = re.compile(
    r"\$\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?:\}|:-(?:(?P<default>(?:[^{}]|\{[^{}]*\})*+)\})?)"
)
_SECRET_KEY = re.compile(r"(?:password|secret|api_keys|^http\.keys\..*\.key)$")


class Expander:
    """Expands the values of the settings file at `path`, and remembers where each came from."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.variables: dict[str, str] = {}
        """For each value from the environment, the `${NAME}` that errors show in its place."""
        self.file_keys: dict[str, str] = {}
        """For each value of a key that ends in `_file`, that key."""

    def expand(self, value: object, at: str) -> object:
        """Return the value with its variables filled in, at any depth. `at` is its dotted key."""
        if isinstance(value, dict):
            return {key: self.expand(item, f"{at[:200]}.{key}") for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item, at) for item in value]
        if not isinstance(value, str):
            return value
        if "\0" in value:
            raise InputError(f"{self.path}: `{at}` holds a NUL character. Remove it.")
        text = self._substitute(value, at)
        if names := [match["name"] for match in _VARIABLE.finditer(value)]:
            self.variables[text] = " and ".join(f"${{{name}}}" for name in names)
        elif not at.endswith(".sql") and (_SECRET_KEY.search(at) or looks_secret(text)):
            self._keep_secret(text, NOT_SHOWN)
        if at.endswith("_file"):
            self.file_keys[text] = at
        return text

    def _substitute(self, text: str, at: str) -> str:
        def from_environment(match: re.Match[str]) -> str:
            name, default = match["name"], match["default"]
            if not match[0].endswith("}"):
                raise InputError(
                    f"{self.path}: in `{at}`, the default of {name} must end with }}, and may hold"
                    " one level of further variables."
                )
            if default is not None and not os.environ.get(name):
                return self._substitute(default, at)
            if name not in os.environ:
                raise InputError(
                    f"{self.path}: `{at}` uses the environment variable {name},"
                    " which is not set. Export it, or write the value in the file."
                )
            self._keep_secret(os.environ[name], f"${{{name}}}")
            return os.environ[name]

        return _VARIABLE.sub(from_environment, text)

    def _keep_secret(self, value: str, stand_in: str) -> None:
        """Make errors and logs show `stand_in` instead of the value, unless it is a path."""
        if not (is_file_name(value) or self.is_path(value)):
            register(value, stand_in)

    def is_path(self, value: str) -> bool:
        """Whether the value names something that exists, or starts with a folder that does."""
        start = re.match(r"~|\.\.?(?=/)|/*[^/]*", value)
        return bool(start and os.path.lexists(self.to_path(start[0])))

    def to_path(self, value: str) -> Path:
        """Expand `~`. A relative path starts at the folder of the settings file."""
        return self.path.parent / os.path.expanduser(value)  # noqa: PTH111 (Path's can raise)
