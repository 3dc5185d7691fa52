"""Finds the provider that a `platform` cell means: by its name, a usual alias, or [platforms]."""

import re
from collections.abc import Collection, Mapping
from itertools import chain

from geventpush.documents import suggest
from geventpush.errors import InputError
from geventpush.model.message import BUILT_IN_SECTIONS
from geventpush.settings import Settings

_MAX_LENGTH = 32
_USUAL_NAMES = {
    "apns": (
        "apns apn apple ios iphone iphoneos ipad ipados ipod ipodtouch tvos appletv watchos"
        " applewatch macos macosx osx visionos"
    ),
    "fcm": "fcm gcm firebase google android androidphone androidtablet androidtv googletv wearos",
    "webpush": "webpush web browser chrome firefox edge safari opera",
    "huawei": "huawei hms",
    "xiaomi": "mi mipush miui",
    "harmony": "harmonyos harmonyosnext harmonynext",
}
_PROVIDER_OF = {word: name for name, words in _USUAL_NAMES.items() for word in words.split()}
_SEPARATORS_AND_VERSION = re.compile(r"[\s_-]|\d[\d.,]*$")
_OLD_HARMONY = re.compile(r"harmony[\s_-]*os[\s_-]*[1-4]([.,][\d.,]*)?")
"""HarmonyOS up to version 4, which is not the provider `harmony`."""
_WHOLE_NUMBER = re.compile(r"(\d+)\.0+")


def resolve(cell: object, providers: Collection[str], mapped: Mapping[str, str]) -> str | None:
    """Return the provider's name. If unknown, return the cell in lower case; if empty, None."""
    word = _normalised(cell)
    if word in mapped or word in providers:
        return mapped.get(word, word)
    if _OLD_HARMONY.fullmatch(word):
        return word
    return _PROVIDER_OF.get(_SEPARATORS_AND_VERSION.sub("", word), word) or None


def read_section(settings: Settings, providers: Collection[str]) -> dict[str, str]:
    """Check the settings' [platforms], and return it as the `mapped` of `resolve`."""
    mapped: dict[str, str] = {}
    # Settings that are older than a provider may send its name's rows elsewhere, as to a webhook.
    reserved = {*BUILT_IN_SECTIONS, *chain.from_iterable(settings.apps.values())}
    for key, value in settings.platforms.items():
        word, provider = _normalised(key), resolve(value, providers, {})
        at = f"{settings.path}: `platforms.{key}`"
        if provider is None or provider not in providers:
            raise InputError(
                f"{at} is {value[:40]!r}, which is no provider. {suggest(value, providers)}"
            )
        if word in reserved and word != provider:
            raise InputError(
                f"{at} is a provider's own name, which cannot mean another. Remove it, and give"
                f" those rows the platform `{provider}` in the audience."
            )
        if not word:
            raise InputError(f"{at} has no name. For empty cells, set `platform` under [audience].")
        if mapped.setdefault(word, provider) != provider:
            raise InputError(f"{at} is there twice, since letter case does not count. Keep one.")
    return mapped


def _normalised(cell: object) -> str:
    """Trim and lower-case a cell. `1.0` becomes `1`, since data frames may write 1 that way."""
    word = "" if cell is None else str(cell).strip().lower()[:_MAX_LENGTH]
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(word)) else word
