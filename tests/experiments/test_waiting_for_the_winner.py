"""Those outside the test, with a Redis whose clock the tests set."""

from collections import Counter

import pytest

from geventpush.store import progress, winners
from geventpush.store.shard import Shard
from tests.support.api import KEY
from tests.support.clocks import TravellingRedis
from tests.support.experiments import rows_of, texts, variants_sent, with_winner
from tests.support.tracking import TRACKING
from tests.support.waiting import eventually


@pytest.fixture
def redis_server():
    with TravellingRedis() as server:
        yield server


@pytest.fixture(autouse=True)
def _noon(site, sandbox):
    """The mock of APNs here takes tokens that are signed at any time."""
    sandbox.apple.authorize = lambda _push: None
    site.redis.go_to("2031-06-02T12:00Z")
    site.configure(TRACKING)


def await_test(site, run="sale"):
    return site.wait_until(lambda status: status["winner_due_at"], run)


def test_the_rest_outlive_their_expiry_and_a_kill_and_get_the_edited_winner_once(site, sandbox):
    site.configure(TRACKING, batch_size=2)  # More jobs wait than one claim moves.
    daemon, rows = site.start(), rows_of(800, ["apns"])
    schedule = {"at": "2031-06-02 12:05", "timezone": "UTC", "grace": "10m"}
    site.send(rows, **with_winner(), expires_after="1h", schedule=schedule)
    site.redis.go_to("2031-06-02T12:05Z")
    status, tested = await_test(site), texts(sandbox)
    assert status["winner_due_at"].startswith("2031-06-02T16:05")
    assert status["awaiting_winner"] == status["pending"] > 400
    waiter = min({row["user_id"] for row in rows} - {row["user_id"] for row in site.results()})
    assert site.cli("users", "show", waiter, "--json").json["waiting"][0]["cause"] == "winner"

    daemon.kill()
    site.redis.go_to("2031-06-02T15:00Z")
    api = site.serve(more=TRACKING, key=KEY, batch_size=2)
    shard = Shard(site.link, "shop")
    assert progress.status_of(shard, "sale").moved_ms > shard.now_ms()  # It has not stalled.
    assert winners.due(shard) == []
    assert site.redis.client.smembers(shard.keys.needs) == {b"experiments"}
    site.cli("users", "opt-out", waiter)
    api.ask("PATCH", "/v1/campaigns/sale", {"variants": {"b": {"message": {"title": "Won"}}}})
    assert "Did you mean `b`?" in site.cli("winner", "sale", "bb").err
    assert api.post("/v1/campaigns/sale/winner", {"variant": "B"})["winner_basis"] == "person"
    assert not winners.declare_winner(shard, "sale", "a", True)
    assert "is `b` already" in site.cli("winner", "sale", "a").err

    assert site.finish()["accepted"] == len(tested) + status["pending"] - 1
    assert set(sandbox.accepted.values()) == {1}
    assert texts(sandbox) == variants_sent(site, rows)
    assert Counter(texts(sandbox, "title").values())["Won"] == status["pending"] - 1
    assert Counter(texts(sandbox).values())["a"] == Counter(tested.values())["a"]
    assert api.get("/v1/campaigns/sale/message")["title"] == "Won"
    assert api.get("/v1/campaigns/sale/message", variant="a")["body"] == "a"
    assert "The winner is `b`, as a person chose." in site.cli("status", "sale").out
    assert api.daemon.wait_for("run.winner_chosen")["variant"] == "b"
    assert not [key for key in site.stored_keys() if "lane:" in key or "winners" in key]


def test_the_wait_ends_by_a_cancel_or_when_no_winner_comes(site):
    site.start()
    for name in ("cancelled", "forgotten"):
        site.send(rows_of(60, ["apns"]), id=name, **with_winner(), expires_after="2h")
    waiting = {name: await_test(site, name)["pending"] for name in ("cancelled", "forgotten")}
    site.cli("cancel", "cancelled")
    assert "no longer waits" in site.cli("winner", "cancelled", "a").err
    assert site.finish("cancelled")["cancelled"] == waiting["cancelled"]

    winners.postpone(Shard(site.link, "shop"), "forgotten", 10**9, "The database is away.")
    site.redis.go_to("2031-06-02T17:50Z")
    assert "cannot be chosen yet. The database is away." in site.cli("status", "forgotten").out
    site.redis.go_to("2031-06-02T18:10Z")
    site.finish("forgotten")
    assert site.status("forgotten")["reasons"]["NoWinner"] == waiting["forgotten"]


def test_a_test_that_missed_its_grace_takes_the_rest_with_it(site, sandbox):
    schedule = {"at": "2031-06-02 12:05", "timezone": "UTC", "grace": "10m"}
    site.send(rows_of(60, ["apns"]), **with_winner(), schedule=schedule)
    site.redis.go_to("2031-06-02T13:00Z")
    site.start()
    assert site.finish().keys() == {"expired", "skipped"}
    assert not sandbox.pushes


def test_local_time_keeps_the_winner_out_of_the_night(site, sandbox):
    east, west = rows_of(120, ["apns"])[::2], rows_of(120, ["apns"])[1::2]
    rows = [row | {"timezone": "+10:00"} for row in east] + [
        row | {"timezone": "UTC"} for row in west
    ]
    schedule = {"at": "2031-06-03 09:00", "timezone": "UTC", "local": True}
    site.start()
    site.send(rows, **with_winner("2h"), canary="10%", schedule=schedule)
    site.redis.go_to("2031-06-02T23:00Z")
    site.wait_paused()  # The canary's devices in the west do not put the pause off.
    site.cli("resume", "sale")
    site.wait_until(lambda status: (status["waiting_until"] or "").startswith("2031-06-03T09:00"))
    site.redis.go_to("2031-06-03T09:00Z")
    await_test(site)
    sandbox.pushes.clear()
    site.cli("winner", "sale", "a")
    eventually(lambda: sandbox.accepted)  # The status may name the east's wave before any is sent.
    site.wait_until(lambda status: (status["waiting_until"] or "").startswith("2031-06-03T23:00"))
    assert {row["token"] for row in west} > set(sandbox.accepted) > set()
    site.redis.go_to("2031-06-03T23:00Z")
    assert site.finish().keys() == {"accepted", "skipped"}


def test_a_full_queue_does_not_keep_the_winner_from_being_chosen(site, sandbox):
    site.configure(TRACKING, max_queued="1KB")
    site.start()
    rows = rows_of(5200, ["apns"])
    site.send(rows, **with_winner() | {"control": "45%"})
    assert not await_test(site)["total_final"]
    site.cli("winner", "sale", "b")
    site.finish()
    assert texts(sandbox) == variants_sent(site, rows)
    assert site.status()["reasons"].keys() == {"control"}
    for command in ("status", "report"):
        assert "only the first 5,000 rows" in " ".join(site.cli(command, "sale").out.split())


def test_each_cron_run_has_its_own_winner_and_a_retry_sends_it(site, sandbox):
    site.start()
    rows = rows_of(60, ["apns"], name="x" * 5000)
    site.send(rows, **with_winner(), schedule={"cron": "0 13 * * *", "timezone": "UTC"})
    assert "has not started a run yet" in site.cli("winner", "sale", "a").err
    arms = []
    for day, name in ((2, "a"), (3, "b")):
        site.redis.go_to(f"2031-06-0{day}T13:00Z")
        await_test(site, run := f"sale@2031060{day}T1300Z")
        arms.append({row["id"]: row["variant"] for row in site.results(run)})
        if name == "b":
            site.edit(variants={"b": {"message": {"body": "{{ name }}"}}})
        assert f"Its winner is `{name}`" in site.cli("winner", "sale", name).out
        outcomes = site.finish(run)
    assert arms[0] == arms[1]
    assert site.cli("retry", run).code == 0
    assert site.finish(f"{run}@retry1") == {"failed": outcomes["failed"]}
    assert {row["variant"] for row in site.results(f"{run}@retry1")} == {"b"}
