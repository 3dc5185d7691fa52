"""Every provider behind a real daemon, in one audience."""

import json
import signal
from collections import Counter

from geventpush.sandbox.keyring import KEY_ID, Keyring
from geventpush.sandbox.server import PROVIDERS
from geventpush.sandbox.wire import Answer, Fault
from tests.support.audiences import SELECT_ALL, fill_table
from tests.support.sending import on_requests
from tests.support.site import once_each

NEWER = ("webpush", "huawei", "webhook")


def test_one_campaign_reaches_every_platform_as_its_dry_run_foretold(site, sandbox):
    site.configure(apps=sandbox.settings(providers=PROVIDERS))
    kinds = len(PROVIDERS)
    total = 200 * kinds
    rows = [row | {"name": f"N{row['id'] % 7}"} for row in sandbox.devices(total, PROVIDERS)]
    for row in rows[:kinds]:
        row["token"] = sandbox.token(row["id"], row["platform"], "dead")
    stranger = json.loads(sandbox.subscription("x")) | {"endpoint": "https://localhost:1/x"}
    audience = [*rows, {"id": 0, "platform": "Web", "token": stranger, "name": "Eve"}]
    message = {"title": "Sale", "body": "Hi {{ name }}"}
    sandbox.script = on_requests({700: Answer(500)})

    assert site.cli("check").code == 0
    dry_run = site.try_send(audience, "--dry-run", "--json", message=message).json
    assert dry_run["platforms"] == dict.fromkeys(PROVIDERS, 200)
    assert {sample["platform"] for sample in dry_run["samples"]} == set(PROVIDERS)
    assert dry_run["reasons"] == {"invalid: the subscription's host is not in `allowed_hosts`": 1}
    assert not sandbox.pushes

    daemon = site.start()
    site.send(audience, message=message)
    assert site.finish() == {"accepted": total - kinds, "dead": kinds, "skipped": 1}
    assert sandbox.accepted == once_each(rows[kinds:])
    names = {row["token"]: row["name"] for row in rows}
    assert all(f"Hi {names[push.token]}".encode() in push.body for push in sandbox.pushes)
    retired = site.cli("tokens", "dead", "--format", "jsonl").rows
    assert sorted(each["platform"] for each in retired) == sorted(PROVIDERS)
    for row in rows[kinds : 2 * kinds]:
        assert [each["id"] for each in site.results("--token", row["token"])] == [row["id"]]

    site.send(rows[: 2 * kinds], id="next")
    assert site.finish("next") == {"accepted": kinds, "skipped": kinds}
    devices = [{"platform": row["platform"], "token": row["token"]} for row in rows[-kinds:]]
    urgent = {"devices": devices, "message": {"title": "Code", "body": "Your code"}}
    site.redis.client.rpush("geventpush:{shop}:push_list", json.dumps(urgent))
    sandbox.wait_for(total + kinds)
    assert {push.provider for push in sandbox.pushes if b"Your code" in push.body} == set(PROVIDERS)
    logged = daemon.log_file.read_text()
    assert sandbox.keys.huawei_secret not in logged
    assert "p256dh" not in logged


def test_wrong_keys_hold_each_provider_until_they_are_mended(site, sandbox, tmp_path_factory):
    right = wrong = sandbox.settings(providers=NEWER)
    strangers = Keyring(tmp_path_factory.mktemp("strangers"))
    for key in ("vapid_key_file", "huawei_secret", "webhook_secret"):
        wrong = wrong.replace(str(getattr(sandbox.keys, key)), str(getattr(strangers, key)))
    site.configure(apps=wrong)
    checked = site.cli("check", "--json").json["checks"]
    assert {each["subject"] for each in checked if each["level"] == "error"} == {
        "apps.shop.huawei",
        "apps.shop.webhook",
    }
    daemon = site.start()
    site.send(rows := sandbox.devices(600, NEWER))
    status = site.wait_paused()
    assert status["pending"] == 600
    for name, key in zip(NEWER, ("vapid_key_file", "client_secret", "secret"), strict=True):
        assert f"`{key}`" in status["holds"][name]

    site.configure(apps=right)
    daemon.signal(signal.SIGHUP)
    daemon.wait_for("settings.reloaded")
    site.cli("resume", "sale")
    assert site.finish() == {"accepted": 600}
    assert sandbox.accepted == once_each(rows)


def test_expo_xiaomi_and_harmony_through_a_hold_a_kill_variants_and_a_cap(site, sandbox, tmp_path):
    names, keys = ("expo", "xiaomi", "harmony"), sandbox.keys
    right = sandbox.settings(providers=names)
    account = tmp_path / "wrong.json"
    account.write_text(keys.harmony_account_file.read_text().replace(KEY_ID, "another"))
    wrong = right.replace(str(keys.harmony_account_file), str(account))
    wrong = wrong.replace(keys.expo_access_token, "wrong").replace(keys.xiaomi_secret, "wrong")
    capped = '[categories.news]\ndefault = true\ncap = ["1/24h"]'
    site.configure(capped, apps=wrong)
    checked = site.cli("check", "--json").json["checks"]
    errors = {each["subject"] for each in checked if each["level"] == "error"}
    assert errors == {f"apps.shop.{name}" for name in names}

    daemon = site.start()
    rows = [row | {"user_id": row["id"]} for row in sandbox.devices(900, names)]
    variants = {arm: {"message": {"body": f"Arm {arm}, {{{{ user_id }}}}."}} for arm in "ab"}
    site.send(rows, variants=variants)
    holds = site.wait_paused()["holds"]
    for name, key in zip(names, ("access_token", "app_secret", "service_account"), strict=True):
        assert f"`{key}`" in holds[name]
    daemon.kill()

    site.configure(capped, apps=right)
    site.start()
    site.cli("resume", "sale")
    assert site.finish() == {"accepted": 900}
    assert sandbox.accepted == once_each(rows)
    bodies = {push.token: push.body for push in sandbox.pushes}
    for result in site.results("sale"):
        text = f"Arm {result['variant']}, {result['id']}."
        assert text.encode() in bodies[rows[result["id"] - 1]["token"]]
    site.send(rows, id="next")
    assert site.finish("next") == {"skipped": 900}


def test_an_outage_fails_nobody_and_a_batch_that_is_tried_again_keeps_its_id(site, sandbox):
    site.configure(apps=sandbox.settings(providers=NEWER), max_attempts=1)
    rows, is_down = sandbox.devices(300, NEWER), True
    sandbox.script = script = on_requests(lambda _: Answer(502) if is_down else None)
    daemon = site.start()
    site.send(rows)
    for name in NEWER:
        daemon.wait_for("dependency.down", dependency=name)
    site.wait_until(lambda status: status["outages"].keys() == set(NEWER))
    is_down = False
    assert site.finish() == {"accepted": 300}
    assert sandbox.accepted == once_each(rows)
    ids = [push.headers["webhook-id"] for push in script.seen if push.provider == "webhook"]
    assert ids[0] == ids[1], "a script sees only the first device of a request that it refuses"


def test_devices_that_always_fail_end_alone_and_a_retry_keeps_their_keys(site, sandbox):
    rows = sandbox.devices(1500, NEWER)
    browsers = [row["token"] for row in rows if row["platform"] == "webpush"]
    hopeless, keys = {rows[601]["token"], rows[602]["token"], *browsers[200:220]}, set()

    def script(push):
        if push.token in hopeless and push.provider == "webhook":
            keys.add(push.payload["key"])
        return Answer(500) if push.token in hopeless else None

    sandbox.script = script
    site.configure(apps=sandbox.settings(providers=NEWER), batch_size=200)
    site.start()
    site.send(rows)
    assert site.finish() == {"accepted": 1478, "failed": 22}
    assert sandbox.accepted == once_each(row for row in rows if row["token"] not in hopeless)
    sandbox.script = None
    assert site.cli("retry", "sale", "--wait", "--json").json["accepted"] == 22
    assert keys == {next(p for p in sandbox.pushes[::-1] if p.provider == "webhook").payload["key"]}


def test_a_rate_counts_devices_and_not_requests(site, sandbox):
    sections = (sandbox.settings(providers=[name]) + 'rate = "1/min"\n' for name in NEWER)
    site.configure(apps="".join(sections))
    site.start()
    site.send(sandbox.devices(300, NEWER))
    site.wait_until(lambda status: status["accepted"] == 3)
    site.cli("cancel", "sale")
    assert site.finish() == {"accepted": 3, "cancelled": 297}
    assert Counter(push.provider for push in sandbox.pushes) == dict.fromkeys(NEWER, 1)


def test_a_batch_without_a_reply_follows_on_doubt(site, sandbox):
    site.configure(apps=sandbox.settings(providers=NEWER))
    sandbox.script = lambda _: Fault.ACCEPT_THEN_CUT
    site.start()
    site.send(rows := sandbox.devices(20, NEWER[1:]), on_doubt="skip")
    assert site.finish() == {"unknown": 20}
    assert sandbox.accepted == once_each(rows)


def test_subscriptions_may_be_put_together_by_the_query(site, sandbox, database):
    site.configure(database.settings(), apps=sandbox.settings(providers=["webpush"]))
    token = sandbox.subscription("a")
    keys, endpoint = json.loads(token)["keys"], json.loads(token)["endpoint"]
    fill_table(database, [{"id": 1, "token": endpoint, "platform": "webpush", "user_id": 1}])
    function = "json_build_object" if "postgresql" in database.settings() else "json_object"
    whole = f"{function}('endpoint', token, 'p256dh', '{keys['p256dh']}', 'auth', '{keys['auth']}')"
    tried = site.try_send({"sql": SELECT_ALL.replace("token", f"{whole} AS token")}, "--to-user", 1)
    assert (tried.code, sandbox.accepted) == (0, {token: 1})
