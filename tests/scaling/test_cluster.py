import signal
from functools import partial
from itertools import count

import pytest

from geventpush.engine.feeder import Feeder
from geventpush.engine.guard import unless_down
from geventpush.engine.runtime import Runtime
from geventpush.errors import UnreachableError
from geventpush.settings import Settings
from geventpush.store import lanes
from geventpush.store.lanes import Lane
from geventpush.store.pages import look_up_rows
from geventpush.store.shard import Shard, new_token
from tests.support.api import push_to
from tests.support.audiences import devices
from tests.support.exporting import Warehouse, ids_of
from tests.support.replicated import Cluster
from tests.support.site import once_each
from tests.support.team import TEAM_KEYS, key_of
from tests.support.tracking import TRACKING, events_of
from tests.support.waiting import eventually

APPS = ("shop", "games", "blog")


@pytest.fixture
def cluster(keys, site):
    with Cluster(keys) as started:
        assert len(set(map(started.shard_of, APPS))) == 3
        site.use_redis(started.section())
        yield started


def serve(site, sandbox, **sender):
    apps = "".join(map(sandbox.settings, APPS))
    return site.serve(apps=apps, **sender)


def audience(app, size):
    return list(devices(size, start=100_000 * APPS.index(app) + 1))


def test_a_slot_that_moves_in_mid_campaign_holds_its_own_app_only_and_repeats_nothing(
    site, sandbox, cluster
):
    api = serve(site, sandbox, batch_size=200)
    daemons = [site.daemons[0], site.start()]
    for app in APPS:
        site.send(audience(app, 3000), app=app, rate="1000/s")
    site.wait_until(lambda status: status["accepted"] >= 300)

    target = cluster.shard_of("games")
    cluster.begin_move("shop", target)
    assert cluster.move_keys("shop", target, 3)
    for daemon in daemons:
        assert "slot is being moved" in daemon.wait_for("dependency.down", app="shop")["reason"]
    assert site.finish(app="games") == site.finish(app="blog") == {"accepted": 3000}
    assert [api.ask("GET", path).status_code for path in ("/healthz", "/readyz")] == [503, 200]
    metrics = api.ask("GET", "/metrics").text
    assert 'dependency_up{dependency="redis",name="shop"} 0.0' in metrics
    assert 'dependency_up{dependency="redis",name="games"} 1.0' in metrics

    cluster.end_move("shop", target)
    assert site.finish() == {"accepted": 3000}
    assert sandbox.accepted == once_each(row for app in APPS for row in audience(app, 3000))
    assert len(site.results("sale", "--app", "shop")) == 3000
    assert f"{target.port} is the Cluster's shard for `shop`, `games`" in site.cli("check").out
    for daemon in daemons:
        daemon.wait_for("dependency.up", app="shop")
        assert {event["app"] for event in daemon.events("dependency.down")} == {"shop"}
        assert not daemon.events("task.failed")


def test_events_for_apps_on_several_shards_are_counted_reported_and_erased(site, sandbox, cluster):
    api = serve(site, sandbox, more=TRACKING)
    for app in APPS:
        site.send(audience(app, 4), app=app, track=True)
        site.finish(app=app)
    opens = events_of(sandbox.pushes)
    assert api.post("/v1/events", {"events": opens})["recorded"] == 12
    for each in events_of(sandbox.pushes, "received"):
        assert api.ask("POST", "/e", each).status_code == 204
    for app in APPS:
        site.wait_until(lambda status: status["received"] == 4, app=app)
        (arm,) = site.report("sale", "--app", app)["arms"]
        assert (arm["users"], arm["opened"]) == (3, 3)
    assert site.cli("users", "erase", 1, "--app", "shop", "--json").json["removed"]["events"] == 4


def test_a_shard_fails_over_while_the_others_go_on(site, sandbox, cluster):
    primary = cluster.shard_of("shop")
    replica = cluster.add_replica(primary)
    site.use_redis(cluster.section(nodes=None, url=primary.url), is_sound=False)
    api = serve(site, sandbox, batch_size=100, lease="2s")  # which is told only of the doomed node
    site.use_redis(cluster.section(), is_sound=False)
    site.configure(apps="".join(map(sandbox.settings, APPS)))
    site.send(rows := audience("shop", 2000), app="shop", rate="1000/s")
    sandbox.wait_for(300)
    primary.client.execute_command("PUBLISH", "mark", "")
    assert primary.client.wait(1, 60_000) == 1
    primary.stop(signal.SIGKILL)
    site.daemons[0].wait_for("dependency.down", app="shop")

    api.post("/v1/pushes", push_to("0b" * 32), 503, app="shop")
    api.post("/v1/pushes", push_to("0b" * 32), 202, app="games")
    site.send(audience("blog", 500), app="blog")
    assert site.finish(app="blog") == {"accepted": 500}
    eventually(lambda: sandbox.accepted["0b" * 32] == 1)
    metrics = api.ask("GET", "/metrics").text
    assert all(f'push_list_entries{{app="{app}"}}' in metrics for app in APPS[1:])

    for node in {*cluster.shards, replica} - {primary}:
        node.client.config_set("cluster-node-timeout", 1000)
    site.daemons[0].wait_for("dependency.up", app="shop")
    assert site.finish() == {"accepted": 2000}
    assert once_each(rows).keys() <= sandbox.accepted.keys()


def test_a_silent_shard_is_passed_over_for_all_its_apps_at_once(site, cluster):
    frozen = cluster.shard_of("shop")
    neighbour = next(app for n in count() if cluster.shard_of(app := f"app{n}") is frozen)
    shards = [Shard(site.link, app) for app in ("shop", neighbour, APPS[1])]
    assert all(shard.now_ms() for shard in shards)
    asked = []

    def ask(shard):
        asked.append(shard.app)
        return shard.now_ms()

    frozen.process.send_signal(signal.SIGSTOP)
    try:
        answers = [unless_down(shard, partial(ask, shard)) for shard in shards]
    finally:
        frozen.process.send_signal(signal.SIGCONT)
    assert (list(map(bool, answers)), asked) == ([False, False, True], ["shop", APPS[1]])
    eventually(lambda: unless_down(shards[1], shards[1].now_ms))


def test_no_script_runs_on_a_slot_in_motion_and_wrong_settings_name_their_remedy(
    site, cluster, monkeypatch
):
    """A claim of part of the last job empties its lane and fills it again, which there fails."""
    site.send(devices(100, ["apns"]))
    shard, lane = Shard(site.link, "shop"), Lane("apns", "sale")
    Feeder(Runtime(site.link, Settings(site.config)), "shop", "sale", print).run()
    shard.command("hset", shard.keys_of("sale").run, "apns.open", 1)
    assert lanes.claim(shard, lane, new_token(), lease_ms=60_000, most=10)
    monkeypatch.setattr("geventpush.store.link._COMMAND_PATIENCE_S", 0)
    cluster.begin_move("shop", target := cluster.shard_of("games"))
    with pytest.raises(UnreachableError, match="slot is being moved"):
        lanes.claim(shard, lane, new_token(), lease_ms=60_000, most=10)
    with pytest.raises(UnreachableError, match="slot is being moved"):
        look_up_rows(shard, "sale", bytes(8 * 3000))
    cluster.end_move("shop", target)
    assert look_up_rows(shard, "sale", bytes(8 * 3000)) == ([], {})
    assert lanes.claim(shard, lane, new_token(), lease_ms=60_000).lease.count == 90

    node = cluster.shard_of("blog").url
    plain = dict.fromkeys(["nodes", "username", "password", "ca_file", "cert_file"])
    for changes, code, words in [
        ({"nodes": None, "url": node}, 0, ""),
        ({"nodes": None, "url": node, "cluster": None}, 2, "Add `cluster = true`"),
        ({"url": node.replace("/0", "/1")}, 2, "only database 0"),
        ({"password": "SECRET"}, 2, "`redis.password`"),
        ({"ca_file": None}, 1, "certificate verify failed"),
        ({"nodes": ["127.0.0.1:1"]}, 1, "Cannot reach Redis at 127.0.0.1:1"),
        ({**plain, "url": site.redis.url}, 2, "Remove `cluster = true`"),
    ]:
        site.use_redis(cluster.section(**changes), is_sound=False)
        output = site.cli("status")
        assert (output.code, words in output.err) == (code, True), output.err
        assert "SECRET" not in output.err


def test_each_apps_waiting_pushes_stay_on_its_shard(site, sandbox, cluster):
    api = serve(site, sandbox)
    for number, app in enumerate(APPS):
        api.post("/v1/pushes", push_to(f"0{number}" * 32, key="a", delay="100ms"), 202, app=app)
        api.post("/v1/pushes", push_to("0f" * 32, key="b", delay="1h"), 202, app=app)
        assert api.get("/v1/pushes/b", app=app)["key"] == "b"
        assert api.post("/v1/pushes", {"cancel": "b"}, 202, app=app) == {"result": "cancelled"}
    sandbox.wait_for(3)
    assert sandbox.accepted == {f"0{number}" * 32: 1 for number in range(3)}


def test_sessions_searches_the_history_and_pause_all_span_the_shards(site, sandbox, cluster):
    api = serve(site, sandbox, http=TEAM_KEYS)
    api.post("/v1/session", {"key": key_of("author")})
    for app in APPS:
        site.send(audience(app, 1), app=app, schedule={"at": "2100-01-01T00:00:00Z"})
    assert api.post("/v1/pause-all")["changed"] == len(APPS)
    assert api.get("/v1/campaigns", q="weekend", state="paused")["total"] == len(APPS)
    assert api.get("/v1/campaigns/sale/history", app="blog")["items"][-1]["who"] == "author"


def test_the_export_and_its_erasures_span_the_shards(site, sandbox, cluster, databases):
    warehouse = Warehouse(site, databases("sqlite"), apps="".join(map(sandbox.settings, APPS)))
    daemon = site.start()
    for at, app in enumerate(APPS):
        gone = {
            "id": at,
            "user_id": 7,
            "platform": "apns",
            "token": sandbox.token(1, "apns", "dead"),
        }
        site.send([*audience(app, 4), gone], app=app)
    for app in APPS:
        site.finish(app=app)
    warehouse.open(audience("shop", 1))
    for app in APPS:
        warehouse.catch_up(app)
    assert warehouse.select("app", "dead_tokens") == dict.fromkeys(APPS, 1)
    assert warehouse.select("id", "events") == {"1": 1}

    daemon.stop()
    warehouse.database.execute("ALTER TABLE push_events RENAME TO away")
    assert site.cli("users", "erase", 7).code == 1
    warehouse.database.execute("ALTER TABLE away RENAME TO push_events")
    site.start().wait_for("export.erased", 3)
    kept = ids_of(row for app in APPS for row in audience(app, 4))
    assert warehouse.select("id") == {**kept, None: 3}
    assert not warehouse.select("app", "dead_tokens")
