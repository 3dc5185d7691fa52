"""`pause --all`, `resume --all` and `resume --held`."""

from geventpush.sandbox.apple import apns_error
from tests.support.api import Api, push_to
from tests.support.audiences import devices
from tests.support.site import once_each
from tests.support.waiting import eventually

LATER = {"at": "2100-01-01T00:00:00Z"}


def causes(site):
    runs = site.cli("status", "--json").json
    return {run["id"]: run["paused_by"] for run in runs if run["state"] == "paused"}


def test_nothing_but_urgent_pushes_goes_until_resume_all(site, sandbox):
    api = site.serve()
    site.send(rows := list(devices(300)), rate="20/s")
    site.send(devices(1), id="daily", schedule={"cron": "0 9 1 1 *", "timezone": "UTC"})
    for name in ("paused", "resumed", "kept"):
        site.send(devices(1), id=name, schedule=LATER)
    site.cli("pause", "paused"), site.cli("pause", "resumed")
    sandbox.wait_for(5)
    assert "Every campaign of shop is paused" in site.cli("pause", "--all").out
    eventually(lambda: "leases" not in site.stored_keys())
    sent = len(sandbox.pushes)

    assert "resume --all" in site.send(new := list(devices(5, start=1000)), id="new").out
    assert "resume --all" in site.cli("resume", "resumed").err
    refused = site.cli("resume", "sale")
    assert (refused.code, "resume --all" in refused.err) == (2, True)
    site.cli("pause", "kept")
    site.edit(rate="unlimited")
    api.daemon.kill()
    api = Api(site.start())
    api.post("/v1/pushes", push_to("0a"), 202)
    site.wait_until(lambda status: status["accepted"], "@urgent")
    assert len(sandbox.pushes) == sent + 1
    by_all = dict.fromkeys(["sale", "daily", "resumed", "new"], "all")
    assert causes(site) == by_all | {"paused": "person", "kept": "person"}
    assert "To go on: geventpush resume --all" in site.cli("status").out
    assert "To go on: geventpush resume --all" in site.cli("status", "new").out
    assert [each["app"] for each in api.get("/v1/pause-all")["paused"]] == ["shop"]

    assert api.post("/v1/resume-all") == {"paused": [], "changed": 4}
    assert (site.finish(), site.finish("new")) == ({"accepted": 300}, {"accepted": 5})
    assert sandbox.accepted == once_each([*rows, *new, {"token": "0a"}])
    assert causes(site) == {"paused": "person", "kept": "person"}
    assert site.status("daily")["state"] == "scheduled"
    actions = [entry["action"] for entry in site.cli("history", "sale", "--json").json]
    assert actions == ["submit", "pause", "edit", "resume"]
    assert "Nothing was paused" in site.cli("resume", "--all").out


def test_it_needs_no_daemon_nor_room_in_redis_and_may_cover_one_app(site, sandbox):
    site.configure(apps=sandbox.settings() + sandbox.settings("news"))
    site.send(devices(1), app="news")
    site.send(devices(1, start=2), app="shop")
    site.redis.client.config_set("maxmemory", 1)
    assert site.cli("pause", "--all", "--app", "news").code == 0
    site.redis.client.config_set("maxmemory", 0)
    site.start()
    assert site.finish() == {"accepted": 1}
    assert (site.status(app="news")["state"], len(sandbox.pushes)) == ("paused", 1)
    for words in (["pause"], ["pause", "sale", "--all"], ["resume", "--all", "--held"]):
        assert site.cli(*words).code == 2
    site.cli("resume", "--all")
    assert site.finish(app="news") == {"accepted": 1}


def test_resume_held_lifts_every_hold_and_no_pause(site, sandbox):
    sandbox.script = lambda _: apns_error(403, "InvalidProviderToken")
    api = site.serve()
    for number, name in enumerate(("sale", "other", "paused")):
        site.send(devices(2, ["apns"], start=10 * number), id=name)
        site.wait_paused(name)
    site.cli("pause", "paused")
    assert api.get("/v1/campaigns", held=True)["total"] == 3
    sandbox.script = None
    assert api.post("/v1/resume-held")["changed"] == 3
    assert site.finish() == site.finish("other") == {"accepted": 2}
    assert causes(site) == {"paused": "person"}
    assert site.cli("resume", "--held").out == "No run is held.\n"
