"""Variants, the control group and the percentage canary, through daemons."""

import json
from collections import Counter

from geventpush.model.devices import Devices
from geventpush.pipeline.arms import assign
from geventpush.store import runs
from geventpush.store.shard import Shard
from tests.support.experiments import VARIANTS, rows_of, texts, variants_sent, with_winner
from tests.support.office import Office
from tests.support.site import once_each
from tests.support.tracking import TRACKING
from tests.support.waiting import eventually

CAP = '[categories.marketing]\ndefault = true\ncap = "1/24h"\n'


def test_each_user_gets_one_variant_and_the_control_group_nothing(site, sandbox):
    site.configure(CAP)
    site.start()
    rows = rows_of(150)
    site.send(rows[:40], id="earlier")
    site.finish("earlier")
    sandbox.pushes.clear()
    site.cli("users", "opt-out", *range(20, 40))
    dry_run = site.try_send(rows, "--dry-run", "--json", variants=VARIANTS, control="20%").json
    assert site.send(rows, variants=VARIANTS, control="20%").err == ""
    site.finish()
    assert runs.plan_of(Shard(site.link, "shop"), "sale").needs == ["experiments", "people"]

    results = site.results("sale")
    arms = dict({(row["user_id"], row["variant"]) for row in results})
    assert [arms[row["user_id"]] for row in results] == [row["variant"] for row in results]
    assert texts(sandbox) == variants_sent(site, rows)
    assert set(texts(sandbox, "title").values()) == {"Weekend sale"}
    assert {(row["variant"], row["reason"]) for row in results} == {
        ("control", "control"),
        *((arm, reason) for arm in "ab" for reason in (None, "capped", "opted out")),
    }
    assert {arm["name"]: arm["users"] for arm in dry_run["arms"]} == Counter(arms.values())
    sent = Counter(texts(sandbox).values())
    assert {arm["name"]: arm["sendable"] for arm in dry_run["arms"]} == {**sent, "control": 0}
    assert [sample["variant"] for sample in dry_run["samples"]] == ["a", "a", "b", "b"]

    spared = [user for user, arm in arms.items() if arm == "control" and user >= 40]
    assert "control group" in site.cli("users", "show", spared[0]).out
    site.send(rows[80:], id="later")
    assert site.finish("later")["accepted"] == 2 * len(spared)
    # The control group was charged nothing, so only its users are still under the cap.
    assert {row["user_id"] for row in site.results("later", "--outcome", "accepted")} == set(spared)

    # The earlier campaign capped these users, and each is still in the arm that the hash gives.
    capped = sorted({row["user_id"] for row in results if row["reason"] == "capped"})
    assert capped == [user for user in range(20) if arms[user] != "control"]
    plan = runs.plan_of(Shard(site.link, "shop"), "sale")
    for group, devices in assign(Devices(capped, capped, tokens=["t"] * len(capped)), plan):
        assert {arms[user] for user in devices.user_ids} == {group.variant}


def test_variants_take_turns_under_a_rate_and_share_a_counted_canary(site, sandbox):
    site.start()
    site.send(rows_of(300, ["apns"]), variants=VARIANTS, canary=10, rate="100/s")
    site.wait_paused()
    assert (len(sandbox.pushes), set(texts(sandbox).values())) == (10, {"a", "b"})
    site.cli("resume", "sale")
    sandbox.wait_for(100)
    assert 35 <= list(texts(sandbox).values())[:100].count("a") <= 65


def test_a_percentage_canary_an_edit_and_a_retry(site, sandbox):
    site.start()
    rows = rows_of(400, name="Ada", language="de")
    for row in rows[::7]:
        row["name"] = "x" * 5000
    german = {"body": "b", "languages": {"de": {"body": "b für {{ name }}"}}}
    campaign = {"variants": VARIANTS | {"b": {"message": german}}, "canary": "10%"}
    waiting = site.try_send(rows, "--dry-run", "--json", **campaign).json["awaiting_canary"]
    site.send(rows, **campaign)
    status = site.wait_paused()
    assert status["pending"] == waiting
    assert f"The canary of 10% is sent, and {len(sandbox.pushes)} devices" in status["reason"]
    first = Counter(row["user_id"] for row in site.results("sale"))
    assert (set(first.values()), min(first) < 100, max(first) > 300) == ({2}, True, True)
    assert set(texts(sandbox).values()) >= {"a", "b für Ada"}
    left_out = min(set(range(400)) - set(first))
    assert "paused" in site.cli("users", "show", left_out).out

    for content, words in [
        ({"message": {"body": "For all"}}, "every variant has its own"),
        ({"variants": {"c": {"message": {"body": "c"}}}}, "no variant `c`"),
        ({"variants": {"b": {"message": {"body": "x" * 5000}}}}, "In the variant `b`"),
    ]:
        assert words in site.edit(**content).err
    whole = json.loads((site.folder / "campaign.json").read_text())
    assert "This changes `control`" in site.edit(**whole, control="5%").err
    assert "already has" in site.edit(**whole).err
    sandbox.pushes.clear()
    site.edit(message={"title": "Last day"}, variants={"a": {"message": {"body": "A"}}})
    site.cli("resume", "sale")
    failed = site.finish()["failed"]
    assert set(texts(sandbox, "title").values()) == {"Last day"}
    assert set(texts(sandbox).values()) == {"A", "b für Ada"}

    assert site.cli("retry", "sale").code == 0
    assert site.finish("sale@retry1") == {"failed": failed}
    assert {row["variant"] for row in site.results("sale@retry1")} == {"b"}


def test_a_control_group_alone_and_a_cancel_during_the_canary(site, sandbox):
    site.start()
    rows = rows_of(100)
    site.send(rows, control="30%", canary="10%")
    paused = site.wait_paused()
    site.cli("cancel", "sale")
    assert site.finish()["cancelled"] == paused["pending"]
    assert {(row["outcome"], row["variant"]) for row in site.results("sale")} == {
        ("accepted", "treatment"),
        ("cancelled", "treatment"),
        ("skipped", "control"),
    }
    assert sandbox.accepted <= once_each(rows)
    assert not [key for key in site.stored_keys() if "lane:" in key or "jobs" in key]


def test_a_test_to_a_user_has_every_variant_whatever_their_arm(site, sandbox):
    message = {"title": "Sale", "collapse_id": "sale"}
    keys = {"message": message, "variants": VARIANTS, "control": "99%"}
    answers = site.try_send(rows_of(3, ["apns"]), "--to-user", 1, "--json", **keys).json
    assert [(each["variant"], each["outcome"]) for each in answers] == [
        ("a", "accepted"),
        ("b", "accepted"),
    ]
    assert [push.payload["aps"]["alert"]["body"] for push in sandbox.pushes] == ["a", "b"]
    assert len({push.headers["apns-collapse-id"] for push in sandbox.pushes}) == 2


def test_the_dry_run_has_a_sample_of_a_variant_that_nobody_would_get(site):
    dry_run = site.try_send(rows_of(1, ["apns"]), "--dry-run", "--json", variants=VARIANTS).json
    assert [each["payload"]["aps"]["alert"]["body"] for each in dry_run["samples"]] == ["a", "b"]
    assert sorted(arm["users"] for arm in dry_run["arms"]) == [0, 1]


def test_a_held_lane_pauses_a_percentage_canary_and_resuming_it_releases_nobody(site):
    rows = rows_of(1500, ["apns"])
    site.start()
    site.send([row | {"token": "bad" + row["token"][3:]} for row in rows], canary="10%")
    assert site.wait_paused()["holds"].keys() == {"apns"}
    site.cli("resume", "sale", "--force")
    status = site.wait_until(lambda status: "canary of 10%" in (status["reason"] or ""))
    assert "0 devices are accepted (BadDeviceToken)" in status["reason"]
    assert status["failed"] < 200 < status["pending"]


def test_the_dry_run_warns_of_a_translation_that_hides_a_variant(site):
    message = {"body": "Sale", "languages": {"de": {"body": "Angebot"}}}
    rows = rows_of(20, language="de")
    output = site.try_send(rows, "--dry-run", message=message, variants=VARIANTS | {"a": {}})
    assert "The variant `b` has a text of its own, but takes `languages.de.body`" in output.err
    assert "`a`" not in output.err
    assert "Sample of variant b for apns, de text" in output.out


def test_the_back_office_takes_an_experiment_and_shows_its_edits(site, databases):
    office = Office(site, databases("sqlite"), TRACKING)
    site.start()
    office.add(1, campaign_id="sale", push_experiment=json.dumps(with_winner()))
    office.add(2, push_experiment='{"controls": "10%"}')
    assert "Did you mean `control`?" in office.wait(2, state="error")["error"]
    eventually(lambda: "wait for the winner" in (office.row(1)["reason"] or ""))
    site.edit(message={"title": "Last day"}, variants={"a": {"message": {"body": "A"}}})
    shown = json.loads(office.wait(1, title="Last day", body=None, error=None)["push_experiment"])
    assert [each["message"]["body"] for each in shown["variants"].values()] == ["A", "b"]
