import signal

import pytest

from geventpush import Client
from geventpush.store.shard import Shard
from tests.support.audiences import devices
from tests.support.daemons import Daemon
from tests.support.replicated import Sentinel, SentinelGroup
from tests.support.site import MESSAGE, once_each
from tests.support.waiting import eventually


@pytest.fixture
def group(keys, site):
    with SentinelGroup(keys) as started:
        site.use_redis(started.section())
        site.configure(lease="2s", batch_size=100)
        yield started


def test_a_campaign_outlives_the_primary_and_what_its_replica_had_not_heard(site, sandbox, group):
    daemon = site.start()
    site.send(rows := list(devices(4000)), rate="1000/s")
    sandbox.wait_for(500)
    replicated = site.status()["accepted"]
    group.primary.client.execute_command("PUBLISH", "mark", "")
    assert group.primary.client.wait(1, 60_000) == 1

    # The primary goes on alone for a while, and takes that with it.
    group.replica.client.config_set("masterauth", "wrong")
    group.primary.client.client_kill_filter(_type="replica")
    sandbox.wait_for(len(sandbox.pushes) + 500)
    group.primary.stop(signal.SIGKILL)
    daemon.wait_for("dependency.down", dependency="redis")
    group.notice_deaths()

    daemon.wait_for("dependency.up", dependency="redis")
    assert site.finish() == {"accepted": 4000}
    assert sandbox.accepted.keys() == once_each(rows).keys()
    times = list(sandbox.accepted.values())
    assert max(times) == 2
    assert times.count(1) >= replicated
    assert not daemon.events("redis.emptied")


def test_a_planned_failover_is_followed_while_the_old_primary_still_takes_writes(
    site, sandbox, group
):
    api, client = site.serve(lease="2s", batch_size=100), Client(site.config)
    site.send(rows := list(devices(3000)), rate="1000/s")
    sandbox.wait_for(300)
    assert client.status("sale")["state"] == "sending"
    # So it is never told that it has been replaced, and never answers READONLY.
    group.primary.client.execute_command("ACL SETUSER default -replicaof -slaveof")
    group.sentinel.client.sentinel_failover("push")
    eventually(lambda: Shard(site.link, "shop").address().endswith(f":{group.replica.port}"))
    assert site.finish() == {"accepted": 3000}
    assert sandbox.accepted.keys() == once_each(rows).keys()

    client.push([{"platform": "apns", "token": "0b" * 32}], MESSAGE)
    site.wait_until(lambda status: status["accepted"] == 1, "@urgent")
    assert group.primary.client.role()[0] == b"master"
    assert f"{group.replica.port} is the primary of push" in site.cli("check").out

    group.sentinel.stop()  # which those who know the primary do not need, even to connect again
    group.replica.client.client_kill_filter(user="push")
    eventually(lambda: api.ask("GET", "/v1/campaigns/sale").status_code == 200)
    client.submit({"id": "next", "audience": {"devices": rows[:5]}, "message": MESSAGE})
    api.daemon.wait_for("run.done", run="next", accepted=5)
    client.close()


def test_a_sentinel_that_missed_a_failover_is_outvoted(site, group):
    # It watches an address that leads nowhere, as a dead primary's would.
    with Sentinel(group.keys, 1) as stale:
        listed = [f"127.0.0.1:{each.port}" for each in (stale, group.sentinel)]
        site.use_redis(group.section(sentinels=listed))
        site.daemons.append(daemon := Daemon(site.config))
        daemon.wait_for("dependency.down", dependency="redis")
        group.sentinel.client.sentinel_failover("push")
        daemon.wait_for("daemon.started")
        assert f"{group.replica.port} is the primary" in site.cli("check").out


def test_wrong_settings_name_their_remedy(site, group, monkeypatch):
    monkeypatch.setattr("geventpush.store.link._COMMAND_PATIENCE_S", 0)
    as_server = {"sentinels": None, "master": None, "sentinel_password": None, "username": None}
    for changes, code, words in [
        ({}, 0, "is the primary of push via 127.0.0.1:1, "),
        ({"master": "shove"}, 2, "watches no `shove`"),
        ({"sentinel_password": "SECRET"}, 2, "`sentinel_password`"),
        ({"sentinel_password": None}, 2, "`sentinel_password`"),
        ({"password": "SECRET"}, 2, "`redis.password`"),
        ({"ca_file": None}, 1, "certificate verify failed"),
        ({"cert_file": None}, 1, "no Sentinel answers"),
        ({"ca_file": "geventpush.toml"}, 2, "`redis.ca_file`"),
        ({"cert_file": "missing.pem"}, 2, "`redis.cert_file`"),
        (
            {**as_server, "url": group.sentinel.url, "password": "w@tch/word"},
            2,
            "List it in `sentinels`",
        ),
    ]:
        site.use_redis(group.section(**changes), is_sound=False)
        output = site.cli("check")
        assert (output.code, words in output.out) == (code, True), output.out
        assert not any(secret in output.out for secret in ("SECRET", "w@tch", "s3cr@t"))
