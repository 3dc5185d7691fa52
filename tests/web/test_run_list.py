"""Searching the runs, and addressing one of them."""

from datetime import UTC, datetime

from geventpush.model.message import Message
from geventpush.model.run import Plan
from geventpush.store import runs, uploads
from geventpush.store.shard import Shard
from tests.support.api import push_to
from tests.support.audiences import devices
from tests.support.waiting import eventually


def ids(api, **query):
    return [run["id"] for run in api.all_of("/v1/campaigns", **{"limit": 7, **query})]


def test_what_is_sending_comes_first_and_filters_reach_every_run(site):
    api, shard = site.serve(), Shard(site.link, "shop")
    message = {"body": "Größte Auswahl", "languages": {"ru": {"body": "Скидки 50%"}}}
    site.send(devices(1), id="Ended", message=message)
    site.finish("Ended")
    site.send(devices(500), rate="1/s")
    site.wait_until(lambda status: status["state"] == "sending")
    api.post("/v1/pushes", push_to("0a"), 202)
    site.wait_until(lambda status: status["accepted"], "@urgent")
    years = [2103, 2101, 2104, 2102]
    for year in years:
        site.send(devices(1), id=f"y{year}", schedule={"at": f"{year}-01-01T00:00:00Z"})
    site.cli("pause", "y2104")
    site.send(devices(1), id="yearly", schedule={"cron": "0 9 1 7 *", "timezone": "UTC"})

    order = ["sale", "y2104", "yearly", "y2102", "y2101", "y2103", "@urgent", "Ended"]
    assert ids(api) == ids(api, limit=1) == ids(api, until="2200-01-01T00:00:00Z") == order
    assert ids(api, upcoming=True, limit=2) == ["yearly", *(f"y{year}" for year in sorted(years))]
    assert ids(api, state="done") == ["@urgent", "Ended"]
    assert ids(api, kind="schedule") == ids(api, campaign="yearly") == ["yearly"]
    assert ids(api, since="2102-01-01T00:00:00Z", until="2103-01-01T00:00:00Z") == ["y2102"]
    assert api.get("/v1/campaigns", 400, state="late")["field"] == "state"

    plan = Plan(
        Message(title="Filler"), "x", ["apns"], 1000, timing=runs.plan_of(shard, "y2101").timing
    )
    for number in range(1100):
        runs.create(shard, f"filler{number}", plan, uploads.upload(shard, []))
    for words in ("ended", " GRÖSSTE  end ", "скидки", "50%"):
        assert ids(api, q=words) == ["Ended"]
    assert ids(api, q=".*") == ids(api, q="größte filler") == []
    assert api.get("/v1/campaigns", q="filler", limit=1)["total"] == 1100
    site.edit(message={"title": "Mended"})
    assert [run["title"] for run in api.all_of("/v1/campaigns", q="mended")] == ["Mended"]


def test_every_run_has_an_address_of_its_own(site):
    api = site.serve()
    site.send([*devices(3), {"token": "bad0", "platform": "apns"}])
    site.finish()
    api.post("/v1/campaigns/sale@first/retry", status=201)
    site.finish("sale@retry1")
    assert api.get("/v1/campaigns/sale")["id"] == "sale@retry1"
    assert len(api.all_of("/v1/results", campaign="sale@first")) == 4
    assert site.cli("status", "sale@first", "--json").json["total"] == 4
    api.get("/v1/campaigns/sale@schedule", 404)

    now = datetime.now(UTC)
    daily = {"cron": f"{now.minute} {now.hour} * * *", "timezone": "UTC"}
    site.send(devices(100), id="daily", rate="1/s", schedule=daily)
    for field in ("cron_moment", "due_at", "feed_at"):
        site.redis.client.hincrby("geventpush:{shop}:run:daily", field, -86_400_000)
    site.redis.client.zadd("geventpush:{shop}:feeds", {"daily": 0})
    eventually(lambda: ids(api, kind="occurrence", state="sending"))
    assert api.post("/v1/campaigns/daily@schedule/cancel")["state"] == "cancelled"

    listed = api.all_of("/v1/campaigns")
    assert [(run["kind"], run["campaign"], run["state"]) for run in listed] == [
        ("occurrence", "daily", "sending"),
        ("schedule", "daily", "cancelled"),
        ("retry", "sale", "done"),
        ("campaign", "sale", "done"),
    ]
    for run in listed:
        assert api.get(f"/v1/campaigns/{run['address']}")["id"] == run["id"]
