"""A row whose campaign is edited by command or over HTTP."""

import json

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


def test_a_change_by_staff_is_never_overwritten(site, small_office):
    small_office.add(1, **LATER)
    small_office.add(2, message=json.dumps({"data": {"a": [0] * 200_000}}))
    site.start()
    assert "Shorten it" in small_office.wait(2, state="error")["error"]
    small_office.wait(1, state="scheduled")
    small_office.set(1, title="By staff")
    small_office.wait(1, synced_state="paused")
    site.edit(message={"title": "By command"})
    eventually(lambda: "does not show what is sent" in small_office.row(1)["error"])
    assert small_office.row(1)["title"] == "By staff"
    small_office.set(1, state="ready")
    small_office.wait(1, state="scheduled", error=None, title="By staff")
    assert site.status()["revision"] == 3
