"""`--dry-run` and `--to-user`."""

import pytest

from geventpush.sandbox.apple import apns_error
from tests.support.audiences import SELECT_ALL, devices, fill_table, token_of

MESSAGE = {"body": "Hi {{ name }}", "languages": {"de": {"body": "Hallo {{ name }}"}}}


def people(count):
    return [
        row | {"name": "Ada", "language": "de-AT" if row["id"] % 3 else "en"}
        for row in devices(count)
    ]


def test_a_dry_run_foretells_the_real_one_and_leaves_no_trace(site, sandbox):
    rows = people(12_000)
    rows[7]["token"] = f"dead{rows[7]['token'][4:]}"
    site.start()
    site.send(rows[7:8], id="earlier")
    site.daemons[0].wait_for("run.done", run="earlier")
    rows[1]["token"], rows[9000]["token"], rows[11_000]["name"] = "", rows[0]["token"], "x" * 5000
    keys, requests = site.stored_keys(), sandbox.statuses.total()

    dry_run = site.try_send(rows, "--dry-run", "--json", message=MESSAGE, rate="100/s").json
    text = site.try_send(rows, "--dry-run", message=MESSAGE).out
    assert (site.stored_keys(), sandbox.statuses.total()) == (keys, requests)
    assert (
        dry_run.items() >= {"total": 12_000, "sendable": 11_996, "skipped": 3, "failed": 1}.items()
    )
    assert dry_run["example_ids"]["duplicate"] == [9001]
    assert 119 < dry_run["expected_s"] < 121
    assert "duplicate (such as row 9001)" in text

    site.send(rows, message=MESSAGE)
    assert site.finish() == {"accepted": 11_996, "skipped": 3, "failed": 1}
    assert site.status()["reasons"] == dry_run["reasons"]
    assert sum(b"Hallo" in push.body for push in sandbox.pushes) == dry_run["languages"]["de"]
    assert sum(push.provider == "fcm" for push in sandbox.pushes) == dry_run["platforms"]["fcm"]
    assert len(dry_run["samples"]) == 4
    for sample in (each for each in dry_run["samples"] if each["platform"] == "apns"):
        real = next(push for push in sandbox.pushes if push.token == token_of(sample["id"], "apns"))
        assert (sample["payload"], sample["bytes"]) == (real.payload, len(real.body))
    assert "is taken" in site.try_send(rows, "--dry-run", message=MESSAGE).err


def test_it_lists_the_next_runs_and_needs_no_secret(site, sandbox):
    apps = sandbox.settings().replace("SANDBOXKEY", "${NOT_SET}").replace('"unlimited"', '"10/s"')
    site.configure(apps=apps)
    schedule = {"cron": "0 9 * * 1", "timezone": "Asia/Shanghai"}
    output = site.try_send(
        devices(2000), "--dry-run", "--json", schedule=schedule, expires_after="1m"
    )
    assert [at[10:] for at in output.json["next_runs"]] == ["T01:00:00.000Z"] * 5
    assert output.json["waves"] == [{"at": output.json["next_runs"][0], "devices": 2000}]
    assert "would expire unsent" in output.err
    assert site.try_send(devices(2000), "--dry-run", "--json").json["expected_s"] == 130


def test_it_warns_of_a_query_that_pages_slowly(site, databases):
    database = databases("postgresql")
    site.configure(database.settings())
    fill_table(database, devices(10))
    slow = f"{SELECT_ALL} WHERE (SELECT true FROM pg_sleep(0.2))"
    assert "pages slowly" in site.try_send({"sql": slow}, "--dry-run").err


def test_to_user_sends_the_real_message_and_is_not_the_campaign(site, sandbox, database):
    site.configure(database.settings())
    rows = list(devices(100))
    rows += [{"id": 200, "token": "dead" * 16, "platform": "ios", "user_id": 21}]
    rows += [{"id": 201, "token": "??", "platform": "ios", "user_id": 21}]
    fill_table(database, rows)
    campaign = {"message": {"body": "You are {{ user_id }}"}, "canary": 1}
    output = site.try_send({"sql": SELECT_ALL}, "--to-user", "21", **campaign)
    assert output.code == 0
    assert set(sandbox.accepted) == {token_of(42, "apns"), token_of(43, "fcm")}
    assert all(b"You are 21" in push.body for push in sandbox.pushes)
    for words in ("APNs accepted it", "FCM accepted it", "token is gone", "Not sent: invalid"):
        assert words in output.out
    assert site.cli("status", "--json").json == []
    assert site.try_send({"sql": SELECT_ALL}, "--to-user", "21' OR '1'='1").code == 2


@pytest.mark.parametrize(
    ("fault", "code", "words"), [("refused", 4, "environment"), ("down", 1, "Cannot reach")]
)
def test_to_user_explains_a_refusal(site, sandbox, fault, code, words):
    sandbox.script = lambda _: apns_error(400, "BadDeviceToken")
    if fault == "down":
        sandbox.stop()
    output = site.try_send(devices(10, ["apns"]), "--to-user", "2", "--json")
    assert (output.code, [answer["id"] for answer in output.json]) == (code, [4, 5])
    assert words in output.json[0]["explanation"]
