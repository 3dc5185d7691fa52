"""Keys, other sites' pages, and the settings that decide on them."""

import signal
import subprocess

import pytest

from geventpush.errors import InputError
from geventpush.settings import Settings
from geventpush.settings.http import Address
from geventpush.web.auth.roles import roles_of
from geventpush.web.service import ROUTES
from tests.support.api import KEY, push_to
from tests.support.daemons import GEVENTPUSH

GUARDED = [
    (route.method, route.path.replace("{id}", "sale"))
    for route in ROUTES
    if route.path != "/v1/session" and roles_of(route.method, route.path)
]
GUARDED += [("POST", "/api/push"), ("GET", "/api/stat/app"), ("GET", "/version")]
GUARDED += [("GET", "/metrics"), ("GET", "/v1/openapi.json")]


def test_everything_but_health_needs_a_key_and_a_reload_changes_it(site):
    api, other = site.serve(key=KEY), "another-key-of-the-tests"
    del api.session.headers["Authorization"]
    for method, path in [*GUARDED, ("GET", "/nowhere")]:
        reply = api.ask(method, path)
        assert (reply.status_code, reply.headers["www-authenticate"][:5]) == (401, "Basic"), path
    assert api.get("/healthz") == api.get("/readyz") == {"status": "ok"}
    assert api.ask("HEAD", "/healthz").ok

    def status(header):
        return api.ask("GET", "/v1/daemons", headers={"Authorization": header}).status_code

    for wrong in (
        "Bearer",
        f"Bearer {KEY[:-1]}",
        f"Bearer {KEY}x",
        KEY,
        "Basic !",
        "Basic é",
        "Bearer é",
    ):
        assert status(wrong) == 401
    assert status(f"bearer {KEY}") == 200
    assert api.ask("GET", "/v1/daemons", auth=("anyone", KEY)).ok
    assert not api.ask("GET", "/v1/daemons", auth=(KEY, "")).ok

    site.config.write_text(site.config.read_text().replace(KEY, other))
    api.daemon.signal(signal.SIGHUP)
    api.daemon.wait_for("settings.reloaded")
    assert (status(f"Bearer {KEY}"), status(f"Bearer {other}")) == (401, 200)
    site.configure()
    api.daemon.signal(signal.SIGHUP)
    assert "restart" in api.daemon.wait_for("settings.rejected")["reason"]
    assert (status(""), status(f"Bearer {other}")) == (401, 200)
    assert "key-of-the-tests" not in api.daemon.log_file.read_text()


@pytest.mark.parametrize("key", [None, KEY])
def test_requests_that_a_browser_marks_as_from_elsewhere_are_refused(site, key):
    api = site.serve('allowed_hosts = ["Push.example.com"]', key=key)
    for headers in (
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://other.example"},
        {"Origin": f"http://127.0.0.1:{api.port + 1}"},
        {"Origin": "null"},
    ):
        for method, path in [*GUARDED, ("OPTIONS", "/v1/pushes")]:
            reply = api.ask(method, path, headers=headers)
            assert reply.status_code == 403, (headers, path)
            assert not [name for name in reply.headers if "access-control" in name.lower()]
    page = api.ask("GET", "/", headers={"Sec-Fetch-Site": "cross-site"})
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]

    def status(host):
        headers = {"Host": host, "Origin": f"http://{host}"}
        return api.ask("POST", "/v1/pushes", push_to("0a"), headers=headers).status_code

    for host in ("localhost:8088", "[::1]:8088", "gorush", "push.example.com:443"):
        assert status(host) == 202
    # A name pointed at us by its owner has no key to offer.
    assert status("other.example:8088") == status("127.0.0.1.example") == (202 if key else 403)


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ('listen = "0.0.0.0:8088"', "allow_anyone_without_a_key"),
        ('listen = ":8088"\napi_keys = []', "allow_anyone_without_a_key"),
        ('listen = "[::]:8088"', "allow_anyone_without_a_key"),
        ('listen = "http://127.0.0.1:8088"', "an IP address and a port"),
        ('listen = "127.0.0.1:99999"', "an IP address and a port"),
        ('api_keys = [""]', "16 or more"),
        ('api_keys = ["short-secret"]', "16 or more"),
        ('api_keys = "short-secret"', "expected a list"),
        ('api_key = ["short-secret"]', "Did you mean `api_keys`"),
        ('allowed_hosts = ["https://a.example"]', "bare names"),
        ('gorush.app = "news"', "no app `news`"),
        ('gorush.feedback_header = ["short-secret"]', "a list like"),
        (
            'gorush.feedback_hook_url = "short-secret.example/hook"',
            "`feedback_hook_url` must be like",
        ),
    ],
)
def test_settings_that_are_unsafe_or_unclear_are_refused(tmp_path, section, words):
    (tmp_path / "a.toml").write_text(f"[http]\n{section}\n[apps.shop.apns]\n")
    with pytest.raises(InputError, match=words) as refusal:
        Settings(tmp_path / "a.toml").http  # noqa: B018
    assert "short-secret" not in str(refusal.value)


@pytest.mark.parametrize("text", [8088, "8088", "localhost:8088", " 127.0.0.1:8088"])
def test_a_port_alone_means_loopback(text):
    assert Address.parse(text) == ("127.0.0.1", 8088)


def test_check_warns_of_an_open_port_and_a_taken_one_stops_the_daemon(site):
    site.configure('[http]\nlisten = "0.0.0.0:8088"\nallow_anyone_without_a_key = true')
    assert "can send and read" in site.cli("check").out
    site.configure(f"[http]\nlisten = {site.redis.port}")
    command = [*GEVENTPUSH, "--config", site.config]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (ended.returncode, "already in use. Change `http.listen`" in ended.stderr) == (2, True)
