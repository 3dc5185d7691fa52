"""What the daemon does with events: at /e on both ports, and at /v1/events."""

import json
import signal

from geventpush.model.devices import digest_tokens
from geventpush.model.references import Signer
from geventpush.store import events
from geventpush.store.shard import Shard
from tests.support.api import KEY, Api, read_to_end
from tests.support.audiences import devices
from tests.support.daemons import GEVENTPUSH
from tests.support.servers import free_port
from tests.support.tracking import SECRET, TRACKING, events_of
from tests.support.waiting import eventually

PUBLIC = f"{TRACKING}listen = 0\n"


def phones_port(daemon):
    return Api(daemon, url=daemon.wait_for("daemon.started")["tracking_http"])


def tell(port, *reported):
    for each in reported:
        assert port.ask("POST", "/e", each).status_code == 204


def send_tracked(site, count=5):
    site.send(({**row, "user_id": row["id"]} for row in devices(count)), track=True)
    assert site.finish() == {"accepted": count}
    return events_of(site.sandbox.pushes)


def metric(api, name):
    lines = api.ask("GET", "/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"geventpush_{name}"))


def test_only_a_devices_first_event_with_a_sound_reference_counts(site, sandbox):
    api = site.serve(more=PUBLIC, key=KEY)
    phones, keyless, opens = phones_port(api.daemon), Api(api.daemon), send_tracked(site)
    keyless.session.headers.update(
        {"Origin": "https://shop.example", "Sec-Fetch-Site": "cross-site"}
    )
    tell(phones, opens[0], opens[0], opens[0] | {"event": " Received", "os": "iOS"})
    tell(keyless, opens[0], opens[1])
    assert (site.status()["opened"], site.status()["received"]) == (2, 1)
    assert "2  opened" in site.cli("status", "sale").out

    def signed(secret, app, age_ms):
        device = digest_tokens("apns", ["a"])[0]
        (ref,) = Signer([secret]).sign(app, "sale", shard.now_ms() - age_ms, device)
        return {"ref": ref.decode(), "event": "opened"}

    shard = Shard(site.link, "shop")
    forged, expired = signed(SECRET[::-1], "shop", 0), signed(SECRET, "shop", 8 * 86_400_000)
    refused = [forged, expired, signed(SECRET, "other", 0)]
    tell(phones, *refused, opens[2] | {"event": "bought"}, {"ref": 1}, [], None)
    for body in (b"\xff", b"[" * 1000, json.dumps(opens[2]).encode() + b" " * 1024, b"x" * 10**5):
        assert phones.ask("POST", "/e", data=body).status_code == 204
    for method in ("GET", "PUT"):
        assert phones.ask(method, "/e", opens[2]).status_code == 204
    assert site.status()["opened"] == 2
    assert metric(api, 'events_total{app="shop",event="opened"}') == 2
    assert metric(api, 'events_ignored_total{reason="invalid"}') == 10
    for path in ("/", "/healthz", "/metrics", "/v1/events", "/v1/campaigns", "/e/../metrics"):
        assert phones.ask("GET", path, auth=("", KEY)).status_code == 404

    keyless.session.headers.clear()
    keyless.post("/v1/events", {"events": opens}, 401)
    misspelt = api.post("/v1/events", {"events": [*opens, opens[0] | {"event": "open"}]}, 400)
    assert "events[5].event" in misspelt["detail"]
    api.post("/v1/events", {"events": opens * 2001}, 400)
    counts = api.post("/v1/events", {"events": [*opens, opens[4], *refused]})
    assert counts == {"recorded": 3, "repeated": 3, "expired": 1, "invalid": 2}
    assert api.get("/v1/campaigns/sale")["opened"] == 5


def test_each_app_counts_its_own_events_and_a_key_records_only_for_its_apps(site, sandbox):
    key = f'[http.keys.news]\nkey = "{KEY}"\nrole = "pusher"\napps = ["news"]\n'
    apps = sandbox.settings() + sandbox.settings("news")
    api = Api(site.serve(key, TRACKING, apps=apps).daemon, KEY)
    for app in ("shop", "news"):
        site.send(devices(1), app=app, track=True)
        site.finish(app=app)
    counts = api.post("/v1/events", {"events": events_of(sandbox.pushes)})
    assert (counts["recorded"], counts["invalid"]) == (1, 1)
    assert [site.status(app=app)["opened"] for app in ("shop", "news")] == [0, 1]
    tell(api, *events_of(sandbox.pushes, "received"))
    assert [site.status(app=app)["received"] for app in ("shop", "news")] == [1, 1]


def test_events_are_shown_erased_and_swept(site, sandbox):
    api, shard = site.serve(more=PUBLIC), Shard(site.link, "shop")
    daemon = api.daemon
    phones, opens = phones_port(daemon), send_tracked(site, 2)
    push = sandbox.pushes[0]
    user = next(row["id"] for row in devices(2) if row["token"] == push.token)
    tell(phones, *opens)
    assert site.cli("users", "show", user, "--json").json["results"][0]["events"] == ["opened"]
    assert "The device reported: opened." in site.cli("users", "show", user).out

    assert site.cli("users", "erase", user, "--json").json["removed"]["events"] == 1
    tell(phones, opens[0] | {"event": "received"})
    assert (site.status()["opened"], site.status()["received"]) == (2, 0)
    keys, client = shard.keys_of("sale"), site.redis.client
    stored = b"".join([*client.lrange(keys.events, 0, -1), *client.hvals(keys.events_seen)])
    digests = [digest_tokens(each.provider, [each.token])[0] for each in sandbox.pushes]
    assert [digest in stored for digest in digests] == [False, True]

    site.configure(f"[http]\nlisten = 0\n{PUBLIC}", retention="1s")
    daemon.signal(signal.SIGHUP)
    eventually(lambda: not events.lengths(shard))
    tell(phones, opens[1] | {"event": "received"})
    assert api.post("/v1/events", {"events": opens})["expired"] == 2
    assert not [key for key in site.stored_keys() if "events" in key or key.startswith("run:")]


def test_events_outlast_an_outage_and_forged_ones_never_reach_redis(site):
    api = site.serve(more=PUBLIC)
    phones, opens = phones_port(api.daemon), send_tracked(site)
    site.redis.process.send_signal(signal.SIGSTOP)
    try:
        tell(phones, *opens, opens[0] | {"ref": "0" * 64})
        eventually(lambda: api.ask("GET", "/readyz").status_code == 503)
        assert metric(api, 'events_ignored_total{reason="invalid"}') == 1
    finally:
        site.redis.process.send_signal(signal.SIGCONT)
    site.wait_until(lambda status: status["opened"] == 5)


def test_the_limits_on_rate_and_connections(site):
    site.configure(f'{PUBLIC}max_rate = "1/h"\nmax_connections = 2')
    daemon = site.start()
    phones, opens = phones_port(daemon), send_tracked(site)
    slow = [phones.connect() for _ in range(2)]
    for each in slow:
        each.sendall(b"POST /e HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\n{")
    # A second later, one of them makes way.
    eventually(lambda: phones.ask("POST", "/e", {"ref": "0" * 64}).status_code == 204)
    tell(phones, *opens[:1] * 3)
    assert not daemon.events("events.dropped")
    tell(phones, *opens)
    assert "`tracking.max_rate`" in daemon.wait_for("events.dropped")["reason"]
    assert site.status()["opened"] == 1
    assert max(map(read_to_end, slow)).startswith(b"HTTP/1.1 204")

    site.configure(f"{TRACKING}listen = 1")
    daemon.signal(signal.SIGHUP)
    assert "`tracking.listen` has changed" in daemon.wait_for("settings.rejected")["reason"]


def test_daemons_share_the_phones_port(site):
    site.configure(f"{TRACKING}listen = {free_port()}")
    first, second = (site.start(command=[*GEVENTPUSH, "--process", n]) for n in "12")
    opens = send_tracked(site)
    tell(phones_port(first), *opens[:3])
    assert first.stop() == 0
    tell(phones_port(second), *opens)
    assert site.status()["opened"] == 5
