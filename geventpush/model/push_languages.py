"""Translates an urgent push. Unlike a campaign's, its texts are never templates."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec.structs import asdict

from geventpush.errors import InputError
from geventpush.model.message import Message, language_tag


class _Chooser:
    """Remembers the choices among one set of languages, which an app's pushes tend to repeat."""

    def __init__(self, tags: tuple[str, ...]) -> None:
        from geventpush.model.languages import Languages  # noqa: PLC0415 (slow to load)

        languages = Languages(tags)
        self.best: Callable[[Any], str] = lru_cache(256)(languages.best)
        self.fallbacks = lru_cache(None)(languages.fallbacks)


_chooser = lru_cache(64)(_Chooser)


class Translations:
    """A push's message in each of its languages. The tag "" stands for the default text."""

    def __init__(self, message: Message) -> None:
        self._fields: dict[str, Any] = asdict(message) | {"languages": {}}
        self._texts = {language_tag(tag): text for tag, text in message.languages.items()}
        self._chooser = _chooser(tuple(self._texts))
        self.tags = ["", *self._texts]

    def tag_for(self, language: object) -> str:
        return self._chooser.best(language) if language else ""

    def message(self, tag: str) -> Message:
        """Raises InputError if the translation leaves nothing to show."""
        fields = dict(self._fields)
        for each in reversed(self._chooser.fallbacks(tag) if tag else []):
            given = asdict(self._texts[each])
            fields |= {name: text for name, text in given.items() if text is not None}
        if not (fields["title"] or fields["body"]):
            field = f"message.languages.{tag}"
            raise InputError(f"`{field}` leaves no text. Give it a `title` or a `body`.", field)
        return Message(**fields)
