"""`track`: each payload has a reference of its own, which counts in the right run."""

import json
import signal

import pytest

from geventpush import Client, InputError
from geventpush.sandbox.server import PROVIDERS
from geventpush.sandbox.wire import Answer
from geventpush.store import events
from geventpush.store.shard import Shard
from tests.support.audiences import devices
from tests.support.schedules import daily_at, from_now, miss_days, run_of
from tests.support.sending import on_requests
from tests.support.tracking import SECRET, TRACKING, events_of, reference_in

NONE = {"recorded": 0, "repeated": 0, "expired": 0, "invalid": 0}
PERSONAL = {
    "title": "100% off",
    "body": "Hi {{ name }}",
    "data": {"url": "app://{{ id }}", "n": 1},
    "languages": {"de": {"body": "Hallo {{ name }}"}},
}


def record(site, reported):
    with Client(site.config) as client:
        return client.record_events(reported)


def test_every_provider_carries_it_with_plain_and_personal_text(site, sandbox):
    site.configure(TRACKING, apps=sandbox.settings(providers=PROVIDERS))
    site.start()
    rows = [
        row | {"name": f"N{row['id']}", "language": "de", "user_id": f"user-{row['id']}"}
        for row in sandbox.devices(4 * len(PROVIDERS), PROVIDERS)
    ]
    for run, message in {"plain": {"title": "100% off", "body": "Hi"}, "own": PERSONAL}.items():
        sandbox.pushes.clear()
        sandbox.script = on_requests({3: Answer(500)})
        warnings = site.send(rows, id=run, message=message, track=True).err
        assert "Huawei needs a request for each device" in warnings
        assert site.finish(run) == {"accepted": len(rows)}
        assert record(site, events_of(sandbox.pushes)) == NONE | {"recorded": len(rows)}
        assert (site.status(run)["opened"], site.status(run)["received"]) == (len(rows), 0)
    names = {row["token"]: row["name"] for row in rows}
    assert all(f"Hallo {names[push.token]}".encode() in push.body for push in sandbox.pushes)

    sandbox.pushes.clear()
    site.send(rows, id="untracked")
    site.finish("untracked")
    assert not [push for push in sandbox.pushes if b"gp_ref" in push.body]
    assert site.status("untracked")["opened"] is None


def test_a_retry_counts_its_own_events(site, sandbox):
    site.configure(TRACKING)
    site.start()
    # The first row's text fits only without a reference.
    rows = [row | {"name": "x" * 4050 * (row["id"] == 1)} for row in devices(4, ["apns"])]
    sandbox.script = on_requests({1: Answer(413, b'{"reason": "PayloadTooLarge"}')})
    site.send(rows, track=True, message={"body": "Hi {{ name }}"})
    assert site.finish() == {"accepted": 2, "failed": 2}
    assert site.cli("retry", "sale").code == 0
    assert site.finish("sale@retry1") == {"accepted": 1, "failed": 1}
    assert record(site, events_of(sandbox.pushes))["recorded"] == 3
    assert [site.status(run)["opened"] for run in ("sale", "sale@retry1")] == [2, 1]


def test_an_occurrence_with_variants_counts_each_open_in_its_arm(site, sandbox):
    site.configure(TRACKING)
    variants = {name: {"message": {"body": f"Text {name}"}} for name in "ab"}
    schedule = daily_at(last := from_now(minutes=-2))
    site.send(devices(40), track=True, schedule=schedule, variants=variants, control="10%")
    miss_days(site, 1)
    site.start()
    accepted = site.finish(run := run_of(last))["accepted"]
    opened = [push for push in sandbox.pushes if b"Text a" in push.body]
    assert 0 < record(site, events_of(opened))["recorded"] == len(opened) < accepted
    shard = Shard(site.link, "shop")
    owners = events.owners(shard, run, [each.device for each in events.read(shard, run)])
    assert [owner.variant for owner in owners.values()] == ["a"] * len(opened)


def test_a_run_waits_for_the_daemons_secret_which_can_then_change(site, sandbox):
    def reload_with(secret, times):
        site.configure(f"[tracking]\nsecret = {json.dumps(secret)}")
        daemon.signal(signal.SIGHUP)
        daemon.wait_for("settings.reloaded", times)

    daemon = site.start()
    site.configure(TRACKING)
    site.send(devices(2), track=True)
    assert "`tracking.secret`" in site.wait_until(lambda run: run["outages"])["outages"]["settings"]
    assert not sandbox.pushes
    reload_with(SECRET, 1)
    assert site.finish() == {"accepted": 2}

    reload_with([newer := "a-newer-secret-of-the-tests", SECRET], 2)
    site.send(devices(1), id="next", track=True)
    site.finish("next")
    first, *others = events_of(sandbox.pushes)
    assert record(site, [first])["recorded"] == 1
    reload_with(newer, 3)
    assert record(site, others) == NONE | {"recorded": 1, "invalid": 1}
    assert SECRET not in daemon.log_file.read_text()


def test_the_reference_counts_towards_the_size_and_has_no_run_in_a_rehearsal(site, sandbox):
    def try_body(length, *flags, **more):
        return site.try_send(rows, *flags, message={"body": "x" * length}, **more)

    site.configure(TRACKING, apps=sandbox.settings(providers=["apns"]))
    rows = [row | {"user_id": 7} for row in devices(1, ["apns"])]
    (sample,) = try_body(1, "--dry-run", "--json", track=True).json["samples"]
    room = 4096 - sample["bytes"] + 1
    assert try_body(room + 1, "--dry-run").code == 0
    refused = try_body(room + 1, track=True)
    assert refused.code == 2
    assert "4097 bytes" in refused.err
    assert "`track` adds `gp_ref`" in refused.err

    assert try_body(room, "--to-user", 7, track=True).code == 0
    assert len(sandbox.pushes[0].body) == 4096
    assert try_body(room, track=True).code == 0
    assert "4097 bytes" in site.edit(message={"body": "x" * (room + 1)}).err
    shown = {"ref": sample["payload"]["gp_ref"], "event": "opened"}
    assert record(site, [shown, *events_of(sandbox.pushes)]) == NONE | {"expired": 2}


def test_sections_that_replace_the_data(site, sandbox):
    site.configure(TRACKING, apps=sandbox.settings(providers=["fcm", "huawei"]))
    site.start()
    message = {
        "title": "Sale",
        "body": "Now",
        "fcm": {"android": {"data": {"screen": "sale"}}},
        "huawei": {"data": "plain text"},
    }
    sent = site.send(sandbox.devices(2, ["fcm", "huawei"]), track=True, message=message)
    assert "Huawei gives the app no `message.data`" in sent.err
    assert site.finish() == {"accepted": 2}
    (push,) = [push for push in sandbox.pushes if push.provider == "fcm"]
    android = json.loads(push.body)["message"]["android"]
    assert android["data"] == {"screen": "sale", "gp_ref": reference_in(push)}

    site.send(
        sandbox.devices(1, ["fcm"]), id="empty", track=True, message={"huawei": {"data": "x"}}
    )
    assert site.finish("empty") == {"skipped": 1}


def test_a_live_activity_has_it_in_its_state_and_a_payload_with_no_place_is_warned_of(
    site, sandbox
):
    site.configure(TRACKING, apps=sandbox.settings(providers=["apns", "huawei"]))
    site.start()
    activity = {"event": "update", "content_state": {"order": "{{ id }}"}}
    site.send(devices(2, ["apns"]), track=True, message={"live_activity": activity})
    assert site.finish() == {"accepted": 2}
    for push in sandbox.pushes:
        assert push.payload["aps"]["content-state"].keys() == {"order", "gp_ref"}
    assert record(site, events_of(sandbox.pushes))["recorded"] == 2

    replaced = {"title": "Sale", "body": "Now", "huawei": {"android": {"data": "mine"}}}
    for name, message in {"apns": {"push_type": "widgets"}, "huawei": replaced}.items():
        sent = site.send(sandbox.devices(1, [name]), id=name, track=True, message=message)
        assert "its opens are not counted" in sent.err
        assert site.finish(name) == {"accepted": 1}
        assert b"gp_ref" not in sandbox.pushes[-1].body


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ("[tracking]", "secret"),
        ('[tracking]\nsecret = "hunter2"', "`secret` is too short"),
        (f'[tracking]\nsecret = ["{SECRET}", "hunter2"]', "`secret` is too short"),
        ("[tracking]\nsecret = []", "tracking.secret"),
        ('[tracking]\nsecret = "${NO_SUCH_SECRET}"', "NO_SUCH_SECRET, which is not set"),
        (f'{TRACKING}listen = "phones"', "`listen` must be an IP address"),
    ],
)
def test_bad_settings_stop_send_and_check(site, section, words):
    site.configure(section)
    sent, checked = site.try_send(devices(1), track=True), site.cli("check")
    assert (sent.code, checked.code) == (2, 2)
    assert words in sent.err
    assert words in checked.out
    assert "hunter2" not in sent.err + checked.out


def test_mistakes_in_a_campaign(site):
    assert "`track` needs a secret. Add [tracking]" in site.try_send(devices(1), track=True).err
    with pytest.raises(InputError, match="without a secret"):
        record(site, [])
    site.configure(TRACKING)
    assert "No port takes opens" in site.cli("check").out
    own = site.try_send(devices(1), track=True, message={"body": "Hi", "data": {"gp_ref": "x"}})
    assert "would be overwritten by `track`" in own.err
    misplaced = site.try_send(devices(1), message={"body": "Hi", "track": True})
    assert "Move it to the top" in misplaced.err
    site.send(devices(1))
    assert "other content" in site.try_send(devices(1), track=True).err
    assert "This changes `track`" in site.cli("edit", "sale", site.folder / "campaign.json").err
