"""What `send` and the dry run warn of: things that stop no campaign, but are likely mistakes."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import tzinfo

import msgspec
from xxhash import xxh3_64_digest

from geventpush.audience.columns import KNOWN, PAGE_ROWS
from geventpush.model.devices import Cell, DigestSet, Page
from geventpush.model.experiment import CONTROL
from geventpush.model.message import Message
from geventpush.model.pages import FedPage
from geventpush.model.personal import columns_used, personal_message
from geventpush.model.run import Plan
from geventpush.model.slices import count_reasons
from geventpush.model.timestamps import read_moment
from geventpush.model.zones import device_zone
from geventpush.operations.planning import Planned
from geventpush.pipeline.dedupe import RECENTLY_REFUSED, RETIRED
from geventpush.pipeline.feed import UNKNOWN_PLATFORM, feed_page
from geventpush.pipeline.look_ups import LookUps
from geventpush.pipeline.render import renderer_for
from geventpush.pipeline.send import screen
from geventpush.pipeline.validate import as_text
from geventpush.providers import provider_type
from geventpush.providers.base import Provider
from geventpush.providers.batch_provider import BatchProvider
from geventpush.providers.misplaced import MisplacedTokens

_LONG_WAIT_S = 60
_ASSUMED_ROWS = 1_000_000
_WIDE_ROW_BYTES = 1000
_MOST_VALUES_KEPT = 100
_MOST_VALUES_SHOWN = 10
_SHOWN_LENGTH = 40
_POINT_OR_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def warnings_at_first(planned: Planned) -> list[str]:
    """The warnings that `send` prints, which has read only the first rows."""
    plan, survey = planned.plan, Survey(planned.plan, planned.quiet_zone)
    reasons, providers = Counter[str](), set[str]()
    look_ups, now_ms = LookUps(), round(time.time() * 1000)
    for page in planned.first:
        fed_page = feed_page(page, plan, planned.cleaners, look_ups, now_ms, PAGE_ROWS)
        survey.add(page, fed_page)
        reasons += count_reasons(fed_page.endings)
        for queued in fed_page.jobs:
            providers.add(queued.provider)
            context = planned.send_context(planned.campaign.id, plan, queued, look_ups, now_ms)
            for _, reason, devices in screen(context).ended:
                reasons[reason or ""] += len(devices)
    del reasons[CONTROL]
    warnings = warnings_about(planned)
    if reasons:
        listed = "; ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
        warnings.append(
            f"Of the first {survey.rows:,} rows, {reasons.total():,} will be skipped: {listed}."
        )
    return [*warnings, *survey.warnings(), *message_warnings(plan, providers)]


def warnings_about(planned: Planned) -> list[str]:
    """What the columns and the first rows already show to be amiss."""
    plan, now_ms = planned.plan, round(time.time() * 1000)
    if not any(planned.first):
        return ["The audience is empty."]
    warnings = list(_experiment_warnings(plan))
    if any(each.languages for each in plan.variants.values()) and "language" not in plan.columns:
        warnings.append("The audience has no `language` column, so all get the default text.")
    if plan.timing and plan.timing.local and "timezone" not in plan.columns:
        warnings.append(f"The audience has no `timezone` column, so all go by {plan.timing.zone}.")
    if planned.quiet_zone and "timezone" not in plan.columns:
        warnings.append(
            f"The audience has no `timezone` column, so quiet hours go by {planned.quiet_zone}."
        )
    if cause := _why_rows_wait(planned):
        warnings.append(
            f"Rows are read early and may wait long, {cause}. Whoever leaves the audience meanwhile"
            ' is still sent to. To ask the query again, set `recheck_after = "1m"` under [sender].'
        )
    dates = (cell for page in planned.first for cell in page.columns.get("registered_at", [])[:100])
    if odd := next((cell for cell in dates if cell and read_moment(cell, now_ms) is None), None):
        warnings.append(
            f"`registered_at` holds {str(odd)[:40]!r}, which is no date and counts as empty."
            " Write it like 2026-03-01T09:00:00Z."
        )
    for name in _columns_used(plan) if planned.campaign.audience.csv else ():
        cells = (str(cell) for page in planned.first for cell in page.columns.get(name, []))
        if number := next(filter(_POINT_OR_THOUSANDS.fullmatch, cells), None):
            warnings.append(
                f"`{name}` holds {number}, whose point counts as a decimal point."
                " If it marks thousands, export the column without it."
            )
    return warnings


def _columns_used(plan: Plan) -> list[str]:
    return sorted({name for each in plan.variants.values() for name in columns_used(each)})


def _experiment_warnings(plan: Plan) -> Iterator[str]:
    if (plan.experiment or plan.canary_share) and "user_id" not in plan.columns:
        yield "The audience has no `user_id` column, so a person's devices are shared out singly."
    for variant in plan.experiment.variants if plan.experiment else ():
        own = variant.own.get("languages") or {}
        stale = [
            f"`languages.{tag}.{key}`"
            for tag, text in variant.message.languages.items()
            for key in ("title", "body")
            if key in variant.own and getattr(text, key) and key not in own.get(tag, ())
        ]
        if stale:
            yield (
                f"The variant `{variant.name}` has a text of its own, but takes"
                f" {', '.join(stale[:_MOST_VALUES_SHOWN])} from [message]. Those readers will not"
                " see the variant's wording, so translate it too."
            )


def _why_rows_wait(planned: Planned) -> str | None:
    """Why a query's rows may be stale when they are sent, unless they are rechecked."""
    plan, rows = planned.plan, sum(map(len, planned.first))
    if not plan.query or plan.recheck or planned.campaign.audience.recheck_after is not None:
        return None
    # Of an audience that fills its first page, nothing says how large it is.
    rows = _ASSUMED_ROWS if rows >= PAGE_ROWS else rows
    causes = {
        "since the canary pauses the run": plan.canary or plan.canary_share,
        "until the winner is chosen": plan.experiment and plan.experiment.winner,
        "until their local time": plan.timing and plan.timing.local,
        "through quiet hours": planned.quiet_zone,
        "at this `rate`": plan.rate and rows / plan.rate > _LONG_WAIT_S,
        "at the provider's `rate`": rows / planned.provider_rate > _LONG_WAIT_S,
    }
    return next((cause for cause, applies in causes.items() if applies), None)


def message_warnings(plan: Plan, providers: Iterable[str]) -> list[str]:
    """What those of the `providers` that will send each message have to say of it."""
    kinds, warnings = [provider_type(name) for name in sorted(providers)], list[str]()
    for message in plan.variants.values():
        blank = personal_message(message).blank  # whose size is not that of its templates
        sending = [kind for kind in kinds if not kind.skip_reason(blank)]
        warnings += (warning for kind in sending for warning in kind.message_warnings(blank))
        warnings += _tracking_warnings(message, sending) if plan.track else ()
    return list(dict.fromkeys(warnings))


def _tracking_warnings(message: Message, kinds: list[type[Provider]]) -> Iterator[str]:
    for kind in kinds:
        if renderer_for(message, kind, track=True).loses_reference:
            yield (
                f"With this message, {kind.title} gives the app no `message.data`. So it gets no"
                " reference, and its opens are not counted."
            )
        elif issubclass(kind, BatchProvider) and kind.groups_alike:
            yield f"With `track`, {kind.title} needs a request for each device, which is slower."


class Survey:
    """Looks through an audience's pages for values that were not understood, and for waste."""

    def __init__(self, plan: Plan, quiet_zone: tzinfo | None) -> None:
        self.rows = 0
        self.unknown_platforms: Counter[str] = Counter()
        self.unknown_zones: Counter[str] = Counter()
        self._plan = plan
        self._fallback_zone = plan.timing.zone if plan.timing and plan.timing.local else quiet_zone
        self._used = {*KNOWN, "language", "timezone", *_columns_used(plan)}
        self._unused_bytes: Counter[str] = Counter()
        self._misplaced = MisplacedTokens()
        self._ids = DigestSet()
        self._shared_id: Cell = None

    def add(self, page: Page, fed_page: FedPage) -> None:
        self.rows += len(page)
        for name in page.columns.keys() - self._used:
            self._unused_bytes[name] += len(msgspec.msgpack.encode(page.columns[name]))
        for queued in fed_page.jobs if self._fallback_zone else ():
            for cell, count in Counter(queued.job.devices.others.get("timezone", ())).items():
                if device_zone(cell) is None:
                    _count(self.unknown_zones, as_text(cell).strip(), count)
        for ending in fed_page.endings:
            if ending.reason == UNKNOWN_PLATFORM:
                _count(self.unknown_platforms, ending.platform or "", len(ending.devices))
            self._misplaced.add_skipped(ending.platform, ending.devices.tokens)
        for provider, job, *_ in fed_page.jobs:
            self._misplaced.add_queued(provider, job.devices.tokens)
        if self._shared_id is None:
            self._look_for_shared_id(fed_page)

    def warnings(self, *, may_name_a_row: bool = True) -> Iterator[str]:
        yield from self._misplaced.warnings()
        if self.unknown_platforms:
            first = self.unknown_platforms.most_common(1)[0][0]
            yield (
                f"Unknown platforms: {_listed(self.unknown_platforms)}. Name the provider of each"
                f' under [platforms] in the settings, such as "{first}" = "fcm".'
            )
        if self.unknown_zones:
            yield (
                f"Unknown or ambiguous time zones, which go by {self._fallback_zone}:"
                f' {_listed(self.unknown_zones)}. Write them like "Asia/Shanghai" or "+08:00".'
            )
        if self._shared_id is not None:
            shared = str(self._shared_id)
            shown = f"{shared[:8]}..." if len(shared) > 40 else shared  # It may be a token.
            example = f", such as {shown!r}" if may_name_a_row else ""
            yield (
                f"Rows with different tokens share an `id`{example}."
                " Cleaning up by the ids of `tokens dead` would then hit live devices. Make `id`"
                " unique, or clean up by `stored_token`."
            )
        yield from self._wide_columns()

    def _wide_columns(self) -> Iterator[str]:
        total = self._unused_bytes.total()
        if total > _WIDE_ROW_BYTES * self.rows:
            widest = self._unused_bytes.most_common(_MOST_VALUES_SHOWN)
            names = ", ".join(f"`{name}`" for name, size in widest if size >= widest[0][1] / 10)
            yield (
                f"Columns that no text uses add {total / self.rows / 1000:,.0f} KB to each row,"
                f" most of it in {names}. They slow the campaign and wait in Redis, so drop them"
                " unless an edit may need them."
            )

    def _look_for_shared_id(self, fed_page: FedPage) -> None:
        """Find an `id` with two tokens. A row that a join repeats is one device, and no fault."""
        barred = (e for e in fed_page.endings if e.reason in (RETIRED, RECENTLY_REFUSED))
        groups = [q.job.devices for q in fed_page.jobs] + [e.devices for e in barred]
        ids = [row for devices in groups for row in devices.ids]
        if len(set(ids)) < len(ids):
            self._shared_id = Counter(ids).most_common(1)[0][0]
        elif self._plan.query is None:  # a query has all the rows of one id on one page
            for row in ids:
                if (digest := xxh3_64_digest(str(row).encode())) in self._ids:
                    self._shared_id = row
                    return
                self._ids.add(digest)


def _count(counts: Counter[str], value: str, rows: int) -> None:
    value = value[:_SHOWN_LENGTH]
    if value and (value in counts or len(counts) < _MOST_VALUES_KEPT):
        counts[value] += rows


def _listed(counts: Counter[str]) -> str:
    shown = [f"{value!r} ({rows:,})" for value, rows in counts.most_common(_MOST_VALUES_SHOWN)]
    return ", ".join(shown) + (" and more" if len(counts) > len(shown) else "")
