"""The requests and replies for HarmonyOS NEXT."""

import json

import jwt
import pytest

from geventpush.errors import InputError
from geventpush.model.devices import Devices
from geventpush.model.outcome import Action
from geventpush.pipeline.render import Renderer
from geventpush.providers.envelopes import Batch, Envelope
from geventpush.providers.harmony.provider import Harmony
from geventpush.sandbox.harmony import APP_ID, TEMPLATE
from geventpush.sandbox.huawei import huawei_answer
from geventpush.sandbox.keyring import HARMONY_ACCOUNT, HARMONY_PROJECT, KEY_ID
from tests.support.sending import message_of, on_requests, send

TEXT = {"title": "Sale", "body": "促销"}


def test_a_notification_and_its_token_are_as_huawei_documents_them(provider, sandbox):
    own = {
        "category": "Express",
        "notification": {"style": 0},
        "pushOptions": {"testMessage": True},
    }
    fields = {"data": {"n": 1}, "badge": 150, "ttl": "30d", "sound": "a.mp3", "harmony": own}
    for _ in range(2):
        assert send(provider("harmony"), ["a", "b"], **TEXT, **fields) == {}
    push, repeat = sandbox.pushes[0], sandbox.pushes[2]
    assert push.raw_body == repeat.raw_body
    body = json.loads(push.raw_body)
    assert body["payload"]["notification"].pop("appMessageId")
    assert body == {
        "payload": {
            "notification": {
                "category": "EXPRESS",
                **TEXT,
                "sound": "a.mp3",
                "badge": {"setNum": 99},
                "clickAction": {"actionType": 0, "data": {"n": 1}},
                "style": 0,
            }
        },
        "target": {"token": ["a", "b"]},
        "pushOptions": {"ttl": 1_296_000, "biTag": "sale", "testMessage": True},
    }
    assert push.headers[":path"] == f"/v3/{HARMONY_PROJECT}/messages:send"
    assert push.headers["push-type"] == "0"
    token = push.headers["authorization"].removeprefix("Bearer ")
    assert jwt.get_unverified_header(token) == {"kid": KEY_ID, "typ": "JWT", "alg": "PS256"}
    claims = jwt.decode(token, options={"verify_signature": False})
    assert (claims["iss"], claims["exp"] - claims["iat"]) == (HARMONY_ACCOUNT, 3600)


def test_each_push_type_has_its_own_request_and_a_missing_right_holds(provider, sandbox):
    messages = [message_of(silent=True), message_of(silent=True, harmony={"push_type": 10})]
    batch = Batch(["a", "b"], [Envelope(each, str(at)) for at, each in enumerate(messages)])
    harmony = provider("harmony")
    (verdict,) = harmony.send(Batch(["b"], batch.envelopes[1:]), lambda: True).values()
    assert (verdict.action, verdict.reason) == (Action.HOLD, "noPushTypeRight")
    sandbox.harmony.push_types.add("10")
    assert harmony.send(batch, lambda: True) == {}
    assert {push.token: push.headers["push-type"] for push in sandbox.pushes} == {
        "a": "6",
        "b": "10",
    }


def test_the_reference_reaches_the_app_in_either_form(provider, sandbox):
    for fields in (TEXT, {"silent": True}):
        renderer = Renderer(message_of(**fields), Harmony, track=True)
        batch = renderer.render(Devices([1], tokens=["a"]), "sale", [b"ref"]).batch
        assert provider("harmony").send(batch, lambda: True) == {}
    shown, silent = (push.payload["payload"] for push in sandbox.pushes)
    assert shown["notification"]["clickAction"]["data"] == {"gp_ref": "ref"}
    assert silent == {"extraData": '{"gp_ref":"ref"}'}


@pytest.mark.parametrize(
    ("own", "requests"),
    [
        ({}, 1),
        ({"pushOptions": {"testMessage": True}}, 3),
        ({"push_type": 1, "payload": {"formData": {}}}, 25),
    ],
)
def test_widgets_and_test_messages_take_fewer_tokens(provider, sandbox, own, requests):
    assert send(provider("harmony"), list(map(str, range(25))), **TEXT, harmony=own) == {}
    assert (len(sandbox.accepted), sandbox.statuses.total()) == (25, requests)


def test_a_template_goes_to_each_account_as_huawei_documents_it(provider, sandbox):
    own = {"template_id": TEMPLATE, "template_param": {"thing_0": 7}}
    (verdict,) = send(provider("harmony"), ["a"], harmony=own).values()
    assert (verdict.action, "`app_id`" in Harmony.advice[verdict.reason]) == (Action.HOLD, True)
    harmony = provider("harmony", f'{sandbox.settings(providers=["harmony"])}app_id = "{APP_ID}"')
    assert send(harmony, ["a", "b"], data={"n": 1}, harmony=own) == {}
    bodies = {push.token: json.loads(push.raw_body) for push in sandbox.pushes}
    assert bodies["a"].pop("msgId") != bodies["b"]["msgId"]
    assert bodies["a"] == {
        "appId": APP_ID,
        "toOpenId": "a",
        "templateId": TEMPLATE,
        "templateParams": {"thing_0": "7"},
        "clickAction": {"actionType": 0, "data": {"n": 1}},
    }


def listing(code, **causes):
    return huawei_answer(code, json.dumps({"illegalTokens": causes}))


@pytest.mark.parametrize(
    ("answer", "actions"),
    [
        (listing("80100000", tokenFormatError=["a"]), [Action.DEAD, None]),
        (listing("80100000", noRight=["b"]), [None, Action.SUSPECT]),
        (listing("80100000", appinfoError=["b"]), [None, Action.FAIL]),
        (listing("80100000", tokenFormatError=["z"]), [Action.UNCLEAR] * 2),
        (huawei_answer("80100000", "Partial"), [Action.UNCLEAR] * 2),
        (listing("80300007", tokenFormatError=["a"]), [Action.DEAD, Action.SUSPECT]),
        (listing("80300007", aNewCause=["a", "b"]), [Action.FAIL] * 2),
        (huawei_answer("80300007", "All the tokens are invalid"), [Action.SUSPECT] * 2),
        (huawei_answer("80300037"), [Action.HOLD] * 2),
        (huawei_answer("0", status=503), [Action.THROTTLE] * 2),
        (huawei_answer("80200005", status=401), [None, None]),
    ],
)
def test_replies(provider, sandbox, answer, actions):
    sandbox.script = on_requests({1: answer})
    verdicts = send(provider("harmony"), ["a", "b"])
    assert [verdicts[at].action if at in verdicts else None for at in (0, 1)] == actions


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ({"title": "Hi"}, "needs a `message.body` too"),
        (TEXT | {"harmony": {"category": "ADS"}}, 'Write "marketing" or'),
        (TEXT | {"harmony": {"push_type": 3}}, "push_type"),
        (TEXT | {"harmony": {"push_type": 1}}, r"needs a \[message.harmony.payload\]"),
        (TEXT | {"harmony": {"payload": {"notification": 5}}}, "must be a table"),
        (TEXT | {"harmony": {"target": {}}}, "unknown key"),
        (TEXT | {"harmony": {"template_param": {"a": "b"}}}, "goes with a `template_id`"),
        (TEXT | {"harmony": {"template_id": 1, "push_type": 6}}, "goes only with"),
    ],
)
def test_a_wrong_message_is_refused(message, words):
    with pytest.raises(InputError, match=words):
        Renderer(message_of(**message), Harmony)


def test_a_wrong_account_is_found_on_opening_or_by_check(provider, sandbox, tmp_path):
    right, settings = sandbox.keys.harmony_account_file, sandbox.settings(providers=["harmony"])
    with pytest.raises(InputError, match="not the key of a Huawei service account"):
        provider("harmony", settings.replace(str(right), str(sandbox.keys.service_account_file)))
    (wrong := tmp_path / "wrong.json").write_text(right.read_text().replace(KEY_ID, "another"))
    with pytest.raises(InputError, match=r"answers 80200001.*`service_account_file`"):
        provider("harmony", settings.replace(str(right), str(wrong))).check()
