"""The stage that holds each device of a local-time campaign until its own clock shows the time."""

from collections import Counter, defaultdict

from geventpush.model.devices import Devices
from geventpush.model.zones import device_zone
from geventpush.pipeline.stage import Deferred, FeedContext, Split


def defer_to_local_time(devices: Devices, context: FeedContext) -> Split:
    timing = context.plan.timing if context.plan else None
    if not (timing and timing.local):
        return Split(devices)
    cells = devices.others.get("timezone") or [None] * len(devices)
    instants = {}
    for cell, count in Counter(cells).items():
        zone = device_zone(cell)
        instants[cell] = timing.instant_in(zone or timing.zone)
        if zone is None:
            context.page.fallback_zone += count
    waves: dict[int, list[int]] = defaultdict(list)
    for position, cell in enumerate(cells):
        waves[instants[cell]].append(position)
    deferred = [Deferred(at_ms, devices.pick(positions)) for at_ms, positions in waves.items()]
    return Split(Devices([]), deferred=deferred)
