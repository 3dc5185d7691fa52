"""Redis and the database fail, and the campaign finishes with no one's help."""

import shutil

import pytest

from geventpush.errors import NotFoundError
from geventpush.operations.workspace import Workspace
from geventpush.settings import Settings
from geventpush.store.shard import _load_script
from tests.support.audiences import SELECT_ALL, devices, fill_table
from tests.support.daemons import Daemon
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer
from tests.support.site import once_each
from tests.support.waiting import eventually


def test_a_redis_restart_repeats_nothing_and_is_logged_once(site, sandbox):
    site.configure(batch_size=100)
    sandbox.latency_s = 0.05
    daemons = [site.start(4), site.start(4)]
    site.send(rows := list(devices(8000)))
    sandbox.wait_for(2000)
    site.redis.stop()
    for daemon in daemons:
        daemon.wait_for("dependency.down", dependency="redis")
    site.redis.start()
    assert site.finish() == {"accepted": 8000}
    assert sandbox.accepted == once_each(rows)
    for daemon in daemons:
        assert daemon.wait_for("dependency.up", dependency="redis")["down_s"] >= 0
        assert len(daemon.events("dependency.down")) == 1


def test_an_outage_longer_than_the_lease_still_lets_its_holder_settle(site, sandbox):
    site.configure(lease="3s", heartbeat="1s")
    daemon = site.start()
    sandbox.script = lambda _: site.redis.stop()
    site.send(devices(1))
    down = daemon.wait_for("dependency.down")
    daemon.wait_for("heartbeat", len(daemon.events("heartbeat")) + 5)  # which goes on meanwhile
    site.redis.start()
    assert (down["dependency"], site.finish(), len(sandbox.pushes)) == ("redis", {"accepted": 1}, 1)


def test_lost_replies_and_a_flushed_script_cache_change_nothing(site, sandbox):
    names = [
        "submit",
        "claim_feeds",
        "open_feed",
        "look_up",
        "commit_page",
        "claim",
        "settle",
        "pulse",
        "share",
        "due",
    ]
    shas = {site.redis.client.script_load(_load_script(name)[0]).encode(): name for name in names}
    calls = dict.fromkeys(names, 0)

    def every_other_call(data):
        name = next((name for sha, name in shas.items() if sha in data), None)
        if name:
            calls[name] += 1
        return name and calls[name] % 2 and calls[name] < 12

    with Proxy(site.redis.port) as proxy:
        proxy.lose_reply_to = every_other_call
        site.configure(redis_url=f"redis://127.0.0.1:{proxy.port}", batch_size=200)
        daemon = site.start()
        rows = list(devices(11_000))
        assert "is queued" in site.send(rows + rows[:10]).out
        sandbox.wait_for(6000)
        site.redis.client.script_flush()
        assert site.finish() == {"accepted": 11_000, "skipped": 10}
        daemon.wait_for("run.done")
    assert sandbox.accepted == once_each(rows)
    assert min(calls.values()) > 1
    assert len(daemon.events("run.started")) == 1
    assert not daemon.events("slice.lost")


def test_a_full_redis_still_drains_and_then_takes_more(site, sandbox, databases):
    fill_table(database := databases("sqlite"), rows := list(devices(12_000)))
    site.configure(database.settings(), max_queued="100KB")
    daemon = site.start()
    site.send({"sql": SELECT_ALL}, rate="4000/s")
    sandbox.wait_for(1)
    site.redis.client.config_set("maxmemory", "1")
    refused = site.try_send(devices(1), id="other")
    daemon.wait_for("dependency.down", dependency="redis_memory")
    assert (refused.code, "is full" in refused.err) == (1, True)
    assert not site.wait_until(lambda status: status["pending"] == 0)["total_final"]
    site.redis.client.config_set("maxmemory", "0")
    assert site.finish() == {"accepted": 12_000}
    assert sandbox.accepted == once_each(rows)
    daemon.wait_for("dependency.up", dependency="redis_memory")


def test_a_primary_that_is_demoted_is_left_for_the_new_one_behind_the_same_name(site, sandbox):
    following = ("--replicaof", "127.0.0.1", str(site.redis.port))
    site.redis.client.config_set("repl-diskless-sync-delay", 0)
    with RedisServer(*following) as replica, Proxy(site.redis.port) as name:
        eventually(lambda: replica.client.info("replication")["master_link_status"] == "up")
        site.configure(redis_url=f"redis://127.0.0.1:{name.port}")
        daemon = site.start()
        site.send(rows := list(devices(2000)), rate="1000/s")
        sandbox.wait_for(300)
        site.redis.client.execute_command("FAILOVER")  # which keeps clients connected
        assert "read only" in daemon.wait_for("dependency.down")["reason"].lower().replace("-", " ")
        name.target = replica.port
        daemon.wait_for("run.done", accepted=2000)
    assert sandbox.accepted == once_each(rows)


def test_a_redis_that_restarts_empty_is_reported_and_nothing_starts_over(site, sandbox):
    daemon = site.start()
    site.send(devices(3000), rate="100/s")
    sandbox.wait_for(20)
    workspace = Workspace(Settings(site.config), site.link)
    watched = workspace.latest("sale", None)
    site.redis.stop()
    shutil.rmtree(site.redis.folder / "appendonlydir")
    site.redis.start()
    with pytest.raises(NotFoundError, match="Redis has lost `sale`"):
        workspace.refresh(watched)  # as `--wait` does
    daemon.wait_for("redis.emptied", app="shop")
    site.send(devices(3, start=5000), id="next")
    assert site.finish("next") == {"accepted": 3}
    assert max(sandbox.accepted.values()) == 1
    assert not [key for key in site.stored_keys() if key.startswith("run:sale")]


def test_the_daemon_waits_for_redis_and_warns_of_unsafe_settings(site):
    site.redis.stop()
    waiting, stopped = Daemon(site.config), Daemon(site.config)
    site.daemons += [waiting, stopped]
    for daemon in site.daemons:
        daemon.wait_for("dependency.down", dependency="redis")
    assert stopped.stop() == 0
    assert site.cli("status").code == 1
    site.redis.options = ("--appendonly", "no", "--maxmemory-policy", "allkeys-lru")
    site.redis.start()
    waiting.wait_for("daemon.started")
    warnings = " ".join(event["reason"] for event in waiting.events("redis.unsafe"))
    for text in (warnings, site.cli("check").out):
        assert "maxmemory-policy noeviction" in text
        assert "appendonly yes" in text


def test_another_stored_format_is_refused(site):
    site.redis.client.hset("geventpush:{shop}:meta", "format", 99)
    daemon = Daemon(site.config)
    assert daemon.process.wait(60) == site.cli("status").code == 2
    assert "format 99" in daemon.errors_file.read_text()


def gated(database):
    """A query that blocks on its second page while the gate is closed."""
    sleep = "pg_sleep(30) IS NULL" if database.dialect == "postgresql" else "sleep(30) = 5"
    database.execute(
        "DROP TABLE IF EXISTS gate",
        "CREATE TABLE gate (closed INTEGER)",
        "INSERT INTO gate VALUES (1)",
    )
    is_stopped = "id = 5500 AND (SELECT closed FROM gate) = 1"
    return f"{SELECT_ALL} WHERE CASE WHEN {is_stopped} THEN NOT ({sleep}) ELSE true END"


@pytest.mark.parametrize("fault", ["killed session", "restart", "silent link"])
def test_the_feeder_goes_on_from_its_cursor(site, sandbox, database_server, fault):
    fill_table(database_server, rows := list(devices(6000)))
    database_server.execute(
        "ANALYZE devices" if database_server.dialect == "postgresql" else "ANALYZE TABLE devices"
    )
    with Proxy(database_server.port) as proxy:
        timeout = "3s" if fault == "silent link" else "60s"
        site.configure(f'{database_server.settings(proxy.port)}query_timeout = "{timeout}"')
        daemon = site.start()
        site.send({"sql": gated(database_server)})
        site.wait_until(lambda status: status["accepted"] == 5000)  # a slow query stalls no sending
        eventually(lambda: database_server.sessions(busy=True))
        if fault == "restart":
            database_server.stop()
            database_server.start()
        proxy.is_silent = fault == "silent link"
        if fault == "killed session":
            database_server.kill_sessions()
        daemon.wait_for("dependency.down", dependency="database", database="main")
        database_server.execute("UPDATE gate SET closed = 0")
        database_server.kill_sessions()
        proxy.is_silent = False
        assert site.finish() == {"accepted": 6000}
    assert sandbox.accepted == once_each(rows)
    assert len(daemon.events("dependency.down")) == len(daemon.events("dependency.up")) == 1


def test_a_connection_that_went_away_between_campaigns_is_replaced_quietly(site, database_server):
    fill_table(database_server, devices(10))
    site.configure(database_server.settings())
    daemon = site.start()
    for run in ("first", "second"):
        site.send({"sql": SELECT_ALL}, id=run)
        assert site.finish(run) == {"accepted": 10}
        database_server.kill_sessions()
    assert not daemon.events("dependency.down")


def test_a_dropped_table_pauses_the_campaign_with_the_reason(site, database):
    fill_table(database, devices(10))
    site.configure(database.settings())
    site.send({"sql": SELECT_ALL})
    site.send({"sql": SELECT_ALL}, id="other")
    database.execute("DROP TABLE devices")
    daemon = site.start()
    assert "devices" in site.wait_paused()["reason"]
    assert "devices" in daemon.wait_for("run.paused", run="other")["reason"]
    site.cli("cancel", "other")
    assert site.finish("other") == {}
    fill_table(database, devices(10))
    site.cli("resume", "sale")
    assert site.finish() == {"accepted": 10}
