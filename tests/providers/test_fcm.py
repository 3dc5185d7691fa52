import email.utils
import json
import time

import gevent
import jwt
import pytest

from geventpush.errors import InputError
from geventpush.model.outcome import Action
from geventpush.pipeline.render import Renderer
from geventpush.providers.base import InvalidTokenError
from geventpush.providers.fcm.provider import Fcm
from geventpush.sandbox.google import fcm_error
from geventpush.sandbox.wire import Answer
from tests.support.sending import message_of, on_requests, send, tokens_for
from tests.support.waiting import eventually


def test_every_field_reaches_google(provider, sandbox):
    verdicts = send(
        provider("fcm"),
        ["a:b-c_d"],
        title="周末",
        body='20% "off"',
        data={"url": "app://sale", "count": 3, "on": True, "ids": [1, 2]},
        image="https://example.com/a.png",
        sound="default",
        badge=2,
        ttl=3600,
        priority="normal",
        collapse_id="offers",
        fcm={
            "android": {"notification": {"channel_id": "sales"}},
            "fcm_options": {"analytics_label": "x"},
        },
    )
    message = sandbox.pushes[0].payload["message"]
    assert verdicts == {}
    assert int(message["apns"]["headers"].pop("apns-expiration")) == pytest.approx(
        time.time() + 3600, abs=60
    )
    assert message == {
        "token": "a:b-c_d",
        "notification": {
            "title": "周末",
            "body": '20% "off"',
            "image": "https://example.com/a.png",
        },
        "data": {"url": "app://sale", "count": "3", "on": "true", "ids": "[1,2]"},
        "android": {
            "priority": "normal",
            "ttl": "3600s",
            "collapse_key": "offers",
            "notification": {
                "tag": "offers",
                "sound": "default",
                "notification_count": 2,
                "channel_id": "sales",
            },
        },
        "apns": {
            "headers": {
                "apns-push-type": "alert",
                "apns-priority": "5",
                "apns-collapse-id": "offers",
            },
            "payload": {"aps": {"sound": "default", "badge": 2, "mutable-content": 1}},
            "fcm_options": {"image": "https://example.com/a.png"},
        },
        "fcm_options": {"analytics_label": "x"},
    }


def test_defaults_and_silent_pushes(provider, sandbox):
    fcm = provider("fcm")
    send(fcm, title="Hi")
    send(fcm, silent=True, data={"sync": "1"})
    plain, silent = (push.payload["message"] for push in sandbox.pushes)
    assert plain["android"] == {"priority": "high", "notification": {"tag": "sale"}}
    assert "notification" not in silent
    assert silent["android"] == {"priority": "normal"}
    assert silent["apns"]["headers"]["apns-priority"] == "5"
    assert silent["apns"]["payload"] == {"aps": {"content-available": 1}}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"body": "字" * 1400}, "bytes in UTF-8"),
        ({"data": {"from": "x"}}, "`from`"),
        ({"data": {"google.x": "x"}}, "`google.x`"),
        ({"fcm": {"data": {"gcm.notification.x": "x"}}}, "`gcm.notification.x`"),
        ({"ttl": "29d"}, "28d"),
        ({"fcm": {"topic": "all"}}, "Unknown key `message.fcm.topic`"),
        ({"fcm": {"android": "x"}}, "must be a table"),
    ],
)
def test_a_message_that_google_would_refuse_for_everyone(fields, words):
    with pytest.raises(InputError, match=words):
        Renderer(message_of(title="Hi", **fields), Fcm)


@pytest.mark.parametrize("text", ['a","topic":"all', "a\\", "two words", "é", "a" * 5000])
def test_a_token_cannot_break_out_of_its_string(text):
    with pytest.raises(InvalidTokenError):
        Fcm.clean_token(text)


@pytest.mark.parametrize(
    ("answer", "action", "reason"),
    [
        (
            fcm_error(400, "INVALID_ARGUMENT", field="message.android.ttl"),
            Action.FAIL,
            "INVALID_ARGUMENT",
        ),
        (
            fcm_error(400, "INVALID_ARGUMENT", "not a valid FCM registration token"),
            Action.SUSPECT,
            "INVALID_ARGUMENT",
        ),
        (fcm_error(400, field="message.token"), Action.SUSPECT, "INVALID_ARGUMENT"),
        (fcm_error(400, "INVALID_ARGUMENT", "Message is too big"), Action.FAIL, "INVALID_ARGUMENT"),
        (fcm_error(401), Action.HOLD, "UNAUTHENTICATED"),
        (fcm_error(401, "THIRD_PARTY_AUTH_ERROR"), Action.FAIL, "THIRD_PARTY_AUTH_ERROR"),
        (fcm_error(401, "APNS_AUTH_ERROR"), Action.FAIL, "APNS_AUTH_ERROR"),
        (fcm_error(403, "SENDER_ID_MISMATCH"), Action.SUSPECT, "SENDER_ID_MISMATCH"),
        (fcm_error(403), Action.HOLD, "PERMISSION_DENIED"),
        (fcm_error(404, "UNREGISTERED", "wording never seen before"), Action.DEAD, "UNREGISTERED"),
        (fcm_error(404, None, "UNREGISTERED"), Action.RETRY_THEN_HOLD, "NOT_FOUND"),
        (Answer(404, b"<html>"), Action.RETRY_THEN_HOLD, "HTTP_404"),
        (fcm_error(404, "SOMETHING_NEW"), Action.FAIL, "SOMETHING_NEW"),
        (fcm_error(429, "QUOTA_EXCEEDED", "Quota exceeded."), Action.DELAY, "QUOTA_EXCEEDED"),
        (fcm_error(429, info="RATE_LIMIT_EXCEEDED"), Action.THROTTLE, "RESOURCE_EXHAUSTED"),
        (fcm_error(429, quota="project:1"), Action.THROTTLE, "RESOURCE_EXHAUSTED"),
        (
            fcm_error(429, "QUOTA_EXCEEDED", quota="Device message rate"),
            Action.DELAY,
            "QUOTA_EXCEEDED",
        ),
        (fcm_error(500, "INTERNAL"), Action.RETRY, "INTERNAL"),
        (fcm_error(503, "UNSPECIFIED_ERROR"), Action.RETRY, "UNAVAILABLE"),
        (Answer(502, b"Bad Gateway"), Action.RETRY, "HTTP_502"),
    ],
)
def test_the_reply_table_when_the_reply_never_changes(provider, sandbox, answer, action, reason):
    sandbox.script = lambda _: answer
    (verdict,) = send(provider("fcm")).values()
    assert (verdict.action, verdict.reason) == (action, reason)
    assert sandbox.google.grants == (2 if reason == "UNAUTHENTICATED" else 1)


@pytest.mark.parametrize(
    ("status", "code", "apple", "action", "if_common"),
    [
        (400, "INVALID_ARGUMENT", (410, "Unregistered"), Action.DEAD, None),
        (400, "INVALID_ARGUMENT", (410, "ExpiredToken"), Action.DEAD, None),
        (400, "INVALID_ARGUMENT", (410, ""), Action.DEAD, None),
        (400, "INVALID_ARGUMENT", (400, "Unregistered"), Action.FAIL, None),
        (400, None, (400, "BadDeviceToken"), Action.SUSPECT, None),
        (400, "INVALID_ARGUMENT", (400, "BadCollapseId"), Action.FAIL, None),
        (400, "INVALID_ARGUMENT", (400, "TopicDisallowed"), Action.FAIL, Action.HOLD),
        (400, "INVALID_ARGUMENT", (400, "IdleTimeout"), Action.RETRY, None),
        (400, "INVALID_ARGUMENT", (503, "ServiceUnavailable"), Action.RETRY, None),
        (429, "QUOTA_EXCEEDED", (429, "TooManyRequests"), Action.DELAY, None),
        (401, "THIRD_PARTY_AUTH_ERROR", (403, "InvalidProviderToken"), Action.FAIL, Action.HOLD),
        (401, "THIRD_PARTY_AUTH_ERROR", (403, "ExpiredProviderToken"), Action.FAIL, Action.HOLD),
    ],
)
def test_apples_answer_is_judged_by_apples_table(
    provider, sandbox, status, code, apple, action, if_common
):
    sandbox.script = on_requests(lambda _: fcm_error(status, code, apple=apple))
    (verdict,) = send(provider("fcm")).values()
    assert (verdict.action, verdict.if_common) == (action, if_common)
    if status == 401:
        assert (verdict.reason, verdict.detail) == (code, f"Apple answers {apple[1]}")
    else:
        assert verdict.reason == (apple[1] or "Unregistered")
    assert (len(sandbox.script.seen), sandbox.google.grants) == (1, 1)
    assert if_common is None or "Firebase console" in Fcm.advice.get(verdict.reason, verdict.detail)


def test_every_map_of_strings_gets_strings(provider, sandbox):
    values, texts = {"count": 1, "on": True, "ids": [1]}, {"count": "1", "on": "true", "ids": "[1]"}
    own = {
        "android": {"data": values, "notification": {"body_loc_args": [3, "a"]}},
        "apns": {"headers": {"APNS-Priority": 5, "apns-expiration": 0}},
        "webpush": {"headers": {"TTL": 60}, "data": values},
    }
    assert send(provider("fcm"), title="Hi", fcm=own) == {}
    sent = sandbox.pushes[0].payload["message"]
    assert sent["android"]["data"] == texts
    assert sent["android"]["notification"]["body_loc_args"] == ["3", "a"]
    assert sent["webpush"] == {"headers": {"TTL": "60"}, "data": texts}
    assert sent["apns"]["headers"] == {
        "apns-push-type": "alert",
        "apns-priority": "5",
        "apns-collapse-id": "sale",
        "apns-expiration": "0",
    }
    assert values["count"] == 1


@pytest.mark.parametrize(
    ("fields", "priority"),
    [
        ({"fcm": {"data": {"a": 1}}}, "5"),
        ({"data": {"a": 1}, "priority": "high", "fcm": {"android": {"ttl": "5s"}}}, "5"),
        ({"fcm": {"apns": {"payload": {"aps": {"content-available": 1}}}}}, "5"),
        ({"title": "Hi", "fcm": {"apns": {"headers": {"apns-push-type": "background"}}}}, "5"),
        ({"fcm": {"apns": {"payload": {"aps": {"alert": "Hi"}}}}}, "10"),
        ({"fcm": {"notification": {"title": "Hi"}}}, "10"),
        ({"badge": 0}, "10"),
    ],
)
def test_what_an_iphone_does_not_show_goes_at_priority_5(provider, sandbox, fields, priority):
    assert send(provider("fcm"), **fields) == {}
    sent = sandbox.pushes[0].payload["message"]
    assert (sent["apns"]["headers"]["apns-priority"], sent["android"]["priority"]) == (
        priority,
        "high",
    )


def test_a_data_key_that_only_looks_reserved_is_sent(provider, sandbox):
    data = {"gcm_campaign": "a", "google_place_id": "b", "from_user": "c"}
    assert send(provider("fcm"), title="Hi", data=data) == {}
    assert sandbox.pushes[0].payload["message"]["data"] == data
    (warning,) = Fcm.message_warnings(message_of(title="Hi", data=data))
    assert "`google_place_id`" in warning
    (warning,) = Fcm.message_warnings(message_of(fcm={"android": {"data": {"from": "a"}}}))
    assert "`from`" in warning


def test_retry_after_as_seconds_as_a_date_and_absent(provider, sandbox):
    fcm, date = provider("fcm"), email.utils.formatdate(time.time() + 600, usegmt=True)
    waits = []
    for header in ("5", date, None, "soon"):
        sandbox.script = lambda _, header=header: fcm_error(
            429, "QUOTA_EXCEEDED", retry_after=header
        )
        waits.append(send(fcm)[0].retry_after_s)
    assert waits == [5, pytest.approx(600, abs=60), 60, 60]


def test_a_revoked_token_is_renewed_once_for_all_greenlets(provider, sandbox):
    fcm = provider("fcm")
    sandbox.script = on_requests(
        lambda n: sandbox.google.access_tokens.clear() if n == 300 else None
    )
    sends = [gevent.spawn(send, fcm, tokens_for(fcm, 500, start)) for start in range(0, 4000, 500)]
    assert [each.get(timeout=60) for each in sends] == [{}] * 8
    assert sandbox.statuses[401] > 0
    assert sandbox.google.grants == 2
    assert len(sandbox.accepted) == len(sandbox.pushes) == 4000


def test_a_token_is_renewed_before_it_ends(provider, sandbox, monkeypatch):
    fcm = provider("fcm")
    send(fcm)
    later = time.time() + 3400
    monkeypatch.setattr(time, "time", lambda: later)
    monkeypatch.setattr(jwt.PyJWT, "_validate_iat", lambda *_: None)  # it has a clock of its own
    assert send(fcm) == {}
    assert (sandbox.google.grants, sandbox.statuses[401]) == (2, 0)


@pytest.mark.parametrize(
    ("answer", "action"),
    [
        (
            Answer(400, b'{"error": "invalid_grant", "error_description": "No such key."}'),
            Action.HOLD,
        ),
        (Answer(503, b'{"error": "temporarily_unavailable"}'), Action.UNREACHABLE),
        (Answer(502, b"<html>"), Action.UNREACHABLE),
        (Answer(200, b"<html>"), Action.UNREACHABLE),
    ],
)
def test_trouble_at_the_token_service(provider, sandbox, answer, action):
    fcm = provider("fcm", timeout="2s")
    sandbox.google.grant_fault = answer
    assert send(fcm)[0].action is action
    sandbox.google.grant_fault = None
    assert eventually(lambda: send(fcm) == {})


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("AAAAabcdefg:APA91bSECRET", "legacy server key"),
        (json.dumps({"project_info": {}}), "google-services.json"),
        (json.dumps({"private_key": "SECRET", "client_email": "a", "token_uri": "b"}), "damaged"),
        ("[]", "damaged"),
    ],
)
def test_the_wrong_file_is_named_for_what_it_is(provider, tmp_path, content, words):
    (tmp_path / "key.json").write_text(content)
    with pytest.raises(InputError, match=words) as error:
        provider("fcm", '[apps.shop.fcm]\nservice_account_file = "key.json"')
    assert "SECRET" not in str(error.value)
