"""What an approval binds, and that nothing goes around it."""

import signal
from collections import Counter

import gevent
import pytest

from geventpush.model.drafts import DraftState
from geventpush.model.history import Entry
from geventpush.model.message import Message
from geventpush.model.run import Plan
from geventpush.store import drafts, runs, uploads
from geventpush.store.shard import Shard
from tests.support.audiences import devices, token_of
from tests.support.team import GERMANS, add_customers, put
from tests.support.waiting import eventually

APPROVE, PREVIEW = "/v1/drafts/sale/approve", "/v1/drafts/sale/preview"


def test_only_another_person_approves_and_only_the_revision_that_they_read(team, site, sandbox):
    put(team.author, GERMANS)
    put(team.approver, {**GERMANS, "rate": "900/s", "revision": 1})
    put(team.author, {**GERMANS, "revision": 2})
    team.author.post(APPROVE, {"revision": 3}, 403)
    assert team.second.post(APPROVE, None, 400)["field"] == "revision"
    assert "You wrote" in team.approver.post(APPROVE, {"revision": 3}, 403)["detail"]
    assert team.second.post(APPROVE, {"revision": 2}, 409)["field"] == "revision"
    assert team.second.post(APPROVE, {"revision": 3, "devices": 49}, 409)["field"] == "devices"
    rejected = team.second.post("/v1/drafts/sale/reject", {"note": "Too dull."})
    assert (rejected["state"], rejected["note"]) == ("rejected", "Too dull.")
    team.admin.post(APPROVE, {"revision": 3}, 409)
    assert put(team.author, GERMANS)["revision"] == 4

    body = {"revision": 4, "devices": 50}
    together = [gevent.spawn(team.second.ask, "POST", APPROVE, body) for _ in range(3)]
    assert [each.get().status_code for each in together] == [200] * 3
    assert site.finish() == {"accepted": 50}
    assert team.second.post(APPROVE, body)["state"] == "done"
    assert (len(sandbox.pushes), team.viewer.get("/v1/drafts")["items"]) == (50, [])
    entries = site.cli("history", "sale", "--json").json[3:]
    assert [(each["who"], each["action"], each["note"]) for each in entries] == [
        ("second", "reject", "Too dull."),
        ("author", "save", None),
        ("second", "approve", "For 50 devices."),
        ("second", "submit", None),
    ]
    put(team.author, {**GERMANS, "rate": "5/s"})
    assert team.second.post(APPROVE, {"revision": 5}, 409)["field"] == "id"
    assert site.cli("history", "sale").out.count("audience.segment") == 1

    put(team.admin, GERMANS, name="own")
    assert team.admin.post("/v1/drafts/own/approve", {"revision": 1})["id"] == "own"


def test_deleting_a_draft_and_saving_it_again_does_not_clear_its_authors(team):
    put(team.approver, GERMANS)
    team.approver.ask("DELETE", "/v1/drafts/sale")
    assert put(team.author, {**GERMANS, "revision": 1})["authors"] == ["approver", "author"]
    team.approver.post(APPROVE, {"revision": 2}, 403)
    team.second.post(APPROVE, {"revision": 2})


def test_a_draft_that_changes_as_it_is_approved_is_not_submitted(team, site):
    shard = Shard(site.link, "shop")
    put(team.author, GERMANS)
    read = drafts.read(shard, "sale")
    put(team.author, {**GERMANS, "rate": "5/s"})
    change = read.change_to(read.draft, Entry(who="approver", via="http", action="approve"))
    with pytest.raises(drafts.DraftMovedError):
        runs.create(
            shard, "sale", Plan(Message("Hi"), "", [], 1), uploads.upload(shard, []), draft=change
        )
    assert not runs.was_submitted(shard, "sale")
    assert drafts.read(shard, "sale").draft.state is DraftState.OPEN


def test_a_change_of_the_segment_needs_a_new_count(team, site):
    put(team.author, GERMANS)
    team.approver.post(PREVIEW, {"revision": 1})
    assert team.second.get("/v1/drafts/sale")["count"]["devices"] == 50
    site.config.write_text(site.config.read_text().replace("country = :code", "country <> :code"))
    team.author.daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: team.author.post(PREVIEW, {"recount": False})["count"]["devices"] == 1)
    for api in (team.approver, team.second):
        api.get("/v1/drafts/sale")
        assert "segment has changed" in api.post(APPROVE, {"revision": 1}, 409)["detail"]
    team.approver.post(APPROVE, {"revision": 1, "devices": 1})
    assert site.finish() == {"accepted": 1}


def test_a_run_pauses_when_its_audience_outgrows_the_count_that_was_seen(team, site, sandbox):
    for name in ("within", "sale"):
        put(team.second, GERMANS, name=name)
        team.approver.post(f"/v1/drafts/{name}/preview")
    add_customers(team.database, range(51, 61))
    team.approver.post("/v1/drafts/within/approve", {"revision": 1})
    assert site.finish("within") == {"accepted": 60}

    add_customers(team.database, [61])
    assert team.author.post(PREVIEW)["count"]["devices"] == 61  # which the approver never sees
    team.approver.post(APPROVE, {"revision": 1})
    assert "approved for 50 devices" in site.wait_paused()["reason"]
    team.second.post("/v1/campaigns/sale/resume", status=403)
    team.second.post("/v1/campaigns/sale/pause")
    team.second.post("/v1/campaigns/sale/resume", status=403)
    team.second.post("/v1/pause-all")
    team.second.post("/v1/resume-all")
    assert (site.status()["state"], len(sandbox.pushes)) == ("paused", 60)
    team.approver.post("/v1/campaigns/sale/resume")
    assert site.finish() == {"accepted": 61}


def test_a_run_pauses_at_a_fifth_more_when_fewer_are_excluded(team, site, sandbox):
    assert site.cli("users", "opt-out", *range(1, 41)).code == 0
    put(team.author, GERMANS)
    assert team.approver.post(PREVIEW)["count"]["devices"] == 10
    assert site.cli("users", "opt-in", *range(1, 41)).code == 0
    team.approver.post(APPROVE, {"revision": 1})
    assert (site.wait_paused()["accepted"], len(sandbox.pushes)) == (12, 12)
    assert site.cli("resume", "sale").code == 0
    assert site.finish() == {"accepted": 50}


@pytest.mark.parametrize("left", [0, 3])
def test_a_small_run_does_not_pause_for_devices_that_were_counted_as_excluded(team, site, left):
    assert site.cli("users", "opt-out", *range(left + 1, 51)).code == 0
    put(team.author, GERMANS)
    team.approver.post(APPROVE, {"revision": 1, "devices": left})
    assert Counter(site.finish()) == Counter(accepted=left, skipped=50 - left)


def test_each_occurrence_is_held_to_the_count_until_an_edit_is_approved(team, site):
    def occur():
        """Make an occurrence of an earlier minute due, and return the name of its run."""
        moment, shard = moments.pop(), Shard(site.link, "shop")
        last = site.redis.client.hget(shard.keys_of("sale").run, "last_run")
        shard.command(
            "hset", shard.keys_of("sale").run, mapping={"cron_moment": moment, "feed_at": 0}
        )
        shard.command("zadd", shard.keys.feeds, {"sale": 0})
        eventually(lambda: site.redis.client.hget(shard.keys_of("sale").run, "last_run") != last)
        return site.redis.client.hget(shard.keys_of("sale").run, "last_run").decode()

    now_ms = Shard(site.link, "shop").now_ms()
    moments = [now_ms - minutes * 60_000 for minutes in (1, 2, 3)]
    put(team.second, GERMANS | {"schedule": {"cron": "0 0 29 2 *", "timezone": "UTC"}})
    team.approver.post(APPROVE, {"revision": 1})
    team.database.execute("UPDATE devices SET token = 'bad0' WHERE id = 49")
    first = occur()
    assert site.finish(first) == {"accepted": 49, "failed": 1}
    team.database.execute(f"UPDATE devices SET token = '{token_of(49, 'apns')}' WHERE id = 49")
    add_customers(team.database, range(51, 71))
    second = occur()
    assert site.wait_paused(second)["accepted"] == 0
    team.second.post(f"/v1/campaigns/{first}/retry", status=201)  # which is now the latest run
    assert second in team.second.post("/v1/campaigns/sale/resume", status=403)["detail"]
    put(team.author, {"message": GERMANS["message"]})
    team.approver.post(APPROVE, {"revision": 2, "devices": 70})
    assert site.finish(occur()) == {"accepted": 70}


def test_a_change_to_a_live_campaign_needs_approval_again(team, site, sandbox):
    texts = {"title": "Old", "languages": {"de": {"title": "Alt"}}}
    campaign = GERMANS | {"message": texts, "canary": 10, "expires_after": "2h"}
    campaign["variants"] = {"a": {"message": {"body": "A"}}, "b": {"message": {}, "weight": 2}}
    put(team.second, campaign)
    team.approver.post(APPROVE, {"revision": 1})
    site.wait_paused()
    content = team.viewer.get("/v1/campaigns/sale/content")
    content["audience"]["params"].pop("most")
    assert content == {"id": "sale", "app": "shop", **campaign}

    change = {"message": {"title": "New"}, "variants": {"a": {"message": {"body": "AA"}}}}
    assert team.approver.ask("PATCH", "/v1/campaigns/sale", change).status_code == 403
    team.approver.post("/v1/campaigns", {"id": "other", **GERMANS}, 403)
    team.author.ask("DELETE", "/v1/drafts/sale")
    put(team.author, campaign | {"audience": {"segment": "anywhere", "params": {"but": "x"}}})
    assert team.approver.post(APPROVE, {"revision": 2}, 400)["field"] == "audience"
    assert put(team.author, change)["is_edit"]
    assert team.approver.post(PREVIEW)["count"]["devices"] == 40
    team.second.post(APPROVE, {"revision": 3}, 403)
    assert site.status()["revision"] == 1
    assert team.approver.post(APPROVE, {"revision": 3})["revision"] == 2
    team.approver.post("/v1/campaigns/sale/resume")
    assert site.finish() == {"accepted": 50}
    assert Counter("New" in repr(push) for push in sandbox.pushes) == {False: 10, True: 40}


def test_an_edit_of_a_file_campaign_is_counted_from_its_stored_rows(team, site):
    rows = [row | {"name": f"Row{row['id']}"} for row in devices(5)]
    site.send(rows, schedule={"at": "2099-01-08 09:00", "timezone": "Asia/Tokyo"}, control="20%")
    content = team.author.get("/v1/campaigns/sale/content")
    assert ("audience" in content, content["schedule"]["at"]) == (False, "2099-01-08T09:00")
    put(team.author, {"message": {"body": "Hi {{ name }}"}})
    preview = team.approver.post(PREVIEW)
    assert (preview["samples"][0]["message"], preview["count"]["rows"]) == ({"body": "Hi Row1"}, 5)
    team.approver.post(APPROVE, {"revision": 1})
    assert team.author.get("/v1/campaigns/sale/content")["message"] == {"body": "Hi {{ name }}"}
