"""`users show` says why a user got nothing."""

from datetime import UTC, datetime, timedelta

import pytest

from geventpush import Client
from geventpush.operations import user_report
from geventpush.sandbox.google import fcm_error
from tests.support.audiences import SELECT_ALL, devices, fill_table, token_of
from tests.support.waiting import eventually

USERS = f'[users]\nsql = "{SELECT_ALL} WHERE user_id IN :user_ids"\n'
ROWS = list(devices(10, ["apns"]))
LATER = {"at": "2097-01-08 09:00", "timezone": "UTC"}


@pytest.fixture
def table(databases):
    fill_table(database := databases("sqlite"), ROWS)
    return database


def show(site, user):
    return site.cli("users", "show", user, "--json").json


def causes(site, user):
    return {each["run"]: each["cause"] for each in show(site, user)["waiting"]}


def test_what_has_ended_is_explained(site, sandbox, table):
    table.execute(f"UPDATE devices SET token = '{sandbox.token(1, 'apns', 'dead')}' WHERE id = 1")
    category = '[categories.news]\ndefault = true\ncap = ["1/24h", "5/7d"]\n'
    api = site.serve(more=table.settings() + USERS + category)
    site.cli("users", "opt-out", 1, "--category", "news", "--until", "2035-01-01")
    for run in ("first", "second"):
        site.send({"sql": f"{SELECT_ALL} WHERE user_id < 3"}, id=run)
        site.finish(run)

    printed = {user: site.cli("users", "show", user).out for user in (0, 1, 2, 3, 99)}
    assert "every token is dead" in printed[0]
    assert "opted out of `news` until 2035-01-01 00:00 UTC" in printed[1]
    assert "from `second`. They had opted out." in printed[1]
    assert "capped in `news` by 1/24h, and have room again at" in printed[2]
    assert "second  They were not in its audience." in printed[3]
    assert "They have no device" in printed[99]

    report = api.get("/v1/users/2")
    assert [each["outcome"] for each in report["results"]] == ["skipped"] * 2 + ["accepted"] * 2
    assert [(cap["used"], bool(cap["room_at"])) for cap in report["caps"]] == [
        (1, True),
        (1, False),
    ]
    room_in = datetime.fromisoformat(report["caps"][0]["room_at"]) - datetime.now(UTC)
    assert timedelta(hours=23) < room_in < timedelta(hours=24, seconds=1)
    with Client(site.config) as client:
        assert client.user(2) == report == show(site, 2)


def test_what_waits_is_explained(site, sandbox, table):
    now = datetime.now(UTC)
    hours = f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=2):%H:%M}"
    night = f'[categories.night]\nquiet_hours = "{hours}"\n'
    site.configure(table.settings() + night)
    site.send(ROWS, id="list", schedule=LATER)
    site.send({"sql": SELECT_ALL}, id="query", schedule=LATER)
    site.send({"sql": f"{SELECT_ALL} WHERE user_id < 2"}, id="others", schedule=LATER)
    site.send(ROWS, id="paused", canary=1)
    with Client(site.config) as client:
        client.push([ROWS[-1]], {"body": "Hello"})
    scheduled = {"list": "scheduled", "query": "scheduled"}
    assert causes(site, 5) == scheduled | {"paused": "no daemon", "@urgent": "no daemon"}

    site.start()
    site.send(ROWS, id="quiet", category="night")
    site.send(ROWS, id="slow", rate="1/h")
    soon = {"at": f"{now + timedelta(hours=3):%F %R}", "timezone": "UTC", "local": True}
    site.send(ROWS, id="local", schedule=soon)
    expected = {"paused": "paused", "quiet": "quiet hours", "slow": "queued", "local": "wave"}
    eventually(lambda: causes(site, 5) == scheduled | expected, explain=lambda: causes(site, 5))
    report = show(site, 5)
    assert [each["run"] for each in report["not_in_audience"]] == ["others"]
    assert report["devices"] is None
    assert "no `sql` under [users]" in report["unseen"][0]
    (until,) = [each["until"] for each in report["waiting"] if each["run"] == "quiet"]
    assert datetime.fromisoformat(until) > now + timedelta(minutes=118)

    site.configure(table.settings() + night + USERS)
    table.execute("DROP TABLE devices")
    site.cli("users", "opt-out", 5)
    printed = site.cli("users", "show", 5).out
    assert "Whether `query` has them in the audience" in printed
    assert "Their devices." in printed
    assert "While their opt-out holds, it will be skipped." in printed


def test_a_retry_and_a_hold_are_explained(site, sandbox):
    site.configure(retry_delay="1h")
    rows = list(devices(200, ["fcm"]))
    failing = rows[0]["token"]
    sandbox.script = lambda push: fcm_error(500, "INTERNAL") if push.token == failing else None
    site.start()
    site.send(rows, id="retried")
    site.send([{**row, "token": "bad" + row["token"]} for row in rows], id="held")
    site.wait_until(lambda status: status["accepted"] == 199, "retried")
    site.wait_paused("held")
    assert causes(site, 0) == {"retried": "retry", "held": "held"}
    assert "It will be tried again at" in site.cli("users", "show", 0).out


def test_a_row_without_a_user_id_is_found_by_its_token(site):
    site.start()
    site.send([{"platform": "apns", "token": (token := token_of(1, "apns"))}])
    site.finish()
    assert show(site, token.upper())["results"][0]["outcome"] == "accepted"
    assert "has no `user_id`" in show(site, 1)["not_in_audience"][0]["why"]


def test_a_search_that_runs_out_of_time_says_so(site, monkeypatch):
    site.send(ROWS)
    monkeypatch.setattr(user_report, "SEARCH_S", 0)
    report = show(site, 1)
    assert "with 1 of the older runs left" in report["unseen"][-1]
    assert report["not_in_audience"] == []
