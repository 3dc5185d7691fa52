"""A message with templates or languages, filled in for each device.

A personal text is one that differs by device: a template, or a translated title or body. A provider
encodes the message once, with a mark (a placeholder) where each personal text goes. A device's
payload is then those bytes with its own texts put in, which costs far less than building it afresh.
"""

import re
import secrets
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from geventpush.errors import InputError
from geventpush.model.cooperative import computed_once, give_way
from geventpush.model.message import Message, is_template, language_tag
from geventpush.model.message_input import KeyPath, dotted
from geventpush.model.sections import to_stored, to_written, with_empty_tables
from geventpush.model.template_filters import MAX_TEXT_LENGTH
from geventpush.model.template_values import NULL, UnfitError
from geventpush.model.templates import Row, Template, check_parts

CACHED_MESSAGES = 256

Fills = tuple[bytes, ...]
"""One device's texts, in the order of the marks, escaped for JSON."""

_NONCE = secrets.token_hex(8)
# The backslashes before the quote show how often JSON has escaped the mark. That is twice where a
# provider sends nested data as JSON inside JSON.
_MARK = re.compile(rb"\{\{" + _NONCE.encode() + rb'(\\+)"(\d+)\}\}')
_TRANSLATED = (("message", "title"), ("message", "body"))
_encode = msgspec.json.Encoder().encode
_encode_lines = msgspec.json.Encoder().encode_lines


class PayloadTemplate:
    """An encoded payload with marks, which `fill` replaces with one device's texts."""

    def __init__(self, encoded: bytes) -> None:
        marks = _MARK.findall(encoded)
        self._holes = [(int(number), len(slashes) > 1) for slashes, number in marks]
        self._format = _MARK.sub(b"%b", encoded.replace(b"%", b"%%"))
        self._is_in_order = self._holes == [(number, False) for number in range(len(marks))]

    def fill(self, fills: Sequence[bytes]) -> bytes:
        if self._is_in_order:
            return self._format % tuple(fills[: len(self._holes)])
        return self._format % tuple(
            [_encode(fills[at].decode())[1:-1] if twice else fills[at] for at, twice in self._holes]
        )

    def filler(self, texts: int) -> Callable[[Fills], bytes]:
        """Return `fill` for devices with that many texts, in a faster form where one does."""
        takes_all = self._is_in_order and len(self._holes) == texts
        return self._format.__mod__ if takes_all else self.fill


class PersonalMessage:
    """A message with its templates compiled. Get one from `personal_message`."""

    def __init__(self, message: Message) -> None:
        self._translations = {language_tag(tag): text for tag, text in message.languages.items()}
        self._defaults: dict[KeyPath, str] = {}
        """The default text of each mark, in the order of the marks."""
        self._templates: dict[str, Template] = {}
        self._parts = 0
        fields = with_empty_tables(to_written(message))
        fields.pop("languages", None)
        for key in ("title", "body"):
            if any(getattr(text, key) is not None for text in self._translations.values()):
                fields.setdefault(key, "")
        self.blank = msgspec.convert(to_stored(self._marked(fields, ("message",))), Message)
        """The message with a mark in place of each personal text. Providers encode this one."""

        sources = {"": self._defaults}
        self.language_of: Callable[[Any], str] = lambda _: ""
        """Maps a `language` cell to the tag of its translation, or to "" for the default text."""
        if self._translations:
            from geventpush.model.languages import Languages  # noqa: PLC0415 (slow to load)

            languages = Languages(self._translations)
            self.language_of = lru_cache(4096)(languages.best)
            sources |= {tag: self._sources(languages.fallbacks(tag)) for tag in self._translations}

        self.columns = sorted({name for each in self._templates.values() for name in each.columns})
        self.parts = sum(each.size for each in self._templates.values())
        """The size of all its templates, which bounds the work for one device."""
        self._texts = {tag: list(texts.values()) for tag, texts in sources.items()}
        paths = list(self._defaults)
        image = ("message", "image")
        self._image = paths.index(image) if image in paths else None
        shown = [path for path in _TRANSLATED if path[1] in fields]
        self._shown = [paths.index(path) for path in shown] if set(shown) <= set(paths) else []

    @property
    def is_plain(self) -> bool:
        return not self._defaults

    @property
    def spare_mark(self) -> str:
        """A mark for one more text, which the caller appends to each device's fills."""
        return _mark(len(self._defaults))

    @property
    def languages(self) -> list[str]:
        return list(self._texts)

    def fills(self, language: str, cells: Sequence[Any]) -> list[bytes]:
        """Render one device's texts from its values of `columns`, or raise UnfitError."""
        return [texts[0] for texts in self.fill_columns(language, [[cell] for cell in cells], 1)]

    def fill_columns(
        self, language: str, columns: Sequence[Sequence[Any]], count: int
    ) -> list[list[bytes]]:
        """Render each mark's text for `count` devices, whose cells are given in `columns`.

        Raises UnfitError if any of them may be unfit. Only for one device is that certain.
        A cell is only ever printed, never run as a template.
        """
        rows: list[Row] = [{} for _ in range(count)]
        for name, cells in zip(self.columns, columns, strict=True):
            for row, cell in zip(rows, cells, strict=True):
                row[name] = NULL if cell is None else cell
        try:
            texts = [self._render(source, rows) for source in self._texts[language]]
        except UnfitError:
            raise
        except Exception as error:  # noqa: BLE001 (a filter may raise anything at an odd value)
            raise UnfitError(f"TemplateError: {type(error).__name__}") from None
        if sum(max(map(len, each)) for each in texts) > MAX_TEXT_LENGTH:
            raise UnfitError("PayloadTooLarge")
        if self._shown and not any(all(map(str.strip, texts[at])) for at in self._shown):
            raise UnfitError("TemplateError: no text is left")
        images = () if self._image is None else texts[self._image]
        if any(image[:8].lower() not in ("", "https://") for image in images):
            raise UnfitError("TemplateError: the image is not an https URL")
        # JSON has no raw line break inside a string, so this split is safe.
        encoded = [_encode_lines(each)[1:-2].split(b'"\n"') for each in texts]
        return [each if len(each) == count else each * count for each in encoded]

    def least_fills(self, language: str) -> list[bytes]:
        """Render the texts for a row of NULLs. If even these are too long, nobody can get them."""
        fills = []
        row: Row = dict.fromkeys(self.columns, NULL)
        for source in self._texts[language]:
            try:
                fills.append(_encode(self._render(source, [row])[0])[1:-1])
            except Exception:  # noqa: BLE001
                fills.append(b"")
        return fills

    def _render(self, source: str, rows: list[Row]) -> list[str]:
        """Each row's text, or one for all if the source is no template."""
        template = self._templates.get(source)
        return list(map(template.render, rows)) if template else [source]

    def _marked(self, value: Any, path: KeyPath) -> Any:
        """The value with a mark in place of each personal text."""
        give_way()
        if isinstance(value, dict):
            return {key: self._marked(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._marked(item, (*path, number)) for number, item in enumerate(value)]
        if not isinstance(value, str) or not (
            is_template(value) or (self._translations and path in _TRANSLATED)
        ):
            return value
        if path[1] == "collapse_id":
            raise template_in_header(dotted(path))
        self._parts += self._compile(value, path)
        check_parts(self._parts)
        self._defaults[path] = value
        return _mark(len(self._defaults) - 1)

    def _sources(self, tags: list[str]) -> dict[KeyPath, str]:
        """The source text of each mark, from the first translation in `tags` that has it."""
        give_way()
        sources, parts = dict(self._defaults), self._parts
        for path in _TRANSLATED:
            for tag in tags:
                if (text := getattr(self._translations[tag], path[1])) is not None:
                    parts += self._compile(text, ("message", "languages", tag, path[1]))
                    parts -= self._compile(sources[path], path)
                    sources[path] = text
                    break
        check_parts(parts)
        return sources

    def _compile(self, text: str, path: KeyPath) -> int:
        """Compile the text if it is a new template, and return how many parts it has."""
        if not is_template(text):
            return 0
        if text not in self._templates:
            self._templates[text] = Template(text, dotted(path))
        return self._templates[text].size


def personal_message(message: Message) -> PersonalMessage:
    """Compile a message, or find it compiled. Raises InputError for a template that is refused."""
    return _compiled(_encode(message))


@computed_once(CACHED_MESSAGES)
def _compiled(message: bytes) -> PersonalMessage:
    return PersonalMessage(msgspec.json.decode(message, type=Message))


def columns_used(message: Message) -> list[str]:
    """The audience's columns that the message's templates name, in any of its languages."""
    return personal_message(message).columns


def has_mark(text: str) -> bool:
    """Whether this text from a `blank` message stands for a template."""
    return _NONCE in text


def template_in_header(key: str) -> InputError:
    return InputError(f"`{key}` goes in a header, which cannot be a template. Write it out.")


def _mark(number: int) -> str:
    return f'{{{{{_NONCE}"{number}}}}}'
