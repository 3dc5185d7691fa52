"""One bad device, a bad day, and bad settings are told apart."""

import signal
import time
from collections import Counter

import pytest

from geventpush.sandbox.apple import apns_error
from geventpush.sandbox.google import fcm_error
from geventpush.sandbox.wire import Fault
from tests.support.audiences import devices, token_of
from tests.support.sending import certificate_settings, on_requests
from tests.support.site import once_each
from tests.support.waiting import eventually


def with_prefix(prefix, rows):
    return [row | {"token": prefix + row["token"][len(prefix) :]} for row in rows]


def test_scattered_errors_are_retried_and_a_hopeless_device_fails_with_its_attempts(site, sandbox):
    rows, tries = list(devices(2000, ["fcm"])), Counter()
    unlucky, hopeless = {row["token"] for row in rows[::20]}, rows[505]["token"]

    def script(push):
        tries[push.token] += 1
        fails = push.token == hopeless or (push.token in unlucky and tries[push.token] == 1)
        return fcm_error(500, "INTERNAL") if fails else None

    sandbox.script = script
    daemon = site.start()
    site.send(rows)
    assert site.finish() == {"accepted": 1999, "failed": 1}
    results = Counter(
        (row["outcome"], row["reason"], row["attempts"]) for row in site.results("sale")
    )
    assert results == {
        ("accepted", None, 1): 1899,
        ("accepted", None, 2): 100,
        ("failed", "INTERNAL", 5): 1,
    }
    assert tries[hopeless] == 5
    assert not daemon.events("dependency.down")

    sandbox.script = None
    retried = site.cli("retry", "sale", "--wait", "--json").json
    assert retried.items() >= {"id": "sale@retry1", "total": 1, "accepted": 1}.items()
    assert site.cli("status", "sale", "--json").json["id"] == "sale@retry1"
    assert [(row["run"], row["id"]) for row in site.results("sale", "--token", hopeless)] == [
        ("sale", 506),
        ("sale@retry1", 506),
    ]
    assert "no failed devices" in site.cli("retry", "sale").err
    assert sandbox.accepted == once_each(rows)


def test_a_hundred_hopeless_devices_fail_once_others_have_passed_and_the_run_ends(site, sandbox):
    site.configure(max_attempts=1)
    rows = list(devices(150, ["fcm"]))
    hopeless = {row["token"] for row in rows[:100]}  # the first slice, which looks like an outage
    sandbox.script = lambda push: fcm_error(500, "INTERNAL") if push.token in hopeless else None
    site.start()
    site.send(rows)
    assert site.finish() == {"accepted": 50, "failed": 100}
    assert site.status()["reasons"] == {"INTERNAL": 100}
    assert sandbox.accepted == once_each(rows[100:])


@pytest.mark.parametrize(
    ("on_doubt", "outcome", "copies"), [("resend", "accepted", 2), ("skip", "unknown", 1)]
)
def test_a_push_taken_but_not_confirmed_follows_on_doubt(site, sandbox, on_doubt, outcome, copies):
    sandbox.script = on_requests({1: Fault.ACCEPT_THEN_CUT})
    site.start()
    site.send(devices(1, ["fcm"]), on_doubt=on_doubt)
    assert site.finish() == {outcome: 1}
    assert [
        push.payload["message"]["android"]["notification"]["tag"] for push in sandbox.pushes
    ] == ["sale"] * copies


@pytest.mark.parametrize("outage", ["closed", "503", "silent"])
def test_a_provider_that_is_down_fails_nobody(site, sandbox, outage):
    site.configure(
        max_attempts=1, request_timeout="1s" if outage == "silent" else "10s", stall_after="1s"
    )
    if outage == "closed":
        sandbox.stop()
    fault = apns_error(503, "ServiceUnavailable") if outage == "503" else Fault.GO_SILENT
    sandbox.script = script = on_requests(lambda _: fault)
    daemons = [site.start(), site.start()]
    site.send(rows := list(devices(300, ["apns"])))
    eventually(
        lambda: int(site.redis.client.hget("geventpush:{shop}:provider:apns", "failures") or 0) >= 2
    )
    daemons[0].wait_for("stall", run="sale")
    assert site.status()["pending"] == 300
    assert "apns is backed off" in site.cli("status", "sale").out
    assert len(script.seen) < 110  # the first slice, and then single probes
    sandbox.script = None
    if outage == "closed":
        sandbox.start()
    assert site.finish() == {"accepted": 300}
    assert sandbox.accepted == once_each(rows)
    for event in ("dependency.up", "dependency.down"):
        logged = eventually(
            lambda event=event: [e for d in daemons for e in d.events(event, provider="apns")]
        )
        assert len(logged) == 1


def test_a_silent_provider_does_not_take_the_pool_from_another(site, sandbox):
    site.configure(batch_size=10, request_timeout="120s")
    sandbox.script = on_requests(lambda n: Fault.IGNORE if n > 10 else None)
    site.start(5)
    site.send(devices(500, ["apns"]), id="stuck")
    eventually(lambda: len(sandbox.script.seen) >= 40)
    sandbox.script = lambda push: Fault.IGNORE if push.provider == "apns" else None
    site.send(devices(100, ["fcm"]))
    assert site.finish() == {"accepted": 100}


def test_a_project_429_holds_fcm_back_on_every_daemon_and_not_apns(site, sandbox):
    site.configure(max_attempts=1)
    times = []

    def script(push):
        if push.provider == "fcm":
            times.append(time.monotonic())
            over_quota = fcm_error(429, info="RATE_LIMIT_EXCEEDED", retry_after="5")
            return over_quota if len(times) == 1 else None
        return None

    sandbox.script = script
    site.start(), site.start()
    site.send(devices(1, ["fcm"]))
    site.wait_until(lambda status: status["outages"])
    site.send(devices(200, start=10), id="other")
    assert (site.finish(), site.finish("other")) == ({"accepted": 1}, {"accepted": 200})
    assert times[1] - times[0] >= 4.99
    assert sandbox.pushes[0].provider == "apns"


@pytest.mark.parametrize("platform", ["apns", "fcm"])
def test_a_429_about_one_device_delays_that_device_alone(site, sandbox, platform):
    site.configure(retry_delay="2s", batch_size=10)
    busy = {
        "apns": apns_error(429, "TooManyRequests"),
        "fcm": fcm_error(429, "QUOTA_EXCEEDED", quota="device", retry_after="2"),
    }
    times = []
    sandbox.script = on_requests(
        lambda n: times.append(time.monotonic()) or (busy[platform] if n == 1 else None)
    )
    daemon = site.start()
    site.send(devices(50, [platform]))
    assert site.finish() == {"accepted": 50}
    assert sandbox.pushes[-1].token == token_of(1, platform)
    assert times[-1] - times[0] >= 1.99
    assert not daemon.events("dependency.down")


@pytest.mark.parametrize(
    ("platform", "refusal", "words"),
    [
        ("apns", apns_error(400, "BadDeviceToken"), "wrong `environment`"),
        ("apns", apns_error(403, "InvalidProviderToken"), "`key_id`"),
        (
            "fcm",
            fcm_error(400, "INVALID_ARGUMENT", field="message.android.color"),
            "the message is wrong",
        ),
    ],
)
def test_wrong_settings_hold_one_provider_before_the_damage(
    site, sandbox, platform, refusal, words
):
    site.configure(batch_size=30)
    sandbox.script = lambda push: refusal if push.provider == platform else None
    daemon = site.start()
    output = site.try_send(rows := list(devices(1200)), "--wait", "--json")
    assert output.code == 3
    assert output.json.items() >= {"state": "paused", "accepted": 600, "pending": 600}.items()
    assert words in output.json["holds"][platform]
    assert words in output.json["reason"]
    assert words in daemon.wait_for("lane.held", provider=platform)["reason"]
    assert sandbox.statuses[refusal.status] <= 130
    assert "dead" not in site.stored_keys()

    sandbox.script = None
    assert site.cli("resume", "sale").code == 0
    assert site.finish() == {"accepted": 1200}
    assert sandbox.accepted == once_each(rows)


def test_a_few_accepted_among_refusals_do_not_hide_a_mix_up_and_force_overrides_it(site):
    site.start()
    dead = with_prefix("dead", devices(1, ["apns"], start=900))
    site.send([*devices(2, ["apns"]), *with_prefix("bad", devices(150, ["apns"], start=3)), *dead])
    assert site.wait_paused()["pending"] == 151
    assert "dead" not in site.stored_keys()
    site.cli("resume", "sale", "--force")
    assert site.finish() == {"accepted": 2, "failed": 150, "dead": 1}


def test_dead_tokens_in_the_slice_before_a_hold_are_not_retired(site):
    site.start()
    dead = with_prefix("dead", devices(10, ["apns"]))
    site.send([*dead, *with_prefix("bad", devices(200, ["apns"], start=11))])
    assert site.wait_paused()["pending"] == 210
    assert "dead" not in site.stored_keys()
    site.cli("resume", "sale", "--force")
    assert site.finish() == {"failed": 200, "dead": 10}


def test_an_old_audience_that_opens_with_dead_tokens_is_not_held(site):
    old = list(devices(3000, ["apns"]))
    old = [with_prefix("bad" if row["id"] % 10 == 0 else "dead", [row])[0] for row in old]
    site.start()
    site.send([*old, *devices(100, ["apns"], start=5000)])
    assert site.finish() == {"accepted": 100, "dead": 2700, "failed": 300}


def test_a_wrong_topic_is_mended_by_sighup_and_bad_settings_are_not_taken(site, sandbox):
    site.configure(apps=sandbox.settings().replace("com.example.shop", "com.example.typo"))
    daemon = site.start()
    site.send(devices(10, ["apns"]))
    assert "`topic`" in site.wait_paused()["reason"]

    site.configure(apps=sandbox.settings().replace("AuthKey", "Missing"))
    daemon.signal(signal.SIGHUP)
    assert "Missing" in daemon.wait_for("settings.rejected")["reason"]
    site.send(devices(5, ["fcm"]), id="meanwhile")
    assert site.finish("meanwhile") == {"accepted": 5}

    site.configure()
    daemon.signal(signal.SIGHUP)
    daemon.wait_for("settings.reloaded")
    site.cli("resume", "sale")
    assert site.finish() == {"accepted": 10}
    daemon.wait_for("run.resumed", run="sale")


def test_reloads_in_mid_campaign_lose_and_repeat_nobody(site, sandbox):
    sandbox.latency_s = 0.05
    site.configure(batch_size=200)
    daemon = site.start(4)
    site.send(rows := list(devices(8000)))
    for number in (1, 2, 3):
        sandbox.wait_for(number * 1000)
        daemon.signal(signal.SIGHUP)
        daemon.wait_for("settings.reloaded", number)
    assert site.finish() == {"accepted": 8000}
    assert sandbox.accepted == once_each(rows)


def test_an_expired_certificate_is_named_and_ios_waits_for_a_new_one(site, sandbox):
    site.configure(apps=certificate_settings(sandbox, site.folder / "push.pem", days=-1))
    daemon = site.start()
    assert daemon.wait_for("credential.expiring", level="error")["file"].endswith("push.pem")
    assert site.cli("check").code == 2
    site.send(devices(20))
    status = site.wait_paused()
    assert (status["accepted"], "push.pem expired" in status["reason"]) == (10, True)

    certificate_settings(sandbox, site.folder / "push.pem", days=20)
    daemon.signal(signal.SIGHUP)
    assert site.finish() == {"accepted": 20}
    assert daemon.wait_for("credential.expiring", level="warning")["days_left"] == 19
    assert "Renew it" in site.cli("check").out


def test_a_provider_that_the_daemon_has_not_loaded_is_held_until_it_has(site, sandbox):
    site.configure(apps=sandbox.settings().partition("[apps.shop.fcm]")[0])
    daemon = site.start()
    site.configure()
    site.send(devices(10))
    assert "no [apps.shop.fcm]" in site.wait_paused()["reason"]
    daemon.signal(signal.SIGHUP)
    assert site.finish() == {"accepted": 10}


def test_daemons_and_their_restarts_show_apple_one_jwt(site, sandbox):
    for run in ("first", "second"):
        daemon = site.start()
        site.send(devices(3, ["apns"]), id=run)
        site.finish(run)
        daemon.stop()
    assert len({push.headers["authorization"] for push in sandbox.pushes}) == 1
