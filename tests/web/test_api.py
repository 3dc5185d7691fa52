"""/v1, through a real daemon."""

import signal
from collections import Counter
from datetime import UTC, datetime, timedelta

import gevent
import psutil
import pytest
import requests

from geventpush.sandbox.apple import apns_error
from geventpush.sandbox.wire import Fault
from tests.support.api import Api, push_to
from tests.support.audiences import SELECT_ALL, devices, fill_table, token_of
from tests.support.site import MESSAGE, once_each
from tests.support.waiting import eventually


def campaign(rows, **more):
    return {"id": "sale", "audience": {"devices": list(rows)}, "message": MESSAGE, **more}


def test_without_the_section_no_port_is_opened(site):

    daemon = site.start()
    sockets = psutil.Process(daemon.process.pid).net_connections()
    assert not [each for each in sockets if each.status == psutil.CONN_LISTEN]


def test_a_segment_is_sent_once_however_often_it_is_submitted(site, sandbox, databases):
    database, rows = databases("sqlite"), list(devices(300))
    fill_table(database, rows)
    segment = f'[segments.first]\nsql = "{SELECT_ALL} WHERE id <= :most"\n'
    api = site.serve(more=database.settings() + segment)
    body = campaign([], audience={"segment": "first", "params": {"most": 200}})
    together = [gevent.spawn(api.ask, "POST", "/v1/campaigns", body) for _ in range(6)]
    assert Counter(each.get().status_code for each in together) == {201: 1, 200: 5}
    assert site.finish() == {"accepted": 200}
    assert api.post("/v1/campaigns", body) == {**site.status(), "warnings": []}
    assert api.get("/v1/campaigns/sale") == site.cli("status", "sale", "--json").json
    assert api.post("/v1/campaigns", {**body, "rate": "5/s"}, 409)["field"] == "id"
    assert sandbox.accepted == once_each(rows[:200])
    timeline = api.get("/v1/campaigns/sale/timeline")
    assert (sum(timeline["accepted"]), timeline["start"]) == (200, site.status()["started_at"])

    body = campaign([], id="b", audience={"segment": "first", "params": {"most": "1 OR 1=1"}})
    # It is a value and never SQL, and as a value it is no number.
    assert api.post("/v1/campaigns", body, 400)["field"] == "audience.params.most"
    assert (
        api.post("/v1/campaigns", {**body, "audience": {"segment": "first"}}, 400)["field"]
        == "audience.params"
    )


def test_a_campaign_is_paused_edited_resumed_retried_and_cancelled(site, sandbox):
    api, rows = site.serve(max_attempts=1), list(devices(400, ["apns"]))
    unlucky = rows[-1]["token"]
    sandbox.script = lambda push: (
        apns_error(400, "BadDeviceToken") if push.token == unlucky else None
    )
    api.post("/v1/campaigns", campaign(rows, rate="20/s"), 201)
    sandbox.wait_for(1)
    assert api.post("/v1/campaigns/sale/pause")["state"] == "paused"
    assert "still paused" in api.post("/v1/campaigns/sale/retry", status=409)["detail"]
    changes = {"message": {"body": "Mended."}, "rate": "unlimited"}
    assert api.ask("PATCH", "/v1/campaigns/sale", changes).json()["revision"] == 2
    assert api.get("/v1/campaigns/sale/message") == {**MESSAGE, "body": "Mended."}
    api.post("/v1/campaigns/sale/resume")
    assert site.finish() == {"accepted": 399, "failed": 1}
    assert sandbox.pushes[-1].payload["aps"]["alert"]["body"] == "Mended."
    assert sum(api.get("/v1/campaigns/sale/timeline")["refused"]) == 1
    assert "is done" in api.post("/v1/campaigns/sale/pause", status=409)["detail"]

    sandbox.script = None
    assert api.post("/v1/campaigns/sale/retry", status=201)["id"] == "sale@retry1"
    assert site.finish("sale@retry1") == {"accepted": 1}
    assert sandbox.accepted == once_each(rows)

    api.post("/v1/campaigns", campaign(rows, id="späť", rate="1/min"), 201)
    for _ in range(2):
        assert api.post("/v1/campaigns/späť/cancel")["state"] == "cancelled"
    assert "Did you mean `sale`" in api.get("/v1/campaigns/sael", 404)["detail"]


def test_errors_name_their_field_and_nothing_is_stored(site):
    api, sound = site.serve(), campaign(devices(1))
    past = {"at": "2020-01-01 09:00", "timezone": "UTC"}
    campaigns = {
        "audience.sql": {"audience": {"sql": SELECT_ALL}},
        "audience.csv": {"audience": {"csv": str(site.config)}},
        "audience.database": {"audience": {"segment": "all", "database": "main"}},
        "audience.segment": {"audience": {"segment": "all"}},
        "audience.devices": {"audience": {"devices": [{"platform": "apns"}]}},
        "audience.platform": {"audience": {"devices": [], "platform": "pager"}},
        "audience": {"audience": {}},
        "endpoint": {"endpoint": "https://127.0.0.1:1"},
        "message.apns.headers.:authority": {"message": {"apns": {"headers": {":authority": "a"}}}},
        "message.fcm.topic": {"message": {"fcm": {"topic": "all"}}},
        "message.titel": {"message": {"titel": "Sale"}},
        "message.body": {"message": {"body": "{{ 9 ** 9 }}"}},
        "message.badge": {"message": {"badge": -1}},
        "message.image": {"message": {"image": "file:///etc/hosts"}},
        "message": {"message": {"body": "x" * 5000}},
        "rate": {"rate": "fast"},
        "id": {"id": "a b"},
        "app": {"app": "news"},
        "schedule.at": {"schedule": past},
        "schedule.timezone": {"schedule": {**past, "timezone": "Mars"}},
    }
    cases = [(key, "POST", "/v1/campaigns", sound | more) for key, more in campaigns.items()]
    cases += [
        ("devices[0].token", "POST", "/v1/pushes", push_to() | {"devices": [{"platform": "ios"}]}),
        ("devices", "POST", "/v1/pushes", push_to(*["0a"] * 1001)),
        ("relay", "POST", "/v1/pushes", push_to("0a", relay={"target": "topic"})),
        ("audience", "PATCH", "/v1/campaigns/sale", sound),
        ("limit", "GET", "/v1/results?limit=0", None),
        ("outcome", "GET", "/v1/results?outcome=delivered", None),
        ("user_id", "GET", "/v1/results?user_id=1", None),
        ("cursor", "GET", "/v1/campaigns?cursor=nonsense", None),
    ]
    for field, method, path, body in cases:
        reply = api.ask(method, path, body)
        assert reply.headers["content-type"] == "application/problem+json"
        assert (reply.status_code, reply.json().get("field")) == (400, field), reply.text
        assert str(site.folder) not in reply.text
    for body in (b"", b"[]", b"\xff", b"[" * 50_000, b'{"\\ud800": 1, "\\ud800": 2}'):
        assert api.ask("POST", "/v1/campaigns", data=body).json()["status"] == 400
    assert api.ask("DELETE", "/v1/campaigns").headers["allow"].startswith("GET")
    assert not api.get("/v1/campaigns")["items"]


def test_a_large_list_of_devices_is_sent_and_may_come_in_chunks(site, sandbox):
    api, rows = site.serve(), list(devices(6000))
    body = requests.Request("POST", api.url, json=campaign(rows)).prepare().body
    chunks = (body[at : at + 5000] for at in range(0, len(body), 5000))
    assert api.ask("POST", "/v1/campaigns", data=chunks).status_code == 201
    assert site.finish() == {"accepted": 6000}
    assert sandbox.accepted == once_each(rows)


def test_pages_hold_every_row_once_across_apps(site, sandbox):
    api = site.serve(apps=sandbox.settings() + sandbox.settings("news"), batch_size=7)
    rows = list(devices(60))
    for row in rows[::4]:
        row["token"] = f"dead{row['token'][4:]}"
    for app, name in (("shop", "sale"), ("news", "sale"), ("shop", "again")):
        api.post("/v1/campaigns", campaign(rows, id=name), 201, app=app)
        site.finish(name, app)
    later = {"at": f"{datetime.now(UTC) + timedelta(days=1):%FT%TZ}"}
    api.post("/v1/campaigns", campaign(rows, id="later", app="news", schedule=later), 201)
    assert api.get("/v1/campaigns/sale", 400)["field"] == "app"
    assert api.get("/v1/campaigns/later/timeline")["accepted"] == []

    listed = [(run["app"], run["id"]) for run in api.all_of("/v1/campaigns", limit=1)]
    assert listed == [("news", "later"), ("shop", "again"), ("news", "sale"), ("shop", "sale")]
    whole = api.get("/v1/results", limit=1000)["items"]
    assert len({(row["app"], row["run"], row["id"]) for row in whole}) == len(whole) == 180
    for limit in (1, 7, 60):
        assert api.all_of("/v1/results", limit=limit) == whole
    for query, count in (
        ({"user": 3}, 6),
        ({"user": ""}, 0),
        ({"token": rows[1]["token"].upper()}, 3),
        ({"outcome": "dead"}, 30),
        ({"id": 5, "campaign": "sale", "app": "news"}, 1),
    ):
        assert len(api.all_of("/v1/results", limit=4, **query)) == count, query
    own = [row for row in whole if (row.pop("app"), row["run"]) == ("shop", "again")]
    assert own == site.results("again")
    assert site.results("again", "--id", 5) == [row for row in own if row["id"] == 5]

    for limit in (1, 15, 100):
        dead = api.all_of("/v1/dead-tokens", limit=limit)
        assert Counter(row["token"] for row in dead) == once_each(rows[::4] * 2)
    assert not api.all_of("/v1/dead-tokens", since=later["at"])
    assert len(api.all_of("/v1/dead-tokens", since="2020-01-01T00:00:00Z")) == 30
    revived = api.post("/v1/dead-tokens/revive", {"tokens": [rows[0]["token"]]}, app="shop")
    assert (revived, len(api.all_of("/v1/dead-tokens", app="shop"))) == ({"revived": 1}, 14)


def test_a_push_is_sent_once_for_its_id_and_warns_of_what_it_skips(site, sandbox):
    api, body = site.serve(), push_to("0a", "no hex", id="order-7")
    body["devices"].append({"platform": "andriod", "token": "0b"})
    for _ in range(3):
        warnings = api.post("/v1/pushes", body, 202)["warnings"]
    assert [each.split("`")[1] for each in warnings] == ["devices[1].token", "devices[2].platform"]
    api.post("/v1/pushes", push_to("/topics/all", platform="fcm"), 202)
    sandbox.wait_for(2)
    found = eventually(lambda: api.all_of("/v1/results", id="order-7", outcome="accepted"))
    assert (len(found), sandbox.accepted) == (1, {"0a": 1, "/topics/all": 1})
    assert not [push for push in sandbox.pushes if "topic" in push.payload.get("message", {})]
    assert sum(api.get("/v1/campaigns/@urgent/timeline")["accepted"]) >= 1


def test_under_overload_each_push_is_sent_later_or_refused_with_a_wait(site, sandbox):
    api = site.serve("max_backlog = 300", request_timeout="60s", lease="1s")
    sandbox.script = lambda _: Fault.IGNORE
    stored, refused = [], []

    def post(numbers):
        for number in numbers:
            tokens = [token_of(10 * number + each, "apns") for each in range(3)]
            reply = api.ask("POST", "/v1/pushes", push_to(*tokens))
            if reply.status_code == 202:
                stored.extend(tokens)
            else:
                refused.append((reply.status_code, reply.headers["retry-after"]))

    gevent.joinall([gevent.spawn(post, range(n, 400, 8)) for n in range(8)], raise_error=True)
    assert 300 <= len(stored) <= 300 + 8 * 3
    assert set(refused) == {(429, "2")}
    assert api.gorush({"platform": 1, "tokens": ["0a"]}, status=429)["code"] == 429

    api.daemon.kill()
    eventually(lambda: not sandbox._sessions)
    sandbox.script = None
    api = Api(site.start())
    site.wait_until(lambda status: status["accepted"] == len(stored), "@urgent")
    assert sandbox.accepted == Counter(stored)
    assert api.post("/v1/pushes", push_to("0a"), 202)["backlog"] == 1


def test_without_redis_the_answer_is_503_until_it_is_back(site, sandbox):
    api = site.serve()
    site.redis.stop()
    for _ in range(2):  # as the outage begins, and once it is known
        for path in ("/v1/pushes", "/v1/campaigns", "/api/push"):
            body = push_to("0b") | {"notifications": [{"platform": 1, "tokens": ["0b"]}]}
            body = {"/v1/pushes": push_to("0b"), "/v1/campaigns": campaign(devices(1))}.get(
                path, body
            )
            reply = api.ask("POST", path, body)
            assert (reply.status_code, reply.headers["retry-after"]) == (503, "2")
        api.daemon.wait_for("dependency.down")
    assert "Redis" in api.get("/healthz", 503)["detail"]
    api.get("/readyz", 503)
    api.get("/livez")
    assert 'dependency_up{dependency="redis",name=""} 0' in api.ask("GET", "/metrics").text
    site.redis.start()
    eventually(lambda: api.ask("GET", "/healthz").ok)
    assert 'reconnects_total{dependency="redis",name=""} 1' in api.ask("GET", "/metrics").text

    site.redis.client.config_set("maxmemory", 1)
    assert "is full" in api.post("/v1/pushes", push_to("0b"), 503)["detail"]
    api.daemon.wait_for("dependency.down", dependency="redis_memory")
    site.redis.client.config_set("maxmemory", 0)
    api.post("/v1/pushes", push_to("0a"), 202)
    sandbox.wait_for(1)
    assert sandbox.accepted == {"0a": 1}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_whatever_got_a_2xx_outlives_the_daemon(site, sandbox, number):
    api, stored = site.serve(lease="1s"), set()

    def post(numbers):
        with pytest.raises(requests.RequestException):  # noqa: PT012
            for token in (token_of(each, "apns") for each in numbers):
                api.post("/v1/pushes", push_to(token), 202)
                stored.add(token)

    callers = [gevent.spawn(post, range(n, 10**6, 4)) for n in range(4)]
    eventually(lambda: len(stored) > 100)
    api.daemon.signal(number)
    gevent.joinall(callers, raise_error=True)
    assert api.daemon.process.wait(60) == (0 if number == signal.SIGTERM else -number)
    survivor = Api(site.start())
    eventually(lambda: sandbox.accepted.keys() >= stored)
    name = survivor.daemon.wait_for("daemon.started")["daemon"]
    eventually(lambda: [each["name"] for each in survivor.get("/v1/daemons")["items"]] == [name])
