"""The stage that ends urgent pushes whose time is over.

A campaign's devices never get here late, since a whole job expires together and the claim sees it.
"""

from geventpush.model.devices import Devices
from geventpush.model.outcome import Outcome
from geventpush.pipeline.stage import SendContext, Split, end_some


def expire_pushes(devices: Devices, context: SendContext) -> Split:
    job = context.job
    if not (late := {n for n, push in job.pushes.items() if push.ends_ms <= context.now_ms}):
        return Split(devices)
    positions = [at for at, number in enumerate(devices.push_numbers) if number in late]
    return end_some(devices, Outcome.EXPIRED, {job.reason: positions})
