"""`--dry-run`: reads and renders every row as a daemon would, and writes nothing anywhere."""

import math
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
from geventpush.audience.query import SqlAudience
from geventpush.model.campaign import Campaign
from geventpush.model.devices import Cell, Devices, Page
from geventpush.model.outcome import Outcome
from geventpush.model.pages import FedPage, Queued
from geventpush.model.run import Plan
from geventpush.model.sensitivity import Detectable, detectable
from geventpush.model.timestamps import iso
from geventpush.model.users import UserCount
from geventpush.operations import planning
from geventpush.operations.forecast import Forecast, Wave, forecast
from geventpush.operations.goals import try_goal
from geventpush.operations.planning import Planned
from geventpush.operations.samples import Sample, Samples, languages_of
from geventpush.operations.warnings import Survey, message_warnings, warnings_about
from geventpush.operations.workspace import Workspace
from geventpush.pipeline.feed import feed_page
from geventpush.pipeline.look_ups import ReadOnlyLookUps
from geventpush.pipeline.send import Prepared, prepare
from geventpush.sql.connecting import open_database
from geventpush.store import runs

_RUN = "@dry-run"
_PAST_GRACE = "their local time is past its grace"
_JOB_SIZE = 1000
_NEXT_RUNS = 5
_EXAMPLE_IDS = 5
_SLOW_PAGE_S = 0.5
_SLOW_FIRST_ROW_S = 0.05


class ArmCount(msgspec.Struct):
    """The users and devices that an arm would have, and how many of those devices would be sent."""

    name: str
    users: int = 0
    devices: int = 0
    sendable: int = 0


@dataclass(slots=True)
class DryRun:
    id: str
    app: str
    category: str | None
    total: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    expired: Counter[str] = field(default_factory=Counter)
    deferred: Counter[str] = field(default_factory=Counter)
    """Devices that would wait, by reason. They also count under what becomes of them then."""
    users: int = 0
    sendable_users: int = 0
    example_ids: dict[str, list[Cell]] = field(default_factory=lambda: defaultdict(list))
    languages: Counter[str] = field(default_factory=Counter)
    unknown_platforms: Counter[str] = field(default_factory=Counter)
    fallback_zone: int = 0
    unknown_zones: Counter[str] = field(default_factory=Counter)
    waves: dict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """How many devices of each provider would go at each instant."""
    next_runs: list[int] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    arms: dict[str, ArmCount] = field(default_factory=dict)
    awaiting: Counter[str] = field(default_factory=Counter)
    """How many devices would wait for the `canary`, and for the `winner`."""
    forecast: Forecast = field(default_factory=Forecast)
    warnings: list[str] = field(default_factory=list)

    @property
    def platforms(self) -> Counter[str]:
        return sum(self.waves.values(), Counter())

    @property
    def detectable(self) -> list[Detectable]:
        return detectable({name: arm.users for name, arm in self.arms.items()})

    def public(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "app": self.app,
            "total": self.total,
            "sendable": self.platforms.total(),
            "skipped": self.skipped.total(),
            "failed": self.failed.total(),
            "expired": self.expired.total(),
            "deferred": self.deferred.total(),
            "users": self.users,
            "sendable_users": self.sendable_users,
            "category": self.category,
            "reasons": dict((self.skipped + self.failed).most_common()),
            "example_ids": self.example_ids,
            "platforms": self.platforms,
            "languages": dict(self.languages.most_common()),
            "unknown_platforms": dict(self.unknown_platforms.most_common()),
            "fallback_zone": self.fallback_zone,
            "unknown_zones": dict(self.unknown_zones.most_common()),
            "waves": [
                {"at": iso(at), "devices": wave.total()} for at, wave in sorted(self.waves.items())
            ],
            "next_runs": list(map(iso, self.next_runs)),
            "arms": msgspec.to_builtins(list(self.arms.values())),
            "detectable": msgspec.to_builtins(self.detectable),
            "awaiting_canary": self.awaiting["canary"],
            "awaiting_winner": self.awaiting["winner"],
            "samples": msgspec.to_builtins(self.samples),
            "expected_s": round(self.forecast.seconds, 1),
            "warnings": self.warnings,
        }


def run_dry(workspace: Workspace, campaign: Campaign, folder: Path) -> DryRun:
    planned = planning.plan_campaign(workspace.settings, campaign, folder)
    shard = workspace.shard(planned.app)
    if not (is_taken := runs.was_submitted(shard, campaign.id)):
        planning.refuse_if_past(planned.plan, shard.now_ms())
    result = DryRunner(workspace, planned).run()
    if is_taken:
        result.warnings.append(f"The id `{result.id}` is taken, so `send` will queue nothing.")
    return result


class DryRunner:
    def __init__(
        self,
        workspace: Workspace,
        planned: Planned,
        on_step: Callable[[int], None] = lambda _: None,
        *,
        is_stored: bool = False,
        counts_late: bool = False,
    ) -> None:
        """`on_step` is called between steps of the work, with the number of rows read so far.

        With `is_stored` the warnings name no row, since an erasure would not find it there.
        With `counts_late` the devices that are past their grace count as if they were due now.
        """
        self._on_step, self._is_stored = on_step, is_stored
        self._counts_late, self._late = counts_late, 0
        self._settings = workspace.settings
        self._shard = workspace.shard(planned.app)
        self._planned = planned
        self._now_ms = self._shard.now_ms()
        self._result = DryRun(planned.campaign.id, planned.app, planned.plan.category)
        self._users, self._sendable_users = UserCount(), UserCount()
        experiment = planned.plan.experiment
        self._result.arms = {name: ArmCount(name) for name in experiment.arms} if experiment else {}
        self._groups = {name: n for n, name in enumerate([None, *self._result.arms], 1)}
        """Each arm's group in `_users`. None stands for the users who are in no arm."""
        self._look_ups = ReadOnlyLookUps(self._shard, _RUN)
        self._samples = Samples(self._settings, planned)
        self._last_sent: tuple[Queued, Plan, int] | None = None
        self._waves: dict[tuple[int, int], Wave] = {}
        self._reading_s = 0.0

    def run(self) -> DryRun:
        result, plan = self._result, self._planned.plan
        result.warnings = warnings_about(self._planned)
        result.warnings += try_goal(self._settings, result.app, plan)
        if plan.timing and plan.timing.cron:
            upcoming = list(islice(plan.timing.upcoming(self._now_ms), _NEXT_RUNS))
            result.next_runs = [each.at_ms for each in upcoming]
            plan = replace(plan, timing=upcoming[0])
        survey, cleaners = Survey(plan, self._planned.quiet_zone), self._planned.cleaners
        for page in self._pages():
            self._on_step(result.total)
            fed_page = feed_page(page, plan, cleaners, self._look_ups, self._now_ms, _JOB_SIZE)
            result.total += len(page)
            self._on_step(result.total)
            survey.add(page, fed_page)
            self._count_page(fed_page, plan)
        result.users, result.sendable_users = int(self._users), int(self._sendable_users)
        for name, arm in result.arms.items():
            arm.users = self._users.in_group(self._groups[name])
        if self._last_sent:
            self._sample_other_variants(*self._last_sent)
        result.samples = list(self._samples)
        result.unknown_platforms = survey.unknown_platforms
        result.unknown_zones = survey.unknown_zones
        result.forecast = forecast(
            self._settings, result.app, plan, self._waves.values(), self._reading_s, self._now_ms
        )
        result.warnings += [
            *survey.warnings(may_name_a_row=not self._is_stored),
            *self._message_warnings(),
            *result.forecast.warnings,
        ]
        if self._late:
            result.warnings.append(
                f"Devices that are past their `grace`: {self._late:,}. They are counted, but will"
                " expire unless the campaign is moved or given more `grace`."
            )
        return result

    def _count_page(self, fed_page: FedPage, plan: Plan) -> None:
        result, timing = self._result, plan.timing
        self._look_ups.note_queued(fed_page.digests)
        result.fallback_zone += fed_page.fallback_zone
        for ending in fed_page.endings:
            self._count_users(ending.devices, ending.variant)
            self._count_unsent(ending.outcome, ending.reason, ending.devices)
        for queued in fed_page.jobs:
            self._on_step(result.total)
            self._count_users(queued.job.devices, queued.job.variant)
            at_ms = queued.due_ms or (timing.at_ms if timing else self._now_ms)
            if timing and at_ms + timing.grace_ms < self._now_ms:
                if not self._counts_late:
                    result.expired[_PAST_GRACE] += len(queued.job.devices)
                    continue
                self._late += len(queued.job.devices)
                at_ms = self._now_ms
            if queued.awaits:
                result.awaiting[queued.awaits] += len(queued.job.devices)
            if queued.job.after_test and plan.experiment and plan.experiment.winner:
                at_ms += plan.experiment.winner.after_ms
            timed = queued._replace(due_ms=at_ms, ends_ms=at_ms + plan.expires_after_ms)
            self._count_job(timed, plan, at_ms)

    def _count_users(self, devices: Devices, arm: str | None) -> None:
        self._users.add(devices, self._groups[arm])
        if arm:
            self._result.arms[arm].devices += len(devices)

    def _count_job(self, queued: Queued, plan: Plan, at_ms: int) -> None:
        """Run the send's stages as of `at_ms`, and again for deferred devices as of their time."""
        prepared = self._prepare(queued, plan, at_ms)
        for each in prepared.ended:
            self._count_unsent(*each)
        if prepared.devices:
            self._count_sent(queued, at_ms, prepared)
            self._last_sent = queued, plan, at_ms
            times = at_ms, queued.due_ms or at_ms
            wave = self._waves.setdefault(times, Wave(*times))
            wave.devices[queued.provider] += len(prepared.devices)
            wave.until_ms = min(wave.until_ms, prepared.until_ms or math.inf)
        for until_ms, devices, reason in prepared.deferred:
            if until_ms < (queued.ends_ms or 0):
                self._result.deferred[reason or ""] += len(devices)
                self._count_job(
                    queued._replace(job=queued.job.with_devices(devices, read_ms=0)), plan, until_ms
                )
            else:
                self._result.expired[f"{reason} would outlast `expires_after`"] += len(devices)

    def _prepare(self, queued: Queued, plan: Plan, at_ms: int) -> Prepared:
        # Named like a cron campaign's occurrence, so that its caps get the same slack.
        run = f"{self._result.id}{_RUN}"
        as_of_ms = max(at_ms, self._now_ms)  # A wave that is late goes now.
        return prepare(self._planned.send_context(run, plan, queued, self._look_ups, as_of_ms))

    def _message_warnings(self) -> list[str]:
        warnings = message_warnings(self._planned.plan, self._result.platforms)
        return list(dict.fromkeys([*warnings, *self._samples.size_warnings()]))

    def _pages(self) -> Iterator[Page]:
        plan = self._planned.plan
        if plan.query is None:
            yield from self._planned.rows
            return
        with closing(open_database(self._settings, plan.query.database)) as database:
            audience = SqlAudience(database, plan.query, plan.default_platform)
            first_row_s = min(_seconds(audience.read_one) for _ in range(3))
            sorts_a_union = audience.sorts_a_union()
            pages, times = audience.pages(), []
            while True:
                began = time.monotonic()
                if (page := next(pages, None)) is None:
                    break
                times.append(time.monotonic() - began)
                yield page
        self._reading_s = sum(times)
        page_s = statistics.fmean(times[1:])  # the first holds only the rows without an id
        if sorts_a_union:
            self._result.warnings.append(
                f"The database sorts the whole UNION again for every page of {PAGE_ROWS:,} rows,"
                " which is slow for large tables. Send a campaign for each table, or fill one"
                " table first."
            )
        # If each page computes the whole query, twice, then one row takes about half as long.
        elif page_s > _SLOW_PAGE_S or first_row_s > max(_SLOW_FIRST_ROW_S, page_s / 4):
            self._result.warnings.append(
                f"The query pages slowly: {page_s:.2f} s for a page of rows, and"
                f" {first_row_s:.2f} s for a single one. Index `id`, avoid GROUP BY, DISTINCT and"
                " LIMIT, or fill a table first."
            )

    def _count_sent(self, queued: Queued, at_ms: int, prepared: Prepared) -> None:
        result, count = self._result, len(prepared.devices)
        if variant := queued.job.variant:
            result.arms[variant].sendable += count
        result.waves[at_ms][queued.provider] += count
        result.languages.update(languages_of(prepared))
        self._sendable_users.add(prepared.devices)
        self._samples.add(queued, prepared)

    def _sample_other_variants(self, queued: Queued, plan: Plan, at_ms: int) -> None:
        """Render this job for the variants that have no sample, as in a very small audience."""
        for name in self._samples.variants_without_any():
            other = queued._replace(job=replace(queued.job, variant=name))
            if (prepared := self._prepare(other, plan, at_ms)).devices:
                self._samples.add(other, prepared)

    def _count_unsent(self, outcome: Outcome, reason: str | None, devices: Devices) -> None:
        counts = self._result.failed if outcome is Outcome.FAILED else self._result.skipped
        counts[reason or ""] += len(devices)
        known = self._result.example_ids[reason or ""]
        known += devices.ids[: _EXAMPLE_IDS - len(known)]


def _seconds(work: Callable[[], None]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began
