"""`--dry-run`: reads and renders every row as a daemon would, and writes nothing anywhere."""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from geventpush.audience.columns import PAGE_ROWS
from geventpush.audience.connecting import open_database
from geventpush.audience.sql import SqlAudience
from geventpush.engine.composing import Composer, Composition
from geventpush.engine.sorting import sort_page
from geventpush.model.campaign import Campaign
from geventpush.model.devices import DIGEST_BYTES, Cell, DeadToken, Page
from geventpush.model.moments import iso
from geventpush.model.personal import Stencil
from geventpush.model.slices import count_reasons
from geventpush.operations import planning
from geventpush.operations.forecast import Forecast, forecast
from geventpush.operations.planning import Draft
from geventpush.operations.workspace import Workspace
from geventpush.providers import provider_type
from geventpush.store import runs
from geventpush.store.pages import look_up_rows

DEFAULT_LANGUAGE = "default"
_NEXT_RUNS = 5
_MOST_SAMPLES = 20
_EXAMPLE_IDS = 5
_SLOW_PAGE_S = 0.5
_SLOW_FIRST_ROW_S = 0.05


class Sample(msgspec.Struct, frozen=True):
    platform: str
    language: str
    id: Cell
    bytes: int
    limit: int
    payload: Any


@dataclass(slots=True)
class Rehearsal:
    id: str
    app: str
    total: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    expired: int = 0
    example_ids: dict[str, list[Cell]] = field(default_factory=lambda: defaultdict(list))
    languages: Counter[str] = field(default_factory=Counter)
    fallback_zone: int = 0
    waves: dict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By instant, the devices of each provider."""
    next_runs: list[int] = field(default_factory=list)
    samples: dict[tuple[str, str], Sample] = field(default_factory=dict)
    forecast: Forecast = field(default_factory=Forecast)
    warnings: list[str] = field(default_factory=list)

    @property
    def platforms(self) -> Counter[str]:
        return sum(self.waves.values(), Counter())

    def public(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "app": self.app,
            "total": self.total,
            "sendable": self.platforms.total(),
            "skipped": self.skipped.total(),
            "failed": self.failed.total(),
            "expired": self.expired,
            "reasons": dict((self.skipped + self.failed).most_common()),
            "example_ids": self.example_ids,
            "platforms": self.platforms,
            "languages": dict(self.languages.most_common()),
            "fallback_zone": self.fallback_zone,
            "waves": [
                {"at": iso(at), "devices": wave.total()} for at, wave in sorted(self.waves.items())
            ],
            "next_runs": list(map(iso, self.next_runs)),
            "samples": msgspec.to_builtins(list(self.samples.values())),
            "expected_s": round(self.forecast.seconds, 1),
            "warnings": self.warnings,
        }


def rehearse(workspace: Workspace, campaign: Campaign, folder: Path) -> Rehearsal:
    return _Rehearser(workspace, planning.draft(workspace.settings, campaign, folder)).run()


class _Rehearser:
    def __init__(self, workspace: Workspace, drafted: Draft) -> None:
        self._settings = workspace.settings
        self._shard = workspace.shard(drafted.app)
        self._drafted = drafted
        self._now_ms = self._shard.now_ms()
        self._result = Rehearsal(drafted.campaign.id, drafted.app)
        plan = drafted.plan
        self._composers = {
            name: Composer(plan.message, provider_type(name)) for name in plan.providers
        }
        # Packed by their first two bytes, since a set of ten million would take most of a gigabyte.
        self._seen: dict[bytes, bytearray] = defaultdict(bytearray)
        self._reading_s = 0.0

    def run(self) -> Rehearsal:
        result, plan = self._result, self._drafted.plan
        result.warnings = planning.warnings_about(self._drafted)
        is_taken = runs.was_submitted(self._shard, result.id)
        if is_taken:
            result.warnings.append(f"The id `{result.id}` is taken, so `send` will queue nothing.")
        if plan.timing and plan.timing.cron:
            upcoming = list(islice(plan.timing.upcoming(self._now_ms), _NEXT_RUNS))
            result.next_runs = [each.at_ms for each in upcoming]
            plan = replace(plan, timing=upcoming[0])
        elif plan.timing and plan.timing.last_ms < self._now_ms and not is_taken:
            raise planning.already_past(plan.timing)
        timing, rules = plan.timing, self._drafted.rules
        for page in self._pages():
            result.total += len(page)
            sorted_page = sort_page(page, plan, rules, PAGE_ROWS, self._look_up, self._now_ms)
            for digest in _split(sorted_page.digests):
                self._seen[digest[:2]] += digest
            result.fallback_zone += sorted_page.fallback_zone
            result.skipped += count_reasons(sorted_page.endings)
            for ending in sorted_page.endings:
                self._note_examples(ending.reason or "", ending.devices.ids)
            for provider, job, due_ms, _ in sorted_page.jobs:
                at_ms = due_ms or (timing.at_ms if timing else self._now_ms)
                if timing and at_ms + timing.grace_ms < self._now_ms:
                    result.expired += len(job.devices)
                else:
                    composer = self._composers[provider]
                    self._count(
                        provider, at_ms, composer.compose(job.devices, plan.default_collapse_id)
                    )
        result.forecast = forecast(
            self._settings, result.app, plan, result.waves, self._reading_s, self._now_ms
        )
        result.warnings += result.forecast.warnings
        return result

    def _pages(self) -> Iterator[Page]:
        plan = self._drafted.plan
        if plan.query is None:
            yield from self._drafted.rows
            return
        with closing(open_database(self._settings, plan.query.database)) as database:
            audience = SqlAudience(database, plan.query, plan.default_platform)
            first_row_s = min(_seconds(audience.read_one) for _ in range(3))
            pages, times = audience.pages(), []
            while True:
                began = time.monotonic()
                if (page := next(pages, None)) is None:
                    break
                times.append(time.monotonic() - began)
                yield page
        self._reading_s = sum(times)
        page_s = statistics.fmean(times[1:])  # the first holds only the rows without an id
        # One row takes about as long as a page if each page computes the whole query.
        if page_s > _SLOW_PAGE_S or first_row_s > max(_SLOW_FIRST_ROW_S, page_s / 2):
            self._result.warnings.append(
                f"The query pages slowly: {page_s:.2f} s for {PAGE_ROWS:,} rows, and"
                f" {first_row_s:.2f} s for a single one. Index `id`, avoid GROUP BY, DISTINCT and"
                " LIMIT, or fill a table first."
            )

    def _look_up(self, digests: bytes) -> tuple[list[int], dict[int, DeadToken]]:
        seen = [at for at, digest in enumerate(_split(digests)) if digest in self._seen[digest[:2]]]
        return seen, look_up_rows(self._shard, "", digests)[1]

    def _count(self, provider: str, at_ms: int, composition: Composition) -> None:
        result, fit, batch = self._result, composition.fit, composition.batch
        for reason, devices in composition.unfit.items():
            result.failed[reason] += len(devices)
            self._note_examples(reason, devices.ids)
        if not fit:
            return
        result.waves[at_ms][provider] += len(fit)
        languages = [tag or DEFAULT_LANGUAGE for tag in composition.languages or [""] * len(fit)]
        result.languages.update(languages)
        for language in dict.fromkeys(languages):
            if (provider, language) not in result.samples and len(result.samples) < _MOST_SAMPLES:
                at, composer = languages.index(language), self._composers[provider]
                fills = batch.fills[at] if batch.fills else []
                payload = msgspec.json.decode(
                    Stencil(provider_type(provider).payload(batch.letters[0])).fill(fills)
                )
                result.samples[provider, language] = Sample(
                    provider, language, fit.ids[at], composer.size(fills), composer.limit, payload
                )

    def _note_examples(self, reason: str, ids: list[Cell]) -> None:
        known = self._result.example_ids[reason]
        known += ids[: _EXAMPLE_IDS - len(known)]


def _split(digests: bytes) -> list[bytes]:
    return [digests[at : at + DIGEST_BYTES] for at in range(0, len(digests), DIGEST_BYTES)]


def _seconds(work: Callable[[], None]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began
