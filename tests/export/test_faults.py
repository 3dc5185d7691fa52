"""Each row appears once, whatever fails."""

import shutil
import signal
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from geventpush.export.batch import Batch, Cursor
from geventpush.export.events import add_events
from geventpush.export.results import add_results
from geventpush.export.tables import open_tables
from geventpush.settings import Settings
from geventpush.store import exports, retention
from geventpush.store.retention import Swept
from geventpush.store.shard import Shard
from tests.support.audiences import devices
from tests.support.exporting import Warehouse, ids_of
from tests.support.proxy import Proxy
from tests.support.pushing import rpush, to_device
from tests.support.waiting import eventually
from tests.web.test_monitoring import value

LEASE = "geventpush:{shop}:export:lease"


@pytest.fixture
def warehouse(site, databases):
    return Warehouse(site, databases("sqlite"))


@pytest.mark.parametrize("kind", ["mysql", "postgresql"])
def test_lost_commits_kills_and_outages_with_two_daemons_and_apps(site, sandbox, databases, kind):
    database = databases(kind)
    rows, apps = list(devices(600)), sandbox.settings() + sandbox.settings("news")
    with Proxy(database.port) as proxy:
        warehouse = Warehouse(site, database, port=proxy.port, apps=apps, lease="1s")
        warehouse.use_plain_text()
        site.cli("check")  # MySQL wants TLS or RSA only for a user's first login.
        daemons = [site.start(), site.start()]
        proxy.lose_reply_to = lambda sent: b"COMMIT" in sent
        for app in ("shop", "news"):
            site.send(rows, app=app, rate="300/s")
        eventually(lambda: proxy.lost_replies >= 2)
        holder = eventually(lambda: site.redis.client.get(LEASE)).decode()
        victim = next(each for each in daemons if each.events("daemon.started", daemon=holder))
        victim.kill()
        site.redis.client.delete(LEASE, LEASE.replace("shop", "news"))  # Spares the wait for them.

        proxy.lose_reply_to, proxy.is_refusing = None, True
        proxy.cut()
        assert site.finish() == site.finish(app="news") == {"accepted": 600}
        rpush(site, to_device(1, id="late"))
        site.wait_until(lambda status: status["accepted"], "@urgent")
        erased = site.cli("users", "erase", 3, "--app", "shop")
        assert (erased.code, "Until a daemon can write to the export's" in erased.out) == (1, True)
        assert "Erasures that wait for its database: 1." in site.cli("status").out

        proxy.is_refusing = False
        warehouse.catch_up(), warehouse.catch_up("news")
    assert warehouse.select("id", where="app = 'news'") == ids_of(rows)
    kept = ids_of(row for row in rows if row["user_id"] != 3)
    assert warehouse.select("id", where="app = 'shop'") == kept + Counter({None: 2, "late": 1})


def test_a_batch_that_was_read_before_another_write_does_not_commit(site, database):
    daemon, rows = site.start(), list(devices(10))
    site.send(rows)
    site.finish()
    daemon.stop()
    warehouse, shard = Warehouse(site, database), Shard(site.link, "shop")
    tables = open_tables(Settings(site.config))

    def read():
        old, batch = tables.cursors("shop", ["sale"]), Batch("results")
        (run,) = exports.backlogs(shard, ["sale"])
        batch.cursors["sale"] = add_results(batch, tables.dialect, shard, run, Cursor())
        return old, batch

    for user in (1, 2):  # The first erasure creates the app's step, and the second replaces it.
        on_its_way = read()
        assert site.cli("users", "erase", user).code == 0
        assert not tables.commit("shop", *on_its_way)
    first, second = read(), read()
    assert tables.commit("shop", *first)
    assert not tables.commit("shop", *second)
    tables.close()
    assert warehouse.select("user_id") == {"0": 1, None: 4, "3": 2, "4": 2, "5": 1}


def test_a_database_that_falls_silent_in_a_copy_holds_up_nothing(site, databases):
    database = databases("postgresql")
    with Proxy(database.port) as proxy:
        warehouse = Warehouse(site, database, port=proxy.port)
        warehouse.use_plain_text('query_timeout = "1s"')

        def fall_silent(sent):
            proxy.is_silent |= b"accepted" in sent

        proxy.lose_reply_to = fall_silent
        site.start()
        site.send(devices(100))
        assert site.finish() == {"accepted": 100}
        assert "no answer" in warehouse.trouble()
        proxy.lose_reply_to, proxy.is_silent = None, False
        warehouse.catch_up()
    assert warehouse.select("id") == ids_of(devices(100))


@pytest.mark.parametrize(("kind", "writing"), [("postgresql", b"COPY"), ("mariadb", b"accepted")])
def test_a_daemon_that_freezes_as_it_writes_holds_up_nobody(site, databases, kind, writing):
    database, rows = databases(kind), list(devices(100))
    with Proxy(database.port) as proxy:
        warehouse = Warehouse(site, database, port=proxy.port, lease="1s")
        warehouse.use_plain_text('query_timeout = "1s"')
        frozen = site.start()

        def freeze(sent):
            if writing in sent:
                proxy.lose_reply_to = None
                frozen.signal(signal.SIGSTOP)

        proxy.lose_reply_to = freeze
        site.send(rows)
        eventually(lambda: proxy.lose_reply_to is None)
        site.redis.client.delete(LEASE)  # Spares the wait for it.
        other = site.start()
        site.finish(), warehouse.catch_up()
        other.stop()
        site.redis.client.delete(LEASE)
        frozen.signal(signal.SIGCONT)
        rpush(site, to_device(1, id="late"))
        eventually(lambda: warehouse.select("id")["late"])
    assert warehouse.select("id") == ids_of(rows) + Counter(["late"])


def test_an_event_is_not_read_ahead_of_what_is_known_of_its_run(site, warehouse):
    site.configure()
    site.start()
    site.send(rows := list(devices(2)))
    site.finish(), warehouse.open(rows[:1])
    shard, batch = Shard(site.link, "shop"), Batch("events")
    (run,) = exports.backlogs(shard, ["sale"])
    warehouse.open(devices(1, start=3))  # As of a page that is fed after `run` was read.
    add_events(batch, "sqlite", shard, run, Cursor())
    assert batch.rows["id"] == [1]


def test_sqlite_is_read_again_after_a_kill_in_mid_commit(site, warehouse):
    file = warehouse.database.folder / "shop.db"
    with closing(sqlite3.connect(file)) as writer:
        writer.execute("PRAGMA cache_size = 1")  # So it writes to the file before it commits.
        writer.execute("INSERT INTO push_events (id) VALUES (zeroblob(1000000))")
        for name in ("shop.db", "shop.db-journal"):
            shutil.copy(file.with_name(name), site.folder)
    site.config.write_text(site.config.read_text().replace(str(file), "shop.db"))
    with closing(open_tables(Settings(site.config))) as tables:
        assert tables.cursors("shop", []) == {}
        assert tables.database.execute("SELECT * FROM push_events", ()).rows == []


def test_an_emptied_redis_a_restored_one_and_tables_made_anew(site, warehouse):
    daemon, client = site.start(), site.redis.client

    def push(*numbers):
        for number in numbers:
            rpush(site, to_device(number, id=number))
            eventually(lambda: site.results("--id", number))  # noqa: B023

    site.send(devices(5))
    push(101, 102)
    site.finish(), warehouse.catch_up()
    client.flushall()
    daemon.wait_for("redis.emptied")
    site.send(rows := list(devices(20, start=6)))
    push(103)
    site.finish(), warehouse.open(rows[:1]), warehouse.catch_up()
    assert warehouse.select("id") == ids_of(devices(25)) + Counter(["101", "102", "103"])

    snapshot = {key: client.dump(key) for key in client.keys("*:run*")}
    push(104, 105)
    warehouse.open(rows[1:3]), warehouse.catch_up()
    daemon.signal(signal.SIGSTOP)
    with client.pipeline() as restore:
        for key, dumped in snapshot.items():
            restore.restore(key, 0, dumped, replace=True)
        restore.execute()
    daemon.signal(signal.SIGCONT)
    push(106, 107, 108)
    warehouse.open(rows[3:4]), warehouse.catch_up()
    assert warehouse.select("id", where="run = '@urgent'") == Counter(map(str, range(101, 109)))
    assert warehouse.select("id", "events") == ids_of(rows[:4])
    assert len(daemon.events("export.rewound")) == 2

    daemon.stop()
    client.delete(LEASE)  # Spares the wait for it.
    warehouse.create()
    site.start()
    expected = ids_of(rows) + Counter(["103", "106", "107", "108"])
    eventually(lambda: warehouse.select("id") == expected, explain=lambda: warehouse.select("id"))


def test_retention_waits_and_warns_and_in_the_end_logs_a_loss(site, sandbox, warehouse):
    def send(name):
        rows = [
            *devices(9),
            {"id": 10, "platform": "apns", "token": sandbox.token(name, "apns", "dead")},
        ]
        site.send(rows, id=name)
        rpush(site, to_device(1, id=name))

    brief = {"retention": "1s", "dead_token_retention": "1s"}
    warehouse.drop()
    api = site.serve(more=warehouse.settings, **brief)
    send("kept")
    api.daemon.wait_for("export.at_risk")
    eventually(lambda: value(api, "export_lag_seconds") > 1.5)
    assert (value(api, "export_lag_rows"), value(api, "export_failing")) == (10 + 1 + 1, 1)
    assert not api.daemon.events("run.swept")
    warehouse.create()
    api.daemon.wait_for("run.swept", run="kept")
    warehouse.catch_up()
    assert warehouse.select("run") == {"kept": 10, "@urgent": 1}
    assert warehouse.select("run", "dead_tokens") == {"kept": 1}
    assert not api.daemon.events("export.lost")

    warehouse.drop()
    site.config.write_text(site.config.read_text().replace("[export]", '[export]\nmax_wait = "1s"'))
    api.daemon.signal(signal.SIGHUP)
    api.daemon.wait_for("settings.reloaded")
    send("lost")
    api.daemon.wait_for("export.lost", 3)
    lost = {each["run"]: each["rows"] for each in api.daemon.events("export.lost")}
    assert lost == {"lost": 10, "@urgent": 1, None: 1}


def test_the_backlog_is_bounded_also_for_a_daemon_that_does_not_export(site, databases):
    warehouse = Warehouse(site, databases("sqlite"), "max_backlog = 15")
    shard, section = Shard(site.link, "shop"), Settings(site.config).export
    exports.announce(shard, section)
    site.configure(max_results=10)
    daemon = site.start()

    def send_and_sweep(name):
        site.send(devices(10), id=name)
        site.finish(name)
        daemon.signal(signal.SIGHUP)  # A reload sweeps at once.

    send_and_sweep("a"), send_and_sweep("b"), send_and_sweep("c")
    daemon.wait_for("export.at_risk")
    # Although `a` is past the limit, it stays until the warnings have gone on for some minutes.
    assert retention.sweep(shard, Settings(site.config).sender) == Swept(is_waiting=True)
    assert not daemon.events("run.swept")
    site.redis.client.hincrby(shard.keys.export, "waiting_since", -retention.WARNING_MS)
    daemon.signal(signal.SIGHUP)
    assert daemon.wait_for("export.lost", run="a")["rows"] == 10
    assert warehouse.lag().rows == 20

    site.redis.client.hset(shard.keys.export, "used_at", 0)  # No daemon has exported for long.
    daemon.signal(signal.SIGHUP)
    daemon.wait_for("run.swept", run="b")
    assert (len(daemon.events("export.lost")), site.status("c")["unexported"]) == (1, None)
