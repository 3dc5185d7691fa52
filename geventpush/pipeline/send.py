"""Makes a slice into what its provider sends, and sets apart the devices that cannot get it."""

import dataclasses
from collections import defaultdict
from typing import NamedTuple

import msgspec

from geventpush.errors import InputError, first_line
from geventpush.model.cooperative import computed_once
from geventpush.model.devices import Devices, Ending, Job, UrgentMessage
from geventpush.model.outcome import Outcome
from geventpush.model.personal import CACHED_MESSAGES
from geventpush.model.run import Plan
from geventpush.model.slices import Lease
from geventpush.model.urgent import decode_message
from geventpush.pipeline.render import Renderer
from geventpush.providers.base import Batch, Envelope, Provider
from geventpush.providers.http2_provider import Http2Provider
from geventpush.store.lanes import Claim


class Prepared(NamedTuple):
    devices: Devices
    batch: Batch
    unsent: list[Ending]
    """The devices that end without a request."""


class _End(NamedTuple):
    outcome: Outcome
    reason: str | None


def prepare(claim: Claim, job: Job, plan: Plan | None, provider: Provider) -> Prepared:
    """Urgent pushes have no plan."""
    devices, batch, unsent = (
        _personalise(claim, job, plan, provider) if plan else _unpack(claim.lease, job, provider)
    )
    batch = dataclasses.replace(
        batch,
        run=claim.lease.run,
        ids=devices.ids,
        user_ids=devices.user_ids,
        attempts=job.attempts,
    )
    return Prepared(devices, batch, unsent)


@computed_once(2 * CACHED_MESSAGES)
def _composer(plan: bytes, provider: type[Provider]) -> Renderer:
    return Renderer(msgspec.json.decode(plan, type=Plan).message, provider)


def _personalise(claim: Claim, job: Job, plan: Plan, provider: Provider) -> Prepared:
    def ending(outcome: Outcome, reason: str, devices: Devices) -> Ending:
        return Ending(provider.name, outcome, devices, reason, job.attempts)

    try:
        renderer = _composer(claim.plan, type(provider))
        composition = renderer.compose(job.devices, plan.default_collapse_id)
        if composition.fit:
            _try_building(provider, composition.batch.envelopes[0])
    except InputError as error:  # an earlier release may have stored a message that this refuses
        failed = ending(Outcome.FAILED, _reason_of(error), job.devices)
        return Prepared(Devices([]), Batch([], []), [failed])
    unsent = [ending(Outcome.FAILED, *each) for each in composition.unfit.items()]
    unsent += [ending(Outcome.SKIPPED, *each) for each in composition.skipped.items()]
    return Prepared(composition.fit, composition.batch, unsent)


def _unpack(lease: Lease, job: Job, provider: Provider) -> Prepared:
    """Each urgent push has its own message and its own end, and its faults are its own."""
    numbers = job.devices.others["push"]
    envelopes: dict[int, Envelope] = {}
    ends: dict[int, _End] = {}
    for number in set(numbers):
        push = job.pushes[number]
        is_late = push.ends_ms <= lease.claimed_at
        opened = _End(Outcome.EXPIRED, job.reason) if is_late else _open(push, provider)
        if isinstance(opened, Envelope):
            envelopes[number] = opened
        else:
            ends[number] = opened
    ended: dict[_End, list[int]] = defaultdict(list)
    for at, number in enumerate(numbers):
        if number in ends:
            ended[ends[number]].append(at)
    unsent = [
        Ending(lease.provider, end.outcome, job.devices.pick(positions), end.reason, job.attempts)
        for end, positions in ended.items()
    ]
    devices = job.devices.without(at for positions in ended.values() for at in positions)
    batch = Batch(
        devices.tokens,
        [envelopes[number] for number in numbers if number in envelopes],
        is_urgent=True,
    )
    return Prepared(devices, batch, unsent)


def _open(push: UrgentMessage, provider: Provider) -> Envelope | _End:
    try:
        message = decode_message(push.message)
        if reason := provider.skip_reason(message):
            return _End(Outcome.SKIPPED, reason)
        provider.check_message(message)
        envelope = Envelope(message, push.collapse_id, push.relay.target if push.relay else "token")
        _try_building(provider, envelope)
    except Exception as error:  # noqa: BLE001 (or one push would take its whole slice with it)
        return _End(Outcome.FAILED, _reason_of(error))
    return envelope


def _try_building(provider: Provider, envelope: Envelope) -> None:
    """Build a request and drop it, since an error inside `send` would end the whole slice."""
    try:
        provider.payload(envelope)
        if isinstance(provider, Http2Provider):
            provider.request_builder(envelope, None)
    except Exception as error:  # noqa: BLE001
        raise InputError(f"building its request raised {type(error).__name__}") from None


def _reason_of(error: Exception) -> str:
    words = first_line(error, 200) if isinstance(error, InputError) else type(error).__name__
    return f"BadMessage: {words}"
