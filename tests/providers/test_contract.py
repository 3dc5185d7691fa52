"""What the engine counts on from every provider."""

from collections import Counter

import pytest

from geventpush.errors import InputError, UnreachableError
from geventpush.model.outcome import Action
from geventpush.providers import installed, provider_type
from geventpush.providers.base import InvalidTokenError
from geventpush.sandbox.apple import apns_error
from geventpush.sandbox.google import fcm_error
from geventpush.sandbox.keyring import Keyring
from geventpush.sandbox.server import PROVIDERS
from geventpush.sandbox.wire import Answer, Fault
from tests.support.sending import message_of, send

WAIT = {"retry-after": "7"}
TOO_FAST = {
    "apns": Answer(429, apns_error(429, "TooManyRequests").body, WAIT),
    "fcm": fcm_error(429, "QUOTA_EXCEEDED", retry_after="7"),
    "huawei": Answer(503, b"", WAIT),
}


@pytest.fixture(params=[*PROVIDERS, "webpush on HTTP/1.1"])
def name(request, sandbox):
    if "HTTP/1.1" in request.param:
        sandbox.offer_only_http1()
    return request.param.split()[0]


@pytest.fixture
def tokens(sandbox, name):
    return [sandbox.token(number, name) for number in range(5)]


def actions(verdicts):
    return Counter(verdict.action for verdict in verdicts.values())


def test_this_suite_covers_every_provider_of_ours():
    ours = {name for name, (entry, *_) in installed().items() if entry.dist.name == "geventpush"}
    assert ours == set(PROVIDERS)


def test_each_device_gets_the_text_once(provider, sandbox, name):
    tokens = [sandbox.token(number, name) for number in range(250)]
    text = 'Sale "%s" \\ {0} </b> 促销 🎉'
    assert send(provider(name), tokens, title=text, body="Now", data={"n": 1}) == {}
    assert sandbox.accepted == Counter(tokens)
    assert {push.provider for push in sandbox.pushes} == {name}
    assert repr(text) in repr(sandbox.pushes[0].payload)


def test_a_silent_message_is_taken_or_skipped(provider, sandbox, name, tokens):
    if name == "xiaomi":
        assert "no silent pushes" in provider_type(name).skip_reason(message_of(silent=True))
        return
    own = {"webpush": {"icon": "/sync.png"}} if name == "webpush" else {}  # or browsers are skipped
    assert send(provider(name), tokens, silent=True, data={"sync": "inbox"}, **own) == {}
    assert b"inbox" in sandbox.pushes[0].body


def test_only_the_dead_token_is_dead(provider, sandbox, name, tokens):
    tokens.insert(2, sandbox.token(9, name, "dead"))
    verdicts = send(provider(name), tokens)
    assert {at: each.action for at, each in verdicts.items()} == {2: Action.DEAD}
    assert sandbox.accepted == Counter(tokens[:2] + tokens[3:])


@pytest.mark.parametrize("body", [b"<html>\xff", b'{"reason": {}, "error": 5, "code": []}'])
def test_a_reply_that_no_table_lists_retires_nobody(provider, sandbox, name, tokens, body):
    sender = provider(name)
    for status in (302, 400, 418, 451, 507):
        sandbox.script = lambda _, status=status: Answer(status, body)
        verdicts = send(sender, tokens)
        assert len(verdicts) == 5
        assert Action.DEAD not in actions(verdicts)
        assert {each.reason for each in verdicts.values()} == {f"HTTP_{status}"}


def test_a_server_fault_is_retried(provider, sandbox, name, tokens):
    sandbox.script = lambda _: Answer(500)
    assert actions(send(provider(name), tokens)) in ({Action.RETRY: 5}, {Action.DELAY: 5})


def test_too_fast_waits_as_long_as_it_is_told(provider, sandbox, name, tokens):
    sandbox.script = lambda _: TOO_FAST.get(name, Answer(429, b"", WAIT))
    verdicts = send(provider(name), tokens)
    assert len(verdicts) == 5
    assert actions(verdicts).keys() <= {Action.DELAY, Action.THROTTLE}
    assert {each.retry_after_s for each in verdicts.values()} == {7}


@pytest.mark.parametrize("fault", [Fault.ACCEPT_THEN_CUT, Fault.ACCEPT_THEN_IGNORE])
def test_a_request_without_a_reply_is_in_doubt_and_not_repeated(
    provider, sandbox, name, tokens, fault
):
    sender = provider(name, timeout="1s")
    sandbox.script = lambda _: fault
    assert actions(send(sender, tokens[:1])) == {Action.DOUBT: 1}
    assert sandbox.accepted == Counter(tokens[:1])
    sandbox.script = None
    assert send(sender, tokens[1:]) == {}


def test_a_closed_port_is_nobodys_fault_and_no_doubt(provider, sandbox, name, tokens):
    sender = provider(name)
    sandbox.stop()
    assert actions(send(sender, tokens)) == {Action.UNREACHABLE: 5}
    if name != "webpush":  # which has no host to try without a subscription
        with pytest.raises(UnreachableError, match=r"Cannot reach .*: Connection refused"):
            sender.check()


def test_nothing_leaves_without_a_permit(provider, sandbox, name, tokens):
    assert actions(send(provider(name), tokens, may_send=lambda: False)) == {Action.UNSENT: 5}
    assert not sandbox.statuses


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    return Keyring(tmp_path_factory.mktemp("strangers"))


def test_a_server_that_is_not_trusted_gets_nothing(provider, sandbox, name, tokens, strangers):
    settings = sandbox.settings(providers=[name])
    settings = settings.replace(str(sandbox.keys.ca_file), str(strangers.ca_file))
    verdicts = send(provider(name, settings), tokens)
    assert actions(verdicts) == {Action.UNREACHABLE: 5}
    assert "certificate" in verdicts[0].detail
    assert not sandbox.statuses


def test_the_wrong_key_retires_nobody_and_has_advice(provider, sandbox, name, tokens, strangers):
    strangers.write_service_account(f"{sandbox.url}/token")
    settings = sandbox.settings(providers=[name])
    secrets = ("huawei_secret", "expo_access_token", "xiaomi_secret", "webhook_secret")
    files = ("apns_key_file", "service_account_file", "harmony_account_file", "vapid_key_file")
    for key in (*files, *secrets):
        settings = settings.replace(str(getattr(sandbox.keys, key)), str(getattr(strangers, key)))
    sender = provider(name, settings)
    verdicts = send(sender, tokens)
    assert actions(verdicts) in ({Action.HOLD: 5}, {Action.SUSPECT: 5})
    assert verdicts[0].reason in sender.advice
    assert not any(getattr(strangers, key) in repr(verdicts) for key in secrets)
    assert not sandbox.pushes


def test_check_sends_nothing(provider, sandbox, name):
    assert provider(name).check()
    assert not sandbox.pushes


def test_a_clean_token_stays_as_it_is_and_a_broken_one_is_not_quoted(provider, name, tokens):
    sender = provider(name)
    assert sender.clean_token(f" {tokens[0]}\n".encode()) == tokens[0]
    for broken in ("", "secret\r\nx: y", "secret" * 1000):
        with pytest.raises(InvalidTokenError) as refusal:
            sender.clean_token(broken)
        assert "secret" not in str(refusal.value)


def test_the_largest_message_that_passes_the_check_is_taken(provider, sandbox, name, tokens):
    sender, fields = provider(name), {"title": "Hi", "collapse_id": "c" * 64}

    def padded(size):
        text = "x" * size
        return fields | (
            {"body": "x", "data": {"a": text}} if sender.check_texts else {"body": text}
        )

    smallest, limit = sender.measure(message_of(**padded(1)))
    largest = padded(1 + limit - len(smallest))
    assert len(sender.measure(message_of(**largest))[0]) == limit
    assert send(sender, tokens, **largest) == {}
    with pytest.raises(InputError, match=f"the limit is {limit}"):
        sender.check_size(limit + 1, limit)


@pytest.mark.parametrize(
    ("fields", "served"),
    [
        ({"title": "Hi"}, "apns fcm huawei webhook webpush"),
        ({"apns": {"aps": {"alert": "Hi"}}}, "apns"),
        ({"webhook": {"a": 1}}, "webhook"),
        ({"apns": {"aps": {"alert": "Hi"}}, "data": {"a": 1}}, "apns fcm huawei webhook"),
        ({"fcm": {"notification": {"body": "Hi"}}, "data": {"a": 1}}, "fcm huawei webhook"),
        ({"silent": True}, "apns fcm huawei webhook"),
        ({"silent": True, "webpush": {"title": "Hi"}}, "apns fcm huawei webhook webpush"),
        ({"badge": 0}, "apns fcm webhook"),
    ],
)
def test_a_provider_is_skipped_when_its_devices_would_get_an_empty_push(fields, served):
    message, names = message_of(**fields), ["apns", "fcm", "huawei", "webhook", "webpush"]
    assert [
        each for each in names if not provider_type(each).skip_reason(message)
    ] == served.split()
