"""The webhook: its signature, its ids, and the relay's verdicts."""

import base64
import json
from collections import Counter

import pytest
from standardwebhooks import Webhook

from geventpush.errors import InputError
from geventpush.model.outcome import Action
from geventpush.sandbox.wire import Answer, Fault
from tests.support.docs import examples
from tests.support.sending import on_requests, send


def with_secret(sandbox, secret):
    return sandbox.settings(providers=["webhook"]).replace(
        json.dumps(sandbox.keys.webhook_secret), json.dumps(secret)
    )


def test_the_reference_library_verifies_it_with_either_secret(provider, sandbox):
    secrets = [f"whsec_{base64.b64encode(b'n' * 32).decode()}", sandbox.keys.webhook_secret]
    relay = provider("webhook", with_secret(sandbox, secrets))
    assert send(relay, ["oppo:1"], title="Grüße", webhook={"channel": 7}) == {}
    (push,) = sandbox.pushes
    first, second = (Webhook(secret).verify(push.raw_body, push.headers) for secret in secrets)
    assert first == second
    documented = json.loads(examples("webhook.md", "json")[0])
    assert (first.keys(), first["data"].keys()) == (documented.keys(), documented["data"].keys())
    (device,), (example,) = first["data"]["devices"], documented["data"]["devices"]
    assert device.keys() == example.keys()
    assert device["message"] == example["message"] | {
        "title": "Grüße",
        "collapse_id": "sale",
        "channel": 7,
    }


def test_the_id_names_the_devices_and_each_keeps_its_key(provider, sandbox):
    for tokens in (["a", "b", "c"], ["c", "b", "a"], ["a", "b"]):
        send(provider("webhook"), tokens)
    ids = [push.headers["webhook-id"] for push in sandbox.pushes if push.token == "a"]
    assert ids[0] == ids[1] != ids[2]
    keys = {(push.token, push.payload["key"]) for push in sandbox.pushes}
    assert len(keys) == len({key for _, key in keys}) == 3


def test_the_reply_may_judge_each_device(provider, sandbox):
    said = [
        *json.loads(examples("webhook.md", "json")[1])["results"],
        {"outcome": "Failed", "reason": "free text, which is not counted"},
        {"outcome": "retry", "retry_after": "100000"},
        {"outcome": "accepted"},
        {"outcome": "gone?"},
    ]

    def script(push):
        devices = json.loads(push.raw_body)["data"]["devices"]
        results = [each | {"key": to["key"]} for each, to in zip(said, devices, strict=False)]
        return Answer(202, json.dumps({"results": results}).encode())

    sandbox.script = script
    verdicts = send(provider("webhook"), list("abcdef"))
    assert {at: (v.action, v.reason, v.retry_after_s) for at, v in verdicts.items()} == {
        0: (Action.DEAD, "Uninstalled", None),
        1: (Action.FAIL, "RelayFailed", None),
        2: (Action.DELAY, "RelayRetry", 3600),
        4: (Action.UNCLEAR, "BadVerdict", None),
    }


@pytest.mark.parametrize(("outcome", "kept"), [("retry", 3), ("failed", 20)])
def test_a_slice_keeps_only_its_commonest_reasons(provider, sandbox, outcome, kept):
    def script(push):
        results = [
            {"key": to["key"], "outcome": outcome, "reason": f"E{min(int(to['token']), 240)}"}
            for to in json.loads(push.raw_body)["data"]["devices"]
        ]
        return Answer(200, json.dumps({"results": results}).encode())

    sandbox.script = script
    verdicts = send(provider("webhook"), [str(number) for number in range(250)])
    reasons = Counter(each.reason for each in verdicts.values())
    assert len(reasons) == kept + 1
    assert reasons.most_common(2) == [("OtherReason", 241 - kept), ("E240", 10)]


@pytest.mark.parametrize(
    ("answer", "action"),
    [
        (Answer(204), None),
        (Answer(200, b"OK"), None),
        (Answer(200, b'{"results": null}'), None),
        (Answer(200, b'{"results": {"a": "dead"}}'), Action.UNCLEAR),
        (Answer(200, b'{"results": ['), Action.UNCLEAR),
        (Answer(200, b'{"results": [{"token": "a", "outcome": "dead"}]}'), Action.UNCLEAR),
        (Answer(307, b"", {"location": "/relay"}), Action.HOLD),
        (Answer(404), Action.RETRY_THEN_HOLD),
        (Answer(410), Action.HOLD),
    ],
)
def test_a_reply_about_the_whole_batch(provider, sandbox, answer, action):
    sandbox.script = on_requests({1: answer})
    verdicts = send(provider("webhook"), ["a", "b"])
    assert [each.action for each in verdicts.values()] == ([action] * 2 if action else [])
    assert sandbox.statuses.total() == 1


def test_a_slice_is_cut_into_requests_and_stops_when_the_relay_says_so(provider, sandbox):
    settings = sandbox.settings(providers=["webhook"])
    relay = provider("webhook", f"{settings}devices_per_request = 10\nmax_connections = 1")
    sandbox.script = on_requests({21: Answer(429)})
    verdicts = send(relay, list(map(str, range(95))))
    assert {at: v.action for at, v in verdicts.items()} == dict.fromkeys(
        range(20, 95), Action.THROTTLE
    )
    assert sandbox.statuses == {200: 2, 429: 1}


def test_a_relay_that_has_gone_silent_is_not_sent_the_rest(provider, sandbox):
    settings = sandbox.settings(providers=["webhook"])
    relay = provider("webhook", f"{settings}devices_per_request = 1\nmax_connections = 1", "1s")
    sandbox.script = lambda _: Fault.IGNORE
    verdicts = send(relay, list("abcde"))
    assert [verdicts[at].action for at in (0, 4)] == [Action.DOUBT, Action.UNREACHABLE]


@pytest.mark.parametrize("secret", ["hunter2", "whsec_aHVudGVyMg==", "whsec_" + "hunter2!" * 6])
def test_a_weak_secret_is_refused_and_not_quoted(provider, sandbox, secret):
    with pytest.raises(InputError, match="openssl rand") as refusal:
        provider("webhook", with_secret(sandbox, secret))
    assert secret not in str(refusal.value)
