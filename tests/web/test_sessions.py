"""Signing in with a key, and through a proxy's header."""

import http.client
import signal

from geventpush.clock import clock
from geventpush.store import sessions
from geventpush.store.sessions import Sessions
from geventpush.web.auth.sign_in_limit import MAX_FAILURES
from tests.support.api import KEY, Api
from tests.support.team import TEAM_KEYS, key_of

PROXY = """
[http.proxy_auth]
header = "X-Forwarded-Email"
trusted = ["127.0.0.2/31"]
people = { "Author@example.com" = { role = "author" } }
"""


def reload(site, daemon, old, new):
    assert old in site.config.read_text()
    site.config.write_text(site.config.read_text().replace(old, new))
    before = len(daemon.events("settings.reloaded"))
    daemon.signal(signal.SIGHUP)
    daemon.wait_for("settings.reloaded", before + 1)


def signed_in(api, key):
    browser = Api(api.daemon)
    browser.post("/v1/session", {"key": key})
    return browser


def status_with(cookie, api):
    return Api(api.daemon).ask("GET", "/v1/session", headers={"Cookie": cookie}).status_code


def test_a_session_works_on_every_daemon_until_sign_out(site):
    api = Api(site.serve(TEAM_KEYS, key=KEY).daemon)
    second = Api(site.start())
    reply = api.ask("POST", "/v1/session", {"key": f" {key_of('author')}\n"})
    cookie, *flags = reply.headers["set-cookie"].split("; ")
    assert flags == ["Max-Age=43200", "Path=/", "HttpOnly", "SameSite=Strict"]
    assert api.get("/v1/session") == reply.json()
    assert reply.json().items() >= {"name": "author", "apps": ["shop"], "proof": "session"}.items()
    assert status_with(cookie, second) == 200
    api.post("/v1/resume-all", status=403)
    assert api.ask("POST", "/v1/pause-all", headers={"Origin": "http://a.test"}).status_code == 403
    for wrong in (cookie[:-1], cookie.replace("author", "admin"), "geventpush_session=é."):
        assert status_with(wrong, api) == 401
    stored = b"".join(map(site.redis.client.dump, site.redis.client.keys("*sessions*")))
    assert cookie[-20:].encode() not in stored

    assert api.ask("DELETE", "/v1/session").ok
    assert not api.session.cookies
    assert status_with(cookie, second) == 401
    assert signed_in(api, KEY).get("/v1/session")["name"] == "api_keys[0]"
    assert "`pusher`" in api.post("/v1/session", {"key": key_of("pusher")}, 403)["detail"]
    by_tls = api.ask("POST", "/v1/session", {"key": KEY}, headers={"X-Forwarded-Proto": "https"})
    assert by_tls.headers["set-cookie"].endswith("; Secure")


def test_a_session_follows_its_key_through_reloads(site):
    api = site.serve(TEAM_KEYS)
    viewer, author, admin = (signed_in(api, key_of(name)) for name in ("viewer", "author", "admin"))
    reload(site, api.daemon, 'role = "admin"', 'role = "viewer"')
    assert admin.get("/v1/session")["role"] == "viewer"
    reload(site, api.daemon, key_of("viewer"), key_of("successor"))
    reload(site, api.daemon, "keys.author", "keys.writer")
    viewer.get("/v1/campaigns", 401), author.get("/v1/campaigns", 401)
    reload(site, api.daemon, key_of("successor"), key_of("viewer"))
    viewer.get("/v1/campaigns", 401)
    assert admin.get("/v1/campaigns")["total"] == 0
    assert "the-key-of" not in api.daemon.log_file.read_text()


def test_sessions_are_bounded_in_number_and_time(site):
    own, other = Sessions(site.link, "a", KEY), Sessions(site.link, "b", KEY)
    kept = other.open()
    opened = [own.open() for _ in range(sessions.MAX_PER_KEY + 1)]
    assert [own.is_open(secret) for secret in opened[:2]] == [False, True]
    assert other.is_open(kept)
    assert 0 < site.redis.client.ttl("geventpush:{@http}:sessions:a") <= sessions.LIFE_S
    clock.set(round((clock.now() + sessions.LIFE_S + 1) * 1000))
    assert not other.is_open(kept)


def ask_from(address, api, method="GET", body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", api.port, source_address=(address, 0))
    names = {name.replace("_", "-"): value for name, value in headers.items()}
    try:
        connection.request(method, "/v1/session", body, names)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    finally:
        connection.close()


def test_wrong_keys_are_limited_by_address_and_never_open_the_basic_prompt(site):
    api = site.serve(TEAM_KEYS + PROXY)
    right = f'{{"key": "{key_of("viewer")}"}}'
    for number in range(MAX_FAILURES):
        made_up = {"X-Forwarded-For": f"10.0.0.{number}"}
        reply = api.ask("POST", "/v1/session", {"key": "wrong"}, headers=made_up)
        assert (reply.status_code, reply.headers["www-authenticate"][:6]) == (401, "Bearer")
        ask_from("127.0.0.2", api, "POST", '{"key": ""}', X_Forwarded_For=f"::{number}, 10.1.1.1")
    reply = api.ask("POST", "/v1/session", data=right)
    assert (reply.status_code, 0 < int(reply.headers["retry-after"]) <= 60) == (429, True)
    assert ask_from("127.0.0.2", api, "POST", right, X_Forwarded_For="10.1.1.1")[0] == 429
    assert ask_from("127.0.0.2", api, "POST", right, X_Forwarded_For="10.1.1.2")[0] == 200
    assert api.ask("GET", "/v1/daemons", auth=("anyone", key_of("viewer"))).ok

    def challenge(**headers):
        return api.ask("GET", "/v1/daemons", **headers).headers["www-authenticate"].split()[0]

    assert challenge() == "Basic"
    assert challenge(headers={"Sec-Fetch-Site": "same-origin"}) == "Bearer"
    assert challenge(headers={"Referer": api.url}) == "Bearer"


def test_the_proxys_header_counts_only_from_a_trusted_address(site):
    api, name = site.serve(PROXY), "author@EXAMPLE.com"
    status, body = ask_from(
        "127.0.0.2", api, X_Forwarded_Email=name, Authorization="Bearer its-own"
    )
    assert (status, '"name":"author@example.com","role":"author"' in body) == (200, True)
    assert ask_from("127.0.0.1", api, X_Forwarded_Email=name, X_Forwarded_For="127.0.0.2")[0] == 401
    assert ask_from("127.0.0.2", api)[0] == 401
    for stranger in ("other@example.com", f"other@example.com,{name}", "é"):
        status, body = ask_from("127.0.0.3", api, X_Forwarded_Email=stranger)
        assert (status, "`http.proxy_auth.people`" in body) == (403, True)
    misspelt = api.ask("GET", "/v1/session", headers={"X_Forwarded_Email": name})
    assert misspelt.status_code == 401


def test_an_error_does_not_repeat_a_key_that_was_put_in_the_wrong_place(site):
    reply = site.serve(TEAM_KEYS).ask("POST", "/v1/session", {key_of("admin"): "key"})
    assert (reply.status_code, key_of("admin") in reply.text) == (400, False)


def test_without_keys_every_caller_is_an_admin(site):
    session = site.serve().get("/v1/session")
    assert (session["role"], session["proof"]) == ("admin", "none")
