"""Reading a goal's rows from each kind of database."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import gevent
import pytest

from geventpush.audience import goal
from geventpush.audience.goal import open_goal
from geventpush.errors import InputError
from geventpush.settings import Settings
from geventpush.sql.database import SCAN_ROWS

SINCE = datetime(2027, 1, 8, 2, 30, tzinfo=UTC)
SINCE_MS = round(SINCE.timestamp() * 1000)
TIMES = {1: SINCE - timedelta(days=3), 2: SINCE - timedelta(seconds=1), 3: SINCE}
TIMES[4] = SINCE + timedelta(hours=30)
SQL = "SELECT user_id, made AS time FROM orders WHERE made >= :since"
WEST = "America/Los_Angeles"


def wall(zone):
    return lambda at: f"'{at.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}'"


def with_offset(at):
    return f"'{at.astimezone(ZoneInfo(WEST)).isoformat()}'"


def ticks(per_second):
    return lambda at: round(at.timestamp() * per_second)


@pytest.fixture
def opened(database, tmp_path):
    def open_it(sql=SQL, more=""):
        file = tmp_path / "geventpush.toml"
        section = f'[goals.order]\nsql = "{sql}"\n{more}\n'
        file.write_text(f"[apps.shop.apns]\n{database.settings()}{section}")
        return open_goal(Settings(file), "order", "shop")

    return open_it


@pytest.fixture
def western(database):
    """New sessions of the server are eight hours behind UTC."""
    if database.dialect == "sqlite":
        yield
        return
    change = "SET GLOBAL time_zone = {}"
    zone = "'-08:00'"
    if database.dialect == "postgresql":
        change, zone = "ALTER ROLE push SET timezone = {}", f"'{WEST}'"
    database.execute(change.format(zone))
    yield
    database.execute(change.format("DEFAULT"))


def fill(database, kind, rows):
    database.execute(
        "DROP TABLE IF EXISTS orders",
        f"CREATE TABLE orders (user_id INTEGER, made {kind}, total DECIMAL(8, 2))",
        *([f"INSERT INTO orders VALUES {', '.join(rows)}".replace(":", r"\:")] if rows else []),
    )


def rows_of(opening):
    rows = []
    with opening as query:
        query.scan(SINCE_MS, lambda page: rows.extend(zip(*page, strict=True)))
    return rows


def naive(database):
    return "TIMESTAMP" if database.dialect == "postgresql" else "DATETIME"


def kinds_of_time(database):
    """Each column type, how a time is written to it, and the goal's `timezone`."""
    yield naive(database), wall("UTC"), None
    yield naive(database), wall(WEST), WEST
    yield naive(database), wall("Asia/Tokyo"), "asia/tokyo"
    yield "VARCHAR(40)", with_offset, "Asia/Tokyo"
    yield "VARCHAR(40)", lambda at: f"'{at:%Y-%m-%dT%H:%M:%S}.000Z'", None
    yield "INTEGER", ticks(1), WEST
    yield "BIGINT", ticks(1000), None
    yield "BIGINT", ticks(10**6), None
    yield "DOUBLE PRECISION", ticks(1), None
    if database.dialect == "postgresql":
        yield "TIMESTAMPTZ", with_offset, "Asia/Tokyo"
    if database.dialect == "mysql":
        yield "TIMESTAMP(3) NULL", lambda at: f"FROM_UNIXTIME({at.timestamp()})", "Asia/Tokyo"


@pytest.mark.usefixtures("western")
def test_every_kind_of_time_is_read_rightly_and_since_loses_no_row(database, opened):
    for kind, written, zone in kinds_of_time(database):
        fill(database, kind, [f"({user}, {written(at)}, 1)" for user, at in TIMES.items()])
        more = f'timezone = "{zone}"' if zone else ""
        found = {user: at_ms for user, at_ms, _ in rows_of(opened(more=more))}
        assert {3, 4} <= found.keys() <= {2, 3, 4}, kind
        assert found == {user: TIMES[user].timestamp() * 1000 for user in found}, kind
        if "VARCHAR" not in kind:
            first = "SELECT 7 AS user_id, min(made) AS time FROM orders WHERE made >= :since"
            grouped = rows_of(opened(f"{first} GROUP BY total", more))
            assert grouped == [(7, SINCE_MS, 0)], kind


def test_a_column_that_mixes_kinds_of_time_loses_none(database, opened):
    mixes = [("BIGINT", [ticks(1000), ticks(1)]), ("BIGINT", [ticks(10**6), ticks(1000)])]
    if database.dialect == "sqlite":
        forms = [wall("UTC"), with_offset, ticks(1000), ticks(1)]
        mixes += [(kind, forms) for kind in ("", "TEXT", "DATETIME")]
    for kind, forms in mixes:
        # The rare kinds come only after the rows that are sampled.
        rows = [f"(0, {forms[0](TIMES[1])}, 1)"] * 200
        rows += [f"({user}, {written(SINCE)}, 1)" for user, written in enumerate(forms, 1)]
        fill(database, kind, rows)
        found = [user for user, at_ms, _ in rows_of(opened()) if at_ms == SINCE_MS]
        assert found == list(range(1, len(forms) + 1)), kind
    grouped = SQL.replace("made", "min(made)", 1) + " GROUP BY user_id"
    with opened(grouped) as query:
        query.scan(SINCE_MS, lambda _: None)
        assert "several kinds" in query.warnings()[0]


def test_since_fits_the_column_that_it_is_compared_with_and_not_the_one_selected(database, opened):
    fill(database, "INTEGER", [f"({user}, {ticks(1)(at)}, 1)" for user, at in TIMES.items()])
    to_time = {"sqlite": "datetime(made, 'unixepoch')", "postgresql": "to_timestamp(made)"}
    time = to_time.get(database.dialect, "TIMESTAMPADD(SECOND, made, '1970-01-01 00:00:00')")
    assert rows_of(opened(SQL.replace("made", time, 1)))[0] == (3, SINCE_MS, 0)
    in_ms = SQL.replace("made", time, 1).replace("made >=", "made * 1000.0 >=")
    assert rows_of(opened(in_ms))[0] == (3, SINCE_MS, 0)


@pytest.mark.usefixtures("western")
def test_a_guessed_zone_is_warned_of_if_the_server_has_another(database, opened):
    fill(database, naive(database), [f"(1, {wall('UTC')(SINCE)}, 1)"])
    with opened() as unsaid, opened(more='timezone = "UTC"') as said:
        assert ("`timezone`" in "".join(unsaid.warnings())) == (database.dialect != "sqlite")
        assert said.warnings() == []


def test_many_rows_of_one_instant_come_in_pages_and_a_scan_can_be_broken_off(
    database, opened, monkeypatch
):
    count = 3 * SCAN_ROWS + 1
    rows = [f"({user}, {wall('UTC')(SINCE)}, 2.50)" for user in range(count)]
    fill(database, naive(database), [*rows, f"(NULL, {wall('UTC')(SINCE)}, 1)", "(1, NULL, 1)"])
    sql = "SELECT total AS Value, made AS time, user_id FROM orders WHERE :app LIKE 'sh%'; "
    pages = []
    with opened(sql) as query:
        query.scan(SINCE_MS, pages.append)
        assert "no `:since`" in query.warnings()[0]
    assert [len(page.user_ids) for page in pages] == [SCAN_ROWS] * 3 + [1]
    assert [user for page in pages for user in page.user_ids] == list(range(count))
    assert {value for page in pages for value in page.values} == {2.5}

    with pytest.raises(gevent.Timeout), opened(sql) as query:
        query.scan(SINCE_MS, lambda _: gevent.with_timeout(0, gevent.sleep, 1))
    monkeypatch.setattr(goal, "MAX_ROWS", 2 * SCAN_ROWS - 1)
    with pytest.raises(InputError, match="Narrow it with `:since`"):
        rows_of(opened(sql))


def test_an_empty_table_has_no_conversions(database, opened):
    for kind in (naive(database), "INTEGER"):
        fill(database, kind, [])
        assert rows_of(opened()) == []


def test_bad_goals_name_their_cause(database, opened):
    fill(database, naive(database), [f"(1, {wall('UTC')(SINCE)}, 1)"])
    for sql, more, cause in [
        ("SELECT made AS time FROM orders", "", "no `user_id` column; it has: time"),
        ("SELECT user_id, made FROM orders WHERE made >= :since", "", "no `time` column"),
        (SQL.replace("orders", "sales"), "", "refuses the query: .*sales"),
        (SQL.replace(":since", ":start"), "", "only `:since` and `:app`"),
        (SQL.replace("made", "date(made)", 1), "", "not a time like"),
        (SQL.replace("made", "total", 1), "", "not a time like"),
        (SQL.replace("user_id", "user_id, '5 EUR' AS value"), "", "'5 EUR', which is not a number"),
        (f"{SQL}; DELETE FROM orders", "", "more than one statement"),
        (SQL, 'timezone = "CEST"', "no IANA zone"),
        (SQL, 'database = "other"', "no database `other`"),
    ]:
        with pytest.raises(InputError, match=rf"\[goals.order\]: .*{cause}"):
            rows_of(opened(sql, more))
