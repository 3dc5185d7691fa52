"""Makes a slice into what its provider sends, and sets apart the devices that cannot get it."""

import dataclasses
from functools import lru_cache
from typing import NamedTuple

import msgspec

from geventpush.engine.composing import Composer
from geventpush.model.devices import Carried, Devices, Ending, Job
from geventpush.model.outcome import Outcome
from geventpush.model.run import Plan
from geventpush.model.slices import Lease
from geventpush.model.urgent import decode_message
from geventpush.providers.base import Batch, Letter, Provider
from geventpush.store.lanes import Claim


class Prepared(NamedTuple):
    devices: Devices
    batch: Batch
    unsent: list[Ending]
    """Those that end without a request."""


def prepare(claim: Claim, job: Job, plan: Plan | None, provider: Provider) -> Prepared:
    """Urgent pushes have no plan."""
    devices, batch, unsent = (
        _personalise(claim, job, plan, provider) if plan else _unpack(claim.lease, job)
    )
    batch = dataclasses.replace(
        batch,
        run=claim.lease.run,
        ids=devices.ids,
        user_ids=devices.user_ids,
        attempts=job.attempts,
    )
    return Prepared(devices, batch, unsent)


@lru_cache(64)
def _composer(plan: bytes, provider: type[Provider]) -> Composer:
    return Composer(msgspec.json.decode(plan, type=Plan).message, provider)


def _personalise(claim: Claim, job: Job, plan: Plan, provider: Provider) -> Prepared:
    composition = _composer(claim.plan, type(provider)).compose(
        job.devices, plan.default_collapse_id
    )
    unfit = [
        Ending(provider.name, Outcome.FAILED, devices, reason, job.attempts)
        for reason, devices in composition.unfit.items()
    ]
    return Prepared(composition.fit, composition.batch, unfit)


def _unpack(lease: Lease, job: Job) -> Prepared:
    """Urgent devices each have their own message and their own end."""
    numbers = job.devices.others["push"]
    late = [
        at for at, number in enumerate(numbers) if job.pushes[number].ends_ms <= lease.claimed_at
    ]
    devices = job.devices.without(late)
    numbers = devices.others["push"]
    letters = {number: _letter(job.pushes[number]) for number in set(numbers)}
    batch = Batch(devices.tokens, [letters[number] for number in numbers], is_urgent=True)
    expired = Ending(
        lease.provider, Outcome.EXPIRED, job.devices.pick(late), job.reason, job.attempts
    )
    return Prepared(devices, batch, [expired] if late else [])


def _letter(push: Carried) -> Letter:
    target = push.relay.target if push.relay else "token"
    return Letter(decode_message(push.message), push.collapse_id, target)
