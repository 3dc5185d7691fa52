"""A row whose campaign is edited by command or over HTTP."""

import json

from geventpush.backoffice import rows
from geventpush.backoffice.table import STAFF_COLUMNS
from geventpush.model.run import Plan
from tests.support.office import Office
from tests.support.waiting import eventually

LATER = {"campaign_id": "sale", "send_at": "2100-01-08 09:00:00", "timezone": "UTC"}


def test_the_row_shows_the_edit_and_ready_keeps_it(site, databases):
    office = Office(site, databases("postgresql"))
    # This type respells what is written to it, which must not count as a change by staff.
    office.database.execute(
        "ALTER TABLE push_campaigns ALTER COLUMN message TYPE jsonb USING message::jsonb"
    )
    office.add(1, **LATER, body="Old")
    site.start()
    office.wait(1, state="scheduled")
    message = {"title": "Mended", "body": " spaced ", "data": {"long": 1.5, "a": "ü"}}
    assert site.edit(message=message, rate="7/min").code == 0
    row = office.wait(1, title="Mended", body=None, rate="7/min")
    assert row["message"] == {"body": " spaced ", "data": message["data"]}

    site.cli("pause", "sale")
    office.wait(1, state="paused", error=None)
    office.set(1, state="ready")
    office.wait(1, state="scheduled", error=None)
    assert site.status()["revision"] == 2


def test_a_row_moves_its_campaign_and_shows_a_move_from_elsewhere(site, office):
    office.add(1, **LATER)
    site.start()
    office.wait(1, state="scheduled")
    office.set(1, send_at="2100-01-09 09:00:00", state="ready")
    office.wait(1, state="scheduled", error=None)
    assert site.status()["due_at"].startswith("2100-01-09T09:00")

    site.edit(schedule={"at": "2100-01-10 09:30", "timezone": "Asia/Tokyo", "local": True})
    row = office.wait(1, timezone="Asia/Tokyo", local_time=True)
    assert str(row["send_at"]) == "2100-01-10 09:30:00"
    site.cli("pause", "sale")
    office.wait(1, state="paused", error=None)
    office.set(1, state="ready")
    office.wait(1, state="scheduled", error=None)
    assert site.status()["revision"] == 3


def test_an_edit_that_leaves_the_json_alone_keeps_the_digest_of_version_0_2():
    row = dict.fromkeys(STAFF_COLUMNS) | {"id": 1, "segment": "first", "title": "Old"}
    row["message"] = '{ "data": {"a": 1} }'
    message = rows.to_campaign(row | {"title": "New"}).message
    cells = rows.cells_showing(Plan(message, "sale", [], 1000), row)
    assert rows.digest_after(row, cells) == rows.cells_digest(row | {"title": "New"})


def test_a_change_by_staff_is_never_overwritten(site, small_office):
    small_office.add(1, **LATER)
    small_office.add(2, message=json.dumps({"data": {"a": [0] * 200_000}}))
    site.start()
    assert "Shorten it" in small_office.wait(2, state="error")["error"]
    small_office.wait(1, state="scheduled")
    small_office.set(1, title="By staff")
    small_office.wait(1, synced_state="paused")
    for revision in (2, 3):
        site.edit(message={"title": f"By command {revision}"})
        eventually(lambda n=revision: json.loads(small_office.row(1)["taken"])["revision"] == n)
        assert small_office.row(1)["title"] == "By staff"
        assert "does not show what is sent" in small_office.row(1)["error"]
    small_office.set(1, state="ready")
    small_office.wait(1, state="scheduled", error=None, title="By staff")
    assert site.status()["revision"] == 4


def test_an_edit_that_a_restore_has_lost_pauses_the_row(site, sandbox, small_office):
    office, client = small_office, site.redis.client
    office.add(1, campaign_id="sale", canary=10)
    daemon = site.start()
    office.wait(1, state="paused")
    snapshot = {key: client.dump(key) for key in client.keys("*:run:sale*")}
    site.edit(message={"title": "Mended"})
    office.wait(1, title="Mended")
    daemon.stop()
    for key, dumped in snapshot.items():
        client.restore(key, 0, dumped, replace=True)
    site.cli("pause", "--all"), site.cli("resume", "sale")

    site.start()
    eventually(lambda: "lost this campaign's latest edit" in (office.row(1)["error"] or ""))
    site.wait_until(lambda status: status["paused_by"] not in (None, "all"))
    site.cli("resume", "--all")
    assert site.status()["state"] == "paused"
    office.set(1, state="ready")
    office.wait(1, state="done", error=None)
    assert sum(b"Mended" in push.body for push in sandbox.pushes) == 290
