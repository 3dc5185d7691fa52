"""Several daemons on one Redis, and hosts whose clocks are wrong."""

import time

import jwt

from tests.support.audiences import SELECT_ALL, devices, fill_table
from tests.support.clocks import with_clock_from
from tests.support.site import MESSAGE, once_each
from tests.support.waiting import eventually


def test_a_rolling_restart_loses_and_repeats_nothing(site, sandbox, databases):
    fill_table(database := databases("sqlite"), rows := list(devices(16_000)))
    site.configure(database.settings(), batch_size=100, max_queued="100KB")
    sandbox.latency_s = 0.1
    old = [site.start(4), site.start(4)]
    site.send({"sql": SELECT_ALL}, rate="500/s")
    new = []
    for daemon in old:
        daemon.wait_for("slice.settled")
        assert daemon.stop() == 0
        new.append(site.start(4))
        new[-1].wait_for("slice.settled")

    names = sorted(daemon.wait_for("daemon.started")["daemon"] for daemon in new)
    assert [each["name"] for each in site.cli("status", "--daemons", "--json").json] == names
    assert [line.split()[0] for line in site.cli("status").out.splitlines()[-2:]] == names
    assert [run["id"] for run in site.cli("status", "--json").json] == ["sale"]

    assert site.edit(rate="unlimited").code == 0
    assert site.finish() == {"accepted": 16_000}
    assert sandbox.accepted == once_each(rows)
    assert not [event for daemon in site.daemons for event in daemon.events("slice.rescued")]


def test_a_host_whose_clock_is_off_or_is_put_back_does_no_harm(site, sandbox, tmp_path):
    (offset := tmp_path / "offset").write_text("+20m\n")
    platforms = ["apns", "fcm", "webpush", "huawei", "webhook"]
    site.configure(apps=sandbox.settings(providers=platforms))
    daemon = site.start(env=with_clock_from(offset))
    assert "s ahead of Redis's" in daemon.wait_for("clock.skewed")["reason"]
    soon = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 600))
    site.send(devices(5), id="later", schedule={"at": soon})

    message = {**MESSAGE, "ttl": "10m"}
    site.send(sandbox.devices(50, platforms), message=message, expires_after="5m")
    assert site.finish() == {"accepted": 50}
    headers = next(push.headers for push in sandbox.pushes if push.provider == "apns")
    bearer = jwt.decode(headers["authorization"][7:], options={"verify_signature": False})
    assert abs(bearer["iat"] - time.time()) < 120
    assert abs(int(headers["apns-expiration"]) - time.time() - 600) < 120

    (tmp_path / "next").write_text("-20m\n")
    (tmp_path / "next").replace(offset)
    eventually(lambda: daemon.events("clock.skewed")[1:])
    site.send(devices(3, start=100), id="next")
    assert site.finish("next") == {"accepted": 3}
    assert site.status("later")["state"] == "scheduled"
