"""What today's code does with the features of a later release."""

from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from geventpush.errors import ConflictError
from geventpush.model.status import DaemonFacts
from geventpush.store import daemons, feeds, gate, lanes, runs
from geventpush.store.shard import Shard, new_token
from tests.support.audiences import devices
from tests.support.waiting import eventually

OLD = DaemonFacts("old:1", "0.2.0", "2027-01-08T09:00:00Z", 16, 0)


@pytest.fixture
def shard(site):
    return Shard(site.link, "shop")


@contextmanager
def as_a_later_release():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gate, "FEATURES", ("later",))
        yield


def add_need(shard, need):
    plan = runs.plan_of(shard, "sale")
    assert runs.edit(shard, "sale", plan, replace(plan, needs=[need], revision=plan.revision + 1))
    assert runs.plan_of(shard, "sale").fingerprint == plan.fingerprint


def queue_jobs(site):
    """Leaves the run `sale` sending, with jobs in its lanes and no daemon."""
    site.send(devices(50), canary=2)
    daemon = site.start()
    site.wait_until(lambda status: status["state"] == "paused" and status["total_final"])
    assert daemon.stop() == 0
    assert site.cli("resume", "sale").code == 0


@pytest.mark.parametrize("is_fed", [False, True])
def test_a_daemon_leaves_alone_a_run_that_needs_more(site, shard, is_fed):
    queue_jobs(site) if is_fed else site.send(devices(50))
    with as_a_later_release():
        add_need(shard, "later")
    before = site.status()
    queued = {name: shard.keys_of("sale", name).lane for name in ("apns", "fcm")}
    entries = [shard.command("zrange", key, 0, -1) for key in queued.values()]
    assert any(entries) == is_fed

    daemon = site.start()
    daemon.wait_for("run.left_alone", run="sale")
    site.send(devices(5, start=100), id="news")
    assert site.finish("news") == {"accepted": 5}
    assert len(daemon.events("run.left_alone")) == 1
    assert {**site.status(), "reason": None} == before
    assert [shard.command("zrange", key, 0, -1) for key in queued.values()] == entries
    assert "`later`, which these daemons lack" in site.cli("status", "sale").out
    assert "`later`, which this geventpush lacks" in site.edit(rate="5/s").err


def test_a_feature_of_the_whole_app_stops_whoever_lacks_it(site, shard):
    queue_jobs(site)
    site.send(devices(5), id="news")
    with as_a_later_release():
        gate.require(shard, ["later"])
    (lane, *_) = lanes.due(shard)
    assert lanes.claim(shard, lane, new_token(), lease_ms=1000) is None
    assert feeds.open_feed(shard, "news") is None
    assert "with the feature `later`" in site.cli("status").err


def test_a_known_feature_survives_an_edit_and_a_retry(site, shard):
    gate.require(shard, ["sections"])
    bad = {"platform": "fcm", "token": site.sandbox.token(1, "fcm", "bad")}
    site.send([*devices(10), bad])
    add_need(shard, "sections")
    assert site.edit(rate="1000/s").code == 0
    site.start()
    assert site.finish() == {"accepted": 10, "failed": 1}

    daemons.pulse(shard, OLD, [], 0, slack_ms=600_000)
    assert "old:1 (version 0.2.0)" in site.cli("retry", "sale").err
    daemons.sign_out(shard, OLD.name)
    assert site.cli("retry", "sale").code == 0
    assert runs.plan_of(shard, "sale@retry1").needs == ["sections"]


def test_an_edit_and_an_occurrence_wait_for_an_old_daemon_to_go(site, shard):
    site.send(devices(5), schedule={"cron": "0 0 29 2 *", "timezone": "UTC"})
    add_need(shard, "sections")
    daemons.pulse(shard, OLD, [], 0, slack_ms=600_000)
    with pytest.raises(ConflictError, match="old:1"):
        add_need(shard, "sections")
    shard.command("hset", shard.keys_of("sale").run, "feed_at", 0)
    shard.command("zadd", shard.keys.feeds, {"sale": 0})

    site.start().wait_for("run.left_alone", run="sale")
    assert "old:1" in site.status()["reason"]
    assert runs.all_ids(shard) == ["sale"]
    daemons.sign_out(shard, OLD.name)
    (run,) = eventually(lambda: set(runs.all_ids(shard)) - {"sale"})
    assert runs.plan_of(shard, run).needs == ["sections"]
