"""What a greenlet of the pool does with one slice.

Every way in which a slice can end is decided here:

- its run is cancelled or expired: recorded so, and nothing is sent;
- a daemon died holding it, and the campaign says never twice: `unknown`;
- its job cannot be decoded, or it keeps killing daemons: parked, as `failed`;
- a stage of the pipeline ends or defers some devices: that is recorded for them alone;
- a stage cannot decide, as while the database is away: it is handed back, and its run rests;
- it was leased only to be screened for such devices: the others are handed back unsent;
- the rest is sent, and the judge turns the replies into outcomes and retries;
- on an unforeseen error nothing is settled: the lease runs out and the rescuer counts a crash.

So a device is never lost, and is repeated only if a slice was sent and not settled.
"""

import time

import msgspec
from msgspec.structs import replace

from geventpush.engine.clearance import Clearance
from geventpush.engine.heartbeat import Permit
from geventpush.engine.judge import Judge
from geventpush.engine.runtime import NOT_CONFIGURED, App
from geventpush.logs import alert, log
from geventpush.model.campaign import OnDoubt
from geventpush.model.devices import Devices, Ending, Job
from geventpush.model.outcome import UNSENT, Action, Outcome, Verdict, Verdicts
from geventpush.model.run import RETRY_MARK, Plan
from geventpush.model.slices import Lease, Requeue, Rest, Settlement
from geventpush.model.tickets import Tickets
from geventpush.pipeline.erasure import blank_settlement
from geventpush.pipeline.look_ups import CannotAnswerError, LiveLookUps
from geventpush.pipeline.recheck import seconds_to_next_recheck
from geventpush.pipeline.send import Prepared, prepare
from geventpush.pipeline.stage import SendContext
from geventpush.providers.base import Provider
from geventpush.settings import SenderSettings
from geventpush.store import lanes
from geventpush.store.lanes import Claim

_REST_MS = 2000
_REFUSALS = (Action.HOLD, Action.SUSPECT, Action.FAIL)

_decode_job = msgspec.msgpack.Decoder(Job).decode
_decode_plan = msgspec.json.Decoder(Plan).decode


def send_and_settle(app: App, claim: Claim, permit: Permit, settings: SenderSettings) -> None:
    began, lease = time.monotonic(), claim.lease
    settlement = _decide(app, claim, permit, settings)
    blank_settlement(app.shard, lease.run, settlement)
    took_ms = round((time.monotonic() - began) * 1000)
    # Through a Redis outage this waits, with the verdicts in hand.
    if lanes.settle(app.shard, lease, settlement, took_ms):
        app.meters.count_endings(settlement.endings)
        app.meters.retries[lease.provider] += settlement.retrying
        log.info("slice.settled", app=app.name, **lanes.result_member(lease, settlement, took_ms))
        for event, reason in settlement.alerts.items():
            alert(event, app=app.name, run=lease.run, provider=lease.provider, reason=reason)
    else:
        log.warning("slice.lost", app=app.name, **lease.log_fields())


def _decide(app: App, claim: Claim, permit: Permit, settings: SenderSettings) -> Settlement:
    lease = claim.lease
    try:
        job, plan = _decode_job(claim.job), None if lease.is_urgent else _decode_plan(claim.plan)
        job.devices = job.devices.cut(lease.offset, lease.offset + lease.count)
        if not len(job.devices) == len(job.devices.tokens) == lease.count:
            raise msgspec.DecodeError
    except (msgspec.DecodeError, UnicodeDecodeError):
        settlement = _park(app, lease, Job(Devices([None] * lease.count)), "UndecodableJob")
        settlement.undecodable_job = claim.job
        return settlement
    if job.after_test:
        job.variant = job.variant or lease.winner
    if plan:
        due_ms = min(lease.devices_expire_at - plan.expires_after_ms, lease.claimed_at)
        plan = plan.for_variant(job.variant).stamped(lease.run, due_ms)
    settlement = _send(app, claim, job, plan, permit, settings)
    for ending in settlement.endings:
        ending.variant, ending.after_test = job.variant, job.after_test
    settlement.job = job
    return settlement


def _send(
    app: App, claim: Claim, job: Job, plan: Plan | None, permit: Permit, settings: SenderSettings
) -> Settlement:
    lease = claim.lease
    on_doubt = plan.on_doubt if plan else OnDoubt.RESEND
    if lease.crashes and on_doubt is OnDoubt.SKIP:
        return _end_all(lease, job, Outcome.UNKNOWN, "DaemonLost")
    if lease.drain is Outcome.FAILED:
        return _park(app, lease, job, "CrashesDaemon")
    if lease.drain:
        # Only `retry` and gorush's callers need more of these devices than of accepted ones.
        if not (lease.is_urgent or RETRY_MARK in lease.run):
            job.devices = job.devices.without_tokens()
        if job.after_test and not job.variant and lease.drain is Outcome.EXPIRED:
            job.reason = "NoWinner"
        return _end_all(lease, job, lease.drain, lease.drain_reason or job.reason)

    provider = app.providers.get(lease.provider)

    def judge(devices: Devices) -> Judge:
        return Judge(lease, replace(job, devices=devices), on_doubt, settings, provider)

    if job.refused_in_round == lease.round:
        return judge(job.devices).refused_earlier()
    if provider is None:
        detail = f"The daemon's settings have no [apps.{app.name}.{lease.provider}]"
        hold = Verdict(Action.HOLD, NOT_CONFIGURED, detail)
        return _judge(judge(job.devices), dict.fromkeys(range(lease.count), hold))

    try:
        prepared, verdicts = _prepare_and_send(app, lease, job, plan, provider, permit)
    except CannotAnswerError as error:
        alert("run.waiting", app=app.name, run=lease.run, reason=str(error))
        return Settlement(
            requeues=[Requeue(job, 0)], rest=Rest(_REST_MS, error.subject, str(error))
        )
    settlement = _judge(judge(prepared.devices), verdicts)
    _add_unsent(settlement, prepared, lease, job)
    settlement.tickets = _tickets_of(prepared, lease, provider.receipts_after_ms)
    return settlement


def _prepare_and_send(
    app: App, lease: Lease, job: Job, plan: Plan | None, provider: Provider, permit: Permit
) -> tuple[Prepared, Verdicts]:
    look_ups = LiveLookUps(app.shard, lease.run, app.recheckers, will_send=not lease.is_screening)
    context = SendContext(
        lease.run,
        type(provider),
        plan,
        job,
        look_ups,
        lease.claimed_at,
        app.categories,
        app.token_cleaners[provider.name],
        lease.devices_expire_at,
        provider,
        app.sign,
    )
    with Clearance(look_ups.still_hold) as clearance:
        prepared = prepare(context)
        if lease.is_screening or not prepared.devices:
            return prepared, dict.fromkeys(range(len(prepared.devices)), UNSENT)
        if prepared.until_ms:
            clearance.limit_to((prepared.until_ms - lease.claimed_at) / 1000)
        clearance.limit_to_another(seconds_to_next_recheck(context))
        return prepared, provider.send(
            prepared.batch, lambda: permit.is_valid() and clearance.is_valid()
        )


def _judge(judge: Judge, verdicts: Verdicts) -> Settlement:
    settlement = judge.settle(verdicts)
    if settlement.hold:
        settlement.turned_away = sum(each.action in _REFUSALS for each in verdicts.values())
    if settlement.quota_wait:
        settlement.turned_away += sum(each.action is Action.QUOTA for each in verdicts.values())
    return settlement


def _add_unsent(settlement: Settlement, prepared: Prepared, lease: Lease, job: Job) -> None:
    """Enter the devices that the stages ended or deferred."""
    for outcome, reason, devices in prepared.ended:
        settlement.endings.append(Ending(lease.provider, outcome, devices, reason, job.attempts))
    for until_ms, devices, reason in prepared.deferred:
        delay_s = (until_ms - lease.claimed_at) / 1000
        settlement.requeues.append(Requeue(job.with_devices(devices, reason=reason), delay_s))
    settlement.moved |= bool(prepared.ended or prepared.deferred)
    settlement.deferred_until = max((each.until_ms for each in prepared.deferred), default=None)
    settlement.is_all_screened = not prepared.devices


def _tickets_of(prepared: Prepared, lease: Lease, wait_ms: int | None) -> Tickets | None:
    if wait_ms is None or not (ids := prepared.batch.tickets):
        return None
    devices = replace(prepared.devices, others={}, registered_at=[]).pick(list(ids))
    return Tickets(lease.run, lease.claimed_at, wait_ms, list(ids.values()), devices, lease.round)


def _park(app: App, lease: Lease, job: Job, reason: str) -> Settlement:
    log.error("slice.parked", app=app.name, **lease.log_fields(), reason=reason)
    return _end_all(lease, job, Outcome.FAILED, reason)


def _end_all(lease: Lease, job: Job, outcome: Outcome, reason: str | None) -> Settlement:
    attempts = job.attempts + (outcome is Outcome.UNKNOWN)
    return Settlement([Ending(lease.provider, outcome, job.devices, reason, attempts)], moved=True)
