"""Campaigns from end to end, through the daemon as a real process."""

import csv
import io
import json
import signal
import subprocess
import time
from collections import Counter

import psutil
import pytest

from tests.support.audiences import SELECT_ALL, devices, fill_table, token_of
from tests.support.daemons import GEVENTPUSH
from tests.support.site import once_each
from tests.support.waiting import eventually


def test_a_campaign_from_the_database_reaches_each_device_once(site, sandbox, database):
    rows = list(devices(6000))  # two pages
    extra = [
        {"id": 20_001, "token": f"<{rows[1]['token'].upper()}>", "platform": "iOS", "user_id": 1},
        {"id": 20_002, "token": "dead" + "0" * 60, "platform": "apns", "user_id": 1},
        {"id": 20_003, "token": None, "platform": "apns", "user_id": 1},
    ]
    fill_table(database, rows + extra)
    site.configure(database.settings())
    daemon = site.start()
    (site.folder / "sale.toml").write_text(
        f'id = "sale"\n[audience]\nsql = "{SELECT_ALL}"\n[message]\nbody = "Hi"'
    )
    began_ms = time.time() * 1000
    command = [*GEVENTPUSH, "send", "sale.toml", "--wait", "--json"]
    status = json.loads(
        subprocess.run(command, cwd=site.folder, capture_output=True, check=True, timeout=60).stdout
    )

    counts = {
        "total": 6003,
        "pending": 0,
        "accepted": 6000,
        "dead": 1,
        "skipped": 2,
        "failed": 0,
    }
    assert (
        status.items()
        >= {**counts, "state": "done", "reason": None, "holds": {}, "total_final": True}.items()
    )
    assert sandbox.accepted == once_each(rows)
    assert daemon.wait_for("run.done", app="shop", run="sale").items() >= counts.items()
    assert len(daemon.events("run.started", run="sale")) == 1

    members = site.redis.client.zrange("geventpush:{shop}:results", 0, -1, withscores=True)
    slices = [json.loads(member) for member, _ in members]
    assert all(began_ms <= score <= time.time() * 1000 for _, score in members)
    assert {tuple(each) for each in slices} == {
        ("slice", "run", "provider", "devices", "outcomes", "retrying", "reasons", "ms")
    }
    assert max(each["devices"] for each in slices) <= 1000
    assert sum((Counter(each["outcomes"]) for each in slices), Counter()) == {
        "accepted": 6000,
        "dead": 1,
    }
    assert daemon.stop() == 0
    assert {e["slice"] for e in daemon.events("slice.settled")} == {
        each["slice"] for each in slices
    }
    assert all({"event", "level", "timestamp"} <= set(event) for event in daemon.events())
    assert rows[0]["token"] not in daemon.log_file.read_text()
    assert sorted(row["id"] for row in site.results("sale")) == [row["id"] for row in rows + extra]
    assert [key for key in site.stored_keys() if key.startswith("run:")] == [
        "run:sale",
        "run:sale:ledger",
        "run:sale:timeline",
    ]


def test_bad_rows_are_skipped_by_line_and_the_rest_go_out(site, sandbox):
    good = token_of(1, "apns")
    (site.folder / "list.csv").write_text(
        f"Token;Platform;User ID\n{good};ios;7\nzz;ios;=1+1\n;android;7\nabc;pager;7\n"
        f"abc;huawei;7\nabc;;7\n{good.upper()};apns;7\n{good};android;8\nabc;android;8;surplus\n"
    )
    site.start()
    output = site.try_send({"csv": "list.csv"}, "--wait")
    assert (output.code, len(sandbox.pushes)) == (0, 2)
    assert "7 will be skipped" in output.err
    assert {row["id"]: row["reason"] for row in site.results("--outcome", "skipped")} == {
        3: "invalid: not an APNs token, which is an even number of hex digits",
        4: "invalid: no token",
        5: "invalid: unknown platform",
        6: "no such provider",
        7: "invalid: no platform",
        8: "duplicate",
        10: "invalid: more cells than the header has columns",
    }
    assert sorted(row["id"] for row in site.results("--token", f"<{good}>")) == [2, 8]
    assert sorted(row["id"] for row in site.results("sale", "--user", "8")) == [9, 10]
    table = list(csv.DictReader(io.StringIO(site.cli("results", "sale", "--user", "=1+1").out)))
    assert [(row["user_id"], row["token"]) for row in table] == [("'=1+1", "zz")]
    assert list(table[0]) == [
        "run",
        "id",
        "user_id",
        "platform",
        "outcome",
        "reason",
        "attempts",
        "revision",
        "time",
        "token",
        "variant",
    ]


def test_a_large_csv_is_uploaded_so_that_the_daemon_needs_no_file(site, sandbox):
    rows = list(devices(11_000, ["fcm"]))
    (site.folder / "list.csv").write_text(
        "token\n" + "".join(f"{row['token']}\n" for row in rows + rows[:5])
    )
    assert "No daemon is alive" in site.send({"csv": "list.csv", "platform": "Android"}).err
    (site.folder / "list.csv").unlink()
    assert site.status()["state"] == "scheduled"
    site.start()
    assert site.finish() == {"accepted": 11_000, "skipped": 5}
    assert sandbox.accepted == once_each(rows)


def test_a_segment_takes_parameters(site, sandbox, databases):
    fill_table(database := databases("sqlite"), devices(20))
    site.configure(
        f'{database.settings()}[segments.user]\nsql = "{SELECT_ALL} WHERE user_id = :user"'
    )
    site.start()
    site.send({"segment": "user", "params": {"user": 3}})
    assert site.finish() == {"accepted": 2}
    assert sandbox.accepted == once_each(devices(2, start=6))


def test_the_same_campaign_again_is_not_sent_again_even_after_retention(site, sandbox):
    site.configure(retention="2s")
    daemon = site.start()
    site.send(devices(50))
    assert "not sent again" in site.send(devices(50)).err
    daemon.wait_for("run.swept", run="sale")
    again, other = site.try_send(devices(50), "--wait"), site.try_send(devices(51))
    assert (again.code, other.code) == (0, 2)
    assert "give it a new `id`" in other.err
    assert "past their retention" in site.cli("status", "sale").err
    assert len(sandbox.pushes) == 50


def test_several_apps_share_a_daemon_and_may_share_an_id(site, sandbox):
    site.configure(apps=sandbox.settings("shop") + sandbox.settings("news"))
    site.start(pool=1)
    assert "Name the app" in site.try_send(devices(5)).err
    site.send(devices(5), app="shop")
    site.send(devices(7), app="news")
    assert (site.finish(app="shop"), site.finish(app="news")) == ({"accepted": 5}, {"accepted": 7})
    assert "Choose with --app" in site.cli("status", "sale").err
    assert site.cli("status", "sale", "--app", "news", "--json").json["total"] == 7
    assert [run["app"] for run in site.cli("status", "--json").json] == ["shop", "news"]


@pytest.mark.parametrize(("token", "code"), [(None, 0), ("dead", 4), ("bad0", 4)])
def test_wait_says_whether_anyone_got_it(site, token, code):
    site.start()
    output = site.try_send([{"platform": "ios", "token": token}] if token else [], "--wait")
    assert output.code == code
    assert ("wrong `environment`" in output.out) == (token == "bad0")


def test_feeders_wait_for_room_and_a_paused_campaign_starves_no_other(site):
    site.configure(max_queued="100KB")
    site.start()
    site.send(devices(16_000), rate="10/s")
    site.wait_until(lambda status: status["accepted"] > 5)
    assert (site.status()["total"], site.status()["total_final"]) == (5000, False)
    site.cli("pause", "sale")
    site.send(devices(11_000), id="other")
    assert site.finish("other") == {"accepted": 11_000}


def test_ten_campaigns_leave_the_daemon_and_redis_level(site, sandbox):
    site.configure(
        retention="3s",
        dead_token_retention="3s",
        heartbeat="200ms",
        apps=sandbox.settings().replace("endpoint", "max_connections = 1\nendpoint"),
    )
    daemon = site.start()
    sandbox.on_accept = None
    levels = []
    for number in range(10):
        rows = [
            row | {"token": "bad" + row["token"][3:]} if row["id"] % 10 == 0 else row
            for row in devices(2000, start=2000 * number)
        ]
        site.send(rows, id=f"sale{number}")
        assert daemon.wait_for("run.done", run=f"sale{number}")["failed"] == 200
        beats = len(daemon.events("heartbeat"))
        levels.append(min(daemon.wait_for("heartbeat", beats + n)["greenlets"] for n in (1, 2)))
    assert max(levels[2:]) <= levels[1] + 8  # a tick's own come and go
    assert len(psutil.Process(daemon.process.pid).net_connections()) <= 2 + 16 + 32
    lasting = ["daemons", "daemons:facts", "fingerprints", "fingerprints:ends", "meta"]
    eventually(
        lambda: (
            [key for key in site.stored_keys() if not key.startswith(("provider:", "credential:"))]
            == lasting
        ),
        explain=site.stored_keys,
    )
    assert site.redis.client.hmget("geventpush:{shop}:meta", "queued_bytes", "kept_devices") == [
        b"0",
        b"0",
    ]


def test_results_are_bounded_by_count_too(site):
    site.configure(max_results=25)
    for number in range(3):
        site.send(devices(10), id=f"sale{number}")
    daemon = site.start()
    daemon.wait_for("run.done", 3)
    daemon.signal(signal.SIGHUP)  # which sweeps at once
    daemon.wait_for("run.swept")
    assert len(site.cli("status", "--json").json) == 2
