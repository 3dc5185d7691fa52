"""An upgrade in mid-campaign, one daemon at a time, and the way back."""

import json

import pytest

from tests.support.api import push_to
from tests.support.audiences import devices
from tests.support.released import assert_extends, by_token

# At this rate the campaigns outlast any wait for a daemon. An edit lifts it at the end.
SLOW = {"rate": "40/s", "canary": 10}
AUDIENCES = {"by-release": list(devices(2500)), "by-today": list(devices(2500, start=10_000))}


@pytest.fixture(scope="module")
def daemons(site, release, today):
    old = site.start()
    site.version = today
    return old, site.start()


def test_two_versions_share_campaigns_until_the_old_one_stops(site, release, today, daemons):
    for version, (run, rows) in zip((release, today), AUDIENCES.items(), strict=True):
        site.version = version
        site.send(rows, id=run, **SLOW)
    for run, rows in AUDIENCES.items():
        site.wait_until(
            lambda status: status["state"] == "paused" and status["accepted"] >= 10, run
        )
        assert len(site.received(rows)) == 10

    def settled(daemon, run):
        return len(daemon.events("slice.settled", run=run))

    before = {(daemon, run): settled(daemon, run) for daemon in daemons for run in AUDIENCES}
    for run in AUDIENCES:
        site.do("resume", run)
    for (daemon, run), count in before.items():
        daemon.wait_for("slice.settled", times=count + 1, run=run)
    assert daemons[0].stop() == 0

    (faster := site.folder / "faster.json").write_text('{"rate": "unlimited"}')
    for run, rows in AUDIENCES.items():
        assert site.status(run)["pending"]
        site.do("edit", run, faster)
        assert site.finish(run) == {"accepted": len(rows)}
        site.assert_once_each(rows)
        assert sorted(row["id"] for row in site.results(run)) == [row["id"] for row in rows]


def test_the_release_reads_what_today_stored(site, release, today, daemons):
    assert daemons[0].stop() == 0
    site.version = today
    odd = [
        {"id": f"{start}-{name}", "platform": name, "token": site.sandbox.token(1, name, start)}
        for start in ("dead", "bad")
        for name in ("apns", "fcm")
    ]
    rows = [*devices(40, start=20_000), *odd, {"platform": "pager", "token": "1"}]
    site.send(rows, id="mixed", message={"body": "For {{ id }}"}, on_doubt="skip")
    assert site.finish("mixed") == {"accepted": 40, "dead": 2, "failed": 2, "skipped": 1}
    site.do("retry", "mixed")
    site.finish("mixed@retry1")
    site.send(
        rows, id="leap-day", schedule={"cron": "0 0 29 2 *", "timezone": "UTC", "local": True}
    )
    site.redis.client.rpush("geventpush:{shop}:push_list", json.dumps(push_to("0a1b2c3d", id="7")))
    site.wait_until(lambda status: status["accepted"], "@urgent")
    assert daemons[1].stop() == 0

    def read(version):
        site.version = version
        return [
            site.do("status", "--json").json,
            [site.do("status", run, "--json").json for run in ("mixed", "leap-day", "@urgent")],
            site.records("results", "mixed"),
            site.records("results", "@urgent"),
            by_token(site.records("tokens", "dead")),
        ]

    for new, old in zip(read(today), read(release), strict=True):
        assert_extends(new, old)
