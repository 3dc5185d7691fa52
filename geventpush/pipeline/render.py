"""Fills in a campaign's message for each device, and finds the rows that it does not work for."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import gevent

from geventpush.errors import InputError
from geventpush.model.cooperative import computed_once, give_way
from geventpush.model.devices import Devices, picked
from geventpush.model.message import Message
from geventpush.model.personal import (
    CACHED_MESSAGES,
    Fills,
    PayloadTemplate,
    PersonalMessage,
    personal_message,
)
from geventpush.model.references import REFERENCE_KEY, REFERENCE_LENGTH
from geventpush.model.template_values import UnfitError
from geventpush.model.urgent import decode_message, encode_message
from geventpush.providers.base import Provider
from geventpush.providers.envelopes import Batch, Envelope

_TURN_S = 0.003
"""How long rendering may keep other greenlets waiting."""
_PARTS_AT_ONCE = 1000
"""Devices are rendered in groups that have about this many parts of templates in all."""
_SIZE_OF_TRACK = f"`track` adds `{REFERENCE_KEY}` to the data, which takes about 80 of those bytes."


@dataclass(slots=True)
class Rendered:
    devices: Devices
    """The devices whose message rendered."""
    batch: Batch
    """The requests for those devices."""
    languages: list[str] = field(default_factory=list)
    """The language of each of them. Empty if the message is the same for all."""
    failed: dict[str, Devices] = field(default_factory=dict)
    """The other devices, by reason. They end without a request."""


def check_sendable(message: Message, providers: Sequence[type[Provider]]) -> None:
    """Raise InputError if each of an app's providers would skip the message."""
    if providers and all(provider.skip_reason(message) for provider in providers):
        names = ", ".join(provider.name for provider in providers)
        raise InputError(
            f"The message has nothing that the app's providers ({names}) can send."
            " Give it a `title` or a `body`, or a section for one of them.",
            "message",
        )


class Renderer:
    """One message, compiled and measured for one provider."""

    def __init__(self, message: Message, provider: type[Provider], track: bool = False) -> None:
        """Raises InputError if no device could get the message."""
        self._provider = provider
        self._personal = personal = personal_message(message)
        provider.check_message(personal.blank)
        self._sent = _with_reference(personal, provider) if track else personal.blank
        self._stand_in = [b"0" * REFERENCE_LENGTH] if track else []
        measured, self.limit = provider.measure(self._sent)
        self._measured = PayloadTemplate(measured)
        for language in () if provider.skip_reason(personal.blank) else personal.languages:
            give_way()
            fills = personal.least_fills(language) + self._stand_in
            try:
                provider.check_size(self.size(fills), self.limit)
                if provider.check_texts:
                    provider.check_texts(self._measured.fill(fills))
            except InputError as error:
                words = f"{error} {_SIZE_OF_TRACK}" if track and not error.field else str(error)
                raise InputError(f"In {language}: {words}" if language else words) from None

    @property
    def blank(self) -> Message:
        """The message with a mark in place of each personal text."""
        return self._personal.blank

    @property
    def columns(self) -> list[str]:
        return self._personal.columns

    @property
    def loses_reference(self) -> bool:
        """Whether a tracked message's payload has no place for its reference."""
        payload = self._provider.payload(Envelope(self._sent, ""))
        return bool(self._stand_in) and REFERENCE_KEY.encode() not in payload

    def size(self, fills: Sequence[bytes]) -> int:
        return len(self._measured.fill(fills))

    def render(
        self, devices: Devices, collapse_id: str, references: Sequence[bytes] = ()
    ) -> Rendered:
        """A tracked message needs `references`, one for each device."""
        personal, envelopes = self._personal, [Envelope(self._sent, collapse_id)]
        if personal.is_plain:
            alone: list[Fills] = list(zip(references))
            return Rendered(devices, Batch(devices.tokens, envelopes, alone or None))
        cells = devices.columns(self._provider.name)
        if missing := [name for name in personal.columns if name not in cells]:
            failed = {f"TemplateError: no column `{missing[0]}`": devices}
            return Rendered(Devices([]), Batch([], envelopes), failed=failed)
        columns = [cells[name] for name in personal.columns]
        spoken = cells.get("language")
        languages = list(map(personal.language_of, spoken)) if spoken else [""] * len(devices)
        fills: list[Fills] = [()] * len(devices)
        faults: dict[str, list[int]] = defaultdict(list)
        groups = _groups(languages, max(_PARTS_AT_ONCE // (personal.parts + 5), 1))
        turn_ends = time.monotonic() + _TURN_S
        while groups:
            group = groups.pop()
            try:
                filled = self._fill(languages[group[0]], group, columns, references)
                for at, each in zip(group, filled, strict=True):
                    fills[at] = each
            except UnfitError as error:
                if len(group) == 1:
                    faults[str(error)] += group
                else:
                    groups += ([at] for at in group)
            if time.monotonic() > turn_ends:
                gevent.sleep(0)
                turn_ends = time.monotonic() + _TURN_S
        failed = {reason: devices.pick(sorted(positions)) for reason, positions in faults.items()}
        if failed:
            fit = [at for at, each in enumerate(fills) if each]
            devices = devices.pick(fit)
            fills, languages = picked(fills, fit), picked(languages, fit)
        return Rendered(devices, Batch(devices.tokens, envelopes, fills), languages, failed)

    def _fill(
        self, language: str, group: list[int], columns: list[list[Any]], references: Sequence[bytes]
    ) -> Sequence[Fills]:
        """The fills of the devices at those positions. Raises UnfitError if any may be unfit."""
        cells = [picked(column, group) for column in columns]
        texts = self._personal.fill_columns(language, cells, len(group))
        texts += [picked(references, group)] if references else []
        fills = list(zip(*texts, strict=True))
        # Escaping a text a second time doubles its length at most.
        longest = [b"00" * max(map(len, each)) for each in texts]
        if self.size(longest) > self.limit and max(map(self.size, fills)) > self.limit:
            raise UnfitError("PayloadTooLarge")
        if check_texts := self._provider.check_texts:
            try:
                for each in fills:
                    check_texts(self._measured.fill(each))
            except InputError:
                raise UnfitError("TextTooLong") from None
        return fills


def _groups(languages: list[str], most: int) -> list[list[int]]:
    """The devices' positions, in groups of one language."""
    by_language = defaultdict(list)
    for at, language in enumerate(languages):
        by_language[language].append(at)
    return [
        positions[start : start + most]
        for positions in by_language.values()
        for start in range(0, len(positions), most)
    ]


def _with_reference(personal: PersonalMessage, provider: type[Provider]) -> Message:
    if REFERENCE_KEY in personal.blank.data:
        raise InputError(
            f"`message.data.{REFERENCE_KEY}` would be overwritten by `track`. Remove it."
        )
    return provider.with_data(personal.blank, {REFERENCE_KEY: personal.spare_mark})


def renderer_for(message: Message, provider: type[Provider], track: bool = False) -> Renderer:
    """The message's renderer, made once for all slices. Raises InputError as `Renderer` does."""
    return _cached_renderer(encode_message(message), provider, track)


@computed_once(2 * CACHED_MESSAGES)
def _cached_renderer(message: bytes, provider: type[Provider], track: bool) -> Renderer:
    return Renderer(decode_message(message), provider, track)
