"""The stage that ends the devices whose message their provider cannot send, or has nothing in."""

from collections import defaultdict
from itertools import chain

from geventpush.errors import InputError, first_line
from geventpush.model.devices import Devices, UrgentMessage
from geventpush.model.outcome import Outcome
from geventpush.model.run import Plan
from geventpush.model.urgent import decode_message
from geventpush.pipeline.render import renderer_for
from geventpush.pipeline.stage import Ended, SendContext, Split
from geventpush.providers.envelopes import Envelope
from geventpush.providers.http2_provider import Http2Provider

_PLAIN_TTL_S = 2**32

_Fault = tuple[Outcome, str]


def check_messages(devices: Devices, context: SendContext) -> Split:
    if context.plan:
        fault = _check_campaign(context.plan, context)
        return Split(Devices([]), [Ended(*fault, devices)]) if fault else Split(devices)
    numbers, pushes = devices.push_numbers, context.job.pushes
    faults = {number: _check_push(number, pushes[number], context) for number in set(numbers)}
    positions: dict[_Fault, list[int]] = defaultdict(list)
    for at, number in enumerate(numbers):
        if fault := faults[number]:
            positions[fault].append(at)
    ended = [Ended(*fault, devices.pick(at)) for fault, at in positions.items()]
    return Split(devices.without(chain.from_iterable(positions.values())), ended)


def _check_campaign(plan: Plan, context: SendContext) -> _Fault | None:
    try:
        blank = renderer_for(plan.message, context.kind, plan.track).blank
        if reason := context.kind.skip_reason(blank):
            return Outcome.SKIPPED, reason
        _try_building(Envelope(blank, plan.default_collapse_id), context)
    except InputError as error:  # An earlier release may have stored a message that this refuses.
        return _bad_message(error)
    return None


def _check_push(number: int, push: UrgentMessage, context: SendContext) -> _Fault | None:
    try:
        message = decode_message(push.message)
        if reason := context.kind.skip_reason(message):
            return Outcome.SKIPPED, reason
        context.kind.check_message(message)
        context.envelopes[number] = Envelope(message, push.collapse_id, push.target)
        _try_building(context.envelopes[number], context)
    except Exception as error:  # noqa: BLE001 (one push must not take its whole slice with it)
        return _bad_message(error)
    return None


def _try_building(envelope: Envelope, context: SendContext) -> None:
    """Build a request and drop it, since an error inside `send` would end the whole slice."""
    message, is_built_in = envelope.message, issubclass(context.kind, Http2Provider)
    if is_built_in and not message.sections and (message.ttl or 0) < _PLAIN_TTL_S:
        return  # Nothing else in a message can fail there, and trying costs a tenth of a push.
    try:
        context.kind.payload(envelope)
        if isinstance(context.provider, Http2Provider):
            context.provider.request_builder(envelope, None)
    except Exception as error:  # noqa: BLE001
        raise InputError(f"building its request raised {type(error).__name__}") from None


def _bad_message(error: Exception) -> _Fault:
    words = first_line(error, 200) if isinstance(error, InputError) else type(error).__name__
    return Outcome.FAILED, f"BadMessage: {words}"
