"""Replies that the providers really give, through a daemon."""

import email.utils
import time
from datetime import datetime

from geventpush.sandbox.apple import apns_error
from geventpush.sandbox.google import fcm_error
from geventpush.sandbox.wire import Answer
from tests.support.audiences import devices
from tests.support.sending import certificate_settings


def test_one_devices_trouble_at_fcm_stays_its_own(site, sandbox):
    rows = list(devices(1000, ["fcm"]))
    dead_iphone = fcm_error(400, "INVALID_ARGUMENT", apple=(410, "Unregistered"))
    debug_build = fcm_error(401, "THIRD_PARTY_AUTH_ERROR", apple=(403, "BadEnvironmentKeyInToken"))
    answers = {row["token"]: dead_iphone for row in rows[:100]}
    answers[rows[500]["token"]] = debug_build
    answers[rows[600]["token"]] = fcm_error(429, "QUOTA_EXCEEDED", "Quota exceeded.")
    sandbox.script = lambda push: answers.get(push.token)
    api = site.serve("[http.gorush]\nsync = true\nhide_token = false")
    site.send(rows)
    status = site.wait_until(lambda status: status["waiting_until"] and status["pending"] < 2)
    assert [status[key] for key in ("accepted", "dead", "failed", "pending")] == [898, 100, 1, 1]
    assert (status["holds"], status["outages"]) == ({}, {})
    assert status["reasons"] == {"Unregistered": 100, "THIRD_PARTY_AUTH_ERROR": 1}
    site.daemons[0].wait_for("provider.refuses")
    assert "BadEnvironmentKeyInToken" in site.daemons[0].events("provider.refuses")[0]["reason"]

    answers["iphone"] = dead_iphone
    item = {"platform": 2, "tokens": ["iphone", "android"], "topic": "news", "message": "x" * 3000}
    logs = api.ask("POST", "/api/push", json={"notifications": [item]}).json()["logs"]
    errors = {entry["token"]: entry["error"] for entry in logs}
    assert errors.keys() == {"iphone", "news"}
    assert errors["iphone"] == "Requested entity was not found."
    assert "the limit is 2048" in errors["news"]


def test_apples_waits_its_bad_tokens_and_its_goaway(site, sandbox):
    site.config.write_text(site.config.read_text().replace('retry_delay = "50ms"', ""))
    rows = list(devices(400, ["apns"]))
    date = email.utils.formatdate(time.time() + 1800, usegmt=True)
    answers = {row["token"]: apns_error(400, "BadDeviceToken") for row in rows[:3]}
    answers[rows[150]["token"]] = apns_error(500, "InternalServerError")
    busy = Answer(429, b'{"reason": "TooManyRequests"}', {"retry-after": date})
    answers |= {row["token"]: busy for row in rows[200:]}
    sandbox.script = lambda push: answers.get(push.token)
    daemon, began = site.start(), time.time()
    site.send(rows)
    status = site.wait_until(lambda status: status["waiting_until"] and status["accepted"] == 196)
    assert [status[key] for key in ("accepted", "failed", "pending")] == [196, 3, 201]
    assert datetime.fromisoformat(status["waiting_until"]).timestamp() >= began + 900
    (lane,) = site.redis.client.keys("*sale*lane*apns*")
    assert site.redis.client.zcard(lane) == 2

    site.send(rows[:100], id="next")
    assert site.finish("next") == {"accepted": 97, "skipped": 3}
    assert rows[0]["token"] not in site.cli("tokens", "dead").out

    daemon.kill()
    site.configure(apps=certificate_settings(sandbox, site.folder / "push.pem"))
    sandbox.apple.is_other_environment = True
    site.start()
    site.send(rows[3:100], id="held")
    status = site.wait_paused("held")
    assert status["pending"] == 97
    assert status["holds"]["apns"].startswith("BadCertificateEnvironment: The certificate in")
