"""Edits that change a campaign's schedule, with a Redis whose clock the tests set."""

import pytest
from msgspec.structs import replace

import geventpush
from geventpush.store import feeds, runs, search
from geventpush.store.shard import Shard
from tests.support.audiences import devices
from tests.support.clocks import TravellingRedis
from tests.support.experiments import rows_of, with_winner
from tests.support.site import MESSAGE, once_each
from tests.support.team import GERMANS, put, serve_team
from tests.support.tracking import TRACKING

ROWS = list(devices(4, ["apns"]))
NINE = {"at": "2031-06-03 09:00", "timezone": "Europe/Berlin"}


@pytest.fixture
def redis_server():
    with TravellingRedis() as server:
        yield server


@pytest.fixture(autouse=True)
def _noon(site, sandbox):
    """The mock of APNs here takes tokens that are signed at any time."""
    sandbox.apple.authorize = lambda _push: None
    site.redis.go_to("2031-06-02T12:00Z")


def due(site, run="sale"):
    return site.status(run)["due_at"][:16]


def test_a_campaign_moves_until_it_starts_and_both_files_are_recognised(site, sandbox):
    site.start()
    site.send(ROWS, schedule=NINE, canary=1)
    later = NINE | {"at": "2031-06-09 09:00"}
    whole = {"id": "sale", "audience": {"devices": ROWS}, "message": MESSAGE, "canary": 1}
    assert "due at 2031-06-09 07:00 UTC" in site.edit(**whole, schedule=later).out
    assert "already has" in site.edit(schedule={"at": "9 Jun 2031 9am"}).err
    site.redis.go_to("2031-06-05T12:00Z")  # Its first time and its first expiry are past.
    for schedule in (NINE, later):
        assert "not sent again" in site.send(ROWS, schedule=schedule, canary=1).err
    with geventpush.Client(site.config) as client:
        status = client.edit("sale", {"schedule": {"timezone": "Asia/Tokyo"}})
    assert (status["state"], due(site)) == ("scheduled", "2031-06-09T00:00")
    [(_, summary)] = search.summaries(Shard(site.link, "shop"), ["sale"])
    assert summary.due_ms == runs.plan_of(Shard(site.link, "shop"), "sale").timing.at_ms
    assert "Moved from 2031-06-09 09:00 Europe/Berlin to 2031-06-09 09:00 Asia/Tokyo." in (
        site.cli("history", "sale").out
    )

    site.edit(schedule={"at": "2031-06-05T15:00+02:00"})
    site.redis.go_to("2031-06-05T13:00Z")
    site.wait_paused()
    refused = site.edit(schedule=later, message={"body": "Too late"})
    assert (refused.code, "has already started at 2031-06-05 13:00" in refused.err) == (2, True)
    site.cli("resume", "sale")
    assert (site.finish(), site.status()["revision"]) == ({"accepted": 4}, 4)
    assert sandbox.accepted == once_each(ROWS)


def test_an_unclear_move_is_refused(site):
    site.send(ROWS, schedule={"at": "2031-06-03T09:00+08:00"})
    for content, words in [
        ({"schedule": {"at": "2031-06-03 10:00"}}, "add a `timezone`"),
        ({"schedule": {"timezone": "Asia/Tokyo"}}, "give `at` again"),
        ({"schedule": {"at": "2031-06-02T11:00Z"}}, "is past"),
        ({"schedule": NINE | {"at": "2031-06-02 09:00", "local": True}}, "by more than `grace`"),
        ({"schedule": {"at": "soon"}}, "no date and time"),
        ({"schedule": {"timezon": "UTC"}}, "Did you mean `timezone`?"),
        ({"schedule": {"cron": "@daily", "timezone": "UTC"}}, "cannot add or remove `cron`"),
        ({"id": "sale", "audience": {"devices": ROWS}, "message": MESSAGE}, "cannot remove it"),
    ]:
        assert words in site.edit(**content).err
    assert site.edit(schedule={"grace": "5h"}).code == 0
    assert (site.status()["revision"], due(site)) == (2, "2031-06-03T01:00")


def test_a_move_that_was_checked_before_the_start_does_not_come_after_it(site):
    site.send(ROWS, schedule=NINE)
    shard = Shard(site.link, "shop")
    old = runs.plan_of(shard, "sale")
    new = replace(old, revision=2, timing=old.timing.occurrence(old.timing.moment + 10**8))
    site.redis.go_to("2031-06-03T07:00Z")
    assert feeds.open_feed(shard, "sale")
    assert not runs.edit(shard, "sale", old, new)
    assert (runs.plan_of(shard, "sale"), due(site)) == (old, "2031-06-03T07:00")


def test_a_paused_campaign_without_a_schedule_gets_one_and_the_winner_its_local_time(site):
    site.configure(TRACKING)
    site.cli("pause", "--all")
    site.send(rows_of(5, ["apns"]), **with_winner())
    for local in (True, False):
        said = site.edit(schedule=NINE | {"local": local}).out
        assert "Once resumed, it is due at 2031-06-03 07:00 UTC" in said
        assert site.redis.client.hexists("geventpush:{shop}:run:sale", "is_local") == local
    assert site.status()["state"] == "paused"
    site.cli("resume", "--all")
    assert (site.status()["state"], due(site)) == ("scheduled", "2031-06-03T07:00")


def test_a_cron_campaigns_later_runs_follow_the_new_schedule(site):
    site.start()
    site.send(ROWS, schedule={"cron": "0 13 * * *", "timezone": "UTC"}, canary=1)
    site.redis.go_to("2031-06-02T13:00Z")
    site.wait_paused(first := "sale@20310602T1300Z")
    assert "next run is due at 2031-06-03 08:00" in site.edit(schedule={"cron": "0 8 * * *"}).out
    assert (site.status(first)["revision"], due(site, first)) == (1, "2031-06-02T13:00")
    (file := site.folder / "edit.toml").write_text('schedule.cron = "0 7 * * *"')
    assert "To move the later runs, edit `sale`" in site.cli("edit", first, file).err
    site.redis.go_to("2031-06-03T08:00Z")
    assert site.wait_paused("sale@20310603T0800Z")["accepted"] == 1
    assert due(site) == "2031-06-04T08:00"


def test_more_grace_keeps_a_crons_overdue_occurrence(site):
    site.send(ROWS, schedule={"cron": "0 13 * * *", "timezone": "UTC"})
    site.redis.go_to("2031-06-02T16:00Z")
    site.edit(schedule={"grace": "5h"})
    assert (site.status()["revision"], due(site)) == (2, "2031-06-02T13:00")


def test_a_local_cron_does_not_repeat_the_day_that_has_begun(site):
    site.start()
    site.send(ROWS, schedule={"cron": "0 9 * * *", "timezone": "UTC", "local": True})
    site.redis.go_to("2031-06-03T05:00Z")
    site.wait_until(lambda status: status["total_final"], "sale@20310603T0900Z")
    for change, hour in (({"grace": "1h"}, "09"), ({"cron": "0 10 * * *"}, "10")):
        site.edit(schedule=change)
        assert due(site) == f"2031-06-04T{hour}:00"


def test_http_and_an_approved_draft_move_it(site, databases):
    team = serve_team(site, databases("sqlite"))
    team.admin.post("/v1/campaigns", {**GERMANS, "id": "sale", "schedule": NINE}, 201)
    moved = team.admin.ask("PATCH", "/v1/campaigns/sale", {"schedule": {"at": "2031-06-04 09:00"}})
    assert moved.json()["due_at"].startswith("2031-06-04T07:00")
    put(team.author, {"schedule": {"at": "2031-06-02 13:00", "timezone": "UTC"}})
    assert due(site) == "2031-06-04T07:00"
    team.approver.post("/v1/drafts/sale/approve", {"revision": 1})
    assert due(site) == "2031-06-02T13:00"

    # An edit that is approved past the grace must not limit the run to no devices.
    team.admin.post("/v1/campaigns/sale/pause")
    site.redis.go_to("2031-06-02T16:00Z")
    revision = put(team.author, {"message": {"title": "Mended"}, "revision": 1})["revision"]
    count = team.approver.post("/v1/drafts/sale/preview")["count"]
    assert (count["devices"], "past their `grace`: 50" in str(count["warnings"])) == (50, True)
    team.approver.post("/v1/drafts/sale/approve", {"revision": revision})
    team.admin.ask("PATCH", "/v1/campaigns/sale", {"schedule": {"at": "2031-06-02 17:00"}})
    team.admin.post("/v1/campaigns/sale/resume")
    site.redis.go_to("2031-06-02T17:00Z")
    assert site.wait_until(lambda status: status["accepted"])["started_at"] < "2031-06-02T18"
