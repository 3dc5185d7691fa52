"""Schedules on real daemons."""

import json
from datetime import datetime, timedelta

import pytest

from geventpush.model.timestamps import epoch_ms
from tests.support.audiences import devices
from tests.support.schedules import daily_at, from_now, miss_days, move_back, run_of
from tests.support.site import once_each
from tests.support.waiting import eventually


def wait_for_run(site, run):
    eventually(lambda: f"run:{run}" in site.stored_keys())


def test_it_waits_for_its_time_whatever_the_hosts_zone(site, sandbox):
    site.start(env={"TZ": "America/Chicago"})
    at = from_now("Asia/Shanghai", seconds=4).replace(microsecond=0)
    schedule = {"at": f"{at:%F %T}", "timezone": "Asia/Shanghai"}
    assert "is due at" in site.send(devices(10), schedule=schedule).out
    site.cli("pause", "sale"), site.cli("resume", "sale")
    assert site.finish() == {"accepted": 10}
    assert datetime.fromisoformat(site.status()["started_at"]) >= at
    assert "not sent again" in site.send(devices(10), schedule=schedule).err


def test_a_new_campaign_in_the_past_is_refused(site):
    def code(zone, **more):
        schedule = {"at": f"{from_now(zone, minutes=-5):%F %R}", "timezone": "UTC", **more}
        return site.try_send(devices(1), schedule=schedule).code

    assert [code("UTC"), code("Etc/GMT+12", local=True), code("UTC", local=True)] == [2, 2, 0]


@pytest.mark.parametrize(("grace", "outcome"), [("2h", "accepted"), ("1m", "expired")])
def test_one_missed_in_downtime_starts_late_and_says_so(site, sandbox, grace, outcome):
    site.send(devices(10), schedule={"at": from_now(minutes=10).isoformat(), "grace": grace})
    move_back(site, ["due_at", "feed_at", "expires_at"], minutes=12)
    daemon = site.start()
    assert site.finish() == {outcome: 10}
    assert len(sandbox.pushes) == 10 * (outcome == "accepted")
    assert daemon.wait_for("run.started", level="warning")["late_s"] >= 120
    assert "late" in site.cli("status", "sale").out
    assert site.status()["reasons"] == ({"MissedGrace": 10} if outcome == "expired" else {})


def test_a_cancelled_future_campaign_accounts_for_its_rows(site, sandbox):
    site.start()
    site.send(devices(10), schedule={"at": from_now(days=3).isoformat()})
    assert site.cli("status", "--wait").code == 0
    site.cli("cancel", "sale")
    assert (site.finish(), sandbox.pushes) == ({"cancelled": 10}, [])


def test_each_occurrence_fires_once_and_a_backlog_is_no_burst(site, sandbox):
    last = from_now(minutes=-2)
    site.send(rows := list(devices(6000)), schedule=daily_at(last))
    assert site.cli("status", "sale", "--json").json["state"] == "scheduled"
    miss_days(site, 5)
    daemons = [site.start() for _ in range(3)]
    wait_for_run(site, run_of(last))
    assert site.finish(run_of(last)) == {"accepted": 6000}
    for daemon in daemons:
        daemon.kill()
    site.redis.client.zadd("geventpush:{shop}:feeds", {"sale": 0})
    site.start()
    eventually(
        lambda: (
            site.redis.client.zscore("geventpush:{shop}:feeds", "sale")
            > epoch_ms(from_now(hours=1))
        )
    )

    assert [run["id"] for run in site.cli("status", "--json").json] == ["sale", run_of(last)]
    assert sandbox.accepted == once_each(rows)
    assert sum(len(daemon.events("run.missed")) for daemon in daemons) == 1
    status = site.cli("status", "sale", "--json").json
    assert (status["id"], status["cron_state"]) == (run_of(last), "scheduled")
    assert status["next_run"][:16] == f"{last + timedelta(days=1):%FT%R}"
    assert {push.headers.get("apns-collapse-id") for push in sandbox.pushes} == {run_of(last), None}
    assert {row["run"] for row in site.results("sale", "--user", "7")} == {run_of(last)}


def test_pause_edit_and_cancel_cover_future_runs(site, sandbox):
    last = from_now(minutes=-2)
    site.send(devices(4, ["apns"]), schedule=daily_at(last))
    site.cli("pause", "sale")
    miss_days(site, 1)
    site.start()
    eventually(
        lambda: (
            site.redis.client.zscore("geventpush:{shop}:feeds", "sale") > epoch_ms(from_now(days=9))
        )
    )
    assert not sandbox.pushes
    assert site.edit(message={"body": "Mended"}).code == 0
    site.cli("resume", "sale")
    assert site.cli("status", "sale", "--wait", "--json").json["accepted"] == 4
    assert {push.payload["aps"]["alert"]["body"] for push in sandbox.pushes} == {"Mended"}
    assert "No more runs" in site.cli("cancel", "sale").out
    status = site.cli("status", "sale", "--json").json
    assert (status["state"], status["cron_state"], status["next_run"]) == (
        "done",
        "cancelled",
        None,
    )
    assert "feeds" not in site.stored_keys()


def test_a_run_still_paused_when_the_next_starts_expires(site, sandbox):
    last = from_now(minutes=-2)
    site.send(devices(10), schedule=daily_at(last), canary=2)
    miss_days(site, 1)
    site.start()
    wait_for_run(site, run_of(last))
    site.wait_paused(run_of(last))

    # Tomorrow's occurrence, made to fall a minute after today's.
    following, campaign = last + timedelta(minutes=1), "geventpush:{shop}:run:sale"
    plan = json.loads(site.redis.client.hget(campaign, "plan"))
    plan["timing"]["cron"] = daily_at(following)["cron"]
    site.redis.client.hset(campaign, "plan", json.dumps(plan))
    move_back(site, ["cron_moment", "due_at", "feed_at"], days=1, minutes=-1)
    assert site.finish(run_of(last)) == {"accepted": 2, "expired": 8}
    assert site.status(run_of(last))["reasons"] == {"Superseded": 8}
    wait_for_run(site, run_of(following))
    site.wait_paused(run_of(following))
    site.cli("resume", "sale")
    assert site.finish(run_of(following)) == {"accepted": 10}
    assert len(sandbox.pushes) == 12


def test_local_time_goes_in_waves(site, sandbox):
    """It is 10 minutes after the time in Kolkata, where the clocks never change."""
    zones = ["Asia/Kolkata", "asia/kathmandu", "Mars/Olympus", None, "Asia/Tokyo", "Africa/Lagos"]
    rows = [
        row | {"timezone": zones[row["id"] % 6]}
        for row in devices(600, ["apns", "fcm", "fcm", "fcm", "apns"])
    ]
    at = from_now("Asia/Kolkata", minutes=-10)
    schedule = {"at": f"{at:%F %R}", "timezone": "Asia/Kolkata", "local": True}
    dry_run = site.try_send(rows, "--dry-run", "--json", schedule=schedule).json
    assert [wave["devices"] for wave in dry_run["waves"]] == [100, 300, 100]
    assert (dry_run["expired"], dry_run["fallback_zone"]) == (100, 200)

    site.configure(stall_after="1s", heartbeat="200ms")
    daemon = site.start()
    site.send(rows, schedule=schedule, rate="2000/s")
    status = site.wait_until(lambda status: status["total"] and status["pending"] == 100)
    assert (status["accepted"], status["expired"], status["fallback_zone"]) == (400, 100, 200)
    assert status["waiting_until"] == dry_run["waves"][-1]["at"]
    assert sandbox.accepted == once_each(row for row in rows if row["id"] % 6 < 4)
    stalls = len(daemon.events("stall"))
    daemon.wait_for("heartbeat", times=len(daemon.events("heartbeat")) + 20)
    assert len(daemon.events("stall")) == stalls
    site.cli("cancel", "sale")
    assert site.finish() == {"accepted": 400, "expired": 100, "cancelled": 100}


def test_each_wave_expires_after_its_own_time(site, sandbox):
    zones = ["Asia/Kolkata", "Asia/Kathmandu"]
    rows = [row | {"timezone": zones[row["id"] % 2]} for row in devices(20)]
    schedule = {"at": f"{from_now('Asia/Kolkata'):%F %R}", "timezone": "UTC", "local": True}
    site.start()
    site.send(rows, schedule=schedule, expires_after="10m")
    assert site.finish() == {"accepted": 10, "expired": 10}
    assert sandbox.accepted == once_each(rows[1::2])
