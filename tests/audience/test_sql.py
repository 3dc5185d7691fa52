import uuid
from contextlib import closing

import pytest

from geventpush.audience import query as query_module
from geventpush.audience.query import SqlAudience
from geventpush.errors import InputError, UnreachableError
from geventpush.model.run import Query
from geventpush.settings import Settings
from geventpush.sql.connecting import open_database
from tests.support.audiences import SELECT_ALL, devices, fill_table
from tests.support.proxy import Proxy
from tests.support.servers import PASSWORD


@pytest.fixture
def read(tmp_path, monkeypatch):
    """All of a query, in pages of seven, by a new reader for each page as after a crash."""
    monkeypatch.setattr(query_module, "PAGE_ROWS", 7)
    monkeypatch.setattr(query_module, "MAX_ROWS_WITH_ONE_ID", 20)

    def read_all(section, query, column="id", **params):
        (tmp_path / "s.toml").write_text(f"{section}\n[apps.shop.fcm]")
        cells, cursor = [], b""
        with closing(open_database(Settings(tmp_path / "s.toml"), "main")) as opened:
            while cursor is not None:
                page, cursor = SqlAudience(opened, Query("main", query, params), None).read(cursor)
                cells += page.columns[column]
        return cells

    return read_all


ANYWHERE = [
    f"{SELECT_ALL};",
    f"-- it's for all; really\n{SELECT_ALL} -- no :filter",
    f"{SELECT_ALL} /* 100%; :x */ ; -- done\n",
    f"{SELECT_ALL} WHERE token NOT LIKE '%s%%zz' AND platform <> 'at 12:30 :x; ?' AND id % 1 = 0",
    f"{SELECT_ALL} ORDER BY token DESC",
    f"{SELECT_ALL} ORDER BY id LIMIT 1000",
    f"WITH mine AS ({SELECT_ALL}) SELECT * FROM mine",
    f"{SELECT_ALL} WHERE id < 10 UNION ALL {SELECT_ALL} WHERE id >= 10",
    "SELECT DISTINCT d.* FROM devices d JOIN devices e ON e.user_id = d.user_id",
    "SELECT id, max(token) AS token, 'ios' AS platform FROM devices GROUP BY id",
    'SELECT token AS "Token", platform AS "PLATFORM", id AS "Id" FROM devices',
]
OWN = {
    "sqlite": ["SELECT [id], `token`, platform, 'a\\' AS [x;:y] FROM devices"],
    "mysql": [f"{SELECT_ALL} WHERE token <> 'it\\'s; :x' AND (@n := 1) = 1--1-1 # it's; :y"],
    "postgresql": [
        "SELECT id::bigint, token::text, platform, (ARRAY[1, 2])[1 :user_id] FROM devices"
        " WHERE '{\"a\": 1}'::jsonb ? 'a' "
        " AND token <> $q$it's; :x$q$ AND token <> E'\\'; :y' AND 5 # 3 > 0"
    ],
}


def test_whatever_valid_sql_it_contains(database, read):
    fill_table(database, devices(30))
    for query in ANYWHERE + OWN[database.dialect]:
        assert read(database.settings(), query) == list(range(1, 31)), query


def test_parameters_are_values_and_never_sql(database, read):
    fill_table(database, devices(30))
    query = f"{SELECT_ALL} WHERE platform = :kind AND id > :low AND id <= :low + 20"
    assert read(database.settings(), query, kind="apns", low=2) == list(range(4, 23, 2))
    assert read(database.settings(), query, kind="apns' OR '1'='1", low=2) == []
    with pytest.raises(InputError, match="Give `low` a value"):
        read(database.settings(), query, kind="apns")


@pytest.mark.parametrize(
    "ids",
    [
        [n // 3 for n in range(40)],
        [1] * 15 + [2] * 7 + [3],
        [-5, 0, None, 3, None, *range(4, 20)],
        [f"{letter}{n}" for n in range(6) for letter in ("a", "A", "á", "b")],
        ["", *(f"x{' ' * (n % 3)}" for n in range(12)), "y"],
    ],
)
def test_no_row_is_dropped_or_doubled_whatever_the_ids(database, read, ids):
    rows = [row | {"id": each} for row, each in zip(devices(len(ids)), ids, strict=True)]
    fill_table(database, rows, "VARCHAR(40)" if isinstance(ids[0], str) else "BIGINT")
    assert sorted(read(database.settings(), SELECT_ALL, "token")) == sorted(
        row["token"] for row in rows
    )


def test_ids_of_other_types(database, read):
    some = [uuid.UUID(int=n * 2**120 + n) for n in range(1, 21)]
    times = [f"2026-01-01 00:00:{n:02}" for n in range(20)]
    cases = {
        "sqlite": {"BLOB": [each.bytes for each in some], "": [*range(10), *"abcdefghij"]},
        "mysql": {
            "BINARY(16)": [each.bytes for each in some],
            "DATETIME": times,
            "DECIMAL(30)": [10**25 + n for n in range(20)],
            "BIGINT UNSIGNED": [2**63 + n for n in range(20)],
        },
        "postgresql": {
            "UUID": some,
            "TIMESTAMPTZ": times,
            "NUMERIC": [10**25 + n for n in range(20)],
        },
    }
    for id_type, ids in cases[database.dialect].items():
        rows = [row | {"id": each} for row, each in zip(devices(20), ids, strict=True)]
        fill_table(database, rows, id_type)
        assert read(database.settings(), SELECT_ALL, "token") == [row["token"] for row in rows], (
            id_type
        )
        assert len(set(read(database.settings(), SELECT_ALL))) == 20


@pytest.mark.parametrize("kind", ["mariadb", "mysql"])
def test_a_bit_is_read_as_a_number(databases, read, kind):
    fill_table(database := databases(kind), devices(2))
    database.execute("ALTER TABLE devices ADD vip BIT(1)", "UPDATE devices SET vip = id - 1")
    plain = "SELECT id, token, platform, vip FROM devices"
    grouped = plain.replace("vip", "max(vip) AS vip") + " GROUP BY id"
    for query in (
        plain,
        grouped,
        f"{plain} UNION {plain}",
        plain.replace("vip", "ifnull(vip, vip) vip"),
    ):
        assert read(database.settings(), query, "vip") == [0, 1], query


def test_a_binary_token_stays_binary(database, read):
    row = next(devices(1)) | {"token": bytes(range(224, 256))}
    fill_table(database, [row], token_type="BYTEA" if database.dialect == "postgresql" else "BLOB")
    assert read(database.settings(), SELECT_ALL, "token") == [row["token"]]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT id, token, platform FROM nowhere", "refuses the query.*nowhere"),
        ("SELECT id, tokn, platform FROM devices", "refuses the query.*tokn"),
        ("SELEKT 1", "refuses the query"),
        ("SELECT token, platform FROM devices", "no `id` column; it has: token, platform"),
        ("SELECT id, token FROM devices", "no `platform` column"),
        ("SELECT id, user_id AS id, token, platform FROM devices", "two columns|Duplicate"),
        (f"{SELECT_ALL}; DROP TABLE devices", "more than one statement"),
        ("DELETE FROM devices RETURNING id, token, platform", "refuses the query"),
        ("SELECT id - id AS id, token, platform FROM devices", "have the same `id`"),
    ],
)
def test_bad_sql_is_named_and_changes_nothing(database, read, query, words):
    fill_table(database, devices(30))
    with pytest.raises(InputError, match=words):
        read(database.settings(), query)
    assert database.execute("SELECT count(*) FROM devices") == [(30,)]


def test_transactions_are_read_only(database_server, read):
    fill_table(database_server, devices(3))
    with pytest.raises(InputError, match=r"(?i)read.only"):
        read(database_server.settings(), f"{SELECT_ALL} FOR UPDATE")


def test_a_slow_query_has_a_deadline(database, read):
    fill_table(database, devices(1000))
    slow = "SELECT max(a.id + b.id + c.id + d.id) AS id, 'aa' AS token, 'ios' AS platform"
    slow += " FROM devices a, devices b, devices c, devices d"
    with pytest.raises(UnreachableError, match="query_timeout"):
        read(database.settings() + 'query_timeout = "1s"', slow)


def test_a_silent_server_has_a_deadline(database_server, read):
    with Proxy(database_server.port) as proxy:
        proxy.is_silent = True
        with pytest.raises(UnreachableError, match="no answer within 1 s"):
            read(database_server.settings(proxy.port) + 'query_timeout = "1s"', SELECT_ALL)


def test_errors_never_show_the_password(database_server, read):
    wrong = database_server.settings().replace(PASSWORD, "hunter2")
    in_url = database_server.settings().replace("push@", "push:hun@ter2/x@")
    for section, kind in ((wrong, UnreachableError), (in_url, InputError)):
        with pytest.raises(kind) as error:
            read(section, SELECT_ALL)
        assert "ter2" not in str(error.value)


def test_a_missing_sqlite_file_is_not_created(tmp_path, read):
    with pytest.raises(InputError, match="does not exist"):
        read('[databases.main]\nurl = "sqlite:///typo.db"', SELECT_ALL)
    assert not (tmp_path / "typo.db").exists()


@pytest.mark.parametrize("number", ["9e999", "-9e999"])
def test_an_infinite_number_in_sqlite_is_named(databases, read, number):
    fill_table(database := databases("sqlite"), devices(3))
    with pytest.raises(InputError, match="infinite number"):
        read(database.settings(), f"SELECT id, token, platform, {number} AS score FROM devices")
