"""/metrics, /healthz and the alert rules."""

import re
import signal
import subprocess
import time
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from geventpush.engine.meters import MAX_KINDS_OF_ENDING, Meters
from geventpush.model.devices import Devices, Ending
from geventpush.model.outcome import Outcome
from geventpush.sandbox.apple import apns_error
from tests.support.api import KEY
from tests.support.audiences import devices
from tests.support.sending import certificate_settings
from tests.support.servers import find_program
from tests.support.waiting import eventually

RULES = Path(__file__).parents[2] / "deploy/alerts.yml"


def promtool(*arguments, **options):
    command = [find_program("promtool"), *arguments]
    ended = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert ended.returncode == 0, ended.stdout + ended.stderr


def value(api, name, **labels):
    return sum(
        sample.value
        for family in text_string_to_metric_families(api.ask("GET", "/metrics").text)
        for sample in family.samples
        if sample.name == f"geventpush_{name}" and labels.items() <= sample.labels.items()
    )


def test_metrics_count_what_happened_and_outlast_a_reload(site, sandbox):
    api = site.serve(key=KEY, apps=certificate_settings(sandbox, site.folder / "a.pem", days=20))
    sandbox.latency_s, rows = 0.06, list(devices(200, ["apns"]))
    rows[0]["token"], rows[1]["platform"] = "dead", 'odd"\nword'
    site.send(rows)
    site.finish()
    api.daemon.wait_for("run.done")
    api.daemon.signal(signal.SIGHUP)
    api.daemon.wait_for("settings.reloaded")
    for number in range(5):
        api.get(f"/v1/campaigns/{number}", 404)
        api.get(f"/{number}", 404)
    eventually(lambda: value(api, "devices_total", provider="apns", outcome="accepted") == 198)
    assert value(api, "devices_total", app="shop", outcome="dead", reason="Unregistered") == 1
    assert value(api, "devices_total", provider="none", outcome="skipped", reason="invalid") == 1
    assert value(api, "provider_latency_seconds_count") == 199
    assert value(api, "provider_latency_seconds_bucket", le="0.05") == 0
    assert value(api, "provider_connections_total") == sandbox.handshakes
    assert 19 < (value(api, "certificate_expiry_timestamp_seconds") - time.time()) / 86400 < 21
    for route in ("/v1/campaigns/{id}", ""):
        assert value(api, "http_requests_total", route=route, status="404") == 5

    text = api.ask("GET", "/metrics").text
    promtool("check", "metrics", input=text)
    for name in re.findall(r"geventpush_\w+", RULES.read_text()):
        start = "# TYPE " if "_export_" in name else ""  # Without [export] they have no samples.
        assert re.search(rf"^{start}{name}\b", text, re.MULTILINE), name


def test_a_stall_fails_the_health_check_and_shows_in_the_queue(site, sandbox):
    api = site.serve(stall_after="1s")
    sandbox.script = lambda _: apns_error(503, "ServiceUnavailable")
    site.send(devices(300, ["apns"]))
    eventually(lambda: "stalled" in api.ask("GET", "/healthz").text)
    assert "sale" not in api.get("/healthz", 503)["detail"]
    api.get("/readyz")
    eventually(lambda: value(api, "queue_age_seconds", kind="campaign") > 1)
    assert value(api, "queue_devices", provider="apns", kind="campaign") == 300
    assert value(api, "runs", state="sending") == value(api, "provider_backed_off") == 1
    eventually(lambda: value(api, "runs_stalled"))
    sandbox.script = None
    site.finish()
    eventually(lambda: api.ask("GET", "/healthz").ok and not value(api, "queue_devices"))


def test_a_provider_cannot_add_labels_without_end():
    meters = Meters()
    meters.count_endings(Ending("apns", Outcome.FAILED, Devices([1]), f"R{n}") for n in range(999))
    assert (len(meters.endings), meters.endings.total()) == (MAX_KINDS_OF_ENDING + 1, 999)


def test_the_alert_rules_are_sound_and_fire():
    promtool("check", "rules", RULES)
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))
