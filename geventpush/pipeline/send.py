"""From a slice's devices to its provider's batch: run the send's stages, and render the rest."""

import dataclasses
from typing import NamedTuple

from geventpush.model.devices import Devices
from geventpush.model.outcome import Outcome
from geventpush.pipeline.caps import charge_caps
from geventpush.pipeline.categories import await_category
from geventpush.pipeline.erasure import skip_blanked
from geventpush.pipeline.expire import expire_pushes
from geventpush.pipeline.messages import check_messages
from geventpush.pipeline.opt_outs import skip_opted_out
from geventpush.pipeline.quiet_hours import (
    MARGIN_MS,
    defer_quiet_hours,
    quiet_from,
    with_short_ttls,
)
from geventpush.pipeline.recheck import recheck
from geventpush.pipeline.render import renderer_for
from geventpush.pipeline.stage import Deferred, Ended, SendContext, Split, run_stages
from geventpush.pipeline.tracking import await_secret, references_for
from geventpush.providers.envelopes import Batch

SEND_STAGES = [
    skip_blanked,
    expire_pushes,
    check_messages,
    await_category,
    await_secret,
    recheck,
    skip_opted_out,
    defer_quiet_hours,
    charge_caps,
]


class Prepared(NamedTuple):
    devices: Devices
    """The devices that get a request, in the order of `batch`."""
    batch: Batch
    languages: list[str]
    """The language of each of those devices. Empty if the message is the same for all."""
    ended: list[Ended]
    deferred: list[Deferred]
    until_ms: int | None
    """No request may start after this, since some device's quiet hours are about to begin."""


def screen(context: SendContext) -> Split:
    """Run the stages on the job's devices."""
    return run_stages(SEND_STAGES, context.job.devices, context)


def prepare(context: SendContext) -> Prepared:
    """Run the stages, and render the message for the devices that they keep."""
    split, plan = screen(context), context.plan
    devices, ended, languages = split.kept, list(split.ended), list[str]()
    if not devices:
        batch = Batch([], [])
    elif plan:
        rendered = renderer_for(plan.message, context.kind, plan.track).render(
            devices, plan.default_collapse_id, references_for(devices, context)
        )
        devices, batch, languages = rendered.devices, rendered.batch, rendered.languages
        ended += [Ended(Outcome.FAILED, *each) for each in rendered.failed.items()]
    else:
        envelopes = [context.envelopes[number] for number in devices.push_numbers]
        batch = Batch(devices.tokens, envelopes, is_urgent=True)
    until_ms = None
    if devices and (starts := quiet_from(devices, context)):
        batch = with_short_ttls(batch, starts, context.now_ms, context.kind.has_calls)
        until_ms = min(filter(None, starts)) - MARGIN_MS
    batch = dataclasses.replace(
        batch,
        run=context.run,
        ids=devices.ids,
        user_ids=devices.user_ids,
        attempts=context.job.attempts,
    )
    return Prepared(devices, batch, languages, ended, list(split.deferred), until_ms)
