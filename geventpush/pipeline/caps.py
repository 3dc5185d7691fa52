"""The stage that skips users who have had their category's share, and charges the others."""

from geventpush.model.devices import Devices
from geventpush.model.outcome import Outcome
from geventpush.pipeline.categories import by_category
from geventpush.pipeline.stage import SendContext, Split, end_some
from geventpush.store.caps import charge_id

CAPPED = "capped"


def charge_caps(devices: Devices, context: SendContext) -> Split:
    capped: list[int] = []
    for category, bound, positions in by_category(devices, context, if_shown=True):
        if category and category.caps:
            found = context.look_ups.capped(bound, category, _ids(bound, context), context.now_ms)
            capped += (positions[at] for at in found)
    return end_some(devices, Outcome.SKIPPED, {CAPPED: capped})


def _ids(devices: Devices, context: SendContext) -> bytes:
    """A run counts once for a user, and so does each urgent push."""
    if context.plan:
        return charge_id(context.run)
    ids = {number: charge_id(push.collapse_id) for number, push in context.job.pushes.items()}
    return b"".join(ids[number] for number in devices.push_numbers)
