"""Devices that end without a request, and what a message costs before its first request."""

from itertools import product
from string import ascii_lowercase

import gevent
import msgspec
import pytest

from geventpush import Client, InputError
from geventpush.model import personal
from geventpush.model.message import Message
from geventpush.model.run import Plan
from geventpush.model.urgent import CheckedPush, Device, UrgentPush
from geventpush.pipeline.render import Renderer
from geventpush.providers.apns.provider import Apns
from geventpush.providers.fcm.provider import Fcm
from tests.support.audiences import token_of
from tests.support.sending import message_of

HUGE = 10**4300 - 1
PUSH_LIST = "geventpush:{shop}:push_list"
ONLY_APPLE = {"apns": {"aps": {"alert": "Hi"}}}


def test_a_queued_message_that_cannot_be_built_fails_alone(site, sandbox):
    """The entries and the plan are as an earlier release stored them."""
    good = [Message("Hi")] * 20
    bad = [
        Message("Hi", ttl=HUGE),
        Message("Hi", apns={"headers": {"apns-topic": "x" * 100_000}}),
    ]
    for number, message in enumerate([*good[:10], *bad, *good[10:]]):
        push = UrgentPush(devices=[Device("apns", token_of(number, "apns"))], message=message)
        site.redis.client.rpush(PUSH_LIST, CheckedPush(push).pack())
    site.send(sandbox.devices(3, ["apns"]))
    run = "geventpush:{shop}:run:sale"
    plan = msgspec.json.decode(site.redis.client.hget(run, "plan"), type=Plan)
    stored = msgspec.structs.replace(plan, message=bad[0])
    site.redis.client.hset(run, "plan", msgspec.json.encode(stored))
    site.start()
    status = site.wait_until(lambda now: now["total"] == 22 and not now["pending"], "@urgent")
    assert (status["accepted"], status["failed"]) == (20, 2)
    assert site.finish() == {"failed": 3}
    for reason in [*status["reasons"], *site.status()["reasons"]]:
        assert reason.startswith("BadMessage: ")


def test_devices_whose_provider_has_nothing_to_send_are_skipped(site, sandbox):
    api = site.serve(apps=sandbox.settings(providers=["apns", "fcm", "webpush"]))
    rows = [row | {"user_id": 7} for row in sandbox.devices(6, ["apns", "fcm", "webpush"])]
    trial = site.try_send(rows, "--to-user", 7, message=ONLY_APPLE)
    assert "the message has nothing for FCM" in " ".join(trial.out.split())
    assert len(sandbox.pushes) == 2

    site.send(rows, message=ONLY_APPLE)
    assert site.finish() == {"accepted": 2, "skipped": 4}

    devices = [{"platform": row["platform"], "token": row["token"]} for row in rows[:3]]
    reply = api.post("/v1/pushes", {"devices": devices, "message": {"silent": True}}, 202)
    assert reply["warnings"] == ["`devices[2]`: the message has nothing for a browser to show."]
    status = site.wait_until(lambda now: now["total"] and not now["pending"], "@urgent")
    assert (status["accepted"], status["skipped"], len(sandbox.pushes)) == (2, 1, 6)

    nobody = {"huawei": {"data": "a"}}
    refusal = api.post("/v1/pushes", {"devices": devices, "message": nobody}, 400)
    assert "nothing that the app's providers" in refusal["detail"]
    with Client(site.config) as client, pytest.raises(InputError, match="nothing that the app's"):
        client.push(devices, nobody)


def test_an_edit_gives_a_provider_something_to_send(site, sandbox):
    site.send(sandbox.devices(4, ["apns", "fcm"]), message=ONLY_APPLE)
    site.edit(message={"title": "Hi"})
    site.start()
    assert site.finish() == {"accepted": 4}


def test_greenlets_that_meet_a_message_together_compile_it_once_and_give_way(monkeypatch):
    compiled, seen = [], set()

    class Counted(personal.Template):
        def __init__(self, source, at):
            compiled.append(source)
            super().__init__(source, at)

    def watch():
        while True:
            seen.add(len(compiled))
            gevent.sleep(0.0001)

    monkeypatch.setattr(personal, "Template", Counted)
    test = " or ".join(f"shop == {number}" for number in range(80))
    tags = ["".join(pair) for pair in product(ascii_lowercase, repeat=2)][:10]
    languages = {tag: {"body": f"{{% if {test} %}}{tag}{{% endif %}}"} for tag in tags}
    message = message_of(body="Hi", languages=languages)
    watcher = gevent.spawn(watch)
    senders = [gevent.spawn(Renderer, message, provider) for provider in [Apns, Fcm] * 8]
    gevent.joinall(senders, raise_error=True)
    watcher.kill()
    assert len(compiled) == len(tags)
    assert len(seen) > 2


def test_thousands_of_templates_are_refused_after_the_first_few_hundred(monkeypatch):
    compiled = []
    template = personal.Template
    monkeypatch.setattr(personal, "Template", lambda *a: compiled.append(a) or template(*a))
    data = {f"key{number}": f"{{{{ name }}}}{number}" for number in range(5000)}
    with pytest.raises(InputError, match="over 500 parts"):
        Renderer(message_of(body="Hi", data=data), Apns)
    assert len(compiled) < 500
