"""A release that lacks a feature never runs what needs it."""

import dataclasses
import json
import signal

import pytest
from msgspec.structs import replace

from geventpush import Client, providers
from geventpush.documents import convert
from geventpush.errors import ConflictError
from geventpush.model.campaign import Campaign
from geventpush.model.urgent import CheckedPush, parse_push
from geventpush.operations import planning, submit
from geventpush.operations.workspace import Workspace
from geventpush.settings import Settings
from geventpush.store import daemons, gate
from geventpush.store.shard import Shard
from tests.support.api import push_to
from tests.support.audiences import devices
from tests.support.daemons import Daemon
from tests.support.docs import ROOT
from tests.support.exporting import Warehouse
from tests.support.pushing import rpush, to_device
from tests.support.released import VersionedSite
from tests.support.servers import RedisServer
from tests.support.site import MESSAGE, RecordingSandbox
from tests.support.tracking import TRACKING
from tests.support.waiting import PATIENCE_S, eventually


@pytest.fixture
def site(release, keys, tmp_path):
    with (
        RecordingSandbox(keys) as sandbox,
        RedisServer() as redis_server,
        VersionedSite(tmp_path, sandbox, redis_server, release) as installed,
    ):
        yield installed


def send_with_needs(site, rows):
    content = {"id": "gated", "audience": {"devices": rows}, "message": MESSAGE}
    settings = Settings(site.config)
    planned = planning.plan_campaign(settings, convert(content, Campaign, "the test"), site.folder)
    plan = replace(planned.plan, needs=["sections"])
    submit.queue(Workspace(settings, site.link), dataclasses.replace(planned, plan=plan))


def stored_format(site):
    return site.redis.client.hget("geventpush:{shop}:meta", "format")


def test_a_feature_waits_for_the_release_to_stop_and_then_keeps_it_out(site, release, today):
    rows, old = list(devices(20)), site.start()
    site.version = today
    site.start()
    site.send(devices(5, start=100))
    assert site.finish() == {"accepted": 5}

    refusal = rf"`sections`, which these daemons lack: \S+:{old.process.pid} \(version 0.2.0\)\. Up"
    with pytest.raises(ConflictError, match=refusal):
        send_with_needs(site, rows)
    with pytest.raises(ConflictError, match=refusal):
        gate.require(Shard(site.link, "shop"), ["sections"])
    assert stored_format(site) == b"1"
    assert not [key for key in site.stored_keys() if "gated" in key or "upload" in key]

    assert old.stop() == 0
    send_with_needs(site, rows)
    assert site.finish("gated") == {"accepted": 20}
    assert stored_format(site) == b"2"
    assert site.do("status", "gated", "--json").json["state"] == "done"

    late = Daemon(site.config, command=release.command, env=release.env)
    try:
        assert late.process.wait(PATIENCE_S) == 2
    finally:
        late.kill()
    assert "in format 2" in late.tail()


def test_a_release_that_missed_the_format_sends_and_feeds_nothing(site, today):
    """Frozen past its check of the format, like one that was starting or cut off from Redis."""
    shard, old = Shard(site.link, "shop"), site.start()
    site.daemons.remove(old)  # since its log will have exceptions
    try:
        old.signal(signal.SIGSTOP)
        eventually(lambda: not daemons.alive(shard))
        site.version = today
        gated, plain = list(devices(20)), list(devices(20, start=100))
        send_with_needs(site, gated)
        site.send(plain)
        old.signal(signal.SIGCONT)

        site.wait_until(lambda status: status["total_final"])
        failures = len(old.events("task.failed", task="dispatch"))
        old.wait_for("task.failed", times=failures + 2, task="dispatch")
        old.wait_for("task.failed", task="feed", run="gated")
        status = site.wait_until(lambda status: status["reason"], "gated")
        assert f":{old.process.pid} (version 0.2.0)" in status["reason"]
        assert (status["total"], site.sandbox.pushes) == (0, [])

        site.start()
        assert site.finish("gated") == site.finish() == {"accepted": 20}
        site.assert_once_each(gated + plain)
        assert not old.events("slice.settled")
    finally:
        old.kill()


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """Installs a plug-in for this process and for today's daemons."""
    (metadata := tmp_path / "plugin" / "expo.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: expo\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("[geventpush.providers]\nexpo = expo:Expo")
    (metadata.parent / "expo.py").write_text((ROOT / "tests/support/expo_plugin.py").read_text())
    monkeypatch.syspath_prepend(metadata.parent)
    monkeypatch.setenv("PYTHONPATH", str(metadata.parent))
    forget_providers()
    yield
    forget_providers()


def forget_providers():
    providers.installed.cache_clear()
    providers.provider_type.cache_clear()


def test_a_plugins_section_is_never_sent_by_the_release(site, today, plugin):
    push = push_to("0a1b2c3d") | {"message": MESSAGE | {"expo": {"subtitle": "Now"}}}
    campaign = {"id": "sale", "audience": {"devices": push["devices"]}, "message": push["message"]}

    old = site.start()
    site.version = today
    api = site.serve()
    with Client(site.config) as client:
        for submit_it in (lambda: client.submit(campaign), lambda: client.push(**push)):
            with pytest.raises(ConflictError, match="`sections`, which these daemons lack"):
                submit_it()
        assert "`sections`" in api.post("/v1/pushes", push, 409)["detail"]
        # Whichever daemon takes an entry of the list rejects it.
        for _ in range(10):
            site.redis.client.rpush("geventpush:{shop}:push_list", json.dumps(push))
            eventually(lambda: not site.redis.client.llen("geventpush:{shop}:push_list"))
        eventually(lambda: site.redis.client.llen("geventpush:{shop}:push_list:rejected") == 10)
        assert (stored_format(site), site.sandbox.pushes) == (b"1", [])

        assert old.stop() == 0
        client.push(**push)
        client.submit(campaign)
    site.sandbox.wait_for(2)
    assert stored_format(site) == b"2"


def test_the_release_never_skips_the_devices_of_a_newer_provider(site, today):
    old = site.start()
    site.version = today
    api = site.serve(apps=site.sandbox.settings(providers=["apns", "expo"]))
    push = push_to("ExpoPushToken[1]", platform="Expo")
    campaign = {"id": "sale", "audience": {"devices": push["devices"]}, "message": MESSAGE}
    with Client(site.config) as client:
        for submit_it in (lambda: client.submit(campaign), lambda: client.push(**push)):
            with pytest.raises(ConflictError, match="`more_providers`, which these daemons lack"):
                submit_it()
        assert "`more_providers`" in api.post("/v1/pushes", push, 409)["detail"]
        api.post("/v1/pushes", push_to("0a1b2c3d"), 202)
        assert stored_format(site) == b"1"
        assert old.stop() == 0
        client.push(**push)
        client.submit(campaign)
    site.sandbox.wait_for(3)


def test_the_release_never_sends_a_push_without_its_category_or_its_time(site, today):
    uses = [{"category": "news"}, {"delay": "1h"}, {"key": "k"}]
    pushes = [push_to("0a1b2c3d", **use) for use in uses]
    redis, push_list = site.redis.client, "geventpush:{shop}:push_list"

    # The release alone takes these, as it might if it had missed the format.
    old = site.start()
    packed = [CheckedPush(parse_push(json.dumps(push).encode())).pack() for push in pushes]
    redis.rpush(push_list, *packed, *map(json.dumps, pushes))
    eventually(lambda: redis.llen(f"{push_list}:rejected") == 6)

    site.version = today
    api = site.serve(more="[categories.news]")
    with Client(site.config) as client:
        for push in pushes:
            assert "`people`" in api.post("/v1/pushes", push, 409)["detail"]
            with pytest.raises(ConflictError, match="`people`, which these daemons lack"):
                client.push(**push)
    old.signal(signal.SIGSTOP)  # so that today's daemon takes the next entries
    redis.rpush(push_list, *map(json.dumps, pushes), json.dumps(push_to("0b1b2c3d")))
    site.sandbox.wait_for(1)
    old.signal(signal.SIGCONT)
    assert redis.llen(f"{push_list}:rejected") == 9
    assert (stored_format(site), list(site.sandbox.accepted)) == (b"1", ["0b1b2c3d"])


def test_experiments_are_refused_beside_the_release_which_would_send_to_all(site, today):
    site.start()
    site.version = today
    for keys in ({"control": "10%"}, {"canary": "1%"}, {"variants": {"a": {}, "b": {}}}):
        refused = site.try_send(devices(5), **keys)
        assert (refused.code, "`experiments`, which these daemons lack" in refused.err) == (2, True)
    assert stored_format(site) == b"1"


def test_pause_all_is_refused_beside_the_release_which_would_not_obey_it(site, today):
    old = site.start()
    site.version = today
    refused = site.cli("pause", "--all")
    assert (refused.code, "`pause_all`, which these daemons lack" in refused.err) == (2, True)
    assert not site.redis.client.exists("geventpush:{shop}:paused_all")
    old.stop()
    assert site.cli("pause", "--all").code == 0
    assert stored_format(site) == b"2"


def test_a_tracked_campaign_is_refused_beside_the_release_which_would_sign_nothing(site, today):
    site.start()
    site.version = today
    site.config.write_text(site.config.read_text() + TRACKING)
    campaign = {"id": "sale", "track": True, "audience": {"devices": [*devices(1)]}}
    (file := site.folder / "tracked.json").write_text(json.dumps(campaign | {"message": MESSAGE}))
    refused = site.cli("send", file)
    assert (refused.code, "`tracking`, which these daemons lack" in refused.err) == (2, True)
    assert stored_format(site) == b"1"


def test_the_export_warns_of_a_release_whose_sweep_would_not_wait(site, today, databases):
    old = site.start()
    gone = {"id": 9, "platform": "apns", "token": site.sandbox.token(9, "apns", "dead")}
    site.send([*devices(2), gone], id="earlier")
    rpush(site, to_device(1))
    site.finish("earlier"), site.wait_until(lambda status: status["accepted"], "@urgent")
    site.version = today
    warehouse = Warehouse(site, databases("sqlite"))
    daemon = site.start()
    assert f":{old.process.pid} (version 0.2.0)" in daemon.wait_for("export.at_risk")["reason"]
    site.send(devices(5))
    site.finish(), warehouse.catch_up()
    assert warehouse.select("run") == {"earlier": 3, "@urgent": 1, "sale": 5}
    assert (warehouse.select("id", "dead_tokens"), stored_format(site)) == ({"9": 1}, b"1")
    old.stop()
    daemon.signal(signal.SIGHUP)
    eventually(lambda: site.redis.client.sismember("geventpush:{shop}:needs", "export"))
