"""Devices that end without a request wait for no rate or probe, and a canary is never exceeded."""

import json

import pytest

from geventpush.sandbox.apple import apns_error
from geventpush.sandbox.wire import Fault
from geventpush.store import lanes
from geventpush.store.pushes import ENTRIES_AT_ONCE
from geventpush.store.shard import Shard, new_token
from tests.engine.test_feeding_faults import feed
from tests.engine.test_urgent import drained, entry, push
from tests.support.audiences import devices
from tests.support.site import once_each

PROVIDER = "geventpush:{shop}:provider:apns"


def back_off(site, for_ms):
    now_ms = Shard(site.link, "shop").now_ms()
    fields = {"failures": 3, "blocked_until": now_ms + for_ms, "down_since": now_ms, "trouble": "x"}
    site.redis.client.hset(PROVIDER, mapping=fields)


@pytest.mark.parametrize("made_by_the_first_release", [False, True])
def test_slices_that_a_kill_left_in_doubt_are_no_probes(site, sandbox, made_by_the_first_release):
    site.send(devices(4000, ["apns"]), on_doubt="skip")
    feed(site)
    site.redis.client.hset("geventpush:{shop}:run:sale", "apns.open", 1)
    shard = Shard(site.link, "shop")
    for _ in range(3):
        lanes.claim(shard, lanes.Lane("apns", "sale"), new_token(), lease_ms=0)
    assert [lanes.rescue(shard, lease) for lease in lanes.expired_leases(shard)] == [True] * 3
    if made_by_the_first_release:
        assert site.redis.client.hdel("geventpush:{shop}:run:sale", "skips_doubt")
    back_off(site, 0 if made_by_the_first_release else 3_600_000)
    assert site.edit(rate="1/h").code == 0
    daemon = site.start()
    site.wait_until(lambda status: status["unknown"] == 3000)
    assert len(sandbox.pushes) <= 1
    assert len(daemon.events("slice.settled")) < 20


def test_devices_whose_text_fails_wait_for_no_rate_and_lift_no_back_off(site, sandbox):
    rows = [{**row, "name": "Ada" if row["id"] == 3000 else ""} for row in devices(3000, ["apns"])]
    back_off(site, 0)
    daemon = site.start()
    site.send(rows, rate="1/h", message={"body": "{{ name }}"})
    assert site.finish() == {"accepted": 1, "failed": 2999}
    assert len(daemon.events("slice.settled")) < 20
    daemon.wait_for("dependency.up", provider="apns")


def test_the_rate_still_holds_for_those_that_are_screened_and_handed_back(site, sandbox):
    rows = [{**row, "name": "Ada" * (row["id"] % 2 == 0)} for row in devices(100, ["apns"])]
    site.start()
    site.send(rows, rate="1/h", message={"body": "{{ name }}"})
    site.wait_until(lambda status: (status["failed"], status["accepted"]) == (50, 1))
    assert site.edit(rate="unlimited").code == 0
    assert site.finish() == {"accepted": 50, "failed": 50}
    assert [each.token for each in sandbox.pushes[:1]] == [rows[1]["token"]]
    assert sandbox.accepted == once_each(rows[1::2])


def test_urgent_pushes_that_expired_in_an_outage_do_not_delay_the_next(site, sandbox):
    back_off(site, 3_600_000)
    late = ENTRIES_AT_ONCE - 1  # so that all are in one job, which the last keeps from expiring
    push(
        site,
        *(entry(number, expires_at="2020-01-01T09:00:00Z") for number in range(late)),
        entry(late),
    )
    daemon = site.start()
    site.wait_until(lambda status: status["pending"] == late + 1, "@urgent")
    back_off(site, 0)
    assert drained(site, late + 1) == {"accepted": 1, "expired": late}
    assert len(daemon.events("slice.settled")) < 10


def test_a_canary_is_never_exceeded_whatever_the_replies(site, sandbox):
    site.configure(request_timeout="1s")
    site.start()
    replies = {
        "cut": (Fault.ACCEPT_THEN_CUT, "ConnectionLost"),
        "silent": (Fault.ACCEPT_THEN_IGNORE, "Timeout"),
        "busy": (apns_error(503, "ServiceUnavailable"), "ServiceUnavailable"),
        "refused": (apns_error(400, "BadDeviceToken"), "BadDeviceToken"),
    }
    for number, (run, (reply, reason)) in enumerate(replies.items()):
        asked = []
        sandbox.script = lambda request, asked=asked, reply=reply: (
            asked.append(request.token) or (reply if len(asked) <= 5 else None)
        )
        site.send(devices(100, ["apns"], start=100 * number), id=run, canary=10)
        status = site.wait_paused(run)
        assert len(asked) <= 10
        assert f"{status['accepted']} of them are accepted ({reason})" in status["reason"]
        site.cli("cancel", run)


def test_a_canary_that_a_daemon_died_with_is_used_up(site, sandbox):
    site.configure(lease="1s", apps=sandbox.settings(providers=["apns"]))
    daemon = site.start()
    sandbox.script = lambda _: Fault.ACCEPT_THEN_IGNORE
    site.send(devices(100, ["apns"]), canary=10)
    sandbox.wait_for(10)
    daemon.kill()
    sandbox.script = None
    site.start()
    assert "0 of them are accepted (DaemonLost)" in site.wait_paused()["reason"]
    assert len(sandbox.pushes) == 10


def test_a_wrong_key_does_not_use_the_canary_up(site, sandbox):
    site.configure(apps=sandbox.settings(providers=["apns"]))
    site.start()
    asked = set()
    sandbox.script = lambda request: asked.add(request.token) or apns_error(403, "Forbidden")
    site.send(devices(100, ["apns"]), canary=10)
    assert site.wait_paused()["holds"]
    sandbox.script = None
    site.cli("resume", "sale")
    status = site.wait_until(lambda status: "canary" in (status["reason"] or ""))
    assert (status["accepted"], status["reason"]) == (10, "The canary of 10 is sent.")
    assert set(sandbox.accepted) == asked


def test_a_cancelled_or_expired_campaign_keeps_no_more_than_a_sent_one(site):
    rows = [{**row, "note": "x" * 100} for row in devices(3000)]
    later = {"at": "2199-01-01T09:00:00Z"}
    site.send(rows, id="sent"), site.send(rows, id="cancelled", schedule=later)
    site.send(rows, id="expired", expires_after="1s"), site.cli("pause", "expired")
    site.cli("cancel", "cancelled")
    site.start()

    def kept(run, outcome):
        assert site.finish(run) == {outcome: 3000}
        return sum(
            map(len, site.redis.client.lrange(f"geventpush:{{shop}}:run:{run}:ledger", 0, -1))
        )

    usual = kept("sent", "accepted")
    assert max(kept("cancelled", "cancelled"), kept("expired", "expired")) < 1.05 * usual
    assert [row["id"] for row in site.results("cancelled", "--token", rows[6]["token"])] == [7]


def test_urgent_slices_push_no_campaign_out_of_the_sorted_set(site):
    client, results = site.redis.client, "geventpush:{shop}:results"
    site.start()
    site.send(devices(1))
    site.finish()
    now_ms = Shard(site.link, "shop").now_ms()
    for key in (results, f"{results}:urgent"):
        client.zadd(key, {f'{{"run": "@urgent", "slice": "{n}"}}': now_ms for n in range(100_000)})
    push(site, entry(1))
    drained(site, 1)
    site.send(devices(1), id="next")
    site.finish("next")
    assert client.zcard(results) == 100_002
    assert json.loads(client.zrange(results, 0, 0)[0])["run"] == "sale"
