"""From a page of rows to jobs: split the rows by provider, run the feed's stages, cut the rest."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from geventpush.audience.columns import KNOWN
from geventpush.logs import log
from geventpush.model.devices import Devices, Ending, Job, Page, picked
from geventpush.model.erasure import ERASED
from geventpush.model.experiment import CONTROL
from geventpush.model.outcome import Outcome
from geventpush.model.pages import FedPage, Queued
from geventpush.model.run import Plan
from geventpush.model.slices import count_reasons
from geventpush.pipeline.arms import Group, assign
from geventpush.pipeline.dedupe import dedupe
from geventpush.pipeline.look_ups import LookUps
from geventpush.pipeline.opt_outs import OPTED_OUT
from geventpush.pipeline.stage import Ended, FeedContext, run_stages
from geventpush.pipeline.validate import as_text, validate
from geventpush.pipeline.waves import defer_to_local_time
from geventpush.providers import TokenCleaners, installed, platforms

FEED_STAGES = [
    validate,
    dedupe,
    defer_to_local_time,
]

UNKNOWN_PLATFORM = "invalid: unknown platform"
JOB_BYTES = 2**20
"""Wide rows make jobs of fewer devices, so each slice in flight holds about this much at most."""
_EXAMPLE_IDS = 5


def feed_page(
    page: Page,
    plan: Plan | None,
    cleaners: TokenCleaners,
    look_ups: LookUps,
    now_ms: int,
    batch_size: int,
) -> FedPage:
    """Put each row in a job or an ending. A page of urgent pushes has no plan."""
    fed = FedPage()
    default = plan.default_platform if plan else None
    read_ms = page.read_ms if plan and plan.recheck else 0
    for (platform, fault), positions in _group_rows(page, cleaners, default).items():
        devices = _devices_at(page, positions)
        if fault or not platform or platform not in cleaners:
            devices.tokens = list(map(as_text, devices.tokens))
            ended = Ended(Outcome.SKIPPED, _why_skipped(platform, fault), devices)
            fed.endings += _endings(platform, ended, plan)
            continue
        context = FeedContext(platform, cleaners[platform], plan, look_ups, now_ms, fed)
        split = run_stages(FEED_STAGES, devices, context)
        for ended in split.ended:
            fed.endings += _endings(platform, ended, plan)
        for due_ms, wave in [(None, split.kept), *(each[:2] for each in split.deferred)]:
            fed.digests += wave.digests
            groups = dict(assign(wave, plan))
            if control := groups.pop(Group(CONTROL), None):
                unsent = control.without_tokens()
                fed.endings.append(Ending(platform, Outcome.SKIPPED, unsent, CONTROL, 0, CONTROL))
            for (variant, after_test, awaits), part in _in_turns(groups, batch_size):
                job = Job(part, read_ms=read_ms, variant=variant, after_test=after_test)
                fed.jobs.append(Queued(platform, job, due_ms, awaits=awaits))
    return fed


def platform_name(cell: object, cleaners: TokenCleaners | None = None) -> str | None:
    """The provider that a `platform` cell means, or the cell in lower case if it means none.

    The settings' [platforms] table counts only if an app's `cleaners` are given.
    """
    return platforms.resolve(cell, installed(), {} if cleaners is None else cleaners.platforms)


def log_skipped(app: str, run: str, endings: list[Ending]) -> None:
    if skipped := [ending for ending in endings if ending.reason != CONTROL]:
        first_ids = [row for ending in skipped for row in ending.devices.ids][:_EXAMPLE_IDS]
        reasons = dict(count_reasons(skipped))
        log.info("rows.skipped", app=app, run=run, reasons=reasons, first_ids=first_ids)


def _group_rows(
    page: Page, cleaners: TokenCleaners, default: str | None
) -> Mapping[tuple[str | None, str | None], Sequence[int]]:
    """The rows' positions, by their provider and by the fault that the reader found, if any."""
    cells = page.columns.get("platform") or [None] * len(page)
    if cells and cells.count(cells[0]) == len(cells) and not page.faults:
        return {(platform_name(cells[0], cleaners) or default, None): range(len(cells))}
    names = {cell: platform_name(cell, cleaners) or default for cell in dict.fromkeys(cells)}
    groups: dict[tuple[str | None, str | None], list[int]] = defaultdict(list)
    sound = {cell: groups[name, None] for cell, name in names.items()}
    faults = page.faults
    for at, cell in enumerate(cells):
        (groups[names[cell], faults[at]] if at in faults else sound[cell]).append(at)
    return {key: positions for key, positions in groups.items() if positions}


def _why_skipped(platform: str | None, fault: str | None) -> str:
    if fault:
        return OPTED_OUT if fault == ERASED else f"invalid: {fault}"
    if platform in installed():
        return "no such provider"
    return UNKNOWN_PLATFORM if platform else "invalid: no platform"


def _devices_at(page: Page, positions: Sequence[int]) -> Devices:
    """Those rows as devices. Their tokens are still raw cells, which `validate` cleans."""

    def column(name: str) -> list[Any]:
        cells = page.columns.get(name, [])
        return cells if len(positions) == len(cells) else picked(cells, positions)

    others = {name: column(name) for name in page.columns if name not in KNOWN}
    return Devices(
        column("id"), column("user_id"), b"", column("token"), column("registered_at"), others
    )


def _endings(platform: str | None, ended: Ended, plan: Plan | None) -> list[Ending]:
    """Skipped rows are never retried, so a campaign's drop the columns that only templates use."""
    devices = replace(ended.devices, others={} if plan else ended.devices.others, spellings=[])
    return [
        Ending(platform, ended.outcome, part, ended.reason, 0, group.variant, group.after_test)
        for group, part in assign(devices, plan)
    ]


def _in_turns(groups: Mapping[Group, Devices], most: int) -> list[tuple[Group, Devices]]:
    """Cut each group into jobs, and order them so that all groups advance at the same pace."""
    placed = []
    for group, devices in groups.items():
        parts = _cut(devices, most)
        placed += [(n / len(parts), group, part) for n, part in enumerate(parts)]
    return [(group, part) for _, group, part in sorted(placed, key=itemgetter(0))]


def _cut(devices: Devices, most: int) -> list[Devices]:
    """Cut into as few even parts as keep each within `most` devices and `JOB_BYTES`."""
    count, parts = math.ceil(len(devices) / most), []
    for n in range(count):
        part = devices.cut(len(devices) * n // count, len(devices) * (n + 1) // count)
        if len(part) > 1 and (size := part.size()) > JOB_BYTES:
            parts += _cut(part, max(1, len(part) * JOB_BYTES // size))
        else:
            parts.append(part)
    return parts
