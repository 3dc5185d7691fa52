"""The dry run's sample payloads: a few for each variant, provider and language."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from geventpush.model.devices import Cell
from geventpush.model.pages import Queued
from geventpush.model.personal import PayloadTemplate
from geventpush.operations.planning import Planned
from geventpush.pipeline.render import renderer_for
from geventpush.pipeline.send import Prepared
from geventpush.providers import provider_type
from geventpush.settings import Settings

DEFAULT_LANGUAGE = "default"
_MOST_SAMPLES = 20
_LEAST_FOR_A_VARIANT = 4


class Sample(msgspec.Struct, frozen=True):
    platform: str
    language: str
    id: Cell
    bytes: int
    limit: int
    payload: Any
    headers: dict[str, str]
    variant: str | None = None


def languages_of(prepared: Prepared) -> list[str]:
    return [tag or DEFAULT_LANGUAGE for tag in prepared.languages or [""] * len(prepared.devices)]


class Samples:
    def __init__(self, settings: Settings, planned: Planned) -> None:
        self._settings, self._planned = settings, planned
        self._kept: dict[str | None, dict[tuple[str, str], Sample]] = {
            name: {} for name in planned.plan.variants
        }
        self._most_each = max(_MOST_SAMPLES // len(self._kept), _LEAST_FOR_A_VARIANT)
        self._largest: Counter[str] = Counter()
        """The size of each provider's largest personal payload."""

    def __iter__(self) -> Iterator[Sample]:
        return (sample for kept in self._kept.values() for sample in kept.values())

    def variants_without_any(self) -> list[str]:
        return [name for name, kept in self._kept.items() if name and not kept]

    def size_warnings(self) -> list[str]:
        warnings = (provider_type(name).size_warning(size) for name, size in self._largest.items())
        return list(filter(None, warnings))

    def add(self, queued: Queued, prepared: Prepared) -> None:
        """Look through a job's rendered devices for samples that are still wanted."""
        provider, variant, batch = queued.provider, queued.job.variant, prepared.batch
        kind, plan = provider_type(provider), self._planned.plan.for_variant(variant)
        renderer = renderer_for(plan.message, kind, plan.track)
        if batch.fills:
            longest = max(batch.fills, key=lambda fills: sum(map(len, fills)))
            self._largest[provider] = max(self._largest[provider], renderer.size(longest))
        if (kept := self._kept.get(variant)) is None:
            return  # They await the winner, and so have no variant yet.
        languages = languages_of(prepared)
        for language in dict.fromkeys(languages):
            if (provider, language) not in kept and len(kept) < self._most_each:
                at = languages.index(language)
                fills = batch.fills[at] if batch.fills else []
                envelope = batch.each_envelope[at]
                kept[provider, language] = Sample(
                    provider,
                    language,
                    prepared.devices.ids[at],
                    renderer.size(fills),
                    renderer.limit,
                    msgspec.json.decode(PayloadTemplate(kind.payload(envelope)).fill(fills)),
                    kind.sample_headers(self._settings, self._planned.app, envelope),
                    variant,
                )
