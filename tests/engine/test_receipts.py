"""Receipts that a provider gives later, as Expo does."""

import json

import msgspec
import pytest

from geventpush.model.devices import Devices
from geventpush.model.tickets import KEPT_MS, Tickets
from geventpush.store import tickets
from geventpush.store.shard import Shard
from tests.support.site import once_each
from tests.support.waiting import eventually


@pytest.fixture
def configure(site, sandbox):
    def write(after, more=""):
        apps = f'{sandbox.settings(providers=["expo"])}receipts_after = "{after}"\n'
        site.configure(more, apps=apps)

    return write


def waiting(site):
    return list(tickets.scan(Shard(site.link, "shop"), "expo"))


def make_due(site):
    key = Shard(site.link, "shop").keys_of(provider="expo").tickets_due
    site.redis.client.zadd(key, dict.fromkeys(site.redis.client.zrange(key, 0, -1), 0))


def retired(site):
    return {each["token"]: each for each in site.cli("tokens", "dead", "--format", "jsonl").rows}


def rows_with(sandbox, count, starts):
    return [
        {"id": n, "user_id": n, "platform": "expo"}
        | {"token": sandbox.token(n, "expo", starts.get(n, ""))}
        for n in range(count)
    ]


def test_a_receipt_retires_its_token_after_a_kill_and_an_erasure_reaches_it(
    site, sandbox, configure
):
    configure("1h", f'[tracking]\nsecret = "{"s" * 32}"')
    rows = rows_with(sandbox, 700, {3: "gone", 4: "gone", 699: "gone", 5: "other", 6: "dead"})
    daemon = site.start()
    site.send(rows, track=True)
    assert site.finish() == {"accepted": 698, "dead": 1, "failed": 1}
    assert sandbox.accepted == once_each(rows[:5] + rows[7:])
    assert len({push.payload["data"]["gp_ref"] for push in sandbox.pushes}) == 698
    daemon.kill()
    assert sandbox.expo.asked_for == 0

    assert site.cli("users", "erase", "4").code == 0
    assert rows[4]["token"].encode() not in msgspec.msgpack.encode(waiting(site))
    make_due(site)
    daemon = site.start()
    eventually(lambda: not [key for key in site.stored_keys() if "tickets" in key])
    assert sandbox.expo.asked_for == 697
    assert retired(site).keys() == {rows[n]["token"] for n in (3, 6, 699)}
    assert retired(site)[rows[699]["token"]]["user_id"] == 699
    logged = daemon.wait_for("receipts.read")
    assert (logged["run"], logged["ok"]) == ("sale", 695)
    assert logged["reasons"] == {"DeviceNotRegistered": 2}
    assert site.status()["accepted"] == 698

    site.send([rows[3], rows[699] | {"registered_at": "2097-01-01"}, rows[4]], id="next")
    assert site.finish("next") == {"accepted": 1, "skipped": 2}

    push = {"devices": [rows[4]], "message": {"body": "A login code"}}
    site.redis.client.rpush("geventpush:{shop}:push_list", json.dumps(push))
    site.wait_until(lambda status: status["accepted"], "@urgent")
    assert [each.tickets.run for each in waiting(site)] == ["next"]


def test_receipts_wait_out_a_refusal_and_a_late_one_is_asked_for_again(site, sandbox, configure):
    configure("1h")
    daemon = site.start()
    push = {"devices": rows_with(sandbox, 3, {0: "gone"}), "message": {"body": "Hi"}}
    site.redis.client.rpush("geventpush:{shop}:push_list", json.dumps(push))
    eventually(lambda: waiting(site))
    late, refused, _ = sandbox.expo.receipts
    del sandbox.expo.receipts[late]
    sandbox.expo.receipts[refused] = "InvalidCredentials"
    sandbox.expo.access_token = "revoked"
    make_due(site)
    assert "a new `access_token`" in daemon.wait_for("receipts.waiting")["reason"]

    sandbox.expo.access_token = sandbox.keys.expo_access_token
    make_due(site)
    assert "`eas credentials`" in daemon.wait_for("provider.refuses")["reason"]
    assert [each.tickets.ids for each in waiting(site)] == [[late]]
    assert not retired(site)
    sandbox.expo.receipts[late] = "DeviceNotRegistered"
    eventually(lambda: retired(site).keys() == {push["devices"][0]["token"]})


def test_receipts_that_blame_the_keys_hold_the_rest_of_the_run_once(site, sandbox, configure):
    configure("1h")
    daemon = site.start()
    site.send(rows_with(sandbox, 300, {}), canary=200)
    site.wait_paused()
    early, late = list(sandbox.expo.receipts)[:100], list(sandbox.expo.receipts)[100:]
    sandbox.expo.receipts = dict.fromkeys(early, "InvalidCredentials")
    make_due(site)
    assert "`eas credentials`" in daemon.wait_for("lane.held")["reason"]
    assert (list(site.status()["holds"]), site.status()["pending"]) == (["expo"], 100)

    # The other receipts come after the keys are mended, and while the run is not over.
    assert site.edit(rate="1/min").code == site.cli("resume", "sale").code == 0
    sandbox.expo.receipts |= dict.fromkeys(late, "InvalidCredentials")
    eventually(lambda: len(daemon.events("receipts.read")) == 2)
    assert daemon.stop() == 0
    assert (site.status()["state"], site.status()["holds"]) == ("sending", {})


def test_tickets_are_bounded_by_age_and_by_size(site, sandbox, configure):
    configure("1h")
    daemon, shard, redis = site.start(), Shard(site.link, "shop"), site.redis.client
    site.send(rows_with(sandbox, 1, {}))
    site.finish()
    key = shard.keys_of(provider="expo").tickets
    assert 0 < redis.pttl(key) <= KEPT_MS
    redis.hincrby(key, "bytes", tickets.MAX_BYTES)
    site.send(rows_with(sandbox, 1, {}), id="next")
    assert site.finish("next") == {"accepted": 1}
    daemon.wait_for("receipts.dropped")

    (stored,) = waiting(site)
    old = Tickets("sale", shard.now_ms() - KEPT_MS, 0, ["a"], Devices([1], [], b"8 bytes!", ["t"]))
    assert tickets.settle(shard, stored, old, due_ms=0)
    assert not tickets.settle(shard, stored, stored.tickets)
    assert daemon.wait_for("receipts.read")["reasons"] == {"NoReceipt": 1}
    assert (sandbox.expo.asked_for, redis.exists(key)) == (0, 0)


def test_never_keeps_no_tickets(site, sandbox, configure):
    configure("13h")
    assert '"12h" at most' in site.cli("check").out
    configure("never")
    site.start()
    site.send(rows_with(sandbox, 2, {}))
    assert site.finish() == {"accepted": 2}
    assert not waiting(site)
