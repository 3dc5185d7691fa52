"""Quiet hours, with a Redis whose clock the tests set."""

import time
from collections import Counter
from datetime import datetime

import pytest

from tests.support.clocks import TravellingRedis
from tests.support.site import once_each

NIGHT = """[categories.marketing]
default = true
quiet_hours = "22:00-08:00"
timezone = "Europe/Berlin"
"""


@pytest.fixture
def redis_server():
    with TravellingRedis() as server:
        yield server


@pytest.fixture
def relay(site, sandbox):
    """Makes rows for APNs, whose mock here takes tokens that are signed at any time."""
    sandbox.apple.authorize = lambda _push: None
    site.configure(NIGHT)
    return lambda *zones: [
        row | {"timezone": zone}
        for row, zone in zip(sandbox.devices(len(zones), ["apns"]), zones, strict=True)
    ]


def epoch(instant):
    return datetime.fromisoformat(instant).timestamp()


def test_sleepers_wait_for_their_own_morning_across_a_clock_change(site, sandbox, relay):
    site.redis.go_to("2031-03-29T22:30Z")  # Berlin's clocks go forward in this night.
    rows = relay(*["Europe/Berlin"] * 500, *[None] * 100, "America/New_York", "-05:00")
    dry_run = site.try_send(rows, "--dry-run", "--json").json
    assert (dry_run["deferred"], dry_run["sendable"], dry_run["expired"]) == (600, 602, 0)
    mornings = [epoch(wave["at"]) - epoch("2031-03-30T06:00Z") for wave in dry_run["waves"][1:]]
    assert len(mornings) >= 4
    assert all(0 <= late_s < 1800 for late_s in mornings)

    site.start()
    site.send(rows)
    status = site.wait_until(lambda now: now["accepted"] == 2 and now["waiting_until"])
    assert epoch("2031-03-30T06:00Z") <= epoch(status["waiting_until"])
    assert epoch(status["deferred_until"]) <= epoch("2031-03-30T06:30:05Z")
    assert "wait for their quiet hours" in " ".join(site.cli("status", "sale").out.split())
    ends = {
        push.token: int(push.headers["apns-expiration"]) - epoch("2031-03-30T02:00Z")
        for push in sandbox.pushes
    }
    assert -10 < ends[rows[600]["token"]] <= 0
    assert 3590 < ends[rows[601]["token"]] <= 3600

    site.redis.go_to("2031-03-30T06:31Z")
    assert site.finish() == {"accepted": 602}
    assert sandbox.accepted == once_each(rows)


def test_nothing_leaves_once_quiet_hours_begin_in_mid_slice(site, sandbox, relay):
    site.redis.go_to("2031-01-10T20:55Z")
    sandbox.limit_streams(1)
    sandbox.latency_s = 0.05
    site.configure(NIGHT, apps=sandbox.settings(providers=["apns"]) + "\nmax_connections = 1")
    site.start()
    site.send(relay(*[None] * 1000), canary=1)
    site.wait_paused()
    site.redis.go_to("2031-01-10T20:59:54Z")
    began_at = time.monotonic() - (site.redis.now() - epoch("2031-01-10T21:00Z"))
    site.cli("resume", "sale")
    status = site.wait_until(lambda now: now["waiting_until"] and now["deferred_until"])
    assert status["accepted"] == len(sandbox.pushes) < 1000
    assert max(sandbox.times) < began_at


def test_expiry_wins_and_silent_pushes_are_exempt(site, sandbox, relay):
    site.redis.go_to("2031-01-10T23:00Z")
    rows = relay(None, None)
    site.start()
    site.send(rows, id="sync", message={"silent": True})
    assert site.finish("sync") == {"accepted": 2}
    assert "apns-expiration" not in sandbox.pushes[0].headers

    text = site.try_send(rows, "--dry-run", expires_after="1h").out
    assert "2  quiet hours would outlast `expires_after`" in text
    site.send(rows, expires_after="1h")
    site.wait_until(lambda now: now["waiting_until"])
    site.redis.go_to("2031-01-11T00:01Z")
    assert site.finish() == {"expired": 2}
    assert (site.status()["reasons"], len(sandbox.pushes)) == ({"quiet hours": 2}, 2)


def test_a_slow_rate_does_not_cut_the_sleepers_into_jobs_of_one(site, relay):
    site.redis.go_to("2031-01-10T23:00Z")
    site.start()
    site.send(relay(*[None] * 1000), rate="1/s")
    site.wait_until(lambda now: now["waiting_until"] and now["deferred_until"])
    assert site.redis.client.zcard("geventpush:{shop}:run:sale:lane:apns") <= 8


def test_a_daily_cron_under_a_daily_cap_arrives_on_the_short_day_too(site, sandbox, relay):
    site.redis.go_to("2031-03-29T07:59Z")
    site.configure('[categories.marketing]\ndefault = true\ncap = "1/24h"')
    rows = relay(None)
    site.start()
    site.send(rows, schedule={"cron": "0 9 * * *", "timezone": "Europe/Berlin"})
    site.redis.go_to("2031-03-29T08:20Z")
    assert site.finish("sale@20310329T0800Z") == {"accepted": 1}
    site.redis.go_to("2031-03-30T07:00Z")
    assert site.finish("sale@20310330T0700Z") == {"accepted": 1}

    site.redis.go_to("2031-03-31T06:30Z")  # Another campaign gets no slack.
    site.send(rows, id="other")
    assert site.finish("other") == {"skipped": 1}
    assert sandbox.accepted == Counter({rows[0]["token"]: 2})


def test_a_test_obeys_quiet_hours_unless_its_user_is_a_tester(site, sandbox, relay):
    site.redis.go_to("2031-01-10T23:00Z")
    rows = [row | {"user_id": 42} for row in relay(None)]
    refused = site.try_send(rows, "--to-user", 42)
    assert "Not sent now: quiet hours" in " ".join(refused.out.split())
    assert not sandbox.pushes
    site.configure(f'{NIGHT}[users]\ntesters = ["42"]')
    assert site.try_send(rows, "--to-user", 42).code == 0


def test_grace_does_not_end_a_wave_that_was_screened_and_sleeps(site, relay):
    site.redis.go_to("2031-01-10T21:59Z")
    site.start()
    rows = relay(*["Europe/Berlin", "Europe/London"] * 150)
    site.send(rows, schedule={"at": "2031-01-10T23:00:00", "local": True, "timezone": "UTC"})
    for wave, next_due in [("2031-01-10T22:00Z", "23:00"), ("2031-01-10T23:00Z", "07:")]:
        site.redis.go_to(wave)
        site.wait_until(lambda now, due=next_due: f"T{due}" in (now["waiting_until"] or ""))
        site.wait_until(lambda _: not site.redis.client.hlen("geventpush:{shop}:leases"))
    site.redis.go_to("2031-01-11T08:31Z")
    assert site.finish() == {"accepted": 300}


def test_the_dry_run_allows_for_quiet_hours_in_its_forecast(site, relay):
    site.redis.go_to("2031-01-10T21:30Z")
    rows = relay(*[None] * 300)

    def dry_run(rows=rows, **campaign):
        return site.try_send(rows, "--dry-run", "--json", **campaign).json

    def at(time, **more):
        return {"at": f"2031-01-{time}:00", "timezone": "UTC", **more}

    assert not dry_run(rate="1/min", schedule=at("10T23:00"))["warnings"]
    (warning,) = dry_run(rate="1/min", expires_after="12h")["warnings"]
    assert "would expire unsent" in warning
    (warning,) = dry_run(rate="1/min", schedule=at("11T20:00"))["warnings"]
    assert "quiet hours begin before all are sent" in warning
    late = dry_run(relay("Europe/Berlin", "America/Lima"), schedule=at("10T21:30", local=True))
    assert late["deferred"] == 1
    (warning,) = dry_run(relay("PST", "PST", "UTC", None))["warnings"]
    assert "time zones, which go by Europe/Berlin: 'PST' (2)." in warning
