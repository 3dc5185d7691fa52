"""Which rows `retry` takes."""

from datetime import datetime, timedelta

import pytest

from geventpush.sandbox.apple import apns_error
from geventpush.store.shard import Shard
from tests.engine.test_schedules import from_now
from tests.support.audiences import devices
from tests.support.site import once_each


def let_expire(site, run):
    """As if it had been due two days ago. Its audience must be unread."""
    key = Shard(site.link, "shop").keys_of(run).run
    for field in ("due_at", "expires_at"):
        site.redis.client.hincrby(key, field, -2 * 86_400_000)


def end_unsent(site, run, outcome):
    if outcome == "cancelled":
        assert site.cli("cancel", run).code == 0
    else:
        let_expire(site, run)


@pytest.mark.parametrize("outcome", ["cancelled", "expired"])
def test_those_that_a_retry_never_reached_are_taken_by_the_next(site, sandbox, outcome):
    rows = list(devices(10, ["apns"]))
    busy = {row["token"] for row in rows[:4]}
    sandbox.script = lambda push: apns_error(429, "TooManyRequests") if push.token in busy else None
    site.configure(max_attempts=1)
    daemon = site.start()
    site.send(rows, expires_after="1h")
    assert site.finish() == {"accepted": 6, "failed": 4}
    daemon.kill()

    sandbox.script = None
    assert site.cli("retry", "sale").code == 0
    end_unsent(site, "sale@retry1", outcome)
    site.start()
    assert site.finish("sale@retry1") == {outcome: 4}

    again = site.cli("retry", "sale")
    assert again.code == 0, again.err
    assert site.finish("sale@retry2") == {"accepted": 4}
    assert sandbox.accepted == once_each(rows)


def test_those_that_the_campaign_itself_never_reached_have_not_failed(site):
    outcomes = ("cancelled", "expired")
    for outcome in outcomes:
        site.send(devices(3), id=outcome, expires_after="1h")
        end_unsent(site, outcome, outcome)
    site.start()
    for outcome in outcomes:
        assert site.finish(outcome) == {outcome: 3}
        assert "no failed devices" in site.cli("retry", outcome).err


def test_a_retry_of_a_local_time_run_waits_for_that_time_in_each_zone(site, sandbox):
    site.configure(max_attempts=1)
    sandbox.script = lambda _: apns_error(429, "TooManyRequests")
    rows = [
        {**row, "timezone": zone}
        for row, zone in zip(devices(2, ["apns"]), ["UTC", "Etc/GMT-3"], strict=True)
    ]
    at = from_now(minutes=-1).replace(second=0, microsecond=0)
    site.start()
    site.send(rows, schedule={"at": f"{at:%F %R}", "timezone": "UTC", "local": True, "grace": "4h"})
    assert site.finish() == {"failed": 2}

    # As if it were later: both waves have expired, and the eastern one is past its grace too.
    key = Shard(site.link, "shop").keys_of("sale").run
    plan = site.redis.client.hget(key, "plan").replace(b":14400000", b":7200000")
    plan = plan.replace(b'"expires_after_ms":86400000', b'"expires_after_ms":50000')
    site.redis.client.hset(key, "plan", plan)
    sandbox.script = None
    assert site.cli("retry", "sale").code == 0
    status = site.wait_until(lambda status: status["accepted"], "sale@retry1")
    assert sandbox.accepted == once_each(rows[:1])
    assert datetime.fromisoformat(status["waiting_until"]) == at + timedelta(hours=21)
