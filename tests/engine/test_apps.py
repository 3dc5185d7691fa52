"""Many apps, a faulty app, a renamed app, and daemons whose settings differ."""

import signal
import sys
from collections import Counter

import pytest

from geventpush.engine.app_loop import AppLoop
from geventpush.engine.runtime import Runtime
from geventpush.settings import Settings
from tests.engine.test_schedules import daily_at, from_now, miss_days, run_of, wait_for_run
from tests.engine.test_urgent import LIST, drained, entry, push
from tests.support.api import Api, push_to
from tests.support.audiences import devices, token_of
from tests.support.daemons import GEVENTPUSH
from tests.support.servers import RedisServer
from tests.support.waiting import eventually


def many_apps(sandbox, count):
    names = [*(f"idle{number}" for number in range(count - 1)), "shop"]
    return "\n".join(sandbox.settings(name, ["apns"]) for name in names)


def script_calls(site):
    return site.redis.client.info("commandstats")["cmdstat_evalsha"]["calls"]


def test_idle_apps_are_not_polled_one_by_one_and_still_get_their_work_done(site, sandbox):
    site.configure(apps=many_apps(sandbox, 200), heartbeat="500ms", lease="1s")
    daemon = site.start()
    site.send(devices(1, ["apns"]), app="idle7", schedule={"at": "2199-01-01T09:00:00Z"})
    beats, calls = len(daemon.events("heartbeat")) + 2, []
    for beat in (beats, beats + 4):
        uptime_s = daemon.wait_for("heartbeat", beat)["uptime_s"]
        calls.append((uptime_s, script_calls(site)))
    # One call for each app at each poll would be 18,000 a second.
    assert calls[1][1] - calls[0][1] < 600 * (calls[1][0] - calls[0][0] + 1)

    push(site, entry(1))
    assert drained(site, 1) == {"accepted": 1}
    sent = site.send(devices(300, ["apns"]), app="shop", id="slow", rate="100/s")
    assert "No daemon" not in sent.err
    sandbox.wait_for(20)
    daemon.kill()
    daemon = site.start()
    assert site.finish("slow") == {"accepted": 300}
    daemon.wait_for("run.done", app="shop", run="slow")


def test_where_one_script_cannot_see_all_apps_they_take_turns(site, sandbox):
    with RedisServer("--cluster-enabled", "yes") as sharded:
        sharded.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        eventually(
            lambda: "cluster_state:ok" in str(sharded.client.cluster("info")).replace("': '", ":")
        )
        site.configure(apps=many_apps(sandbox, 10))
        runtime = Runtime(sharded.link(), Settings(site.config))
        runtime.note_work(runtime.apps["shop"])
        loop = AppLoop(runtime, "intake", 2, work_keys=["push_list"])
        assert loop.run(lambda app: app.name) == []
        visits = Counter(name for _ in range(5) for name in loop.run(lambda app: app.name))
    assert visits == {**dict.fromkeys(runtime.apps, 1), "shop": 5}


def test_an_error_pauses_one_app_and_not_the_round(site, sandbox):
    site.configure(apps=many_apps(sandbox, 3))
    loop, tried = AppLoop(Runtime(site.link, Settings(site.config)), "test", 3), []

    def work(app):
        tried.append(app.name)
        return 1 / (app.name != "idle0")

    assert loop.run(work) == loop.run(work) == [1, 1]
    assert tried == ["idle0", "idle1", "shop", "idle1", "shop"]


def test_a_push_list_that_is_no_list_is_named_and_troubles_only_its_app(site, sandbox):
    broken = LIST.replace("shop", "idle0")
    site.redis.client.set(broken, entry(1))
    api = site.serve(apps=many_apps(sandbox, 5))
    reason = api.daemon.wait_for("push_list.unreadable", app="idle0")["reason"]
    assert f"{broken} must be a list, and is a string" in reason
    refused = api.post("/v1/pushes", push_to(token_of(2, "apns")), 503, app="idle0")
    assert refused["detail"] == reason
    assert reason in site.cli("check").out.replace("\n", " ")
    push(site, entry(3))
    assert drained(site, 1) == {"accepted": 1}

    site.redis.client.delete(broken)
    site.redis.client.rpush(broken, entry(4))
    site.wait_until(lambda status: status["accepted"], "@urgent", "idle0")
    assert not api.daemon.events("task.failed")


def test_work_that_a_renamed_app_left_is_named(site, sandbox):
    site.send(devices(5))
    push(site, entry(1), entry(2))
    site.configure(apps=sandbox.settings("store"))
    reason = site.start().wait_for("app.stranded", app="shop")["reason"]
    assert "(campaigns: 1, urgent pushes: 2)" in reason
    assert reason in site.cli("check").out


def test_a_daemon_leaves_a_provider_that_it_lacks_to_one_that_has_it(site, sandbox):
    complete = site.start()
    site.send(devices(1), id="first")
    site.configure(apps=sandbox.settings(providers=["apns"]))
    lacking = site.start()
    site.configure()
    complete.signal(signal.SIGSTOP)
    site.redis.client.zadd(  # so that it counts as alive however long the other takes
        "geventpush:{shop}:daemons", {complete.events("daemon.started")[0]["daemon"]: 9e12}
    )
    push(site, entry(1, "fcm"), entry(2, "apns"))
    site.send(devices(10))
    site.wait_until(lambda status: status["accepted"] == 1, "@urgent")
    site.wait_until(lambda status: status["accepted"] == 5)
    complete.signal(signal.SIGCONT)
    assert (drained(site, 2), site.finish()) == ({"accepted": 2}, {"accepted": 10})
    assert not lacking.events("lane.held")


@pytest.mark.parametrize(("data", "accepted"), [({}, 10), ({"from": "reserved by FCM"}, 5)])
def test_a_cron_campaign_uses_a_provider_that_was_added_later(site, sandbox, data, accepted):
    site.configure(apps=sandbox.settings(providers=["apns"]))
    last = from_now(minutes=-2)
    site.send(devices(10), schedule=daily_at(last), message={"body": "Hi", "data": data})
    miss_days(site, 1)
    site.configure()
    daemon = site.start()
    wait_for_run(site, run_of(last))
    assert site.finish(run_of(last))["accepted"] == accepted
    if data:
        assert "from" in daemon.wait_for("provider.left_out", provider="fcm")["reason"]


def test_idle_callers_cannot_use_up_the_files_that_a_run_needs(site, sandbox):
    site.configure("[http]\nlisten = 0")
    daemon = site.start(command=["sh", "-c", 'ulimit -n 128; exec "$@"', "sh", *GEVENTPUSH])
    api = Api(daemon)
    callers = [api.connect() for _ in range(150)]
    site.send(devices(10), schedule={"at": from_now(seconds=2).isoformat()})
    assert site.finish() == {"accepted": 10}
    for caller in callers:
        caller.close()
    eventually(lambda: api.ask("GET", "/healthz").status_code == 200)
    assert not daemon.events("task.failed")


CANNOT_START_FEEDS = """
from gevent import monkey; monkey.patch_all()
import os
from geventpush.__main__ import main
from geventpush.engine import scheduler
real = scheduler.DateTrigger
def trigger(**options):
    if not os.path.exists(os.environ["MENDED"]):
        raise OSError("injected")
    return real(**options)
scheduler.DateTrigger = trigger
main()
"""


def test_a_due_run_that_has_not_started_is_a_stall_and_starts_when_it_can(site):
    site.configure(stall_after="1s")
    mended = site.folder / "mended"
    daemon = site.start(command=[sys.executable, "-c", CANNOT_START_FEEDS], env={"MENDED": mended})
    site.send(devices(1), id="later", schedule={"at": "2199-01-01T09:00:00Z"})
    site.send(devices(10))
    assert "no daemon has started it" in daemon.wait_for("stall", run="sale")["reason"]
    mended.touch()
    assert site.finish() == {"accepted": 10}
    assert daemon.stop() == 0
    assert not daemon.events("stall", run="later")
    for failure in daemon.events("task.failed", task="tick"):
        assert "injected" in failure.pop("exception")


def test_a_reload_that_drops_the_api_keys_says_that_the_port_is_open(site):
    api = site.serve(key="a-key-that-is-long-enough")
    site.configure("[http]\nlisten = 0")
    api.daemon.signal(signal.SIGHUP)
    assert "api_keys" in api.daemon.wait_for("http.open")["reason"]


def test_a_results_key_of_another_type_strands_no_run(site):
    site.redis.client.set("geventpush:{shop}:results", "by mistake")
    daemon = site.start()
    site.send(devices(10))
    assert site.finish() == {"accepted": 10}
    assert "WRONGTYPE" in daemon.wait_for("task.failed", task="sweep")["reason"]
