"""Who did what to a campaign."""

import getpass

from geventpush import Client
from geventpush.model.history import Entry
from geventpush.store import history
from geventpush.store.shard import Shard
from tests.support.api import Api
from tests.support.audiences import devices
from tests.support.office import Office
from tests.support.site import MESSAGE
from tests.support.team import TEAM_KEYS, client_of, key_of

LATER = {"at": "2100-01-01T00:00:00Z"}


def entries(site, name="sale"):
    return site.cli("history", name, "--json").json


def test_every_way_in_is_recorded_with_each_revisions_text(site, databases, monkeypatch):
    monkeypatch.delenv("SUDO_USER", raising=False)
    office = Office(site, databases("sqlite"), f"[http]\nlisten = 0\n{TEAM_KEYS}")
    office.add(1, campaign_id="row", send_at="2100-01-08 09:00:00", timezone="UTC")
    author = Api(site.start(), key_of("author"))
    campaign = {"id": "sale", "audience": {"devices": list(devices(2))}, "message": MESSAGE}
    with Client(site.config) as client:
        for _ in range(2):
            client.submit(campaign | {"schedule": LATER})
    for _ in range(2):
        author.post("/v1/campaigns/sale/pause")
    author.post("/v1/campaigns/sale/cancel", status=403)
    site.edit(message={"body": "Two\nlines, für \x1b you"}, rate="5/s")
    client_of(author, "approver").post("/v1/campaigns/sale/resume", force=True)
    monkeypatch.setenv("SUDO_USER", "operator")
    site.cli("cancel", "sale")

    found, user = entries(site), getpass.getuser()
    assert author.get("/v1/campaigns/sale/history")["items"] == found
    assert [(e["action"], e["who"], e["via"], e["revision"], e["note"]) for e in found] == [
        ("submit", user, "client", 1, None),
        ("pause", "author", "http", None, None),
        ("edit", user, "command", 2, None),
        ("resume", "approver", "http", None, "With force."),
        ("cancel", f"operator as {user}", "command", None, None),
    ]
    assert found[0]["content"] == {"message": MESSAGE}
    assert found[0]["time"] == site.status()["created_at"]
    printed = site.cli("history", "sale").out
    assert '2\n    message.body = "Two\\nlines, für \\u001b you"\n    rate = "5/s"\n2' in printed
    author.daemon.wait_for("run.paused", who="author")

    office.wait(1, state="scheduled")
    office.set(1, state="paused")
    site.wait_paused("row")
    assert [(e["action"], e["who"]) for e in entries(site, "row")] == [
        ("submit", "back office"),
        ("pause", "back office"),
    ]
    assert "Did you mean `sale`" in site.cli("history", "sael").err
    author.get("/v1/campaigns/a%20b:c/history", 404)


def test_it_covers_the_retries_and_is_swept_with_the_last_of_them(site):
    daemon = site.start()
    site.send([*devices(1), {"token": "bad0", "platform": "apns"}])
    site.finish()
    site.cli("retry", "sale")
    site.finish("sale@retry1")
    daemon.stop()
    expected = [("submit", "sale"), ("retry", "sale@retry1")]
    shard = Shard(site.link, "shop")
    shard.script("sweep_run", {"run": "sale"})
    assert [(e["action"], e["run"]) for e in entries(site, "sale@retry1")] == expected
    shard.script("sweep_run", {"run": "sale@retry1"})
    assert "history:sale" not in site.stored_keys()


def test_it_is_bounded_and_a_replay_adds_nothing(site):
    shard, entry = Shard(site.link, "shop"), Entry(who="author", via="http", action="save")
    for number in range(1, 1101):
        campaign = {"message": {"body": str(number)}, "audience": {"devices": ["theirs"]}}
        history.record(shard, "draft", entry.with_draft(number, campaign))
    history.record(shard, "draft", entry.with_draft(1101, {"message": {"body": "x" * 200_000}}))
    found = entries(site, "draft")
    assert (len(found), found[0]["revision"]) == (1000, 102)
    assert [e["content"] for e in found if e["content"]] == [
        {"message": {"body": str(number)}} for number in range(1001, 1101)
    ]
    assert "is not kept" in found[-1]["note"]
    assert 0 < site.redis.client.ttl("geventpush:{shop}:history:draft") <= 90 * 86400

    site.send(devices(1), schedule=LATER)
    assert site.redis.client.ttl("geventpush:{shop}:history:sale") > 50 * 365 * 86400
    args = {"run": "sale", "action": "pause", "cause": "person", "reason": "", "token": "same"}
    for _ in range(2):
        assert shard.script("control", args | {"history": history.pack(entry)})
    assert len(entries(site)) == 2
