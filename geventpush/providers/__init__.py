"""Finds and opens providers by name. Built-in ones and plug-ins both register as entry points."""

import inspect
import re
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from functools import cache

from geventpush.documents import suggest
from geventpush.errors import InputError, first_line
from geventpush.model.sections import installed as installed
from geventpush.providers import platforms, plugins
from geventpush.providers.base import Provider, ProviderContext, ShareCredential
from geventpush.settings import Settings
from geventpush.transport.traffic import Traffic

ALIASES = {"ios": "apns", "gcm": "fcm", "android": "fcm", "web": "webpush", "hms": "huawei"}
"""Names that no plug-in may take, and that people give to a section by mistake."""

CleanToken = Callable[[str | bytes], str]
_NAME = re.compile(r"[a-z][a-z0-9_]{0,31}")


class TokenCleaners(dict[str, CleanToken]):
    """The `clean_token` of each of an app's providers, by name, and the settings' [platforms]."""

    def __init__(self, rules: Mapping[str, CleanToken], mapped: Mapping[str, str]) -> None:
        super().__init__(rules)
        self.platforms = mapped


@cache
def provider_type(name: str) -> type[Provider]:
    """Import a provider's class on first use, so that a broken plug-in troubles only its users."""
    entries = installed().get(name, [])
    if not entries:
        raise InputError(f"The provider `{name}` is not installed here. Install it with pip.")
    packages = " and ".join(entry.dist.name for entry in entries if entry.dist)
    if len({entry.value for entry in entries}) > 1:
        raise InputError(f"The provider `{name}` comes from both {packages}. Uninstall one.")
    try:
        kind = entries[0].load()
        if not (isinstance(kind, type) and issubclass(kind, Provider | plugins.Provider)):
            raise TypeError("it is no subclass of geventpush.plugin.Provider")
        if inspect.isabstract(kind):
            raise TypeError(f"it lacks {', '.join(sorted(kind.__abstractmethods__))}")
        if kind.name != name or name in ALIASES or not _NAME.fullmatch(name):
            raise TypeError("its `name` must be that of its entry point, a lower-case word")
        return plugins.wrap(kind) if issubclass(kind, plugins.Provider) else kind
    except Exception as error:  # noqa: BLE001 (importing may raise anything)
        raise InputError(
            f"The provider `{name}` cannot be loaded: {first_line(error)}. Mend {packages}."
        ) from None


def working_types() -> list[type[Provider]]:
    """The classes of all the installed providers that can be imported."""
    kinds = []
    for name in installed():
        with suppress(InputError):
            kinds.append(provider_type(name))
    return kinds


def advice_for(reasons: Container[str]) -> list[tuple[str, str]]:
    """Each of the reasons that a provider can explain, with its likely cause and its remedy."""
    return [
        (reason, advice)
        for kind in working_types()
        for reason, advice in kind.advice.items()
        # A reason like HTTP_403 may come from any provider.
        if reason in reasons and not reason.startswith("HTTP_")
    ]


def provider_types(settings: Settings, app: str) -> list[type[Provider]]:
    """The classes of an app's providers. It checks their settings' keys, but needs no secret."""
    if not installed():
        raise InputError("geventpush finds no providers, not even its own. Install it with pip.")
    for name in settings.apps[app]:
        if name not in installed():
            meant = ALIASES.get(name.lower(), name.lower())
            hint = suggest(name, installed())
            if meant in installed():
                hint = f"Name the section [apps.{app}.{meant}]."
            if name.lower() == "gcm":
                hint = f"GCM is shut down; FCM replaced it and needs a service account. {hint}"
            raise InputError(f"{settings.path}: unknown key `apps.{app}.{name}`. {hint}")
        provider_type(name).check_keys(settings, app)
    platforms.read_section(settings, installed())
    return list(map(provider_type, settings.apps[app]))


def features_of(kinds: Iterable[type[Provider]]) -> set[str]:
    """The features that every daemon must have before devices of these providers are queued."""
    return {kind.feature for kind in kinds if kind.feature}


def token_cleaners(settings: Settings, app: str, names: Iterable[str]) -> TokenCleaners:
    rules = {name: provider_type(name).token_cleaner(settings, app) for name in names}
    return TokenCleaners(rules, platforms.read_section(settings, installed()))


def open_provider(
    kind: type[Provider],
    settings: Settings,
    app: str,
    share: ShareCredential,
    traffic: Traffic | None = None,
) -> Provider:
    """Create a provider from its settings, and read its key files. Connections open on demand."""
    options = settings.section(kind.options_type, "apps", app, kind.name)
    timeout = settings.sender.request_timeout
    context = ProviderContext(app, settings.resolve, timeout, share, traffic or Traffic())
    try:
        return kind(options, context)
    except InputError as error:
        raise InputError(f"{settings.path}: [apps.{app}.{kind.name}]: {error}") from None
