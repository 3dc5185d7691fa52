import signal
from contextlib import ExitStack, closing

import pytest

from geventpush.audience import users as users_module
from geventpush.audience.users import EXAMPLE, open_users
from geventpush.errors import InputError
from geventpush.settings import Settings
from tests.support.audiences import devices, fill_table

ODD = [
    "abc",
    "3abc",
    "3.0",
    "03",
    "",
    None,
    "\0",
    "\ud83d",
    "😀",
    "') OR 1=1 --",
    "%s",
    2**70,
    2**40,
]
UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"


@pytest.fixture
def reader(tmp_path):
    with ExitStack() as stack:

        def open_reader(database, sql=EXAMPLE):
            text = f'{database.settings()}\n[users]\nsql = """{sql}"""\n[apps.shop.fcm]'
            (tmp_path / "s.toml").write_text(text)
            return stack.enter_context(closing(open_users(Settings(tmp_path / "s.toml"))))

        yield open_reader


def ids(users, *wanted, app="shop"):
    return sorted(users.read(app, wanted).columns["id"])


def table_with(database, kind, *users):
    rows = ", ".join(f"({n}, 't', 'ios', '{user}')" for n, user in enumerate(users, 1))
    database.execute(
        "DROP TABLE IF EXISTS devices",
        f"CREATE TABLE devices (id INTEGER, token TEXT, platform TEXT, user_id {kind})",
        f"INSERT INTO devices VALUES {rows}",
    )


def test_an_odd_id_neither_fails_nor_matches_in_an_integer_column(database, reader):
    fill_table(database, devices(10))
    users = reader(database)
    assert ids(users, 2, "2", " 4 ") == [4, 5, 8, 9]
    assert ids(users, *ODD, 2) == [4, 5]
    assert [odd for odd in ODD if ids(users, odd)] == []
    assert ids(users, 0) == [1]
    assert ids(users) == []


def test_a_text_column(database, reader):
    kind = "VARCHAR(40)" + " CHARACTER SET latin1" * (database.dialect == "mysql")
    table_with(database, kind, "42", "042", "ann", UUID.upper(), "0")
    users = reader(database)
    assert ids(users, *ODD, 42, "ann") == [1, 3]
    assert ids(users, UUID) == [4]
    assert ids(users, 0, "ANN") == [5]


def test_a_uuid_column(databases, reader):
    table_with(database := databases("postgresql"), "UUID", UUID)
    assert ids(reader(database), *ODD, 42, UUID.upper()) == [1]


@pytest.mark.parametrize("kind", ["without hyphens", "binary"])
def test_a_uuid_in_another_form(database, reader, kind):
    bare = UUID.replace("-", "")
    if kind == "without hyphens":
        table_with(database, "CHAR(32)", "0" * 32, bare)
    elif database.dialect == "postgresql":
        table_with(database, "BYTEA", "\\x00", f"\\x{bare}")
    else:
        table_with(database, "BINARY(16)", "other")
        database.execute(f"INSERT INTO devices VALUES (2, 't', 'ios', X'{bare}')")
    users = reader(database)
    assert ids(users, UUID.upper(), bare, "ann") == [2]
    assert ids(users, "f" * 32) == []


def test_the_app_and_further_columns(database, reader):
    fill_table(database, devices(10))
    sql = (
        "SELECT token, platform, user_id, id, 'de' AS language, '100%' AS other FROM devices"
        " WHERE user_id IN (:user_ids) AND :app = 'shop';"
    )
    users = reader(database, sql)
    columns = users.read("shop", [5]).columns
    assert list(columns) == ["id", "token", "platform", "user_id", "language"]
    assert (columns["id"], columns["language"]) == ([10], ["de"])
    assert ids(users, 5, app="news") == []


def test_a_user_with_very_many_devices_crowds_out_nobody(database, reader, monkeypatch):
    monkeypatch.setattr(users_module, "_ROWS_A_QUERY", 20)
    monkeypatch.setattr(users_module, "_USERS_A_QUERY", 3)
    monkeypatch.setattr(users_module, "MAX_DEVICES_OF_A_USER", 2)
    fill_table(database, ({**row, "user_id": max(0, row["id"] - 50)} for row in devices(54)))
    assert ids(reader(database), 0, 1, "abc", 2, 3, 4) == [49, 50, 51, 52, 53, 54]


def test_sql_that_stops_working_is_an_error_and_not_a_user_without_devices(database, reader):
    fill_table(database, devices(4))
    users = reader(database)
    assert ids(users, 1) == [2, 3]
    database.execute("DROP TABLE devices")
    with pytest.raises(InputError, match="refuses the query"):
        ids(users, 1)


@pytest.mark.parametrize(
    ("sql", "words", "needs_connection"),
    [
        ("SELECT * FROM devices -- :user_ids", "has no `:user_ids`", False),
        ("SELECT * FROM devices WHERE user_id IN :user_ids AND :x", "uses `:x`", False),
        ("SELECT id, token FROM devices WHERE user_id IN :user_ids", "no `user_id` column", False),
        ("SELECT * FROM (SELECT id FROM devices WHERE id IN :user_ids)", "no `user_id` col", True),
        ("SELECT user_id, token FROM devices WHERE id IN :user_ids", "no `platform` column", True),
    ],
)
def test_bad_sql_is_named_by_check_and_by_a_reload(site, databases, sql, words, needs_connection):
    fill_table(database := databases("sqlite"), devices(4))
    daemon = None if needs_connection else site.start()
    site.configure(f'{database.settings()}\n[users]\nsql = "{sql}"')
    output = site.cli("check")
    assert output.code == 2
    assert words in " ".join((output.out + output.err).split())
    if daemon:
        daemon.signal(signal.SIGHUP)
        assert words in daemon.wait_for("settings.rejected")["reason"]
