"""Every route, with every role and with another app's key."""

import re
from unittest.mock import Mock

import pytest

from geventpush.errors import InputError
from geventpush.settings import Settings
from geventpush.settings.team import Role
from geventpush.web.auth import roles
from geventpush.web.gorush.gateway import Gateway
from geventpush.web.service import ROUTES, WebService
from tests.support.api import push_to
from tests.support.audiences import SELECT_ALL, devices, fill_table
from tests.support.site import MESSAGE
from tests.support.team import TEAM_KEYS, client_of, key_section
from tests.support.waiting import eventually

EXAMPLES = {f"{r.method} {r.path}": r.body.example for r in ROUTES if r.body}
EXAMPLES["POST /api/push"] = {"notifications": [{"platform": 1, "tokens": ["0a"], "message": "Hi"}]}
PUBLIC = {row for row, allowed in roles.ACCESS.items() if allowed is roles.PUBLIC}
GUARDED = [row for row in roles.ACCESS if row not in PUBLIC]
READS = {row for row in GUARDED if row.startswith("GET ")}

# What the manual promises, written apart from the table.
PUSHING = {
    "POST /v1/pushes",
    "DELETE /v1/pushes/{key}",
    "POST /api/push",
    "POST /v1/events",
    "PUT /v1/users/{id}/opt-out",
    "DELETE /v1/users/{id}/opt-out",
    "GET /version",
    "GET /v1/openapi.json",
}
WRITING = {"POST /v1/campaigns/{id}/pause", "POST /v1/pause-all"}
WRITING |= {"PUT /v1/drafts/{id}", "DELETE /v1/drafts/{id}"}
WRITING |= {"POST /v1/drafts/{id}/preview", "POST /v1/drafts/{id}/test"}
DECIDING = {f"POST /v1/campaigns/{{id}}/{action}" for action in ("resume", "retry", "cancel")}
DECIDING |= {"POST /v1/campaigns/{id}/winner", "POST /v1/resume-all", "POST /v1/resume-held"}
DECIDING |= {"POST /v1/drafts/{id}/approve", "POST /v1/drafts/{id}/reject"}
MAY = {
    Role.PUSHER: PUSHING,
    Role.VIEWER: READS,
    Role.AUTHOR: READS | WRITING,
    Role.APPROVER: READS | WRITING | DECIDING,
    Role.ADMIN: set(GUARDED),
}


def call(api, row, name="sale", body=None, **query):
    method, path = row.split()
    return api.ask(method, re.sub("{.*}", name, path), body or EXAMPLES.get(row), params=query)


def test_the_table_has_exactly_the_routes_that_are_served():
    served = WebService._responders(Mock(_gateway=Gateway(Mock())))
    assert {roles.row_of(method, path) for method, path, _ in served} == set(roles.ACCESS)
    assert {row.split()[1] for row in PUBLIC} == {
        "/",
        "/console/",
        "/healthz",
        "/livez",
        "/readyz",
        "/v1/session",
    }


def test_each_role_reaches_just_its_routes(site):
    nobody = site.serve(TEAM_KEYS)
    site.send(devices(1), schedule={"at": "2100-01-01T00:00:00Z"})
    assert {row for row in GUARDED if call(nobody, row).status_code != 401} == set()
    assert nobody.ask("GET", "/").ok
    assert nobody.ask("GET", "/console/main.js").ok
    for role, expected in MAY.items():
        api = client_of(nobody, role)
        statuses = {row: call(api, row).status_code for row in GUARDED}
        assert {row for row, status in statuses.items() if status != 403} == expected, role
        assert not {401, 500} & set(statuses.values())
        assert api.ask("HEAD", "/metrics").ok == (role != Role.PUSHER)
        assert api.ask("PUT", "/metrics").status_code == 405

    viewer = client_of(nobody, "viewer")
    assert set(viewer.get("/v1/session")["may"]) == READS
    refusal = viewer.post("/v1/campaigns/sale/cancel", status=403)["detail"]
    assert "needs the role `approver` or `admin`, and `viewer` has the role `viewer`" in refusal
    paths = viewer.get("/v1/openapi.json")["paths"]
    assert paths["/v1/pushes"]["post"]["x-roles"] == ["admin", "pusher"]
    assert paths["/v1/session"]["post"]["security"] == []


def test_a_key_for_one_app_sees_and_changes_nothing_of_another(site, sandbox):
    http = key_section("all", "admin") + key_section("other", "admin", 'apps = ["news"]')
    apps = sandbox.settings() + sandbox.settings("news")
    api = client_of(site.serve(f'gorush.app = "shop"\n{http}', apps=apps), "all")
    other = client_of(api, "other")
    rows = [{"id": 1, "platform": "apns", "token": "dead" + "0" * 60, "user_id": "sale"}]
    site.send(rows, id="ended", app="shop")
    site.finish("ended")
    site.send(rows, app="shop", schedule={"at": "2100-01-01T00:00:00Z"})
    api.post("/v1/pushes", push_to("0a", key="sale", delay="1d"), 202, app="shop")
    assert call(api, "PUT /v1/drafts/{id}", "draft", app="shop").ok
    api.gorush({"platform": 1, "tokens": ["0a"], "message": "Hi"})
    eventually(lambda: api.get("/api/stat/app")["ios"]["push_success"])

    def state_of_shop():
        paths = ["campaigns/sale/history", "dead-tokens", "pushes/sale", "pause-all", "results"]
        paths += ["drafts", "campaigns/draft/history"]
        user = api.get("/v1/users/sale", app="shop")
        runs = [(run["id"], run["state"]) for run in api.all_of("/v1/campaigns", app="shop")]
        return runs, user["opt_outs"], [api.get(f"/v1/{path}", app="shop") for path in paths]

    before = state_of_shop()
    for row in GUARDED:
        assert call(other, row, app="shop").status_code == 403, row
        assert call(other, row, app="unknown").status_code == 403, row
        if row in EXAMPLES:
            assert not call(other, row, body=EXAMPLES[row] | {"app": "shop"}).ok, row
    for row in sorted(GUARDED, key=lambda row: row not in READS):
        for name in ("sale", "ended", "draft"):
            reply = call(other, row, name)
            assert reply.status_code < 500, row
            assert row == "GET /v1/openapi.json" or "shop" not in reply.text, (row, reply.text)
    assert state_of_shop() == before
    assert other.get("/api/stat/app")["total_count"] == 0
    assert 'geventpush_runs{app="news"' in other.ask("GET", "/metrics").text
    assert site.status(app="news")["id"] == "sale"  # What named no app went to its own.


def test_only_an_admin_sees_whole_tokens(site, sandbox, databases):
    database, token = databases("sqlite"), "dead" + "0123456789" * 6
    fill_table(database, [{"id": 1, "platform": "apns", "token": token, "user_id": 7}])
    users = f'[users]\nsql = "{SELECT_ALL} WHERE user_id IN :user_ids"\n'
    admin = client_of(site.serve(TEAM_KEYS, database.settings() + users), "admin")
    message = MESSAGE | {"data": {"token": "a-voucher"}}
    live = "cafe" + token[4:]
    rows = [{"id": each, "platform": "apns", "token": each, "user_id": 7} for each in (token, live)]
    site.send(rows, message=message)
    site.finish()
    admin.post("/v1/pushes", push_to(token, key="cart", delay="1d"), 202)
    for role in (Role.VIEWER, Role.APPROVER):
        api = client_of(admin, role)
        for path in (f"results?token={token}", "dead-tokens", "pushes/cart"):
            assert token in admin.ask("GET", f"/v1/{path}").text
            assert '"token":"dead0123..."' in api.ask("GET", f"/v1/{path}").text
        assert api.get("/v1/users/7")["devices"][0]["token"] == "dead0123..."
        for row in READS:
            for name in ("sale", "7", "cart"):
                assert token[4:16] not in call(api, row, name).text, row
        assert api.get("/v1/campaigns/sale/message")["data"] == {"token": "a-voucher"}


def test_a_pusher_addresses_a_whole_topic_or_segment_only_with_broadcast(site, databases):
    database = databases("sqlite")
    fill_table(database, devices(3))
    segments = f"""
        [segments.everyone]
        sql = "{SELECT_ALL}"
        [segments.cart]
        sql = "{SELECT_ALL} WHERE id = :id"
    """
    http = TEAM_KEYS + key_section("ticker", "pusher", "broadcast = true")
    pusher = client_of(site.serve(http, database.settings() + segments), "pusher")
    ticker = client_of(pusher, "ticker")
    everyone = {"segment": "everyone", "message": MESSAGE}
    assert "`broadcast = true`" in pusher.post("/v1/pushes", everyone, 403)["detail"]
    for target in ({"topic": "news"}, {"condition": "'news' in topics"}):
        item = {"platform": 2, "message": "Hi", **target}
        pusher.gorush({"platform": 2, "message": "Hi", "tokens": ["a"]}, item, status=403)
    update = {"live_activity": {"event": "update", "content_state": {"minutes": 12}}}
    pusher.post("/v1/pushes", {"channel": "dHN0LXNyY2gtY2hubA==", "message": update}, 403)
    assert "push_list" not in site.stored_keys()
    pusher.post("/v1/pushes", everyone | {"segment": "cart", "params": {"id": 1}}, 202)
    pusher.gorush({"platform": 1, "message": "Hi", "tokens": ["0a"], "topic": "com.example.shop"})
    ticker.post("/v1/pushes", everyone, 202)
    ticker.gorush(item)


PROXY = '[http.proxy_auth]\nheader = "X-User"\ntrusted = ["10.0.0.5"]\npeople = {}\n'


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ('keys.a = {key = "short-secret", role = "admin"}', "16 or more"),
        ('keys.a = {key = "the-key-of-the-a"}', "missing key `role`"),
        ('keys.a = "the-key-of-the-a"', "expected a table"),
        (key_section("a", "editor"), '"viewer" or "author"'),
        (key_section("a", "admin", "apps = []"), "`apps` is empty"),
        (key_section("a", "admin", 'apps = ["shopp"]'), "Did you mean `shop`"),
        (key_section("a", "admin", 'app = "shop"'), "Did you mean `apps`"),
        (key_section("a", "author", "broadcast = true"), "goes with"),
        (
            'api_keys = ["the-key-of-the-a"]\n' + key_section("a", "viewer"),
            "same key as `api_keys`",
        ),
        (PROXY.replace('"10.0.0.5"', ""), "the proxy's own addresses"),
        (PROXY.replace("10.0.0.5", "0.0.0.0/0"), "the proxy's own addresses"),
        (PROXY.replace("10.0.0.5", "proxy.example.com"), "IP addresses or networks"),
        (PROXY.replace("X-User", "X_User"), "no underscore"),
        (PROXY.replace("{}", '{a = {role = "admin"}, A = {role = "viewer"}}'), "one name twice"),
    ],
)
def test_keys_and_people_that_are_unsafe_or_unclear_are_refused(tmp_path, section, words):
    (tmp_path / "a.toml").write_text(f"[http]\n{section}\n[apps.shop.apns]\n")
    with pytest.raises(InputError, match=words) as refusal:
        Settings(tmp_path / "a.toml").http  # noqa: B018
    assert not re.search("short-secret|the-key-of", str(refusal.value))
