"""Staff write rows; real daemons and all three databases do the rest."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.audiences import devices


def test_a_ready_row_is_sent_once_and_bad_rows_block_nobody(site, sandbox, office):
    bad = [
        ({"segment": "frist"}, "Did you mean `first`?"),
        ({"segment": "broken", "params": None}, "refuses the query"),
        ({"params": "most=3"}, "`params` is not valid JSON"),
        ({"body": "Hi {{ name }}"}, "no such column"),
        ({"app": "shoop"}, "no app `shoop`"),
        ({"send_at": "2020-01-08 09:00:00", "timezone": "UTC"}, "is past"),
        ({"cron": "0 9 * * *"}, "add a `timezone`"),
        ({"message": '{"title": "Twice"}'}, "Keep one"),
    ]
    for number, (cells, _) in enumerate(bad, 1):
        office.add(number, **cells)
    office.add(20, state="draft")
    daemons = [site.start() for _ in range(3)]
    assert site.cli("check").code == 0
    office.add(21, state=" Ready", rate="", message='{"data": {"url": "app://sale"}}')
    row = office.wait(21, state="done", synced_state=None)
    assert (
        row.items()
        >= {
            "run": "backoffice-21",
            "total": 300,
            "accepted": 300,
            "pending": 0,
            "error": None,
        }.items()
    )
    for number, (_, words) in enumerate(bad, 1):
        assert words in office.wait(number, state="error")["error"]
    assert office.row(20)["state"] == "draft"
    assert all(
        "Sale 🎉".encode() in push.body and b"app://sale" in push.body for push in sandbox.pushes
    )
    assert sum(len(daemon.events("backoffice.taken")) for daemon in daemons) == 1

    office.set(21, state="ready")
    assert "not sent again" in office.wait(21, state="done")["error"]
    office.set(1, segment="first", params='{"most": 1}', state="ready")
    office.wait(1, state="done", error=None, accepted=1)
    assert Counter(sandbox.accepted.values()) == {1: 299, 2: 1}


def test_staff_pause_edit_resume_and_cancel(site, sandbox, office):
    site.start(), site.start()
    office.add(1, campaign_id="sale", rate="2/s", canary=2)
    assert "canary" in office.wait(1, state="paused", accepted=2)["reason"]
    office.set(1, state="ready", params='{"most": 5}')
    assert "changes `audience`" in office.wait(1, state="paused")["error"]
    office.wait(1, reason="Paused by a person.")
    office.set(1, state="ready", params='{"most": 300}', title="Mended")
    sandbox.wait_for(4)
    office.wait(1, state="sending", error=None)
    office.set(1, state="paused")
    site.wait_paused()
    office.wait(1, state="paused", reason="Paused by a person.")
    site.cli("resume", "sale")
    office.wait(1, state="sending")
    office.set(1, state="cancelled")
    row = office.wait(1, state="cancelled", pending=0)
    assert (row["accepted"], row["cancelled"]) == (len(sandbox.pushes), 300 - len(sandbox.pushes))
    assert [b"Mended" in push.body for push in sandbox.pushes[:4]] == [False, False, True, True]


def test_schedules_and_a_row_that_redis_has_lost(site, sandbox, office):
    site.start()
    tomorrow = datetime.now(UTC).date() + timedelta(days=2)
    office.add(1, send_at=f"{tomorrow} 09:00:00", timezone="Asia/Shanghai", local_time=True)
    office.add(2, cron="0 9 1 1 *", timezone="Asia/Shanghai")
    office.add(3, rate="1/h")
    office.wait(1, state="scheduled")
    assert site.status("backoffice-1")["due_at"] == f"{tomorrow}T01:00:00.000Z"
    assert office.wait(2, state="scheduled")["next_run"].endswith("-01-01T01:00:00.000Z")
    office.wait(3, accepted=1)

    site.redis.client.flushall()
    for number in (1, 2, 3):
        assert "lost this campaign" in office.wait(number, state="error")["error"]
    office.set(3, state="ready")
    lost = office.wait(3, state="error", accepted=1)
    assert len(sandbox.pushes) == 1
    office.add(4, **lost | {"state": "ready", "rate": None, "local_time": False})
    office.wait(4, state="done", accepted=300)


@pytest.mark.parametrize(("is_same_redis", "state"), [(True, "done"), (False, "error")])
def test_a_daemon_died_between_marking_a_row_and_queuing_it(
    site, sandbox, small_office, is_same_redis, state
):
    site.start()
    epoch = (
        site.redis.client.hget("geventpush:{shop}:meta", "epoch").decode()
        if is_same_redis
        else "old"
    )
    claim = {
        "row": "1",
        "app": "shop",
        "campaign": "backoffice-1",
        "fingerprint": "f",
        "epoch": epoch,
    }
    small_office.add(1, taken=json.dumps(claim), synced_state="ready")
    small_office.wait(1, state=state)
    assert len(sandbox.pushes) == 300 * is_same_redis


def test_a_row_never_takes_over_another_campaign(site, small_office):
    site.start()
    site.send(devices(5), rate="1/h")
    small_office.add(1, campaign_id="sale")
    assert "another campaign" in small_office.wait(1, state="error")["error"]
    assert site.status()["revision"] == 1


def test_a_missing_table_is_named_and_waited_for(site, office):
    office.database.execute("ALTER TABLE push_campaigns DROP COLUMN canary")
    daemon = site.start()
    assert (
        "backoffice schema" in daemon.wait_for("dependency.down", dependency="backoffice")["reason"]
    )
    assert site.cli("check").code == 2
    office.database.execute("ALTER TABLE push_campaigns ADD COLUMN canary INTEGER")
    office.add(1)
    office.wait(1, state="done")
    daemon.wait_for("dependency.up", dependency="backoffice")


def test_the_schema_needs_no_back_office_yet(site):
    assert site.cli("backoffice", "schema").out.count("CREATE TABLE") == 3
    assert "AUTO_INCREMENT" in site.cli("backoffice", "schema", "--dialect", "MariaDB").out
