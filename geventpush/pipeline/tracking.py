"""Gives each device of a tracked campaign its reference."""

from geventpush.model.devices import Devices
from geventpush.pipeline.look_ups import CannotAnswerError, lacking
from geventpush.pipeline.stage import SendContext, Split


def await_secret(devices: Devices, context: SendContext) -> Split:
    """The stage that holds back a tracked campaign while this daemon has no secret to sign with."""
    if context.plan and context.plan.track and not context.sign:
        raise CannotAnswerError("settings", lacking("`tracking.secret`"))
    return Split(devices)


def references_for(devices: Devices, context: SendContext) -> list[bytes]:
    """Return none unless the campaign is tracked."""
    if not (context.plan and context.plan.track and context.sign):
        return []
    return context.sign(context.run, context.now_ms, devices.digests)
