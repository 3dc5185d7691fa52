"""The limiter's arithmetic, read from its state so that no test is timed."""

import pytest

from geventpush.model.devices import Devices, Job
from geventpush.model.message import Message
from geventpush.model.pages import FedPage, Queued
from geventpush.model.run import Plan
from geventpush.store import feeds, lanes, runs, uploads
from geventpush.store.shard import Shard, new_token


@pytest.fixture
def shard(store_server):
    shard = Shard(store_server.link(), "shop")
    runs.create(
        shard, "sale", Plan(Message(title="Hi"), "sale", ["fcm"], 10**8), uploads.upload(shard, [])
    )
    page = FedPage([Queued("fcm", Job(Devices([0] * 1000)))] * 5)
    feeds.commit(shard, feeds.open_feed(shard, "sale"), page, None)
    shard.command("hset", shard.keys_of("sale").run, "fcm.open", 1)
    return shard


def claim_with(shard, rate, ramp_ms=0, **ms_ago):
    """How many it got, and how many milliseconds until the next may."""
    key, now_ms = shard.keys_of("", "fcm").provider, shard.now_ms()
    for field, age in ms_ago.items():
        shard.command("hset", key, field, now_ms - age)
    claim = lanes.claim(
        shard, lanes.Lane("fcm", "sale"), new_token(), lease_ms=1000, rate=rate, ramp_ms=ramp_ms
    )
    return claim and (
        claim.lease.count,
        float(shard.command("hget", key, "next_at")) - claim.lease.claimed_at,
    )


def test_a_claim_takes_a_tenth_of_a_second_and_idling_earns_nothing(shard):
    assert claim_with(shard, 2000, next_at=10**6) == (200, 100)
    assert claim_with(shard, 0.1, next_at=10**6) == (1, 10_000)
    assert claim_with(shard, 0.1) is None
    assert lanes.due(shard) == []


def test_the_ramp_climbs_and_starts_again_after_a_minute_idle(shard):
    rate, ramp_ms = 8000, 6_000_000
    assert claim_with(shard, rate, ramp_ms)[0] == 8
    assert claim_with(shard, rate, ramp_ms, next_at=2000, ramp_from=ramp_ms // 2)[0] == 400
    assert (
        claim_with(shard, rate, ramp_ms, next_at=2000, ramp_from=ramp_ms)[0] == 592
    )  # the job's rest
    assert claim_with(shard, rate, ramp_ms, next_at=2000, ramp_from=ramp_ms)[0] == 800
    assert (
        claim_with(shard, rate, ramp_ms, next_at=2000, paced_until=61_000, ramp_from=ramp_ms)[0]
        == 8
    )
