"""Campaigns share a provider's rate evenly, and urgent pushes wait for none of them."""

import sys
from collections import Counter

import pytest

from geventpush.engine.fairness import Fairness
from geventpush.engine.quarantine import Quarantine
from geventpush.sandbox.wire import Fault
from geventpush.store import runs
from geventpush.store.lanes import Lane
from geventpush.store.shard import Shard
from tests.engine.test_feeding_faults import feed
from tests.engine.test_urgent import drained, entry, push
from tests.support.audiences import devices, token_of
from tests.support.waiting import eventually


def with_fcm_rate(sandbox, rate):
    return sandbox.settings().replace('rate = "unlimited"', f'rate = "{rate}"\nramp = "0s"')


def serve(fairness, job_sizes, turns, rate):
    """The devices that each run gets when all are due at every turn."""
    got = Counter()
    for _ in range(turns):
        lanes = [Lane("fcm", run) for run in job_sizes]
        lane = min(lanes, key=lambda lane: fairness.rank("shop", lane))
        fairness.begin("shop", lane, job_sizes[lane.run], rate)
        fairness.end("shop", lane)
        got[lane.run] += job_sizes[lane.run]
    return got


def test_a_rate_is_shared_by_devices_whatever_the_size_of_the_jobs():
    got = serve(Fairness(16), {"a": 800, "b": 200, "c": 50}, 420, rate=8000)
    assert got == pytest.approx(dict.fromkeys("abc", 16_000), rel=0.06)


def test_without_a_rate_campaigns_take_turns():
    assert serve(Fairness(16), {"a": 1000, "b": 1}, 100, rate=None) == {"a": 50_000, "b": 50}


def test_a_late_campaign_does_not_make_up_for_the_time_before_it():
    fairness = Fairness(16)
    serve(fairness, {"b": 800}, 1000, rate=8000)
    assert serve(fairness, {"a": 800, "b": 800}, 40, rate=8000)["b"] >= 18 * 800


@pytest.mark.parametrize("daemons", [1, 2])
def test_three_campaigns_share_a_providers_rate(site, sandbox, daemons):
    site.configure(apps=with_fcm_rate(sandbox, "1000/s"))
    for _ in range(daemons):
        site.start()
    owners, shard = {}, Shard(site.link, "shop")
    for start, run in enumerate("abc"):
        site.send(rows := list(devices(5000, ["fcm"], start=start * 5000)), id=run, canary=1)
        owners |= {row["token"]: run for row in rows}
    for run in "abc":
        site.wait_paused(run)
    for run in "abc":
        runs.control(shard, run, "resume")
    sandbox.wait_for((begun := len(sandbox.pushes) + 600) + 6000)
    shares = Counter(owners[each.token] for each in sandbox.pushes[begun : begun + 6000])
    assert shares == pytest.approx(dict.fromkeys("abc", 2000), rel=0.2)


def test_a_run_that_others_starve_is_a_stall_and_the_run_that_starves_it_is_none(site, sandbox):
    site.configure(apps=with_fcm_rate(sandbox, "1/h"), stall_after="2s")
    daemon = site.start()
    site.send(devices(2, ["fcm"]))
    site.wait_until(lambda status: status["accepted"])
    earlier = len(daemon.events("stall", run="sale"))
    site.send(devices(2, ["fcm"], start=3), id="starved")
    assert eventually(
        lambda: [e for e in daemon.events("stall", run="starved") if "`rate` of fcm" in e["reason"]]
    )
    assert len(daemon.events("stall", run="sale")) == earlier


def test_a_campaigns_own_rate_reaches_the_provider_that_another_keeps_busy(site, sandbox):
    site.configure(apps=with_fcm_rate(sandbox, "500/s"))
    site.start()
    site.send(devices(20_000, ["fcm"], start=1001), id="busy")
    sandbox.wait_for(200)
    site.send(devices(1000), rate="20/s")
    site.wait_until(lambda status: status["accepted"] >= 60)
    assert Counter(row["platform"] for row in site.results("sale"))["fcm"] >= 10


def test_a_slice_that_is_only_written_off_costs_its_campaign_no_share(site, sandbox):
    site.configure(apps=with_fcm_rate(sandbox, "10/s"))
    site.send(devices(1000, ["fcm"], start=5001), id="other")
    site.send(devices(2000, ["fcm"]), on_doubt="skip")
    feed(site)
    crash_twice(site, "sale", "fcm")
    site.start()
    assert site.wait_until(lambda status: status["accepted"] == 5)["unknown"] == 1000
    assert site.status("other")["accepted"] < 100


def crash_twice(site, run, provider, jobs=1):
    """Marks the lane's first jobs as having been in flight at two crashes."""
    lane = f"geventpush:{{shop}}:run:{run}:lane:{provider}"
    with site.redis.client.pipeline() as together:
        for first, due in site.redis.client.zrange(lane, 0, jobs - 1, withscores=True):
            job, offset, count, _, ends = first.split(b":")
            together.zrem(lane, first).zadd(
                lane, {b":".join([job, offset, count, b"2", ends]): due}
            )
        together.execute()


NEVER_TIMES_OUT = """
from gevent import monkey; monkey.patch_all()
import gevent
from geventpush.__main__ import main
from geventpush.providers.fcm.provider import Fcm
Fcm.send = lambda *_: gevent.sleep(3600)
main()
"""


def test_urgent_pushes_go_on_before_and_beside_a_slice_that_must_run_alone(site, sandbox):
    site.configure(request_timeout="1h", batch_size=1)
    daemon = site.start()
    site.send(devices(3, ["apns"]), canary=1)
    site.wait_paused()
    crash_twice(site, "sale", "apns")
    suspect, slow, asked = token_of(2, "apns"), token_of(9, "apns"), []

    def script(request):
        asked.append(request.token)
        return Fault.IGNORE if request.token in (suspect, slow) else None

    sandbox.script = script
    site.send(devices(1, ["apns"], start=9), id="slow")
    eventually(lambda: slow in asked)
    site.cli("resume", "sale")
    daemon.wait_for("run.resumed")
    push(site, entry(20))
    assert drained(site, 1) == {"accepted": 1}
    assert suspect not in asked

    site.cli("cancel", "slow")
    sandbox.stop(), sandbox.start()  # which ends the slow slice
    eventually(lambda: suspect in asked)
    push(site, entry(21, "fcm"))
    assert drained(site, 2) == {"accepted": 2}
    assert site.status()["pending"] == 2


def test_a_slice_that_never_ends_does_not_keep_a_suspect_waiting_for_good(site, sandbox):
    site.configure(request_timeout="2s", batch_size=1)
    site.start(command=[sys.executable, "-c", NEVER_TIMES_OUT])
    site.send(devices(3, ["apns"]), canary=1)
    site.wait_paused()
    crash_twice(site, "sale", "apns")
    site.send(devices(1, ["fcm"], start=9), id="endless")
    eventually(lambda: "leases" in site.stored_keys())
    site.cli("resume", "sale")
    assert site.finish() == {"accepted": 3}


def test_an_urgent_suspect_that_hangs_keeps_neither_pushes_nor_campaigns_waiting(site, sandbox):
    site.configure(request_timeout="1h", batch_size=1)
    provider = "geventpush:{shop}:provider:apns"
    site.redis.client.hset(provider, mapping={"failures": 1, "blocked_until": 9 * 10**12})
    site.start()
    push(site, *map(entry, range(300)))
    site.wait_until(lambda status: status["pending"] == 300, "@urgent")
    crash_twice(site, "@urgent", "apns", 300)
    asked = []
    sandbox.script = lambda request: asked.append(request) or (Fault.IGNORE, None)[len(asked) > 1]
    site.redis.client.delete(provider)
    eventually(lambda: asked)
    push(site, entry(300))
    site.send(devices(20, ["fcm"]))
    assert site.finish() == {"accepted": 20}
    assert site.wait_until(lambda status: status["accepted"], "@urgent")["pending"] == 300


def test_campaigns_stop_making_way_for_a_suspect_that_is_gone():
    quarantine = Quarantine()
    quarantine.make_way(3600)
    assert (quarantine.admits_campaigns(1), quarantine.admits_campaigns(0)) == (False, True)
    quarantine.begin(3600, is_suspect=False, is_urgent=False)
    assert quarantine.admits_campaigns(1)
    assert not quarantine.admits_suspect(1, is_urgent=False)


def test_two_suspects_never_run_together():
    quarantine = Quarantine()
    assert quarantine.admits_suspect(14, is_urgent=True)
    quarantine.begin(0, is_suspect=True, is_urgent=True)
    quarantine.make_way(-1)
    assert not quarantine.admits_suspect(0, is_urgent=True)
    assert not quarantine.admits_suspect(0, is_urgent=False)
    quarantine.end()
    assert quarantine.admits_suspect(14, is_urgent=False)
