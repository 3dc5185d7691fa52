"""Huawei Push Kit: many tokens a request, and a result that is in the body."""

import json
from collections import Counter

import gevent
import pytest
from gevent.event import Event

from geventpush.errors import InputError
from geventpush.model.devices import Devices
from geventpush.model.outcome import Action
from geventpush.pipeline.render import Renderer
from geventpush.providers.huawei.provider import Huawei
from geventpush.sandbox.huawei import huawei_answer
from geventpush.sandbox.wire import Answer
from tests.support.sending import message_of, send, tokens_for
from tests.support.waiting import PATIENCE_S


def test_partial_success_retires_the_listed_and_repeats_nothing(provider, sandbox):
    huawei = provider("huawei")
    tokens = tokens_for(huawei, 1000)
    tokens[3], tokens[999] = "dead1", "dead2"
    verdicts = send(huawei, tokens)
    assert {at: each.action for at, each in verdicts.items()} == {3: Action.DEAD, 999: Action.DEAD}
    assert (sandbox.statuses.total(), sandbox.accepted.total()) == (1, 998)


@pytest.mark.parametrize(
    ("answer", "action"),
    [
        (huawei_answer("80100000", "Some were sent"), Action.UNCLEAR),
        (huawei_answer("80100000", '{"illegal_tokens": ["unheard-of"]}'), Action.UNCLEAR),
        (huawei_answer("80300007"), Action.SUSPECT),
        (huawei_answer("80300002"), Action.HOLD),
        (huawei_answer("80100016"), Action.FAIL),
        (huawei_answer("81000001"), Action.RETRY),
        (huawei_answer("80200001"), Action.HOLD),
        (Answer(200, b"<html>"), Action.DOUBT),
    ],
)
def test_a_200_is_judged_by_its_body(provider, sandbox, answer, action):
    sandbox.script = lambda _: answer
    verdicts = send(provider("huawei"), ["one", "two"])
    assert [each.action for each in verdicts.values()] == [action] * 2
    assert sandbox.statuses.total() == (2 if b"80200001" in answer.body else 1)


def test_personal_messages_are_grouped_by_content_and_sent_together(provider, sandbox):
    huawei, seen, all_came = provider("huawei"), set(), Event()

    def answer_once_all_are_here(push):
        seen.add(push.body)
        if len(seen) == 3:
            all_came.set()
        assert all_came.wait(PATIENCE_S)

    sandbox.script = answer_once_all_are_here
    tokens, names = tokens_for(huawei, 90), ["Ada", "Bo", "Cy"] * 30
    devices = Devices(list(range(90)), tokens=tokens, others={"name": names})
    renderer = Renderer(message_of(title="Hi", body="For {{ name }}"), Huawei)
    assert huawei.send(renderer.render(devices, "sale").batch, lambda: True) == {}
    assert sandbox.statuses.total() == 3
    assert {
        push.token: push.payload["message"]["android"]["notification"]["body"]
        for push in sandbox.pushes
    } == {token: f"For {name}" for token, name in zip(tokens, names, strict=True)}


def test_one_grant_serves_all_and_a_revoked_one_is_renewed_once(provider, sandbox):
    huawei = provider("huawei")
    for grants in (1, 2):
        sending = [gevent.spawn(send, huawei, [f"t{grants}-{number}"]) for number in range(8)]
        assert [each.get(timeout=PATIENCE_S) for each in sending] == [{}] * 8
        assert sandbox.huawei.grants == grants
        sandbox.huawei.access_tokens.clear()
    assert Counter(sandbox.accepted.values()) == {1: 16}


def test_the_message_in_huaweis_words(provider, sandbox):
    huawei, own = provider("huawei"), {"android": {"category": "ACCOUNT"}}
    send(huawei, title="Hi", body="All", sound="bell.wav", ttl="30d", data={"n": 1}, huawei=own)
    send(huawei, silent=True, priority="high")
    shown, silent = (push.payload["message"] for push in sandbox.pushes)
    assert json.loads(shown.pop("data")) == {"n": 1}
    assert shown["android"] == {
        "ttl": "1296000s",
        "category": "ACCOUNT",
        "notification": {
            "title": "Hi",
            "body": "All",
            "tag": "sale",
            "click_action": {"type": 3},
            "sound": "/raw/bell",
            "default_sound": False,
        },
    }
    assert silent == {"android": {"urgency": "HIGH"}, "data": "{}"}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"body": "Hi"}, "needs a `message.title`"),
        ({"huawei": {"token": ["a"]}}, "Unknown key `message.huawei.token`"),
        ({"huawei": {"android": 1}}, "must be a table"),
        ({"huawei": {"android": {"notification": "Hi"}}}, "must be a table"),
    ],
)
def test_a_message_that_huawei_would_refuse_is_refused_first(fields, words):
    with pytest.raises(InputError, match=words):
        Huawei.check_message(message_of(**fields))
