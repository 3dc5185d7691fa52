"""Expo's requests and tickets. tests/engine/test_receipts.py has the receipts."""

import gzip
import json
from collections import Counter

import pytest

from geventpush.errors import InputError
from geventpush.model.outcome import Action
from geventpush.pipeline.render import Renderer
from geventpush.providers.base import InvalidTokenError
from geventpush.providers.expo.provider import Expo
from geventpush.sandbox.expo import expo_error
from geventpush.sandbox.wire import Answer
from tests.support.sending import message_of, on_requests, send, tokens_for


def said(verdicts):
    return {at: (each.action, each.reason) for at, each in verdicts.items()}


def test_the_request_is_that_of_expos_own_sdk(provider, sandbox):
    """The expected values are what expo-server-sdk 6.1 sends for the same pushes."""
    expo, tokens = provider("expo"), ["ExponentPushToken[a]", "ExpoPushToken[b]"]
    fields = {"title": "Sale", "body": "促销", "data": {"n": 1}, "sound": "default", "badge": 0}
    own = {"expo": {"channelId": "offers"}, "image": "https://example.com/a.png"}
    assert send(expo, tokens, **fields, **own, ttl="1h", collapse_id="c") == {}
    push = sandbox.pushes[0]
    assert json.loads(push.raw_body) == [
        {
            "to": tokens,
            **fields,
            "ttl": 3600,
            "priority": "high",
            "richContent": {"image": "https://example.com/a.png"},
            "mutableContent": True,
            "collapseId": "c",
            "tag": "c",
            "channelId": "offers",
        }
    ]
    assert push.headers.items() >= {
        (":path", "/--/api/v2/push/send"),
        ("accept", "application/json"),
        ("content-type", "application/json"),
        ("authorization", f"Bearer {sandbox.keys.expo_access_token}"),
    }
    assert "content-encoding" not in push.headers

    assert send(expo, many := tokens_for(expo, 100), silent=True) == {}
    assert sandbox.pushes[-1].headers["content-encoding"] == "gzip"
    assert json.loads(gzip.decompress(sandbox.pushes[-1].raw_body)) == [
        {"to": many, "priority": "normal", "_contentAvailable": True}
    ]


def test_a_null_removes_a_key_even_the_last(provider, sandbox):
    nulls = {"priority": None, "badge": None, "icon": None}
    assert send(provider("expo"), badge=1, expo=nulls) == {}
    assert sandbox.pushes[0].payload == {}


@pytest.mark.parametrize("needs_access_token", [True, False])
def test_a_token_of_another_project_fails_no_other(provider, sandbox, needs_access_token):
    sandbox.expo.needs_access_token = needs_access_token
    tokens = [sandbox.token(n, "expo", "other" if n == 7 else "") for n in range(100)]
    verdicts = send(provider("expo"), tokens)
    assert said(verdicts) == ({7: (Action.SUSPECT, "UNAUTHORIZED")} if needs_access_token else {})
    assert sandbox.accepted == Counter(tokens[at] for at in range(100) if at not in verdicts)
    assert sandbox.statuses.total() == 3
    alone = send(provider("expo"), [tokens[7]])
    assert said(alone) == ({0: (Action.SUSPECT, "UNAUTHORIZED")} if needs_access_token else {})


@pytest.mark.parametrize("details", [None, {"@a/a": 5}, {"@a/a": [{}]}])
def test_projects_that_expo_does_not_list_are_found_by_halves(provider, sandbox, details):
    sandbox.script = on_requests({1: expo_error(400, "PUSH_TOO_MANY_EXPERIENCE_IDS", details)})
    expo = provider("expo")
    assert send(expo, tokens := tokens_for(expo, 9)) == {}
    assert sandbox.accepted == Counter(tokens)
    sandbox.script = lambda _: expo_error(400, "PUSH_TOO_MANY_EXPERIENCE_IDS", details)
    assert {each.action for each in send(expo, tokens).values()} == {Action.FAIL}


def test_the_access_token_is_optional_and_its_lack_holds(provider, sandbox):
    settings = sandbox.settings(providers=["expo"]).replace(sandbox.keys.expo_access_token, "")
    expo = provider("expo", settings)
    assert "without an access token" in expo.check()
    assert {each.action for each in send(expo, tokens_for(expo, 99)).values()} == {Action.SUSPECT}
    assert said(send(expo)) == {0: (Action.HOLD, "UNAUTHORIZED")}
    assert "`access_token`" in expo.advice["UNAUTHORIZED"]
    sandbox.expo.needs_access_token = False
    assert send(expo) == {}
    assert "authorization" not in sandbox.pushes[0].headers


def test_check_finds_a_wrong_access_token(provider, sandbox):
    sandbox.expo.access_token = "another"
    with pytest.raises(InputError, match=r"AUTHENTICATION_ERROR.*a new `access_token`"):
        provider("expo").check()
    assert said(send(provider("expo"))) == {0: (Action.HOLD, "AUTHENTICATION_ERROR")}


def ticket(error):
    return {"status": "error", "message": "ExponentPushToken[a] ...", "details": {"error": error}}


@pytest.mark.parametrize(
    ("body", "action", "reason"),
    [
        ({"data": [ticket("MessageRateExceeded")]}, Action.DELAY, "MessageRateExceeded"),
        ({"data": [ticket("MessageTooBig")]}, Action.FAIL, "MessageTooBig"),
        ({"data": [ticket("InvalidCredentials")]}, Action.FAIL, "InvalidCredentials"),
        ({"data": [ticket("ExpoError")]}, Action.RETRY, "ExpoError"),
        ({"data": [ticket({"a": "b"})]}, Action.FAIL, "Refused"),
        ({"data": ticket("DeviceNotRegistered")}, Action.DEAD, "DeviceNotRegistered"),
        ({"data": [ticket("DeviceNotRegistered")] * 2}, Action.UNCLEAR, "BadTickets"),
        ({"data": [{}]}, Action.UNCLEAR, "BadTickets"),
        ({}, Action.UNCLEAR, "BadTickets"),
        ({"errors": [{"code": "TOO_MANY_REQUESTS"}]}, Action.THROTTLE, "TOO_MANY_REQUESTS"),
    ],
)
def test_what_a_200_may_say(provider, sandbox, body, action, reason):
    sandbox.script = lambda _: Answer(200, json.dumps(body).encode())
    assert said(send(provider("expo"))) == {0: (action, reason)}


def test_tokens():
    for token in ("ExponentPushToken[a-_Z]", "F5741A13-BCDA-434B-A316-5DC0E6FFA94F"):
        assert Expo.clean_token(f' "{token}" ') == token
        assert Expo.are_clean([token])
    for broken in ("0a1b", "ExponentPushToken[]", 'ExpoPushToken[a"]', "ExpoPushToken[a]\nb"):
        assert not Expo.are_clean([broken])
        with pytest.raises(InvalidTokenError):
            Expo.clean_token(broken)


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ({"channel_id": "a"}, "Did you mean `channelId`"),
        ({"to": "ExpoPushToken[a]"}, r"unknown key `message\.expo\.to`"),
        ({"ttl": "{{ a }}"}, "expected a whole number"),
        ({"priority": "{{ a }}"}, "cannot be a template"),
    ],
)
def test_a_wrong_section_is_refused(section, words):
    with pytest.raises(InputError, match=words):
        Renderer(message_of(title="Hi", expo=section), Expo)
