"""What reaches the tables, on each kind of database."""

import signal
from collections import Counter
from datetime import UTC, datetime

import pytest

from geventpush.export.schema import COLUMNS
from geventpush.model.events import EventKind
from geventpush.operations.results import DeviceResult
from geventpush.operations.tokens import RetiredToken
from tests.support.audiences import SELECT_ALL, devices, fill_table, token_of
from tests.support.exporting import Warehouse, ids_of
from tests.support.pushing import rpush, to_device
from tests.support.servers import SqliteFile
from tests.support.waiting import eventually

ON_DEAD = 'on_dead = "DELETE FROM devices WHERE id = :id AND token = :token; -- 100% gone"'
ODD_IDS = {
    "tab\tline\r\nback\\N'quote\"%s": "tab\tline\r\nback\\N'quote\"%s",
    "nul\0": "nul\ufffd",
    "é🎉" * 500: ("é🎉" * 500)[:255],
    2**63 - 1: str(2**63 - 1),
}


def as_utc(cell):
    moment = datetime.fromisoformat(cell) if isinstance(cell, str) else cell
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def test_results_events_and_dead_tokens_arrive_and_can_be_erased(site, sandbox, database):
    rows = list(devices(60))
    dead = sandbox.token(100, "apns", "dead")
    rows[9]["token"] = spelled = f"<{dead[:8].upper()} {dead[8:]}>"
    rows[11]["token"], rows[20]["user_id"] = sandbox.token(101, "apns", "dead"), None
    rows[9]["platform"] = rows[11]["platform"] = "apns"
    fill_table(database, rows)
    warehouse = Warehouse(site, database, ON_DEAD)
    warehouse.use_least_rights()
    checked = site.cli("check")
    assert (checked.code, checked.out.count("can be written")) == (0, 4), checked.out
    assert "accepts `on_dead`" in checked.out
    assert database.execute("SELECT count(*) FROM devices")[0][0] == 60

    site.start()
    site.send({"sql": SELECT_ALL})
    odd = [
        {"id": cell, "user_id": cell, "platform": "apns", "token": token_of(200 + n, "apns")}
        for n, cell in enumerate(ODD_IDS)
    ]
    site.send(odd, id="Sale")
    # The id of this push is no number, so `on_dead` cannot compare it with the table's.
    gone = {"platform": "apns", "token": sandbox.token(102, "apns", "dead")}
    rpush(site, to_device(7, id="order-7"), to_device(8, id="order-8") | {"devices": [gone]})
    (
        site.finish(),
        site.finish("Sale"),
        site.wait_until(lambda s: s["dead"] == s["accepted"] == 1, "@urgent"),
    )
    warehouse.open(rows[:4]), warehouse.open(rows[1:2], kind=EventKind.RECEIVED)
    warehouse.catch_up()

    names = ("run", "id", "user_id", "platform", "outcome", "reason", "attempts", "revision")
    expected = Counter(
        tuple(str(row[n]) if "id" in n and row[n] is not None else row[n] for n in names)
        for row in site.results("sale") + site.results("@urgent")
    )
    assert warehouse.select(", ".join(names), where="run <> 'Sale'") == expected
    assert warehouse.select("app, campaign")["shop", "sale"] == 60
    assert {as_utc(cell) for cell in warehouse.select("time", where="run = 'sale'")} == {
        datetime.fromisoformat(row["time"]) for row in site.results("sale")
    }
    assert warehouse.select("id, user_id", where="run = 'Sale'") == {
        (cell, cell): 1 for cell in ODD_IDS.values()
    }
    assert warehouse.select("campaign, id, user_id, event", "events") == {
        **{("sale", str(n), str(n // 2), "opened"): 1 for n in range(1, 5)},
        ("sale", "2", "1", "received"): 1,
    }
    tokens = warehouse.select("id, token, stored_token", "dead_tokens")
    assert (tokens.total(), tokens["10", dead, spelled]) == (3, 1)
    assert {row[0] for row in database.execute("SELECT id FROM devices")} == {*range(1, 61)} - {
        10,
        12,
    }
    assert site.status()["unexported"] == 0
    assert "The export of shop has no rows waiting." in site.cli("status").out

    site.daemons[0].stop()  # An erasure then waits for no daemon.
    for user, count in ((1, 2 + 3), (5, 2 + 1), (rows[20]["token"], 1), ("é🎉" * 500, 1)):
        erased = site.cli("users", "erase", user, "--json").json
        assert (erased["is_complete"], erased["removed"]["exported_rows"]) == (True, count)
    left = ids_of(row for row in rows if row["id"] not in (2, 3, 10, 11, 21))
    assert warehouse.select("id", where="run = 'sale'") == left + Counter({None: 5})
    assert warehouse.select("user_id", "events") == {"0": 1, "2": 1, None: 3}
    assert warehouse.select("id", "dead_tokens") == {"12": 1, "order-8": 1}
    assert warehouse.lag().erasures == 0


def test_faults_of_the_tables_are_named_and_lose_nothing(site, sandbox, database):
    rows = list(devices(40))
    rows[0] |= {"platform": "apns", "token": sandbox.token(1, "apns", "dead")}
    fill_table(database, rows)
    warehouse = Warehouse(site, database, 'on_dead = "DELETE FROM devices WHERE tokn = :token"')
    schema = site.cli("export", "schema").out
    database.execute("DROP TABLE push_results", "ALTER TABLE push_events DROP COLUMN variant")
    checked = site.cli("check")
    errors = [line for line in checked.out.splitlines() if line.startswith("error")]
    assert (checked.code, len(errors)) == (2, 3), checked.out
    assert "table `push_results`" in errors[0]
    assert "`geventpush export schema`" in errors[0]
    assert "table `push_events`" in errors[1]
    assert "variant" in errors[1]
    assert "`export.on_dead`" in errors[2]
    assert "tokn" in errors[2]

    daemon = site.start()
    site.send({"sql": SELECT_ALL})
    assert site.finish() == {"accepted": 39, "dead": 1}
    daemon.wait_for("dependency.down", dependency="export")
    eventually(lambda: len(warehouse.lag().troubles) == 2)
    shown = site.cli("status").out
    assert "Rows that wait: 41." in shown
    assert "`push_results`" in shown
    assert "not exported yet: 40." in site.cli("status", "sale").out

    # This table refuses two of the rows.
    create = schema.partition(";")[0].replace("\n)", ", CHECK (user_id <> '7'))")
    database.execute(create)
    assert daemon.wait_for("export.refused")["rows"] == 2
    left = ids_of(row for row in rows if row["user_id"] != 7)
    assert warehouse.select("id") == left + Counter({None: 2})
    assert not warehouse.select("id", "dead_tokens")

    warehouse.configure(ON_DEAD)
    daemon.signal(signal.SIGHUP)
    daemon.wait_for("dependency.up", dependency="export")
    assert warehouse.select("id", "dead_tokens") == {"1": 1}
    assert database.execute("SELECT min(id) FROM devices")[0][0] == 2


def test_check_advises_wal_until_sqlite_has_it(site):
    with SqliteFile() as database:
        Warehouse(site, database)
        assert "journal_mode = WAL" in site.cli("check").out
        database.execute("PRAGMA journal_mode = WAL")
        assert "journal_mode" not in site.cli("check").out


def test_the_columns_are_those_of_the_commands():
    def names(table):
        return [column.name for column in COLUMNS[table]]

    assert set(names("results")) == {*DeviceResult.__struct_fields__, "campaign"} - {"token"}
    assert names("dead_tokens") == list(RetiredToken.__struct_fields__)


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ('on_dead = "DELETE FROM devices"', "must use `:token` or `:id`"),
        ('on_dead = "DELETE FROM devices WHERE t = :tokn"', "Did you mean `token`?"),
        ('on_dead = "DELETE FROM devices WHERE t = :token; SELECT 1"', "more than one statement"),
        ('database = "mian"', "Did you mean `main`?"),
        ('table_prefix = "a; b"', "`table_prefix` must be plain"),
        ('table_prefix = "other_"', "`other_results`"),
    ],
)
def test_check_explains_bad_settings(site, databases, section, words):
    Warehouse(site, databases("sqlite")).configure(section)
    checked = site.cli("check")
    assert (checked.code, words in checked.out) == (2, True), checked.out


def test_on_dead_passes_over_what_it_cannot_or_must_not_delete(site, sandbox, databases):
    database = databases("postgresql")
    rows = [
        row | {"token": sandbox.token(row["id"], "apns", "dead")} for row in devices(450, ["apns"])
    ]
    fill_table(database, [*rows, *devices(1, start=451)])
    warehouse = Warehouse(site, database, 'on_dead = "DELETE FROM devices WHERE id = :id"')
    assert "lacks `:token`" in site.cli("check").out
    reference = "REFERENCES devices DEFERRABLE INITIALLY DEFERRED"  # As Django writes it.
    database.execute(
        f"CREATE TABLE visits (device INT {reference})", "INSERT INTO visits VALUES (7)"
    )
    try:
        daemon = site.start()
        site.send({"sql": f"{SELECT_ALL} WHERE id <= 450"})
        gone = {"platform": "apns", "token": sandbox.token(999, "apns", "dead")}
        rpush(site, to_device(1, id=451) | {"devices": [gone]})
        site.finish(), site.wait_until(lambda status: status["dead"], "@urgent")
        warehouse.catch_up()
    finally:
        database.execute("DROP TABLE visits")
    assert warehouse.select("id", "dead_tokens") == ids_of(devices(451))
    assert database.execute("SELECT id FROM devices ORDER BY id") == [(7,), (451,)]
    assert daemon.wait_for("export.refused")["rows"] == 1
