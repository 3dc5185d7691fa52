"""A message with templates or languages, filled in for each device.

A provider encodes the message once, with a mark where each personal text goes. A device's payload
is then those bytes with its own texts put in, which costs far less than building it afresh.
"""

import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from geventpush.errors import InputError
from geventpush.model.message import Message, is_template, language_tag
from geventpush.model.template_values import NULL, template_value
from geventpush.model.templates import MAX_TEXT_LENGTH, Template

MAX_TEMPLATE_PARTS = 500
"""Names, constants, filters and the like, in all the texts that one device gets."""

Fills = list[bytes]
"""One device's texts, in the order of the marks, escaped for JSON."""

_NONCE = secrets.token_hex(8)
# The quote shows how often JSON has escaped the mark: FCM's nested data is JSON inside JSON.
_MARK = re.compile(rb"\{\{" + _NONCE.encode() + rb'(\\+)"(\d+)\}\}')
_TRANSLATED = ("message.title", "message.body")
_encode = msgspec.json.Encoder().encode


class UnfitError(Exception):
    """This device cannot get the message. The text is its reason, and so quotes no value."""


class Stencil:
    def __init__(self, encoded: bytes) -> None:
        marks = _MARK.findall(encoded)
        self._holes = [(int(number), len(slashes) > 1) for slashes, number in marks]
        self._format = _MARK.sub(b"%b", encoded.replace(b"%", b"%%"))
        self._is_in_order = self._holes == [(number, False) for number in range(len(marks))]

    def fill(self, fills: Fills) -> bytes:
        if self._is_in_order:
            return self._format % tuple(fills[: len(self._holes)])
        return self._format % tuple(
            [_encode(fills[at].decode())[1:-1] if twice else fills[at] for at, twice in self._holes]
        )


class PersonalMessage:
    """Raises InputError for a template that is broken or asks too much."""

    def __init__(self, message: Message) -> None:
        self._translations = {language_tag(tag): text for tag, text in message.languages.items()}
        self._places: list[tuple[str, str]] = []
        fields = msgspec.to_builtins(message)
        fields.pop("languages", None)
        for key in ("title", "body"):
            if any(getattr(text, key) is not None for text in self._translations.values()):
                fields.setdefault(key, "")
        self.blank = msgspec.convert(self._marked(fields, "message"), Message)

        sources = {tag: list(self._sources(tag)) for tag in ("", *self._translations)}
        templates = {
            source: Template(source, at)
            for texts in sources.values()
            for at, source in texts
            if is_template(source)
        }
        self.columns = sorted({column for each in templates.values() for column in each.columns})
        for texts in sources.values():
            if (
                sum(templates[text].size for _, text in texts if text in templates)
                > MAX_TEMPLATE_PARTS
            ):
                raise InputError(
                    f"The message's templates have over {MAX_TEMPLATE_PARTS} parts. Simplify them."
                )
        compiled = {
            source: template.compile(self.columns) for source, template in templates.items()
        }
        self._renderers = {
            tag: [compiled.get(source) or _constant(source) for _, source in texts]
            for tag, texts in sources.items()
        }
        paths = [at for at, _ in self._places]
        self._image = paths.index("message.image") if "message.image" in paths else None
        shown = [f"message.{key}" for key in ("title", "body") if key in fields]
        self._shown = [paths.index(at) for at in shown] if set(shown) <= set(paths) else []
        self.language_of = lru_cache(1024)(self._language_of)

    @property
    def is_plain(self) -> bool:
        return not self._places

    @property
    def languages(self) -> list[str]:
        return list(self._renderers)

    def fills(self, language: str, row: Sequence[Any]) -> Fills:
        """`row` holds the values of `columns`. They are only ever printed, never rendered."""
        row = list(map(template_value, row))
        try:
            texts = [render(*row) for render in self._renderers[language]]
        except Exception as error:  # noqa: BLE001 (a filter may raise anything at an odd value)
            raise UnfitError(f"TemplateError: {type(error).__name__}") from None
        if sum(map(len, texts)) > MAX_TEXT_LENGTH:
            raise UnfitError("PayloadTooLarge")
        if self._shown and not any([texts[at].strip() for at in self._shown]):  # noqa: C419
            raise UnfitError("TemplateError: no text is left")
        if self._image is not None and texts[self._image][:8].lower() not in ("", "https://"):
            raise UnfitError("TemplateError: the image is not an https URL")
        return [_encode(text)[1:-1] for text in texts]

    def least_fills(self, language: str) -> Fills:
        """For a row of NULLs, so that text which is too long for anyone is found at submission."""
        fills = []
        for render in self._renderers[language]:
            try:
                fills.append(_encode(render(*[NULL] * len(self.columns)))[1:-1])
            except Exception:  # noqa: BLE001
                fills.append(b"")
        return fills

    def _language_of(self, cell: object) -> str:
        """The nearest language that the message has, or "" for the default."""
        return next(
            (tag for tag in _fallbacks(language_tag(cell or "")) if tag in self._renderers), ""
        )

    def _marked(self, value: Any, at: str) -> Any:
        if isinstance(value, dict):
            return {key: self._marked(item, f"{at}.{key}") for key, item in value.items()}
        if isinstance(value, list):
            return [self._marked(item, f"{at}.{number}") for number, item in enumerate(value)]
        if not isinstance(value, str) or not (
            is_template(value) or (self._translations and at in _TRANSLATED)
        ):
            return value
        if at.startswith(("message.collapse_id", "message.apns.headers.")):
            raise InputError(f"`{at}` goes in a header, which cannot be a template. Write it out.")
        self._places.append((at, value))
        return f'{{{{{_NONCE}"{len(self._places) - 1}}}}}'

    def _sources(self, language: str) -> Iterator[tuple[str, str]]:
        for at, default in self._places:
            key = at.removeprefix("message.")
            tags = [
                tag
                for tag in _fallbacks(language)
                if tag in self._translations and at in _TRANSLATED
            ]
            texts = (
                (f"message.languages.{tag}.{key}", getattr(self._translations[tag], key))
                for tag in tags
            )
            yield next(((path, text) for path, text in texts if text is not None), (at, default))


def columns_used(message: Message) -> list[str]:
    """The audience's columns that the message's templates name, in any of its languages."""
    return PersonalMessage(message).columns


def _fallbacks(tag: str) -> Iterator[str]:
    while tag:
        yield tag
        tag = tag.rpartition("-")[0]


def _constant(text: str) -> Callable[..., str]:
    return lambda *_: text
