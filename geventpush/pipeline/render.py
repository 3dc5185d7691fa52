"""Fills a campaign's message in for each device, and finds those that cannot get it."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import repeat

import gevent

from geventpush.errors import InputError
from geventpush.model.cooperative import give_way
from geventpush.model.devices import Devices
from geventpush.model.message import Message
from geventpush.model.personal import Fills, PayloadTemplate, personal_message
from geventpush.model.template_values import UnfitError
from geventpush.providers.base import Batch, Envelope, Provider

_TURN_S = 0.003
"""How long rendering may keep other greenlets waiting."""


@dataclass(slots=True)
class Composition:
    fit: Devices
    batch: Batch
    """The requests for the `fit` devices, whose message rendered."""
    languages: list[str] = field(default_factory=list)
    """The language of each `fit` device. Empty if the message is plain."""
    unfit: dict[str, Devices] = field(default_factory=dict)
    """The devices that end as `failed` without a request, by reason."""
    skipped: dict[str, Devices] = field(default_factory=dict)
    """The devices whose provider has nothing to send, by reason."""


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
    def __init__(self, message: Message, provider: type[Provider]) -> None:
        """Raises InputError if no device could get the message."""
        self._provider = provider
        self._personal = personal = personal_message(message)
        provider.check_message(personal.blank)
        measured, self.limit = provider.measure(personal.blank)
        self._measured = PayloadTemplate(measured)
        self._skip_reason = provider.skip_reason(personal.blank)
        for language in () if self._skip_reason else personal.languages:
            give_way()
            try:
                provider.check_size(self.size(personal.least_fills(language)), self.limit)
            except InputError as error:
                raise InputError(f"In {language}: {error}" if language else str(error)) from None

    @property
    def columns(self) -> list[str]:
        return self._personal.columns

    def size(self, fills: Fills) -> int:
        return len(self._measured.fill(fills))

    def compose(self, devices: Devices, collapse_id: str) -> Composition:
        personal, envelopes = self._personal, [Envelope(self._personal.blank, collapse_id)]
        if self._skip_reason:
            return Composition(
                Devices([]), Batch([], envelopes), skipped={self._skip_reason: devices}
            )
        if personal.is_plain:
            return Composition(devices, Batch(devices.tokens, envelopes))
        cells = devices.columns(self._provider.name)
        if missing := [name for name in personal.columns if name not in cells]:
            unfit = {f"TemplateError: no column `{missing[0]}`": devices}
            return Composition(Devices([]), Batch([], envelopes), unfit=unfit)

        rows = (
            zip(*(cells[name] for name in personal.columns), strict=True)
            if personal.columns
            else repeat(())
        )
        spoken = map(personal.language_of, cells["language"]) if "language" in cells else repeat("")
        fills, languages = [], []
        faults: dict[str, list[int]] = defaultdict(list)
        turn_ends = time.monotonic() + _TURN_S
        for at, language, row in zip(range(len(devices)), spoken, rows, strict=False):
            try:
                texts = personal.fills(language, row)
                if self.size(texts) > self.limit:
                    raise UnfitError("PayloadTooLarge")
            except UnfitError as error:
                faults[str(error)].append(at)
            else:
                fills.append(texts)
                languages.append(language)
            if time.monotonic() > turn_ends:
                gevent.sleep(0)
                turn_ends = time.monotonic() + _TURN_S
        fit = devices.without(at for positions in faults.values() for at in positions)
        unfit = {reason: devices.pick(positions) for reason, positions in faults.items()}
        return Composition(fit, Batch(fit.tokens, envelopes, fills), languages, unfit)
