"""Canaries and edits."""

from collections import Counter

import pytest

from geventpush.sandbox.apple import apns_error
from tests.support.audiences import devices
from tests.support.site import MESSAGE, once_each

MENDED = {"title": "Mended", "body": "Hi {{ name }}"}


@pytest.mark.parametrize(("canary", "count"), [(2, 12_000), (1234, 6000)])
def test_a_canary_then_an_edit_for_everyone_still_waiting(site, sandbox, canary, count):
    rows = [row | {"name": "Ada"} for row in devices(count)]
    daemons = [site.start(), site.start()]
    assert site.try_send(rows, "--wait", canary=canary).code == 3
    status = site.wait_until(lambda status: status["total_final"])
    assert (status["accepted"], len(sandbox.pushes)) == (canary, canary)
    assert (status["state"], "canary" in status["reason"]) == ("paused", True)
    assert {push.provider for push in sandbox.pushes} == {"apns", "fcm"}

    whole_file = {"id": "sale", "audience": {"devices": rows}, "canary": canary}
    assert "revision 2" in site.edit(**whole_file, message=MENDED).out
    assert "already has" in site.edit(message=MENDED).err
    for message in (MESSAGE, MENDED):
        assert "not sent again" in site.send(rows, canary=canary, message=message).err
    site.cli("resume", "sale")
    assert site.finish() == {"accepted": count}
    assert sandbox.accepted == once_each(rows)
    got = {push.token: 2 if b"Hi Ada" in push.body else 1 for push in sandbox.pushes}
    assert {rows[row["id"] - 1]["token"]: row["revision"] for row in site.results("sale")} == got
    assert Counter(got.values())[1] == canary
    assert sum(len(daemon.events("run.edited", revision=2)) for daemon in daemons) == 1


def test_a_file_of_changes_keeps_the_keys_that_it_does_not_name(site, sandbox):
    german = {"de": {"title": "Angebot", "body": "Allse"}}
    message = {"title": "Sale", "body": "Evrything", "data": {"url": "app://x"}, "ttl": "1h"}
    rows = [row | {"language": ["en", "de"][row["id"] % 2]} for row in devices(2, ["apns"])]
    site.send(rows, message=message | {"languages": german})
    assert "`message.bdy`" in site.edit(message={"bdy": "x"}).err
    assert (
        site.edit(message={"body": "Everything", "languages": {"de": {"body": "Alles"}}}).code == 0
    )
    assert site.edit(message={"data": {"tab": "new"}}).code == 0
    site.start()
    site.finish()
    assert {tuple(push.payload["aps"]["alert"].values()) for push in sandbox.pushes} == {
        ("Sale", "Everything"),
        ("Angebot", "Alles"),
    }
    assert {(push.payload["url"], push.payload["tab"]) for push in sandbox.pushes} == {
        ("app://x", "new")
    }


def test_a_canary_as_large_as_the_audience_just_ends(site):
    site.start()
    site.send(devices(30), canary=30)
    assert site.finish() == {"accepted": 30}


def test_a_new_rate_holds_at_once(site, sandbox):
    site.start()
    site.send(rows := list(devices(3000)), rate="1/h")
    sandbox.wait_for(1)
    assert site.edit(rate="unlimited").code == 0
    assert site.finish() == {"accepted": 3000}
    assert sandbox.accepted == once_each(rows)


def test_slices_in_flight_hand_the_rest_back(site, sandbox):
    site.configure(apps=sandbox.settings().replace("endpoint", "max_connections = 1\nendpoint"))
    sandbox.limit_streams(5)
    sandbox.latency_s = 0.1
    daemon = site.start()
    site.send(rows := list(devices(3000, ["apns"])))
    sandbox.wait_for(120)
    site.edit(message={"body": "Mended"})
    daemon.wait_for("slice.settled", times=3)
    sandbox.latency_s = 0
    sandbox.limit_streams(1000)
    assert site.finish() == {"accepted": 3000}
    assert sandbox.accepted == once_each(rows)
    assert sum(b"Mended" in push.body for push in sandbox.pushes) > 2000


def test_an_edit_that_the_provider_refuses_is_held_like_a_new_campaign(site, sandbox):
    sandbox.script = lambda push: (
        apns_error(400, "BadMessageId") if b"Broken" in push.body else None
    )
    site.start()
    site.try_send(devices(2000, ["apns"]), "--wait", canary=10)
    site.edit(message={"body": "Broken"})
    site.cli("resume", "sale")
    assert site.wait_until(lambda status: status["holds"])["failed"] == 0
    site.edit(message={"body": "Mended"})
    site.cli("resume", "sale")
    assert site.finish() == {"accepted": 2000}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"audience": {"devices": list(devices(4))}}, "changes `audience`"),
        ({"schedule": {"cron": "@daily", "timezone": "UTC"}}, "changes `schedule`"),
        ({"expires_after": "1h"}, "changes `expires_after`"),
        ({"id": "other"}, "has the id `other`"),
        ({"message": {"body": "{{ name }}"}}, "no such column"),
        ({"message": {"body": "x" * 5000}}, "the limit is 4096"),
    ],
)
def test_any_other_edit_is_refused_whole(site, change, words):
    site.send(rows := list(devices(3)))
    output = site.edit(
        **{"id": "sale", "audience": {"devices": rows}, "message": {"body": "New"}} | change
    )
    assert (output.code, site.status()["revision"]) == (2, 1)
    assert words in output.err
