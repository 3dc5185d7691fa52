"""The stage that defers devices through their quiet hours, and what it means for the others."""

import dataclasses
import math
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from geventpush.model.categories import Category
from geventpush.model.devices import Devices
from geventpush.model.push_types import CALLS
from geventpush.model.zones import device_zone
from geventpush.pipeline.categories import by_category
from geventpush.pipeline.stage import Deferred, SendContext, Split
from geventpush.providers.envelopes import Batch, Envelope

QUIET_HOURS = "quiet hours"
RELEASE_MS = 30 * 60_000
"""The morning's release is spread over this long, so that the app's servers get no spike."""
MARGIN_MS = 1000
"""No request starts this close to quiet hours. The stage defers twice as early, so that the
devices that it keeps have time to leave."""
_MOST_PARTS = 6
_DEVICES_A_PART = 100


def defer_quiet_hours(devices: Devices, context: SendContext) -> Split:
    sleeping: dict[tuple[int, int], list[int]] = defaultdict(list)
    for category, bound, positions in by_category(devices, context, if_shown=True):
        if category and category.quiet_hours:
            cells = _zone_cells(bound)
            windows = {cell: _next_window(category, cell, context.now_ms) for cell in set(cells)}
            if later := {cell: w for cell, w in windows.items() if w[0] > context.now_ms}:
                for at, cell in zip(positions, cells, strict=True):
                    if cell in later:
                        sleeping[later[cell]].append(at)
    deferred = [
        part
        for (opens_ms, closes_ms), at in sleeping.items()
        for part in _spread(devices.pick(at), opens_ms, min(closes_ms, _ends_ms(devices, context)))
    ]
    return Split(devices.without(chain.from_iterable(sleeping.values())), deferred=deferred)


def quiet_from(devices: Devices, context: SendContext) -> list[int] | None:
    """When each device's next quiet hours begin, or 0 if it has none. None if no device has any."""
    starts = None
    for category, bound, positions in by_category(devices, context, if_shown=True):
        if category and category.quiet_hours:
            cells, starts = _zone_cells(bound), starts or [0] * len(devices)
            closes = {cell: _next_window(category, cell, context.now_ms)[1] for cell in set(cells)}
            for at, cell in zip(positions, cells, strict=True):
                starts[at] = closes[cell]
    return starts


def first_morning(
    category: Category, zones: Iterable[object], now_ms: int, ends_ms: int
) -> int | None:
    """When to release devices with these `timezone` cells, if none can be sent to before.

    None if one is awake now, or if they would all expire first.
    """
    opens_ms, closes_ms = min(_next_window(category, cell, now_ms) for cell in zones)
    if not now_ms < opens_ms < ends_ms:
        return None
    return _release_ms(opens_ms, min(closes_ms, ends_ms), random.random())


def with_short_ttls(batch: Batch, starts: Sequence[int], now_ms: int, has_calls: bool) -> Batch:
    """Cut each ttl to end as quiet hours begin, so a phone that was off gets nothing in them."""

    def shorten(envelope: Envelope, start_ms: int) -> Envelope:
        message, ttl = envelope.message, max((start_ms - now_ms - MARGIN_MS) // 1000, 1)
        if not start_ms or (message.ttl is not None and message.ttl <= ttl):
            return envelope
        if has_calls and message.type in CALLS and message.ttl is None:
            return envelope  # A ttl would make the provider store it.
        return Envelope(replace(message, ttl=ttl), envelope.collapse_id, envelope.target)

    if len(batch.envelopes) > 1:
        return dataclasses.replace(batch, envelopes=list(map(shorten, batch.envelopes, starts)))
    cut = {start_ms: shorten(batch.envelopes[0], start_ms) for start_ms in set(starts)}
    envelopes = map(cut.__getitem__, starts) if len(cut) > 1 else cut.values()
    return dataclasses.replace(batch, envelopes=list(envelopes))


def _zone_cells(devices: Devices) -> list[object]:
    return devices.others.get("timezone") or [None] * len(devices)


def _next_window(category: Category, cell: object, now_ms: int) -> tuple[int, int]:
    """From when and until when a device in that zone may next be sent to. It may be open now."""
    hours, zone = category.quiet_hours, device_zone(cell) or category.zone
    assert hours
    is_quiet, change_ms = hours.look_ahead(zone, now_ms)
    if not is_quiet and change_ms > now_ms + 2 * MARGIN_MS:
        return now_ms, change_ms
    opens_ms = change_ms if is_quiet else hours.look_ahead(zone, change_ms)[1]
    return opens_ms, hours.look_ahead(zone, opens_ms)[1]


def _ends_ms(devices: Devices, context: SendContext) -> float:
    """When the first of the devices expires."""
    return min((push.ends_ms for push in context.job.pushes.values()), default=context.ends_ms)


def _spread(devices: Devices, opens_ms: int, closes_ms: float) -> Iterator[Deferred]:
    """Release the devices in a few parts.

    A part's time comes from a token's digest, so that the slices of a run differ, and a dry run
    foretells it.
    """
    parts = min(_MOST_PARTS, math.ceil(len(devices) / _DEVICES_A_PART))
    for n in range(parts):
        part = devices.cut(len(devices) * n // parts, len(devices) * (n + 1) // parts)
        share = (n + part.digest(0)[0] / 256) / parts
        yield Deferred(_release_ms(opens_ms, closes_ms, share), part, QUIET_HOURS)


def _release_ms(opens_ms: int, closes_ms: float, share: float) -> int:
    """The whole minute at that share of the release, which takes half of the window at most."""
    span_ms = max(min(RELEASE_MS, (closes_ms - opens_ms) / 2), 0)
    return opens_ms + int(span_ms * share) // 60_000 * 60_000
