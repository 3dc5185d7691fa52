"""The store's calls for sending: claim a slice, settle it, or rescue it. Each is safe to repeat."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from geventpush.model.slices import Lease, Settlement, count_outcomes, count_reasons
from geventpush.model.urgent import URGENT_RUN
from geventpush.store import gate, gorush, ledger, tickets
from geventpush.store.shard import Shard

RUN_ALONE_AFTER_CRASHES = 2
PARK_AFTER_CRASHES = RUN_ALONE_AFTER_CRASHES + 2
"""A slice fails for good after two more crashes while running alone, so that one unlucky kill does
not condemn it."""
_MOST_DUE = 1000


class Lane(NamedTuple):
    provider: str
    run: str

    @property
    def is_urgent(self) -> bool:
        return self.run == URGENT_RUN


class MustRunAloneError(Exception):
    """The lane's next slice was in flight at several crashes, and waits for an idle daemon."""


@dataclass(frozen=True, slots=True)
class Claim:
    """A leased slice, with its whole job and its run's plan, both still encoded."""

    lease: Lease
    job: bytes
    plan: bytes


def due(shard: Shard) -> list[Lane]:
    """Return up to 1,000 lanes that are worth a claim now, longest waiting first."""
    names = shard.script("due", {"most": _MOST_DUE}, more_keys=[shard.keys.lanes])
    return [Lane(*name.decode().split("/", 1)) for name in names]


def claim(
    shard: Shard,
    lane: Lane,
    token: str,
    *,
    lease_ms: int,
    rate: float | None = None,
    ramp_ms: int = 0,
    probe_size: int = 1,
    is_idle: bool = True,
    most: int | None = None,
) -> Claim | None:
    """Lease the lane's next slice under `token`, or return None if it has none to send now.
    lua/claim.lua describes the options.
    """
    args = {
        **lane._asdict(),
        "token": token,
        "lease_ms": lease_ms,
        "rate": rate,
        "ramp_ms": ramp_ms,
        "probe_size": probe_size,
        "is_idle": is_idle,
        "most": most,
        "alone_after": RUN_ALONE_AFTER_CRASHES,
        "park_after": PARK_AFTER_CRASHES,
    }
    if (reply := gate.script(shard, "claim", args)) == 0:
        raise MustRunAloneError
    return Claim(msgspec.json.decode(reply[0], type=Lease), *reply[1:]) if reply else None


def result_member(lease: Lease, settlement: Settlement, took_ms: int) -> dict[str, Any]:
    """Return what the public sorted set `results` records of a settled slice."""
    return {
        **lease.log_fields(),
        "outcomes": dict(count_outcomes(settlement.endings)),
        "retrying": settlement.retrying,
        "reasons": dict(settlement.reasons()),
        "ms": took_ms,
    }


def settle(shard: Shard, lease: Lease, settlement: Settlement, took_ms: int) -> bool:
    """Record the slice's outcomes and queue its retries.

    Return False, having recorded nothing, if the lease was taken back.
    """
    member = result_member(lease, settlement, took_ms)
    if sum(member["outcomes"].values()) + settlement.retrying != lease.count:
        raise ValueError("a settlement must account for every device of its slice")
    args = {
        "run": lease.run,
        "provider": lease.provider,
        "token": lease.token,
        "outcomes": member["outcomes"],
        "reasons": count_reasons(settlement.endings),
        "requeues": [
            {"count": len(requeue.job.devices), "delay_ms": round(requeue.delay_s * 1000)}
            for requeue in settlement.requeues
        ],
        "keeps_place": bool(
            lease.is_screening or settlement.rest or (lease.is_canary and settlement.hold)
        ),
        "requested": settlement.requested,
        "ends_unsent": settlement.is_all_screened
        or not (lease.drain or settlement.requested or settlement.requeues),
        "reached": settlement.requested - settlement.turned_away,
        "trouble": max(member["reasons"], key=member["reasons"].get, default=None),
        "retired": len(settlement.retired),
        "moved": settlement.moved,
        "lane_counts": settlement.lane_counts,
        "opens_lane": settlement.opens_lane,
        "hold": settlement.hold,
        "waits_for": settlement.waits_for,
        "deferred_until": settlement.deferred_until,
        "rest": settlement.rest,
        "backoff": settlement.backoff,
        "quota_wait": settlement.quota_wait,
        "provider_answered": settlement.provider_answered,
        "report": gorush.pack(gorush.report_on_slice(settlement)),
    }
    blobs = [
        msgspec.json.encode(member),
        ledger.pack(
            lease.claimed_at + took_ms,
            settlement.endings,
            lease.revision,
            settlement.undecodable_job,
        ),
        *(msgspec.msgpack.encode(requeue.job) for requeue in settlement.requeues),
    ]
    if settlement.tickets and settlement.tickets.ids:
        args["tickets"] = tickets.limits(settlement.tickets)
        blobs.append(msgspec.msgpack.encode(settlement.tickets))
    for digest, record in settlement.retired.items():
        blobs += [digest, msgspec.msgpack.encode(record)]
    return bool(shard.script("settle", args, blobs=blobs))


def end_quota_wait(shard: Shard, provider: str) -> None:
    """Let campaigns try the provider again, although it said that the daily quota was used up."""
    shard.command("hdel", shard.keys_of(provider=provider).provider, "quota_until", "quota_reason")


def expired_leases(shard: Shard) -> list[Lease]:
    tokens = shard.script("due", {"most": _MOST_DUE}, more_keys=[shard.keys.lease_ends])
    records = shard.command("hmget", shard.keys.leases, tokens) if tokens else []
    return [msgspec.json.decode(record, type=Lease) for record in records if record]


def rescue(shard: Shard, lease: Lease) -> bool:
    """Put an expired lease's slice back in its lane. False if that is no longer needed."""
    args = {"run": lease.run, "provider": lease.provider, "token": lease.token}
    return bool(shard.script("rescue", args))
