"""After `users erase`, a scan of every Redis key finds nothing of the user."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from geventpush import Client
from geventpush.model.users import digest_user
from geventpush.store import contents, ledger, runs
from geventpush.store.shard import Shard
from tests.support.api import push_to
from tests.support.audiences import SELECT_ALL, devices, fill_table, token_of
from tests.support.pushing import PEOPLE, ended, fill_people, rpush, to_segment, to_users
from tests.support.scanning import keys_holding
from tests.support.waiting import eventually

USER = 770_077_001
ROW_IDS = [880_088_001, 880_088_002, 880_088_003, 880_088_004]
TOKENS = [token_of(9001, "apns"), "dead" + token_of(9002, "fcm"), "bad" + token_of(9003, "fcm")]
THEIRS = [
    {"id": row, "platform": platform, "token": token, "user_id": user, "name": "Adalovelace"}
    for row, platform, token, user in zip(
        ROW_IDS,
        ["apns", "fcm", "fcm", "pager"],
        [*TOKENS, "pager-number-1"],
        [USER, str(USER), USER, USER],
        strict=True,
    )
]
NAMELESS = {"id": 880_088_005, "platform": "ios", "token": TOKENS[0].upper()}
SECRETS = [USER, *ROW_IDS, NAMELESS["id"], *TOKENS, "pager-number-1", "Adalovelace", "parcel-7"]
OTHERS = list(devices(40))
CRON = {"cron": "0 9 1 1 *", "timezone": "UTC"}
CAPPED = '[categories.news]\ndefault = true\ncap = "50/24h"\n'


def keys_with(site, secrets=SECRETS):
    return keys_holding(site, secrets)


def test_nothing_is_left_beside_runs_of_every_kind(site, sandbox):
    api = site.serve(more=CAPPED)
    everyone = [*OTHERS, *THEIRS, {"platform": "fcm", "token": "bad" + token_of(1, "fcm")}]
    site.send([NAMELESS, OTHERS[0]], id="nameless")
    site.send(everyone, id="ended")
    site.send(everyone, id="cron", schedule=CRON)
    for run in ("paused", "cancelled"):
        site.send([*OTHERS, NAMELESS, *THEIRS[1:]], id=run, canary=1)
        site.wait_paused(run)
    own = [{key: row[key] for key in ("platform", "token", "user_id")} for row in THEIRS]
    api.post("/v1/pushes", {**push_to(), "devices": own, "id": "parcel-7"}, 202)
    shared = [own[0], {"platform": "apns", "token": token_of(1, "apns")}]
    api.post("/v1/pushes", {**push_to(), "devices": shared, "id": "shared"}, 202)
    site.redis.client.rpush("geventpush:{shop}:push_list", json.dumps({"devices": own}))
    site.finish("nameless"), site.finish("ended")
    site.wait_until(lambda status: status["total"] == 6 and not status["pending"], "@urgent")
    api.daemon.wait_for("push.rejected")
    before = {run: site.status(run) for run in ("ended", "nameless", "@urgent")}
    assert keys_with(site) >= {
        *("run:ended:ledger", "run:nameless:ledger", "run:@urgent:ledger", "run:paused:jobs"),
        *("run:cron:staged", "dead", "push_ids", "push_list:rejected"),
    }

    assert api.ask("DELETE", f"/v1/users/{USER}").json()["is_complete"]
    assert keys_with(site) == set()
    assert {run: site.status(run) for run in before} == before
    assert not site.redis.client.hexists("geventpush:{shop}:charges:news", digest_user(USER))
    assert site.redis.client.zrange("geventpush:{shop}:push_ids", 0, -1) == [b"shared"]

    sent = sandbox.accepted[TOKENS[0]]
    site.cli("resume", "paused"), site.cli("cancel", "cancelled")
    assert site.finish("paused") == {"accepted": 40, "skipped": 4}
    site.finish("cancelled")
    site.send([*OTHERS, NAMELESS, *THEIRS], id="later")
    assert site.finish("later") == {"accepted": 40, "skipped": 5}
    assert sandbox.accepted[TOKENS[0]] == sent
    assert int(site.redis.client.hget("geventpush:{shop}:meta", "queued_bytes")) == 0
    counted = {
        run: api.get(f"/v1/campaigns/{run}")["users"] for run in ("ended", "paused", "later")
    }
    assert counted == {"ended": 23, "paused": 23, "later": 23}

    rows = api.all_of("/v1/results", campaign="ended", limit=7)
    assert len(rows) == len(everyone)
    assert sum((r["id"], r["user_id"], r["token"]) == (None, None, None) for r in rows) == 4
    assert site.cli("retry", "ended", "--wait", "--json").json["total"] == 1

    api.post("/v1/pushes", {**push_to(), "devices": own}, 202)  # A login code still goes.
    site.wait_until(lambda status: status["total"] == 10 and not status["pending"], "@urgent")
    assert sandbox.accepted[TOKENS[0]] == sent + 1
    assert keys_with(site) == set()

    assert site.cli("users", "opt-out", USER, "--until", "1s", "--json").json["shortened"] == 0
    site.cli("users", "opt-in", USER)
    assert {"erased", "opt_outs"}.isdisjoint(site.stored_keys())
    site.send(THEIRS[:1], id="back")
    assert site.finish("back") == {"accepted": 1}
    assert site.results("back")[0]["user_id"] == USER


def test_without_a_daemon_what_waits_is_removed(site, sandbox):
    other = {"platform": "apns", "token": token_of(1, "apns")}
    own = {"platform": "apns", "token": TOKENS[0], "user_id": USER}
    site.send([*OTHERS, *THEIRS])
    with Client(site.config) as client:
        client.push([own], {"body": "Adalovelace"}, id="parcel-7")
        client.push([own, other], {"body": "Hello"})
        client.push([{"platform": "ios", "token": TOKENS[0].upper()}], {"body": "Hello"})
        site.redis.client.rpush("geventpush:{shop}:push_list", f'{{"user_id": {USER},', "[]")
        assert client.erase(USER)["removed"]["pushes"] == 4
    assert keys_with(site) == set()
    site.start()
    assert site.finish() == {"accepted": 40, "skipped": 4}
    assert site.cli("status", "sale", "--json").json["users"] == 22
    assert site.wait_until(lambda status: status["accepted"], "@urgent")["total"] == 1


def test_a_slice_that_is_in_flight_is_blanked_as_it_settles(site, sandbox):
    site.start()
    sandbox.latency_s = 3
    site.send(THEIRS[:2])
    eventually(lambda: site.redis.client.hlen("geventpush:{shop}:leases") == 2)
    site.cli("users", "erase", USER)
    site.finish()
    assert keys_with(site) == set()
    assert site.cli("status", "sale", "--json").json["users"] == 1


def test_params_that_name_them_go_as_the_run_ends(site, databases):
    database = databases("sqlite")
    fill_table(database, [*OTHERS, {key: THEIRS[0][key] for key in OTHERS[0]}])
    site.configure(database.settings(), recheck_after="1m")
    site.start()
    site.send({"sql": f"{SELECT_ALL} WHERE user_id = {USER}"}, id="only")
    but = {"sql": f"{SELECT_ALL} WHERE user_id <> :user", "params": {"user": USER}}
    site.send(but, id="ended")
    site.send(but, canary=1)
    site.send(but, id="cron", schedule=CRON)
    site.finish("only"), site.finish("ended"), site.wait_paused()

    printed = site.cli("users", "erase", USER).out
    assert "The `params` of `sale` in shop, which name them. Until that run ends." in printed
    assert keys_with(site) == {"run:sale", "run:cron"}
    site.edit(message={"title": "Edited"})
    site.cli("resume", "sale"), site.cli("cancel", "cron")
    assert site.finish() == {"accepted": 40}
    assert keys_with(site) == set()
    assert runs.plan_of(Shard(site.link, "shop"), "sale").message.title == "Edited"


def test_gorush_feedback_is_dropped_and_tokens_come_from_the_database(site, databases):
    database = databases("sqlite")
    fill_table(database, [{key: THEIRS[1][key] for key in OTHERS[0]}])
    users = f'[users]\nsql = "{SELECT_ALL} WHERE user_id IN :user_ids"\n'
    hook = (
        f'[http.gorush]\nsync = true\nfeedback_hook_url = "http://127.0.0.1:{site.sandbox.port}/"\n'
    )
    api = site.serve(more=database.settings() + users + hook)
    item = {"platform": 2, "tokens": [TOKENS[1]], "message": "Adalovelace"}
    api.gorush(item)
    assert keys_with(site) >= {"feedback", "receipts", "dead"}
    assert site.cli("users", "erase", USER).code == 0
    assert keys_with(site) == set()
    assert len(api.gorush(item)["logs"]) == 1
    assert keys_with(site) == set()

    database.execute("DROP TABLE devices")
    output = site.cli("users", "erase", USER)
    assert (output.code, "Until you erase them again" in output.out) == (1, True)


@pytest.mark.parametrize("trimmed", [1, 3])
def test_a_rewrite_follows_the_urgent_ledger_as_it_is_trimmed(site, trimmed):
    shard = Shard(site.link, "shop")
    key = shard.keys_of("@urgent").ledger
    site.redis.client.rpush(key, *"abcd")
    found = dict(contents.ledger_entries(shard, "@urgent"))
    shard.script("trim_ledger", {"run": "@urgent", "start": 0, "entries": trimmed, "devices": 0})
    contents.rewrite(shard, "@urgent", "ledger", 2, found[2], bytes.upper)
    assert b"".join(ledger.read_packed(shard, "@urgent", 0)[1]) == b"abCd"[trimmed:]


def test_delayed_pushes_are_shown_and_erased(site, databases):
    database = databases("sqlite")
    fill_table(database, [*OTHERS, {key: THEIRS[0][key] for key in OTHERS[0]}])
    users = f'[users]\nsql = "{SELECT_ALL} WHERE user_id IN :user_ids"\n'
    segment = f'[segments.cart]\nsql = "{SELECT_ALL} WHERE user_id = :user"\n'
    api = site.serve(more=database.settings() + users + segment)
    later = {"delay": "1h", "message": {"body": "Still there?"}}
    for push in (
        {"users": [USER], "message": {"body": "Adalovelace"}},
        {**later, "users": [USER], "id": "parcel-7"},
        {**later, "users": [USER, 1], "key": "both"},
        {**later, "segment": "cart", "params": {"user": USER}, "key": f"cart-{USER}"},
    ):
        api.post("/v1/pushes", push, 202)
    site.wait_until(lambda status: status["accepted"], "@urgent")
    assert [each["cause"] for each in api.get(f"/v1/users/{USER}")["waiting"]] == ["scheduled"] * 3

    assert api.ask("DELETE", f"/v1/users/{USER}").json()["removed"]["pushes"] == 3
    assert keys_with(site) == set()
    assert api.get("/v1/pushes/both")["users"] == [1]
    database.execute(f"DELETE FROM devices WHERE user_id = {USER}")
    api.post("/v1/pushes", {"users": [USER], "message": {"body": "Hello"}}, 202)
    site.wait_until(lambda status: status["skipped"], "@urgent")
    assert keys_with(site) == set()


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("3f2b8c1e-7a4d-4e9b-9c55-0d1e2f3a4b5c", "3F2B8C1E7A4D4E9B9C550D1E2F3A4B5C"),
        ('Zo\u00cb/"x"@example.com', 'Zo\u00cb/"x"@example.com'),
    ],
)
def test_ids_and_tokens_are_found_in_any_spelling(site, sandbox, databases, typed, stored):
    fill_people(database := databases("sqlite"))
    segment = '[segments.of]\nsql = "SELECT * FROM people WHERE user_id = :buyer"\n'
    apps = sandbox.settings(providers=["apns", "webpush"])
    site.configure(database.settings() + PEOPLE + segment, apps=apps)
    site.start()
    browser = json.loads(sandbox.token(9004, "webpush"))
    tokens = {"apns": f"<{TOKENS[0][:32]} {TOKENS[0][32:]}>", "webpush": json.dumps(browser)}
    site.send({"platform": name, "token": tokens[name], "user_id": stored} for name in tokens)
    assert site.finish() == {"accepted": 2}  # So only the digests of their tokens are known.
    theirs = [to_users(stored), to_segment("of", params={"buyer": stored})] + [
        {"devices": [{"platform": name, "token": token}], "message": {"body": "Hi"}}
        for name, token in (tokens | {"webpush": browser}).items()
    ]
    rpush(site, *(push | more for push in theirs for more in ({"delay": "1h"}, {"mistake": 1})))
    rpush(site, to_users(1, delay="1h"), to_users(1, mistake=1), to_users(stored))
    assert ended(site, 1) == {"skipped": 1}

    report = site.cli("users", "show", typed, "--json").json
    assert (len(report["results"]), len(report["rejected"])) == (3, 4)
    assert site.cli("users", "erase", typed, "--json").json["removed"]["pushes"] == 4
    assert keys_with(site, [stored[-12:], TOKENS[0][32:], browser["endpoint"][-20:]]) == set()
    assert site.status("@urgent")["waiting_pushes"] == 1
    assert "names them was rejected. " in site.cli("users", "show", 1).out


@pytest.mark.parametrize("source", ["list", "query"])
def test_a_later_run_of_a_cron_campaign_ends_without_them(site, databases, source):
    fill_table(database := databases("sqlite"), OTHERS)
    site.configure(database.settings())
    last = datetime.now(UTC) - timedelta(minutes=2)
    daily = {"cron": f"{last.minute} {last.hour} * * *", "timezone": "UTC"}
    query = {"sql": f"{SELECT_ALL} WHERE user_id <> :user", "params": {"user": USER}}
    site.send(query if source == "query" else [*OTHERS, *THEIRS], schedule=daily)
    site.cli("users", "erase", USER)
    for field in ("cron_moment", "due_at", "feed_at"):
        site.redis.client.hincrby("geventpush:{shop}:run:sale", field, -86_400_000)
    site.redis.client.zadd("geventpush:{shop}:feeds", {"sale": 0})
    site.start().wait_for("run.done")
    outcomes = site.finish(f"sale@{last:%Y%m%dT%H%MZ}")
    assert outcomes == ({"accepted": 40} if source == "query" else {"accepted": 40, "skipped": 4})
    assert keys_with(site) == ({"run:sale"} if source == "query" else set())
