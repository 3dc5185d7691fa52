"""Canaries and winners in the store alone, with no daemon."""

import msgspec
import pytest

from geventpush.model.devices import Devices, Ending, Job
from geventpush.model.message import Message
from geventpush.model.outcome import Outcome
from geventpush.model.pages import FedPage, Queued
from geventpush.model.run import Plan
from geventpush.model.slices import QuotaWait, Requeue, Settlement
from geventpush.store import feeds, lanes, progress, runs, uploads, winners
from geventpush.store.shard import Shard, new_token

HOUR_MS = 3_600_000


@pytest.fixture
def shard(redis_server):
    shard = Shard(redis_server.link(), "shop")
    plan = Plan(Message(title="Hi"), "sale", ["apns", "xiaomi"], 2 * HOUR_MS)
    runs.create(shard, "sale", plan, uploads.upload(shard, []))
    return shard


def set_fields(shard, **fields):
    shard.command("hset", shard.keys_of("sale").run, mapping=fields)


def queued(provider="apns", awaits=None, **job):
    return Queued(provider, Job(Devices([1, 2], tokens=["a", "b"]), **job), awaits=awaits)


def feed(shard, *jobs, is_last=True):
    cursor = None if is_last else b"1"
    assert feeds.commit(shard, feeds.open_feed(shard, "sale"), FedPage(list(jobs)), cursor)


def claim(shard, provider="apns"):
    return lanes.claim(shard, lanes.Lane(provider, "sale"), new_token(), lease_ms=30_000)


def accept(shard):
    """Send the next slice of APNs, and return its variant."""
    claimed = claim(shard)
    assert claimed.lease.may_request
    job = msgspec.msgpack.decode(claimed.job, type=Job)
    ending = Ending("apns", Outcome.ACCEPTED, job.devices)
    lanes.settle(shard, claimed.lease, Settlement([ending], requested=2, opens_lane=True), 0)
    return job.variant or claimed.lease.winner


def status(shard):
    return progress.status_of(shard, "sale")


def test_the_tests_rows_that_are_read_after_the_choice_are_sent(shard):
    set_fields(shard, winner_after=4 * HOUR_MS)
    page = [queued(variant="a"), queued(awaits="winner", after_test=True)]
    feed(shard, *page, is_last=False)
    accept(shard)
    runs.control(shard, "sale", "note_no_room")
    began_ms = shard.now_ms() - 4 * HOUR_MS
    set_fields(shard, due_at=began_ms, expires_at=began_ms + 2 * HOUR_MS)
    assert winners.declare_winner(shard, "sale", "b", True)
    feed(shard, *page)
    assert sorted(accept(shard) for _ in range(3)) == ["a", "b", "b"]
    assert (status(shard).state, status(shard).total) == ("done", 8)
    assert "only the first 4 rows" in status(shard).winner.caveat


def test_a_canary_says_that_a_full_queue_cut_its_audience_short(shard):
    set_fields(shard, canary_share="1%")
    feed(shard, queued(), queued(awaits="canary"), is_last=False)
    accept(shard)
    runs.control(shard, "sale", "note_no_room")
    assert "only the first 4 rows" in status(shard).reason


@pytest.mark.parametrize("is_met_by_another_run", [False, True])
def test_a_used_up_quota_does_not_put_off_a_canarys_pause(shard, is_met_by_another_run):
    set_fields(shard, canary_share="1%")
    feed(shard, queued(), queued("xiaomi"), queued(awaits="canary"))
    accept(shard)
    wait = QuotaWait(shard.now_ms() + HOUR_MS, "Quota")
    if is_met_by_another_run:
        fields = {"quota_until": wait.until_ms, "quota_reason": wait.reason}
        shard.command("hset", shard.keys_of("", "xiaomi").provider, mapping=fields)
    lease = claim(shard, "xiaomi").lease
    assert lease.may_request is not is_met_by_another_run
    settlement = Settlement(requeues=[Requeue(queued().job, 0)])
    settlement.quota_wait = None if is_met_by_another_run else wait
    lanes.settle(shard, lease, settlement, 0)
    assert status(shard).reason == "The canary of 1% is sent, and 2 devices are accepted."
    runs.control(shard, "sale", "resume")
    accept(shard)
    assert claim(shard, "xiaomi") is None
