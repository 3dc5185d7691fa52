"""The message of a campaign or an urgent push, before a provider puts it into its own format."""

import re
from operator import attrgetter
from typing import Annotated, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from geventpush.documents import Table
from geventpush.model.push_types import CALLS, ActivityEvent, LiveActivity, PushType, check_channel
from geventpush.units import Choice

MAX_COLLAPSE_ID_BYTES = 64
MAX_HEADER_LENGTH = 8192
MAX_LANGUAGES = 200
BUILT_IN_SECTIONS = ("apns", "fcm", "webpush", "huawei", "webhook")
"""The sections that stored messages and their fingerprints have at the top level. None is added."""

_built_in_sections = attrgetter(*BUILT_IN_SECTIONS)
_LANGUAGE = re.compile(r"[a-z]{2,8}(-[a-z0-9]{1,8})*")


class Priority(Choice):
    HIGH = "high"
    NORMAL = "normal"


class Translation(Struct, frozen=True, omit_defaults=True):
    title: str | None = None
    body: str | None = None


class Message(Struct, frozen=True, omit_defaults=True):
    """Text, data and delivery options for all providers, and an optional section for each one."""

    title: str | None = None
    body: str | None = None
    data: Table = {}
    image: str | None = None
    sound: str | None = None
    badge: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    ttl: int | None = None
    """Seconds. A campaign file may also spell it as a duration."""
    priority: Priority | None = None
    collapse_id: str | None = None
    silent: bool = False
    # These five and `plugin_sections` are the stored layout. Read them through `section`.
    apns: Table = {}
    fcm: Table = {}
    webpush: Table = {}
    huawei: Table = {}
    webhook: Table = {}
    languages: Annotated[dict[str, Translation], Meta(max_length=MAX_LANGUAGES)] = {}
    plugin_sections: dict[str, Table] = {}
    push_type: PushType | None = None
    live_activity: LiveActivity | None = None
    channel: str | None = None
    """A copy of the `channel` of its audience or its push, since that changes the request."""

    def __post_init__(self) -> None:
        shown = [key for key in ("title", "body", "image", "sound") if getattr(self, key)]
        if self.badge is not None:
            shown.append("badge")
        if self.silent and shown:
            raise ValueError(f"a silent message shows nothing; remove `{shown[0]}` or `silent`")
        if self.type or self.channel is not None:
            self._check_type(shown)
        if not (shown or self.silent or self.sections or self.type not in (None, PushType.ALERT)):
            raise ValueError("it shows nothing; add a `title` or a `body`, or set `silent = true`")
        if self.image and not self.image.lower().startswith(("https://", "{{", "{%")):
            raise ValueError("`image` must be a URL that starts with https://")
        if self.languages and not self.has_text:
            raise ValueError("add a `title` or a `body` for devices with none of the `languages`")
        tags = [language_tag(language) for language in self.languages]
        for language, tag in zip(self.languages, tags, strict=True):
            if not _LANGUAGE.fullmatch(tag) or tags.count(tag) > 1:
                raise ValueError(f"`languages.{language}` must be a tag like pt-BR, given once")
        if self.ttl is not None and self.ttl < 0:
            raise ValueError("`ttl` cannot be negative")
        if self.collapse_id is not None and not is_collapse_id(self.collapse_id):
            raise ValueError(
                f"`collapse_id` must be 1 to {MAX_COLLAPSE_ID_BYTES} bytes of UTF-8 on one line,"
                " with no space at either end"
            )

    def _check_type(self, shown: list[str]) -> None:
        activity, push_type = self.live_activity, self.push_type
        if activity and push_type not in (None, PushType.LIVE_ACTIVITY):
            raise ValueError(f'`push_type = "{push_type}"` cannot go with `live_activity`')
        if push_type is PushType.LIVE_ACTIVITY and not activity:
            raise ValueError("add `live_activity`, with its `event` and `content_state`")
        if push_type is PushType.BACKGROUND and shown:
            raise ValueError(f"a background push shows nothing; remove `{shown[0]}` or `push_type`")
        if push_type is PushType.ALERT and self.silent:
            raise ValueError("a silent message is no alert; remove `push_type` or `silent`")
        is_start = activity and activity.event is ActivityEvent.START
        if is_start and not (self.title and self.body):
            raise ValueError("the start of a Live Activity needs a `title` and a `body`")
        if activity and self.sound and not self.has_text:
            raise ValueError("a Live Activity's `sound` goes with a `title` and a `body`")
        if self.channel is not None:
            check_channel(self.channel)
            if is_start or not activity:
                raise ValueError(
                    'a channel takes only a `live_activity` whose `event` is "update" or "end"'
                )

    @property
    def type(self) -> PushType | None:
        """Its `push_type`, which a Live Activity need not state. None for most messages."""
        return PushType.LIVE_ACTIVITY if self.live_activity else self.push_type

    @property
    def may_disturb(self) -> bool:
        """Whether caps and quiet hours apply. A broadcast has no user to apply them to."""
        if self.silent or self.channel:
            return False
        return self.has_text or self.type in (None, PushType.ALERT, *CALLS)

    def stamped(self, due_ms: int) -> Self:
        """Give a Live Activity its `timestamp`, so that a late push cannot undo a later update.

        A start has nothing to undo. It is dated as it leaves, so that it does not arrive stale.
        """
        activity = self.live_activity
        if not activity or activity.timestamp is not None or activity.event is ActivityEvent.START:
            return self
        return replace(self, live_activity=replace(activity, timestamp=due_ms // 1000))

    @property
    def sections(self) -> dict[str, Table]:
        """The sections that are not empty, by the name of their provider."""
        if not (self.plugin_sections or any(_built_in_sections(self))):
            return {}  # This is asked several times for each urgent push.
        names = (*BUILT_IN_SECTIONS, *self.plugin_sections)
        return {name: section for name in names if (section := self.section(name))}

    def section(self, provider: str) -> Table:
        """The table `[message.PROVIDER]`, which is empty if the message has none."""
        is_built_in = provider in BUILT_IN_SECTIONS
        return getattr(self, provider) if is_built_in else self.plugin_sections.get(provider, {})

    @property
    def has_text(self) -> bool:
        return bool(self.title or self.body)

    @property
    def is_high_priority(self) -> bool:
        if self.priority:
            return self.priority is Priority.HIGH
        return not self.silent and self.push_type is not PushType.BACKGROUND


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def language_tag(text: object) -> str:
    """Normalise a locale: `pt_BR.UTF-8` and `PT-br` both become `pt-br`."""
    return re.split(r"[.@,;]", str(text)[:100])[0].strip().lower().replace("_", "-")


def is_header_value(text: str) -> bool:
    """Whether it is safe in a header. ngh2 checks nothing, and a bad one can end a connection."""
    return 0 < len(text) <= MAX_HEADER_LENGTH and text.isprintable() and text == text.strip()


def is_collapse_id(text: str) -> bool:
    return is_header_value(text) and len(text.encode()) <= MAX_COLLAPSE_ID_BYTES


def merged(base: Table, extra: Table, *, keep_nulls: bool = False) -> Table:
    """Deep-merge `extra` over `base`. A null removes the key from `base`, unless `keep_nulls`."""
    result = dict(base)
    for key, value in extra.items():
        if value is None and key in result and not keep_nulls:
            del result[key]
            continue
        both_tables = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value, keep_nulls=keep_nulls) if both_tables else value
    return result


def pruned(table: Table) -> Table:
    """Return the table without the keys whose value is None, "" or {}."""
    return {key: value for key, value in table.items() if value not in (None, "", {})}
