from contextlib import closing

import gevent
import pytest
from gevent.event import Event

from geventpush.errors import InputError, UnreachableError
from geventpush.settings import Settings
from geventpush.sql import server_pool
from geventpush.sql.connecting import open_database
from tests.support.audiences import devices, fill_table
from tests.support.waiting import eventually

SESSION = {"mysql": "SELECT connection_id()", "postgresql": "SELECT pg_backend_pid()"}


def open_with(folder, section):
    (folder / "s.toml").write_text(f"{section}\n[apps.shop.fcm]")
    return closing(open_database(Settings(folder / "s.toml"), "main"))


@pytest.fixture
def opened(database_server, tmp_path):
    with open_with(tmp_path, database_server.settings()) as database:
        yield database


def session_of(database):
    return database.execute(SESSION[database.dialect], ()).rows[0][0]


def sessions(server):
    return {session for (session,) in server.sessions()}


def test_a_connection_is_used_again_until_it_is_old(opened, monkeypatch):
    first = session_of(opened)
    assert session_of(opened) == first
    monkeypatch.setattr(server_pool, "RECYCLE_S", 0)
    assert session_of(opened) != first


def test_a_connection_that_was_cut_while_idle_is_replaced_unnoticed(opened, database_server):
    first = session_of(opened)
    database_server.kill_sessions()
    eventually(lambda: first not in sessions(database_server))
    assert session_of(opened) != first


def test_a_connection_that_is_cut_in_a_transaction_is_an_outage(opened, database_server):
    fill_table(database_server, devices(3))

    def delete_around_a_cut():
        cut = session_of(opened)
        with opened.transaction() as writes:
            writes.execute("DELETE FROM devices WHERE id = 1")
            database_server.kill_sessions()
            eventually(lambda: cut not in sessions(database_server))
            writes.execute("DELETE FROM devices WHERE id = 2")

    with pytest.raises(UnreachableError, match="Cannot read the database"):
        delete_around_a_cut()
    assert opened.execute("SELECT count(*) FROM devices", ()).rows[0][0] == 3


def test_each_read_sees_the_latest_rows_even_after_a_refusal(opened, database_server):
    fill_table(database_server, devices(3))
    assert len(opened.read(["id"], "FROM devices", ())[0]) == 3
    database_server.execute("DELETE FROM devices WHERE id = 1")
    assert len(opened.read(["id"], "FROM devices", ())[0]) == 2
    with pytest.raises(InputError):
        opened.read(["nothing"], "FROM devices", ())
    assert len(opened.read(["id"], "FROM devices", ())[0]) == 2


def test_connections_are_limited_and_few_are_kept(opened, database_server):
    others, inside, leave = sessions(database_server), [], Event()

    def hold():
        with opened.transaction():
            inside.append(True)
            assert leave.wait(30)

    def ours():
        return len(sessions(database_server) - others)

    holders = [gevent.spawn(hold) for _ in range(server_pool.MAX_CONNECTIONS + 5)]
    eventually(lambda: len(inside) >= server_pool.MAX_CONNECTIONS)
    assert ours() == len(inside) == server_pool.MAX_CONNECTIONS
    leave.set()
    gevent.joinall(holders, timeout=30, raise_error=True)
    assert len(inside) == len(holders)
    eventually(lambda: ours() == server_pool.MAX_IDLE)
    opened.close()
    eventually(lambda: ours() == 0)


@pytest.mark.parametrize("kind", ["mariadb", "mysql"])
def test_an_init_command_does_not_garble_text(databases, kind, tmp_path):
    server = databases(kind)
    fill_table(server, [{"id": 1, "token": "é🎉", "platform": "apns", "user_id": 1}])
    section = server.settings().replace("/shop", "/shop?init_command=SET+NAMES+latin1")
    with open_with(tmp_path, section) as database:
        assert database.read(["token"], "FROM devices", ()) == [("é🎉",)]


@pytest.mark.parametrize("kind", ["mariadb", "mysql"])
def test_a_collation_in_the_url_does_not_change_who_matches(databases, kind, tmp_path):
    section = databases(kind).settings().replace("/shop", "/shop?collation=utf8mb4_bin")
    with open_with(tmp_path, section) as database:
        assert database.read(["'a' = 'A'"], "", ()) == [(1,)]


def test_postgresql_gives_text_from_sql_ascii_and_a_table_from_hstore(databases, tmp_path):
    server = databases("postgresql")
    server.execute("CREATE DATABASE ancient ENCODING 'SQL_ASCII' TEMPLATE template0")
    section = server.settings().replace("/shop", "/ancient")
    with open_with(tmp_path, section) as database:
        database.execute("CREATE EXTENSION hstore", (), may_write=True)
    with open_with(tmp_path, section) as database:
        assert database.read(["'José'", "hstore('a', 'b')"], "", ()) == [("José",), ({"a": "b"},)]
