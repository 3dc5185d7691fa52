"""Which category binds each device. The stages for opt-outs, quiet hours and caps go by it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from geventpush.model.categories import Category
from geventpush.model.devices import Devices
from geventpush.pipeline.look_ups import CannotAnswerError, lacking
from geventpush.pipeline.stage import Deferred, SendContext, Split

_UNKNOWN_CATEGORY_WAIT_MS = 5000


class Bound(NamedTuple):
    """The devices of one category, and their positions among those that a stage was given."""

    category: Category | None
    devices: Devices
    positions: Sequence[int]


def await_category(devices: Devices, context: SendContext) -> Split:
    """The stage that holds back devices whose category this daemon has not loaded yet."""
    known, pushes = context.categories, context.job.pushes
    if context.plan:
        if (name := context.plan.category) and name not in known:
            raise CannotAnswerError("settings", lacking(f"category `{name}`"))
        return Split(devices)
    # Only those pushes wait, since the urgent lane must stay open for all others.
    if not (unknown := {n for n, push in pushes.items() if push.category not in (None, *known)}):
        return Split(devices)
    at = [at for at, number in enumerate(devices.push_numbers) if number in unknown]
    until_ms = context.now_ms + _UNKNOWN_CATEGORY_WAIT_MS
    waiting = [Deferred(until_ms, devices.pick(at), "unknown category")] if at else []
    return Split(devices.without(at), deferred=waiting)


def by_category(devices: Devices, context: SendContext, *, if_shown: bool) -> Iterator[Bound]:
    """Group the devices by category. With `if_shown`, those of silent messages are left out.

    A campaign without a category is bound all the same, by opt-outs of everything. An urgent push
    without one is bound by nothing, and is left out.
    """
    known = context.categories
    if plan := context.plan:
        if not if_shown or plan.message.may_disturb:
            category = known.get(plan.category or known.default or "")
            yield Bound(category, devices, range(len(devices)))
        return
    names = {n: push.category for n, push in context.job.pushes.items() if push.category}
    groups: dict[str, list[int]] = defaultdict(list)
    for at, number in enumerate(devices.push_numbers if names else ()):
        if number in names and (not if_shown or context.envelopes[number].message.may_disturb):
            groups[names[number]].append(at)
    for name, positions in groups.items():
        yield Bound(known[name], devices.pick(positions), positions)
