"""Chooses a message's translation for a device's locale, by CLDR's data.

Import this only for a message that has languages, since loading the data takes a while.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from langcodes import Language
from langcodes.data_dicts import ALL_SCRIPTS

from geventpush.model.message import language_tag

_SCRIPTS = {script.lower(): script for script in ALL_SCRIPTS} | {
    "aran": "Arab",  # a style of Arabic letters, which iOS reports for Urdu
    "chs": "Hans",  # .NET
    "cht": "Hant",
    "latin": "Latn",  # POSIX, as in sr_RS@latin
    "cyrillic": "Cyrl",
}
_REGION = re.compile(r"r?([a-z]{2})|([0-9]{3})")  # Android's resources write zh-rTW

_SAME_REGION, _WIDER_REGION, _NO_REGION, _OTHER_REGION, _OTHER_SCRIPT = range(5)
_READABLE_DISTANCE = 25
"""The greatest CLDR distance at which a text in another script is still used.

Serbian's two scripts are 5 apart, and those of Chinese over 50.
"""


class _Locale(NamedTuple):
    language: str
    script: str | None
    """The script that the tag names, or else the likely one."""
    region: str | None
    variants: list[str]

    def distance(self, other: "_Locale") -> int:
        return _cldr(*self[:3]).distance(_cldr(*other[:3]), ignore_script=False)


class Languages:
    """Picks among a message's translations. `tags` are spelled as by `language_tag`."""

    def __init__(self, tags: Iterable[str]) -> None:
        self._texts: dict[str, dict[str, _Locale]] = defaultdict(dict)
        for tag in tags:
            locale = _read(tag)
            self._texts[locale.language][tag] = locale

    def best(self, cell: object) -> str:
        """Return the tag of the translation for a `language` cell, or "" for the default text."""
        tag = language_tag(cell)
        if modifier := re.search("@(latin|cyrillic)", str(cell)[:100].lower()):
            tag += f"-{modifier[1]}"
        return next(iter(self._matches(tag, _OTHER_SCRIPT)), "")

    def fallbacks(self, tag: str) -> list[str]:
        """Return a translation's own tag, and then those that fill in what it leaves out."""
        return self._matches(tag, _NO_REGION)

    def _matches(self, tag: str, worst_fit: int) -> list[str]:
        # The language is looked up first, since langcodes remembers every locale that it is given.
        texts = self._texts.get(_language(tag.partition("-")[0]).language or "")
        if not texts:
            return []
        reader, ranks = _read(tag), []
        for name, text in texts.items():
            if (fit := _fit(reader, text)) is not None and fit <= worst_fit:
                is_spelled_alike = f"{tag}-".startswith(f"{name}-")
                distance = reader.distance(text) if fit in (_WIDER_REGION, _OTHER_REGION) else 0
                rank = (name != tag, fit, distance, -len(text.variants), not is_spelled_alike)
                ranks.append((rank, -len(name), name))
        return [name for _, _, name in sorted(ranks)]


def _fit(reader: _Locale, text: _Locale) -> int | None:
    """Rank a text in the reader's language, lower being better. Return None if it is unsuitable."""
    if text.variants != reader.variants[: len(text.variants)]:
        return None
    if text.script != reader.script:
        return _OTHER_SCRIPT if reader.distance(text) <= _READABLE_DISTANCE else None
    if text.region is None:
        return _NO_REGION
    if text.region == reader.region:
        return _SAME_REGION
    # The default text may be in this very language, so a text for en-GB must not reach en-US.
    # Another region's text is taken only if it is the language's usual form, or nearer than that.
    usual = _read(reader.language)
    if text.distance(usual) == 0:
        return _OTHER_REGION
    if reader.distance(text) < reader.distance(usual):
        return _WIDER_REGION if text.region.isdigit() else _OTHER_REGION
    return None


def _read(tag: str) -> _Locale:
    """Parse a tag. Its subtags may come in any order, as in Java's zh_TW_#Hant."""
    first, *subtags = re.split("[-#]+", tag)
    language = _language(first)
    script, region, variants = None, None, list[str]()
    for subtag in subtags:
        if any(len(variant) == 1 for variant in variants):  # an extension, as in en-u-ca-roc
            variants.append(subtag)
        elif subtag in _SCRIPTS and not script:
            script = _SCRIPTS[subtag]
        elif (found := _REGION.fullmatch(subtag)) and not region:
            region = Language.get(f"und-{found[1] or found[2]}").territory
        else:
            variants.append(subtag)
    name, region = language.language or "", region or language.territory
    script = script or language.script or _cldr(name, None, region).maximize().script
    return _Locale(name, script, region, variants)


def _language(code: str) -> Language:
    """Return the language under its current code: `iw` is `he`, `deu` is `de`, and `no` is `nb`."""
    if not re.fullmatch("[a-z]{2,3}", code) or code == "und":
        return Language(code)
    language = Language.get(code).prefer_macrolanguage()
    return Language("nb") if language.language == "no" else language


def _cldr(language: str, script: str | None, region: str | None) -> Language:
    return Language.make(language, script=script, territory=region)
