"""Checks an urgent push against the settings, alike for `push_list`, HTTP and the client.

Nothing here connects to a database, so a push is taken even while that is away.
"""

from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from geventpush.audience.segment import in_a_push
from geventpush.audience.users import no_users_query
from geventpush.errors import InputError, blaming
from geventpush.model.categories import Categories, read_categories
from geventpush.model.features import needs_of_push
from geventpush.model.message import BUILT_IN_SECTIONS, Message
from geventpush.model.push_languages import Translations
from geventpush.model.run import Query
from geventpush.model.urgent import UrgentPush, encode_message
from geventpush.pipeline.feed import platform_name
from geventpush.providers import (
    TokenCleaners,
    features_of,
    installed,
    platforms,
    provider_type,
    working_types,
)
from geventpush.providers.base import Provider
from geventpush.providers.channels import broadcaster
from geventpush.settings import Settings
from geventpush.settings.segments import SegmentSettings, Value
from geventpush.sql.connecting import dialect_of
from geventpush.sql.text import as_subquery

_SURELY_FITS_BYTES = 400
"""A tenth of the built-in providers' smallest limit. Measuring would cost as much as parsing."""


class PushChecker:
    """For one app. It reads a section of the settings only when a push needs it."""

    def __init__(self, settings: Settings, app: str) -> None:
        self._settings = settings
        self._app = app
        self._segments: dict[str, tuple[SegmentSettings, str, str]] = {}

    def check(
        self, push: UrgentPush, now_ms: int, cleaners: TokenCleaners | None = None
    ) -> UrgentPush:
        """Return the push with its category and `params` as the settings spell them, or raise."""
        if push.is_timed:
            push.check_times(now_ms)
        if push.category is not None:
            push = replace(push, category=self._categories.choose(push.category))
        if push.users and not self._settings.raw("users", "sql"):
            raise no_users_query("users")
        if push.segment is not None:
            push = replace(push, params=self._read_params(push.segment, push))
        kinds = self._kinds_for(push, cleaners)
        for message in _versions(push.message):
            is_short = len(encode_message(message)) <= _SURELY_FITS_BYTES and not message.sections
            for kind in kinds:
                check_fit(
                    message, kind, with_size=not (is_short and kind.name in BUILT_IN_SECTIONS)
                )
        return push

    def warnings(self, push: UrgentPush) -> list[str]:
        """Name the providers whose devices will get nothing, if the look-up finds any."""
        return [
            f"Any `{kind.name}` devices will get nothing: {reason.removesuffix('.')}."
            for kind in (self._kinds if push.needs_look_up else ())
            if (reason := kind.skip_reason(push.message) or _refuses_text(push.message, kind))
        ]

    def needs_of(self, push: UrgentPush) -> set[str]:
        """The features that every daemon must have for the push, those of its providers too."""
        needs = needs_of_push(push)
        if self._gated_kinds:
            mapped = self._platforms
            names = {platforms.resolve(each.platform, installed(), mapped) for each in push.devices}
            needs |= features_of(
                k for k in self._gated_kinds if k.name in names or push.needs_look_up
            )
        return needs

    def segment(self, name: str) -> Query:
        """Return the segment's database and SQL, without parameters."""
        segment, database, _ = self._segment(name)
        return Query(database, segment.sql)

    def _kinds_for(self, push: UrgentPush, cleaners: TokenCleaners | None) -> list[type[Provider]]:
        """The providers that must be able to send it: its devices', or else all of the app's."""
        if push.channel:
            return [broadcaster(self._kinds)]
        if not push.devices:
            kinds = [kind for kind in self._kinds if not kind.skip_reason(push.message)]
            # One provider's rules for the title and the body must not refuse a push whose users
            # may have no such device. Any that they have fail alone.
            return [kind for kind in kinds if not _refuses_text(push.message, kind)] or kinds
        names = {platform_name(device.platform, cleaners) for device in push.devices}
        kinds = [provider_type(name) for name in names if name in installed()]
        # A newer provider's rules bind only the apps that have it. In the others, [platforms] may
        # give its name to the webhook.
        return [kind for kind in kinds if not kind.feature or kind in self._kinds]

    def _read_params(self, name: str, push: UrgentPush) -> dict[str, Value | None]:
        segment, _, dialect = self._segment(name)
        try:
            params = segment.read_params(push.params, "params")
            as_subquery(dialect, segment.sql, params)
        except InputError as error:
            raise InputError(f"The segment `{name}`: {in_a_push(error)}", "params") from None
        return params

    def _segment(self, name: str) -> tuple[SegmentSettings, str, str]:
        """The segment, its database, and that database's dialect."""
        if name not in self._segments:
            segment = self._settings.segment(name)
            database = self._settings.choose_database(segment.database)
            try:
                dialect = dialect_of(self._settings, database)
            except InputError:  # A client's host may lack the variable that holds the URL.
                dialect = "sqlite"
            self._segments[name] = segment, database, dialect
        return self._segments[name]

    @cached_property
    def _categories(self) -> Categories:
        return read_categories(self._settings)

    @cached_property
    def _platforms(self) -> dict[str, str]:
        return platforms.read_section(self._settings, installed())

    @cached_property
    def _gated_kinds(self) -> list[type[Provider]]:
        return [kind for kind in self._kinds if kind.feature]

    @cached_property
    def _kinds(self) -> list[type[Provider]]:
        return [kind for kind in working_types() if kind.name in self._settings.apps[self._app]]


def check_fit(message: Message, kind: type[Provider], *, with_size: bool = True) -> None:
    with blaming("message"):
        kind.check_message(message)
        if with_size:
            measured, limit = kind.measure(message)
            kind.check_size(len(measured), limit)


def _refuses_text(message: Message, kind: type[Provider]) -> str | None:
    """Return the provider's complaint, if the title or the body is missing or too long for it."""
    try:
        if kind.check_texts or not (message.title and message.body):
            check_fit(message, kind, with_size=False)
    except InputError as error:
        return str(error) if error.field in ("message.title", "message.body") else None
    return None


def _versions(message: Message) -> Iterable[Message]:
    if not message.languages:
        return [message]
    translations = Translations(message)
    return map(translations.message, translations.tags)
