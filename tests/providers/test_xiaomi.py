"""Xiaomi's requests and replies. tests/engine/test_quota.py has its daily quota."""

from collections import Counter
from urllib.parse import parse_qsl

import pytest

from geventpush.clock import clock
from geventpush.errors import InputError
from geventpush.model.devices import Devices
from geventpush.model.outcome import Action
from geventpush.pipeline.render import Renderer
from geventpush.providers.base import InvalidTokenError
from geventpush.providers.xiaomi.provider import Xiaomi
from geventpush.sandbox.keyring import TOPIC
from geventpush.sandbox.wire import Answer
from geventpush.sandbox.xiaomi import CHANNEL, TEMPLATE, xiaomi_error
from tests.support.sending import message_of, send, tokens_for

TEXT = {"title": "Sale & more", "body": "促销 100%"}


def test_the_request_is_that_of_an_independent_client(provider, sandbox):
    """The expected values are what push-xiaomi 0.1.6 sends, apart from the channel.

    That client's `notify_id` is the time in milliseconds, which is beyond Xiaomi's range.
    """
    own = {"xiaomi": {"notify_id": 7}}
    assert send(provider("xiaomi"), ["a+/=", "b"], **TEXT, data={"n": 1}, **own) == {}
    push = sandbox.pushes[0]
    assert push.headers["authorization"] == f"key={sandbox.keys.xiaomi_secret}"
    assert b"title=Sale%20%26%20more" in push.raw_body
    assert dict(parse_qsl(push.raw_body.decode())) == {
        "extra.notify_effect": "1",
        "payload": '{"n":1}',
        "restricted_package_name": TOPIC,
        "registration_id": "a+/=,b",
        "title": "Sale & more",
        "description": "促销 100%",
        "notify_id": "7",
        "notify_type": "-1",
        "pass_through": "0",
        "extra.channel_id": CHANNEL,
    }


def test_a_template_is_filled_for_each_device_and_long_texts_fail_alone(provider, sandbox):
    own = {"template_id": TEMPLATE, "template_param": {"keywords1": "{{ name }}"}}
    own |= {"web_uri": "https://example.com", "extra": {"notify_foreground": 0}}
    message = message_of(title="Hi", body="{{ city }}", ttl="30d", xiaomi=own)
    cells = {"name": ['A "B" \\', "x" * 129, "C"], "city": ["北" * 127, "Lima", "x" * 128]}
    rows = Devices([1, 2, 3], digests=bytes(24), tokens=["a", "b", "c"], others=cells)
    rendered = Renderer(message, Xiaomi, track=True).render(rows, "sale", [b"ref"] * 3)
    assert {reason: each.ids for reason, each in rendered.failed.items()} == {"TextTooLong": [2, 3]}
    assert provider("xiaomi").send(rendered.batch, lambda: True) == {}
    assert sandbox.pushes[0].payload.items() >= {
        ("extra.template_param", r'{"keywords1":"A \"B\" \\"}'),
        ("extra.notify_effect", "3"),
        ("extra.notify_foreground", "0"),
        ("time_to_live", "864000000"),
        ("payload", '{"gp_ref":"ref"}'),
    }


def test_only_the_same_collapse_id_replaces_a_notification(provider, sandbox):
    for more in ({}, {"ttl": 0}, {"collapse_id": "a"}):
        assert send(provider("xiaomi"), **TEXT, **more) == {}
    first, repeat, other = (push.payload["notify_id"] for push in sandbox.pushes)
    assert first == repeat != other


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ({"body": "Hi"}, "needs a `message.title` too"),
        (TEXT | {"title": "长" * 50}, "`message.title` of 49 characters"),
        (TEXT | {"languages": {"de": {"body": "x" * 128}}}, "In de: .* of 127 characters"),
        (TEXT | {"xiaomi": {"channel": 1}}, "Did you mean `channel_id`"),
        (TEXT | {"xiaomi": {"template_param": {"a": "b"}}}, "goes with a `template_id`"),
        (TEXT | {"xiaomi": {"extra": {"template_param": "x"}}}, "goes beside `extra`"),
        (TEXT | {"xiaomi": {"intent_uri": "a", "web_uri": "b"}}, "not both"),
    ],
)
def test_a_wrong_message_is_refused(message, words):
    with pytest.raises(InputError, match=words):
        Renderer(message_of(**message), Xiaomi)


def test_a_token_cannot_name_further_devices():
    assert not Xiaomi.are_clean(["a", "b,c"])
    with pytest.raises(InvalidTokenError):
        Xiaomi.clean_token("b,c")


@pytest.mark.parametrize(
    ("answer", "action"),
    [
        (xiaomi_error(-1), Action.RETRY),
        (xiaomi_error(200002), Action.THROTTLE),
        (xiaomi_error(27001), Action.HOLD),
        (xiaomi_error(20301), Action.SUSPECT),
        (xiaomi_error(66007), Action.SUSPECT),
        (xiaomi_error(99999), Action.FAIL),
        (Answer(200, b"{}"), Action.DOUBT),
        (Answer(200, b'{"code": 0, "data": {"bad_regids": "a,b"}}'), Action.SUSPECT),
    ],
)
def test_no_reply_about_a_whole_request_retires_a_token(provider, sandbox, answer, action):
    sandbox.script = lambda _: answer
    verdicts = send(provider("xiaomi"), ["a", "b"])
    assert [each.action for each in verdicts.values()] == [action] * 2


def test_one_malformed_id_fails_no_other(provider, sandbox):
    tokens = tokens_for(xiaomi := provider("xiaomi"), 1000)
    sandbox.script = lambda push: xiaomi_error(66007) if push.token == tokens[123] else None
    assert list(send(xiaomi, tokens)) == [123]
    assert sandbox.accepted == Counter(tokens[:123] + tokens[124:])
    assert sandbox.statuses.total() == 31


@pytest.mark.parametrize(("beijing_s", "wait_s"), [(23 * 3600, 3900), (60, 240), (600, 86_100)])
def test_the_quota_is_renewed_after_midnight_in_beijing(provider, sandbox, beijing_s, wait_s):
    xiaomi, sandbox.xiaomi.quota = provider("xiaomi"), 0
    clock.set((20_000 * 86_400 + beijing_s - 8 * 3600) * 1000)
    (verdict,) = send(xiaomi).values()
    assert (verdict.action, verdict.retry_after_s) == (Action.QUOTA, pytest.approx(wait_s, abs=30))


def test_check_finds_a_wrong_secret(provider, sandbox):
    sandbox.xiaomi.secret = "another"
    with pytest.raises(InputError, match=r"Xiaomi answers 21301.*AppSecret"):
        provider("xiaomi").check()
