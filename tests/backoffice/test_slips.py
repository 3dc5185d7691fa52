"""What staff do by mistake, or on second thoughts."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from geventpush.backoffice.poller import open_table
from geventpush.settings import Settings
from tests.support.audiences import SELECT_ALL
from tests.support.office import Office
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

LATER = {"send_at": "2100-01-08 09:00:00", "timezone": "UTC"}


@pytest.mark.parametrize(
    ("kind", "slip", "words"),
    [
        ("postgresql", "send_at = '20277-01-08 09:00', timezone = 'UTC'", "20277"),
        ("postgresql", "send_at = 'infinity', timezone = 'UTC'", "infinity"),
        ("sqlite", "title = CAST(x'436166e9' AS TEXT)", "`title` holds garbled text"),
    ],
)
def test_a_cell_that_the_driver_cannot_read_blocks_no_other_row(site, databases, kind, slip, words):
    office = Office(site, databases(kind))
    office.add(1), office.add(2)
    office.database.execute(f"UPDATE push_campaigns SET {slip} WHERE id = 1")
    daemon = site.start()
    office.wait(2, state="done")
    assert words in daemon.wait_for("backoffice.refused", row=1)["reason"]


def test_whatever_is_unclear_pauses_a_taken_row(site, office):
    slips = [
        ({"state": "draft"}, ""),
        ({"state": "stop"}, "'stop' is no state"),
        ({"title": "Mended"}, "Set `ready` to apply"),
        ({"send_at": "2101-01-08 09:00:00"}, "Set `ready` to apply"),
        ({"send_at": "2001-01-08 09:00:00", "state": "ready"}, "is past"),
    ]
    site.start(), site.start()
    for number in range(len(slips)):
        office.add(number + 1, **LATER)
    for number, (cells, words) in enumerate(slips, 1):
        office.wait(number, state="scheduled")
        office.set(number, **cells)
        assert words in (office.wait(number, synced_state="paused")["error"] or "")
        assert site.status(f"backoffice-{number}")["state"] == "paused"
    office.set(3, state="ready")
    office.wait(3, state="scheduled", error=None)
    assert site.status("backoffice-3")["revision"] == 2


def test_copies_of_a_row_never_share_a_campaign(site, sandbox, small_office):
    small_office.add(1, campaign_id="sale"), small_office.add(2, campaign_id="sale")
    site.start()
    eventually(lambda: {small_office.row(n)["state"] for n in (1, 2)} == {"done", "error"})
    small_office.add(3, campaign_id="sale")
    assert "new `campaign_id`" in small_office.wait(3, state="error")["error"]
    assert len(sandbox.pushes) == 300


def test_a_row_mended_while_its_query_is_tried_sends_the_new_text(site, sandbox, databases):
    database = databases("postgresql")
    gate = f"{SELECT_ALL} WHERE id <= 2 AND (SELECT pg_advisory_xact_lock_shared(7)) IS NOT NULL"
    office = Office(site, database, f'[segments.slow]\nsql = "{gate}"\n')
    with database.engine.connect() as holder:
        holder.exec_driver_sql("SELECT pg_advisory_lock(7)")
        office.add(1, segment="slow", params=None, title="Wrong")
        site.start()
        waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        eventually(lambda: holder.exec_driver_sql(waiting).scalar())
        office.set(1, title="Right")
        holder.exec_driver_sql("SELECT pg_advisory_unlock(7)")
    office.wait(1, state="done")
    assert [b"Right" in push.body for push in sandbox.pushes] == [True, True]


def test_rows_whose_database_is_down_leave_room_for_others(site, databases):
    with Proxy(databases("postgresql").port) as proxy:
        proxy.is_refusing = True
        down = databases("postgresql").settings(proxy.port).replace(".main]", ".down]")
        down += f'[segments.away]\nsql = "{SELECT_ALL}"\ndatabase = "down"\n'
        office = Office(site, databases("sqlite"), down)
        for number in range(1, 46):
            office.add(number, segment="away", params=None)
        office.add(46)
        site.start()
        office.wait(46, state="done")
        assert "tried again" in eventually(lambda: office.row(45)["error"])


def test_a_cron_whose_run_waits_at_its_canary_can_be_paused(site, small_office):
    last = datetime.now(UTC) - timedelta(minutes=2)
    small_office.add(1, cron=f"{last.minute} {last.hour} * * *", timezone="UTC", canary=2)
    site.start()
    small_office.wait(1, state="scheduled")
    for field in ("cron_moment", "due_at", "feed_at"):
        site.redis.client.hincrby("geventpush:{shop}:run:backoffice-1", field, -86_400_000)
    site.redis.client.zadd("geventpush:{shop}:feeds", {"backoffice-1": 0})
    small_office.wait(1, state="scheduled", reason="The canary of 2 is sent.")
    small_office.set(1, state="paused")
    small_office.wait(1, synced_state="paused")
    assert site.status("backoffice-1")["state"] == "paused"


def test_a_slow_daemon_does_not_refuse_a_row_again_that_staff_have_mended(site, office):
    office.add(1)
    with closing((table := open_table(Settings(site.config))).database):
        (quick,), (slow,) = table.watched(), table.watched()
        assert table.update(quick, {"state": "paused", "taken": "the faulty cells"})
        office.set(1, state="ready")
        assert not table.update(slow, {"state": "paused", "taken": "the faulty cells"})
    assert office.row(1)["state"] == "ready"
