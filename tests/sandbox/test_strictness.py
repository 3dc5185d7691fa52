"""The sandbox is only worth testing against if it refuses what the providers would."""

import json
import time

import jwt
import pytest
import requests

from geventpush.sandbox import harmony, xiaomi
from geventpush.sandbox.keyring import (
    HARMONY_ACCOUNT,
    HARMONY_PROJECT,
    KEY_ID,
    PROJECT,
    TEAM_ID,
    TOPIC,
    Keyring,
)
from geventpush.transport import tls
from geventpush.transport.exchange import Exchange
from geventpush.transport.pool import ConnectionPool


def post(sandbox, headers, body):
    pool = ConnectionPool(tls.Endpoint.parse(sandbox.url), tls.Dialer(sandbox.keys.ca_file))
    fields = {":method": "POST", ":scheme": "https", ":authority": "localhost", **headers}
    request = (
        [(name.encode(), value.encode()) for name, value in sorted(fields.items()) if value],
        json.dumps(body).encode(),
    )
    pool.send(exchange := Exchange([0], lambda _: [request], len(request[1]), lambda: True))
    problems = exchange.problems
    pool.close()
    return (problems[0].status, json.loads(problems[0].body)) if problems else (200, {})


def bearer(key, age=0, key_id=KEY_ID):
    return "bearer " + jwt.encode(
        {"iss": TEAM_ID, "iat": int(time.time()) - age}, key, "ES256", {"kid": key_id}
    )


def test_apple_verifies_the_jwt_the_headers_and_the_payload(sandbox, tmp_path):
    key, alert = sandbox.keys.apns_key, {"aps": {"alert": "Hi"}}
    good = {
        ":path": "/3/device/aa",
        "authorization": bearer(key),
        "apns-topic": TOPIC,
        "apns-push-type": "alert",
    }
    for reason, change, body in [
        (None, {}, alert),
        ("MissingProviderToken", {"authorization": ""}, alert),
        ("InvalidProviderToken", {"authorization": bearer(Keyring(tmp_path).apns_key)}, alert),
        ("InvalidProviderToken", {"authorization": bearer(key, key_id="OTHER")}, alert),
        ("ExpiredProviderToken", {"authorization": bearer(key, age=3700)}, alert),
        ("MissingTopic", {"apns-topic": ""}, alert),
        ("TopicDisallowed", {"apns-topic": "com.example.other"}, alert),
        ("BadPriority", {"apns-push-type": "background"}, alert),
        ("InvalidPushType", {"apns-push-type": "background", "apns-priority": "5"}, alert),
        ("BadCollapseId", {"apns-collapse-id": "é" * 33}, alert),
        ("BadExpirationDate", {"apns-expiration": "1h"}, alert),
        ("BadDeviceToken", {":path": "/3/device/xyz"}, alert),
        ("BadPath", {":path": "/"}, alert),
        ("PayloadEmpty", {}, []),
        ("PayloadTooLarge", {}, {"aps": {"alert": "x" * 4096}}),
    ]:
        assert post(sandbox, good | change, body)[1].get("reason") == reason


@pytest.mark.parametrize(
    ("status", "token", "message"),
    [
        (200, "granted", {"data": {"n": "1"}}),
        (401, "invented", {}),
        (400, "granted", {"data": {"n": 1}}),
        (400, "granted", {"data": {"from": "x"}}),
        (400, "granted", {"android": {"ttl": 60}}),
        (400, "granted", {"notification": {"sound": "x"}}),
        (400, "granted", {"notification": {"body": "x" * 4097}}),
        (400, "granted", {"token": None}),
    ],
)
def test_google_verifies_the_token_and_the_message(sandbox, status, token, message):
    sandbox.google.access_tokens["granted"] = time.time() + 60
    headers = {
        ":path": f"/v1/projects/{PROJECT}/messages:send",
        "authorization": f"Bearer {token}",
        "content-type": "application/json",
    }
    assert post(sandbox, headers, {"message": {"token": "t", **message}})[0] == status


def test_the_token_service_verifies_the_assertion(sandbox):
    with requests.Session() as session:
        session.trust_env = False
        form = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": "a.b.c"}
        reply = session.post(f"{sandbox.url}/token", form, verify=sandbox.keys.ca_file, timeout=10)
    assert (reply.status_code, reply.json()["error"]) == (400, "invalid_grant")


def test_apple_checks_live_activities_broadcasts_and_new_channels(sandbox):
    sandbox.channels.policies["YQ=="] = 0
    update = {"event": "update", "timestamp": 1_800_000_000, "content-state": {}}
    start = update | {"event": "start", "attributes-type": "A", "attributes": {}, "alert": {}}
    signed = {"authorization": bearer(sandbox.keys.apns_key), "apns-push-type": "liveactivity"}
    device = {**signed, ":path": "/3/device/aa", "apns-topic": f"{TOPIC}.push-type.liveactivity"}
    channel = {**signed, ":path": f"/4/broadcasts/apps/{TOPIC}", "apns-channel-id": "YQ=="}
    channel |= {"apns-priority": "10", "apns-expiration": "0"}
    for reason, headers, aps in [
        (None, device, start),
        ("TopicDisallowed", device | {"apns-topic": TOPIC}, update),
        ("BadActivity", device, update | {"event": "start"}),
        ("BadActivity", device, update | {"timestamp": 1_800_000_000_000}),
        ("BadActivity", device, update | {"stale-date": "10m"}),
        ("BadActivity", device, update | {"sound": "default"}),
        (None, channel, update),
        ("BadActivity", channel, start),
        ("MissingProviderToken", channel | {"authorization": ""}, update),
        (
            "TopicMismatch",
            channel | {":path": f"/4/broadcasts/apps/{device['apns-topic']}"},
            update,
        ),
        ("MissingChannelId", channel | {"apns-channel-id": ""}, update),
        ("ChannelNotRegistered", channel | {"apns-channel-id": "Yg=="}, update),
        ("BadExpirationDate", channel | {"apns-expiration": ""}, update),
        ("BadExpirationDate", channel | {"apns-expiration": "1800000000"}, update),
        ("BadPriority", channel | {"apns-priority": ""}, update),
        ("PayloadTooLarge", channel, update | {"a": "x" * 5120}),
    ]:
        assert post(sandbox, headers, {"aps": aps})[1].get("reason") == reason
    create = {**signed, ":path": f"/1/apps/{TOPIC}/channels"}
    assert post(sandbox, create, {"push-type": "LiveActivity"})[0] == 400
    assert post(sandbox, create, {"message-storage-policy": 0})[0] == 400


def post_http1(sandbox, path, headers, **body):
    reply = requests.post(
        sandbox.url + path, headers=headers, verify=sandbox.keys.ca_file, timeout=10, **body
    )
    return reply.json()


def test_expo_checks_the_token_the_count_the_project_and_each_key(sandbox):
    signed = {"Authorization": f"Bearer {sandbox.keys.expo_access_token}"}
    one = {"to": "ExponentPushToken[a]", "body": "Hi"}
    for code, route, headers, body in [
        (None, "send", signed, [one]),
        ("UNAUTHORIZED", "send", {}, [one]),
        ("AUTHENTICATION_ERROR", "send", {"Authorization": "Bearer a"}, [one]),
        ("VALIDATION_ERROR", "send", signed | {"Content-Encoding": "gzip"}, [one]),
        ("VALIDATION_ERROR", "send", signed | {"Content-Type": "text/plain"}, [one]),
        ("VALIDATION_ERROR", "send", signed, [one | {"to": "0a1b"}]),
        ("VALIDATION_ERROR", "send", signed, [one | {"channel_id": "a"}]),
        ("VALIDATION_ERROR", "send", signed, [one | {"data": "{}"}]),
        ("VALIDATION_ERROR", "send", signed, [one | {"priority": "low"}]),
        ("PUSH_TOO_MANY_NOTIFICATIONS", "send", signed, [one, one | {"to": [one["to"]] * 100}]),
        ("PUSH_TOO_MANY_EXPERIENCE_IDS", "send", signed, [one, {"to": "ExpoPushToken[other]"}]),
        (None, "getReceipts", signed, {"ids": ["a"] * 1000}),
        ("PUSH_TOO_MANY_RECEIPTS", "getReceipts", signed, {"ids": ["a"] * 1001}),
        ("VALIDATION_ERROR", "getReceipts", signed, {"ids": []}),
    ]:
        said = post_http1(sandbox, f"/--/api/v2/push/{route}", headers, json=body)
        assert said.get("errors", [{}])[0].get("code") == code, body
    assert sandbox.accepted_count == 1


def test_xiaomi_checks_the_secret_the_app_each_field_and_the_template(sandbox):
    signed = {"Authorization": f"key={sandbox.keys.xiaomi_secret}"}
    good = {"registration_id": "a,b", "restricted_package_name": TOPIC, "extra.notify_effect": 1}
    good |= {"title": "t" * 49, "description": "d" * 127}
    template = {"extra.channel_id": xiaomi.CHANNEL, "extra.template_id": xiaomi.TEMPLATE}
    for code, change in [
        (0, {}),
        (0, template | {"extra.template_param": '{"keywords1": "a"}', "time_to_live": 864_000_000}),
        (10016, {"registration_id": None}),
        (22022, {"restricted_package_name": "com.example.other"}),
        (27001, {"extra.channel_id": "7"}),
        (10017, {"registration_id": "a," * 1001}),
        (10017, {"title": "t" * 50}),
        (10017, {"description": "d" * 128}),
        (10017, {"extra.notify_effect": None}),
        (10017, {"extra.notify_effect": 2}),
        (10017, {"pass_through": 1}),
        (10017, {"notify_id": 2**31}),
        (10017, {"time_to_live": 60}),
        (10017, {"time_to_live": 86_400_001}),
        (10017, {"body": "a"}),
        (10017, template | {"extra.template_param": '{"other": "a"}'}),
        (10017, template | {"extra.template_param": '{"keywords1": 5}'}),
    ]:
        assert post_http1(sandbox, xiaomi.PATH, signed, data=good | change)["code"] == code, change
    assert post_http1(sandbox, xiaomi.PATH, signed, json=good)["code"] == 10016
    wrong = {"Authorization": f"Key={sandbox.keys.xiaomi_secret}"}
    assert post_http1(sandbox, xiaomi.PATH, wrong, data=good)["code"] == 21301


def test_harmony_verifies_the_jwt_the_push_type_and_the_body(sandbox):
    def signed(algorithm="PS256", age=0, life=3600, **claims):
        issued = int(time.time()) - age
        audience = "https://oauth-login.cloud.huawei.com/oauth2/v3/token"
        usual = {"iss": HARMONY_ACCOUNT, "aud": audience, "iat": issued, "exp": issued + life}
        token = jwt.encode(usual | claims, sandbox.keys.google_key, algorithm, {"kid": KEY_ID})
        return {"Authorization": f"Bearer {token}", "push-type": "0"}

    def showing(**change):
        shown = {"category": "IM", "title": "a", "body": "b", "clickAction": {"actionType": 0}}
        return {"payload": {"notification": shown | change}}

    two, test = {"target": {"token": ["a", "b"]}}, {"testMessage": True}
    for code, headers, change in [
        ("80000000", signed(), {}),
        ("80200001", signed("RS256"), {}),
        ("80200001", signed(aud="other"), {}),
        ("80200005", signed(age=4000), {}),
        ("80300036", signed(life=90_000), {}),
        ("80100001", signed() | {"push-type": "alert"}, {}),
        ("80100003", signed() | {"push-type": "6"}, {}),
        ("80100003", signed() | {"push-type": "6"}, {"payload": {"extraData": {}}}),
        ("80300007", signed() | {"push-type": "10"}, {"payload": {"extraData": ""}}),
        ("80300010", signed(), {"target": {"token": ["a"] * 1001}}),
        ("80300010", signed() | {"push-type": "1"}, two | {"payload": {"formData": {}}}),
        ("80300030", signed(), {"target": {"token": ["a"] * 11}, "pushOptions": test}),
        ("80100004", signed(), {"pushOptions": {"ttl": "60s"}}),
        ("80300008", signed(), showing(body="x" * 4096)),
        ("80100003", signed(), showing(category="im")),
        ("80100003", signed(), showing(title="")),
        ("80100003", signed(), showing(clickAction={"type": 3})),
        ("80100003", signed(), showing(appMessageId="a@b")),
    ]:
        body = {"target": {"token": ["a"]}, **showing(), **change}
        said = post_http1(sandbox, f"/v3/{HARMONY_PROJECT}/messages:send", headers, json=body)
        assert said["code"] == code, (headers["push-type"], change)

    body = {"msgId": "1", "appId": harmony.APP_ID, "toOpenId": "a", "templateId": harmony.TEMPLATE}
    body |= {"templateParams": {"thing_0": "7"}}
    for change in ({}, {"msgId": ""}, {"appId": 1}, {"templateParams": {"thing_0": 7}}):
        said = post_http1(sandbox, harmony.TEMPLATE_PATH, signed(), json=body | change)
        assert said["code"] == ("80100001" if change else "80000000")
