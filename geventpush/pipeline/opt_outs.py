"""The stage that skips the devices of users who have opted out."""

from geventpush.model.devices import Devices
from geventpush.model.outcome import Outcome
from geventpush.pipeline.categories import by_category
from geventpush.pipeline.stage import SendContext, Split, end_some

OPTED_OUT = "opted out"


def skip_opted_out(devices: Devices, context: SendContext) -> Split:
    opted_out: list[int] = []
    for category, bound, positions in by_category(devices, context, if_shown=False):
        name = category.name if category else None
        found = context.look_ups.opted_out(bound, name, context.now_ms)
        opted_out += (positions[at] for at in found)
    return end_some(devices, Outcome.SKIPPED, {OPTED_OUT: opted_out})
