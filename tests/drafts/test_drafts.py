"""Saving, previewing, counting and testing drafts, through a real daemon."""

import json
import re
import signal
from collections import Counter

import pytest
from gevent.event import Event

from geventpush.errors import InputError
from geventpush.model.drafts import Count, CountState
from geventpush.operations.draft_counts import DraftCounter
from geventpush.operations.draft_plans import plan_draft
from geventpush.operations.dry_run import DryRunner
from geventpush.operations.workspace import Workspace
from geventpush.settings import Settings
from geventpush.settings.segments import ParamSettings, ParamType, SegmentSettings
from geventpush.store import drafts
from geventpush.store.shard import Shard
from tests.support.api import Api
from tests.support.audiences import devices, token_of
from tests.support.team import GERMANS, key_of, put
from tests.support.waiting import eventually

TEXTS = {
    "message": {"title": "Hi {{ first_name }}", "languages": {"de": {"title": "Hallo"}}},
    "variants": {"a": {"message": {"body": "30% off"}}, "b": {"message": {"body": "A third"}}},
}


def test_a_draft_is_saved_half_written_and_never_overwritten_unseen(team, site, monkeypatch):
    author, colleague, half = team.author, team.colleague, {"message": {"title": "{{ oops"}}
    assert put(author, half)["revision"] == put(author, half)["revision"] == 1
    assert put(author, {**half, "rate": "fast"})["revision"] == 2
    assert put(colleague, {**GERMANS, "revision": 1}, 409)["field"] == "revision"
    assert put(colleague, {**GERMANS, "revision": 0}, 409)["field"] == "id"
    saved = put(colleague, {**GERMANS, "revision": 2})
    assert (saved["authors"], saved["campaign"]) == (["author", "colleague"], GERMANS)
    assert "revision 3, by colleague" in put(author, {**half, "revision": 2}, 409)["detail"]
    assert "Did you mean `message`" in put(author, {"mesage": {}}, 400)["detail"]
    (row,) = devices(1)
    for misplaced in ({"devices": [row]}, {"audience": [row]}, {"audience": {"devices": row}}):
        put(author, misplaced, 400)
    assert put(author, {"audience": {"sql": "SELECT 1"}}, 400)["field"] == "audience.sql"
    assert put(author, {"id": "other"}, 400)["field"] == "id"
    assert put(author, half, 400, "a:b")["field"] == "id"
    assert "256 KB" in put(author, {"message": "x" * 300_000}, 400)["detail"]
    put(author, {"track": 1}, name="later")
    assert put(colleague, {"track": True}, name="later")["revision"] == 2
    assert [each["id"] for each in team.viewer.all_of("/v1/drafts", limit=1)] == ["later", "sale"]

    assert author.ask("DELETE", "/v1/drafts/sale?revision=2").status_code == 409
    assert author.ask("DELETE", "/v1/drafts/sale").status_code == 200
    author.get("/v1/drafts/sale", 404)
    # Were it revision 1 again, it could pass for one that an approver has read.
    assert put(author, half)["revision"] == 4
    actions = [each["action"] for each in site.cli("history", "sale", "--json").json]
    assert actions == ["save", "save", "save", "delete", "save"]

    shard = Shard(site.link, "shop")
    monkeypatch.setattr(drafts, "MAX_OPEN_DRAFTS", 2)
    with pytest.raises(InputError, match="has 2 drafts"):
        drafts.change(shard, drafts.Change("third", "", 1, "{}", is_open=True))
    assert all(site.redis.client.ttl(key) > 0 for key in site.redis.client.keys("*draft*"))


def test_a_preview_renders_real_rows_and_counts_each_exclusion(team, site, sandbox):
    team.database.execute("UPDATE devices SET platform = 'pager' WHERE id IN (49, 50)")
    assert site.cli("users", "opt-out", 5, 6, 7).code == 0
    put(team.author, GERMANS | TEXTS)
    preview = team.author.post("/v1/drafts/sale/preview")
    samples = {(each["variant"], each["language"]): each for each in preview["samples"]}
    assert {key: (each["row"], each["message"]) for key, each in samples.items()} == {
        ("a", "default"): (1, {"title": "Hi Name1", "body": "30% off"}),
        ("a", "de"): (2, {"title": "Hallo", "body": "30% off"}),
        ("b", "default"): (1, {"title": "Hi Name1", "body": "A third"}),
        ("b", "de"): (2, {"title": "Hallo", "body": "A third"}),
    }
    assert samples["a", "de"]["bytes_left"] - samples["a", "default"]["bytes_left"] == 3
    count = preview["count"]
    assert (count["state"], count["rows"], count["devices"], count["users"]) == ("done", 50, 45, 45)
    assert {each["reason"]: each["devices"] for each in count["exclusions"]} == {
        "opted out": 3,
        "invalid: unknown platform": 2,
    }
    assert Api(site.start(), key_of("viewer")).get("/v1/drafts/sale")["count"] == count

    unsaved = team.author.post("/v1/drafts/x/preview", {"campaign": GERMANS | TEXTS, "row": 1})
    assert (unsaved["samples"][0]["message"]["title"], unsaved["count"]) == ("Hi Name3", None)
    for field, fault in {
        "audience.params.code": {"audience": {"segment": "country", "params": {"code": "XX"}}},
        "message.title": {"message": {"title": "{{ oops"}},
        "variants.a.message.body": {"variants": {"a": {"message": {"body": "{% if"}}}},
        "schedule.at": {"schedule": {"at": "2020-01-01 09:00", "timezone": "UTC"}},
        "category": {"category": "sport"},
        "rate": {"rate": "fast"},
    }.items():
        body = {"campaign": GERMANS | fault}
        assert team.author.post("/v1/drafts/x/preview", body, 400)["field"] == field
    assert not sandbox.pushes


def test_a_count_shows_its_progress_and_one_daemon_at_a_time_makes_it(team, site, monkeypatch):
    put(team.author, GERMANS)
    shard, halfway = Shard(site.link, "shop"), Count(CountState.COUNTING, 1, "", rows=20)
    assert drafts.store_count(shard, "sale", halfway, "elsewhere", is_first=True)
    count = team.author.post("/v1/drafts/sale/preview", {"wait_s": 0})["count"]
    assert (count["state"], count["rows"]) == ("counting", 20)

    monkeypatch.setattr(drafts, "COUNT_LEASE_MS", 0)
    assert drafts.store_count(shard, "sale", halfway, "elsewhere")
    assert "has stopped" in team.author.get("/v1/drafts/sale")["count"]["error"]
    assert team.author.post("/v1/drafts/sale/preview")["count"]["devices"] == 50
    assert not drafts.store_count(shard, "sale", halfway, "elsewhere")
    assert put(team.author, GERMANS | TEXTS)["count"] is None


def test_a_long_count_learns_how_many_rows_there_are(team, site, monkeypatch):
    put(team.author, GERMANS)
    workspace, counter = Workspace(Settings(site.config), site.link), DraftCounter()
    draft = drafts.read(workspace.shard("shop"), "sale").draft
    monkeypatch.setattr(DryRunner, "run", lambda _: Event().wait())
    planned = plan_draft(workspace, "shop", "sale", draft.campaign, is_edit=False)
    counter.count(workspace, draft, planned, 0)
    eventually(lambda: team.viewer.get("/v1/drafts/sale")["count"]["expected_rows"] == 50)
    counter.stop()


def test_testers_get_every_version_whether_or_not_they_are_in_the_audience(team, site, sandbox):
    campaign = GERMANS | TEXTS | {"control": "90%", "category": "news"}
    put(team.author, campaign)
    for action in ("preview", "test"):
        team.author.post(f"/v1/drafts/sale/{action}", {"revision": 2}, 409)
    answers = team.author.post("/v1/drafts/sale/test", {"revision": 1})["items"]
    assert Counter((each["variant"], each["language"], each["outcome"]) for each in answers) == {
        (variant, language, "accepted"): 2 for variant in "ab" for language in ("default", "de")
    }
    assert sandbox.accepted == {token_of(1, "apns"): 4, token_of(900, "fcm"): 4}

    output = site.try_send(campaign.pop("audience"), "--to-testers", **campaign)
    assert "Device 900 (fcm), variant b, de text: accepted." in output.out
    assert (len(sandbox.pushes), site.cli("status", "--json").json) == (16, [])
    site.config.write_text(site.config.read_text().replace("testers = [1, 900]", ""))
    assert "no testers" in site.try_send(GERMANS["audience"], "--to-testers").err


def test_listing_a_device_as_a_testers_does_not_send_to_it(team, site, sandbox):
    stranger = {"id": 7, "token": token_of(7, "apns"), "platform": "apns", "user_id": 900}
    put(team.author, GERMANS | {"audience": {"devices": [stranger]}})
    team.author.post("/v1/drafts/sale/test")
    site.config.write_text(re.sub("sql = .*:user_ids.*", "", site.config.read_text()))
    Api(site.start(), key_of("author")).post("/v1/drafts/sale/test", status=403)
    assert sandbox.accepted.keys() == {token_of(1, "apns"), token_of(900, "fcm")}


def test_erasing_a_user_takes_them_out_of_drafts(team, site):
    rows = list(devices(4))
    for name in ("open", "approved"):
        put(team.author, GERMANS | {"audience": {"devices": rows}}, name=name)
    team.approver.post("/v1/drafts/approved/approve", {"revision": 1})
    seen = team.colleague.get("/v1/drafts/open")["campaign"]
    seen["message"] = {"title": "{{ token }}"}
    replies = put(team.author, seen, name="open"), team.author.post("/v1/drafts/open/preview")
    assert rows[0]["token"] not in json.dumps([seen, replies])
    team.author.daemon.process.send_signal(signal.SIGTERM)
    assert site.cli("users", "erase", 1).code == 0
    for name in ("open", "approved"):
        draft = drafts.read(Shard(site.link, "shop"), name).draft
        assert draft.campaign["audience"]["devices"] == [rows[0], rows[3]]


def test_segments_and_choices_are_listed_without_their_sql(team):
    country, anywhere = team.viewer.get("/v1/segments")["items"]
    assert (country["label"], anywhere["label"]) == ("Customers in a country", "anywhere")
    assert country["params"]["code"]["choices"] == ["DE", "FR"]
    assert (anywhere["params"]["but"]["type"], "sql" in anywhere) == (None, False)
    choices = team.viewer.get("/v1/choices")
    assert (choices["apps"], choices["categories"][0]["caps"]) == (["shop"], ["1/24h"])


@pytest.mark.parametrize(
    ("param", "given", "value"),
    [
        (ParamSettings(ParamType.TEXT, choices=["DE"]), " de ", "DE"),
        (ParamSettings(ParamType.TEXT), 7, "7"),
        (ParamSettings(ParamType.INTEGER), " 100", 100),
        (ParamSettings(ParamType.INTEGER, default=5), "", 5),
        (ParamSettings(ParamType.NUMBER), "12.5", 12.5),
        (ParamSettings(ParamType.BOOLEAN), "Yes", True),
        (ParamSettings(ParamType.DATE), "2027-01-08", "2027-01-08"),
        (ParamSettings(ParamType.TEXT, choices=["DE"]), "FR", InputError),
        (ParamSettings(ParamType.INTEGER), 1.5, InputError),
        (ParamSettings(ParamType.NUMBER), "nan", InputError),
        (ParamSettings(ParamType.DATE), "8.1.2027", InputError),
        (ParamSettings(), None, InputError),
    ],
)
def test_a_parameter_is_read_by_its_type(param, given, value):
    segment = SegmentSettings("", params={"x": param})
    if value is InputError:
        with pytest.raises(InputError, match=r"`params\.x`"):
            segment.read_params({"x": given}, "params")
    else:
        assert segment.read_params({"x": given}, "params") == {"x": value}
