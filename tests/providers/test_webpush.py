"""Web Push: its encryption, its headers, and subscriptions that come from strangers."""

import json
from collections import Counter

import http_ece
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from structlog.testing import capture_logs

from geventpush.errors import InputError
from geventpush.model.outcome import Action
from geventpush.providers.base import InvalidTokenError
from geventpush.providers.webpush import encryption, vapid
from geventpush.providers.webpush.provider import Webpush
from geventpush.providers.webpush.subscriptions import (
    USUAL_HOSTS,
    AllowedHosts,
    from_base64,
    read_subscription,
    to_base64,
)
from geventpush.sandbox.wire import Answer
from tests.support.sending import message_of, send
from tests.support.site import RecordingSandbox
from tests.support.waiting import eventually

# RFC 8291, section 5 and appendix A.
POINT = "BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4"
AUTH = "BTBZMqHH6r4Tts7J_aSIgg"
SENDER_KEY = "yfWPiYE-n46HLnH0KqZOF1fJJU3MYrct3AELtAQ-oRw"
SENDER_POINT = (
    "BP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS6TlzAC8wEqKK6PBru3jl7A8"
)
SEALED = (
    "DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS"
    "6TlzAC8wEqKK6PBru3jl7A_yl95bQpu6cVPTpK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexSgSxsj_Qu"
    "lcy4a-fN"
)
URL = "https://fcm.googleapis.com/wp/abc"


def subscription(endpoint=URL, p256dh=POINT, auth=AUTH):
    return json.dumps({"endpoint": endpoint, "keys": {"p256dh": p256dh, "auth": auth}})


def test_the_example_of_rfc_8291(tmp_path):
    (tmp_path / "key").write_text(f"{SENDER_KEY}\r\n", "utf-8-sig")
    key, salt = vapid.load_key(tmp_path / "key"), from_base64("DGv6ra1nlYgDCS1FRnbzlw")
    assert vapid.public_key(key) == SENDER_POINT
    text = b"When I grow up, I want to be a watermelon"
    assert (
        to_base64(encryption.seal(text, from_base64(POINT), from_base64(AUTH), key, salt)) == SEALED
    )


@pytest.mark.parametrize("is_http2", [True, False])
def test_another_library_decrypts_what_reaches_the_exact_path(provider, sandbox, is_http2):
    if not is_http2:
        sandbox.offer_only_http1()
    names = ["a/../b//c?token=%2f%2B%7e%zz&x=[1]|{}", "plain"]
    tokens = list(map(sandbox.subscription, names))
    message = {"title": "Grüße", "badge": 3, "data": {"url": "/"}, "webpush": {"icon": "/i.png"}}
    assert send(provider("webpush"), tokens, **message) == {}
    assert {push.headers[":path"] for push in sandbox.pushes} == {f"/push/{n}" for n in names}
    for push in sandbox.pushes:
        auth = from_base64(json.loads(push.token)["keys"]["auth"])
        plain = http_ece.decrypt(
            push.raw_body, private_key=sandbox.keys.browser_key, auth_secret=auth
        )
        assert push.is_http2 == is_http2
        assert json.loads(plain) == {
            "title": "Grüße",
            "data": {"url": "/"},
            "tag": "sale",
            "badge_count": 3,
            "icon": "/i.png",
        }
    first, second = (push.raw_body for push in sandbox.pushes)
    assert first[:16] != second[:16], "the salt"
    assert first[21:86] != second[21:86], "the key"


@pytest.mark.parametrize(
    ("fields", "ttl", "urgency", "topic_length"),
    [
        ({}, "2419200", "high", 0),
        ({"ttl": 0, "priority": "normal", "collapse_id": "é"}, "1", "normal", 32),
        ({"ttl": "90d"}, "2419200", "high", 0),
    ],
)
def test_delivery_headers(provider, sandbox, fields, ttl, urgency, topic_length):
    assert send(provider("webpush"), [sandbox.subscription("a")], title="Hi", **fields) == {}
    headers = sandbox.pushes[0].headers
    assert (headers["ttl"], headers["urgency"]) == (ttl, urgency)
    assert len(headers.get("topic", "")) == topic_length


def test_a_subscription_has_one_spelling():
    standard = POINT.replace("-", "+").replace("_", "/") + "="
    spellings = [
        subscription(),
        json.dumps(subscription()),
        subscription("HTTPS://FCM.googleapis.com:443/wp/abc ", standard, f"{AUTH}=="),
        json.dumps({"auth": AUTH, "p256dh": POINT, "expirationTime": None, "endpoint": URL}),
        subscription().replace("/", "\\/").encode(),
    ]
    assert {read_subscription(each).token for each in spellings} == {
        subscription().replace(" ", "")
    }


@pytest.mark.parametrize(
    "cell",
    [
        URL,
        "[]",
        "[" * 4000,
        json.dumps({"endpoint": URL}),
        subscription("http://fcm.googleapis.com/wp/abc"),
        subscription("https://fcm.googleapis.com@other.example/"),
        subscription("https://other.example\\.notify.windows.com/"),
        subscription("https://other.example#.notify.windows.com/"),
        subscription("https://fcm.googleapis.com:99999/a"),
        subscription("https://fcm.googleapis.com/a\r\nx: y"),
        subscription(p256dh=POINT[:-3] + "AAA"),
        subscription(auth=AUTH[:8]),
    ],
)
def test_a_damaged_subscription_is_refused(cell):
    with pytest.raises(InvalidTokenError):
        read_subscription(cell)


def test_only_the_push_services_are_allowed_by_default():
    allowed = AllowedHosts(USUAL_HOSTS)
    for host in ("fcm.googleapis.com", "web.push.apple.com", "wns2-par02p.notify.windows.com"):
        assert host in allowed
        assert f"{host}:8443" not in allowed
        assert f"{host}.example.com" not in allowed
    for host in ("localhost", "127.0.0.1", "storage.googleapis.com", "xnotify.windows.com"):
        assert host not in allowed


@pytest.fixture
def other_service(keys):
    with RecordingSandbox(keys) as server:
        yield server


def allowing_both(sandbox, other):
    own = f'"127.0.0.1:{sandbox.port}"'
    return sandbox.settings(providers=["webpush"]).replace(own, f'{own}, "127.0.0.1:{other.port}"')


@pytest.mark.parametrize("is_http2", [True, False])
def test_no_redirect_is_followed(provider, sandbox, other_service, is_http2):
    if not is_http2:
        sandbox.offer_only_http1()
    sandbox.script = lambda _: Answer(307, b"", {"location": f"{other_service.url}/push/a"})
    sender = provider("webpush", allowing_both(sandbox, other_service))
    assert send(sender, [sandbox.subscription("a")])[0].action is Action.FAIL
    assert not other_service.statuses


def test_a_host_that_is_no_longer_allowed_gets_no_connection(provider, other_service):
    verdicts = send(provider("webpush"), [other_service.subscription("a")])
    assert (verdicts[0].reason, other_service.handshakes) == ("HostNotAllowed", 0)


@pytest.mark.parametrize("outage", ["closed", "503"])
def test_a_service_that_is_down_waits_alone(provider, sandbox, other_service, outage):
    sender = provider("webpush", allowing_both(sandbox, other_service))
    tokens = [each.subscription(f"n{n}") for n in range(20) for each in (sandbox, other_service)]
    other_service.script = lambda _: Answer(503)
    if outage == "closed":
        other_service.stop()
    for _ in range(2):
        verdicts = send(sender, tokens)
        assert {at: each.action for at, each in verdicts.items()} == dict.fromkeys(
            range(1, 40, 2), Action.WAIT
        )
    assert other_service.statuses[503] <= 21  # the first slice, and perhaps a probe
    assert sandbox.accepted == Counter(tokens[::2] * 2)

    other_service.script = None
    if outage == "closed":
        other_service.start()
    rest = eventually(lambda: len(verdicts := send(sender, tokens[1:4])) == 1 and verdicts)
    assert [each.retry_after_s for each in rest.values()] == [0.25], "after a probe that passed"
    assert send(sender, tokens) == {}


def test_devices_that_always_fail_take_their_service_down_only_once(provider, sandbox):
    sender, hopeless = provider("webpush"), [sandbox.subscription(f"x{n}") for n in range(20)]
    sandbox.script = lambda push: Answer(500) if push.token in hopeless else None
    assert {each.action for each in send(sender, hopeless).values()} == {Action.WAIT}
    eventually(lambda: send(sender, [sandbox.subscription("sound")]) == {})
    assert {each.action for each in send(sender, hopeless).values()} == {Action.DELAY}


@pytest.mark.parametrize(
    ("body", "action", "wait_s"),
    [(b'{"reason": "TooManyRequests"}', Action.DELAY, 600), (b"", Action.WAIT, 30)],
)
def test_a_429_never_blocks_a_whole_service_for_long(provider, sandbox, body, action, wait_s):
    sandbox.script = lambda _: Answer(429, body, {"retry-after": "600"})
    verdict = send(provider("webpush"), [sandbox.subscription(f"n{n}") for n in range(10)])[0]
    assert verdict.action is action
    assert 0 < verdict.retry_after_s <= wait_s


@pytest.mark.parametrize(("count", "action"), [(9, Action.DELAY), (10, Action.WAIT)])
def test_a_host_under_a_wildcard_is_waited_for_if_it_has_subscribers(
    provider, sandbox, other_service, count, action
):
    settings = allowing_both(sandbox, other_service)
    settings = settings.replace(f"127.0.0.1:{other_service.port}", f"*.0.0.1:{other_service.port}")
    other_service.stop()
    tokens = [other_service.subscription(f"n{n}") for n in range(count)]
    verdicts = send(provider("webpush", settings), [*tokens, sandbox.subscription("a")])
    assert [each.action for each in verdicts.values()] == [action] * count


def test_one_service_that_refuses_our_key_is_logged(provider, sandbox, other_service):
    other_service.script = lambda _: Answer(403, b'{"reason": "BadJwtToken"}')
    tokens = [each.subscription(f"n{n}") for n in range(10) for each in (sandbox, other_service)]
    with capture_logs() as logged:
        verdicts = send(provider("webpush", allowing_both(sandbox, other_service)), tokens)
    assert f"127.0.0.1:{other_service.port}" in verdicts[1].detail
    assert [each["event"] for each in logged] == ["provider.refuses"]
    assert "`subject`" in logged[0]["reason"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("mailto:ops", "ops", "`subject` must be a contact"),
        ('["127', '["https://127', "bare names"),
        ("vapid.pem", "ca.pem", "not a private VAPID key"),
    ],
)
def test_a_slip_in_the_settings_is_named(provider, sandbox, old, new, words):
    with pytest.raises(InputError, match=words):
        provider("webpush", sandbox.settings(providers=["webpush"]).replace(old, new))


def test_the_command_makes_a_key_once(site):
    file = site.folder / "vapid.pem"
    made, again = site.cli("vapid", file), site.cli("vapid", file)
    assert made.out == again.out
    assert ("Wrote" in made.err, "Wrote" in again.err) == (True, False)
    assert file.stat().st_mode & 0o077 == 0
    public = ec.EllipticCurvePublicKey.from_encoded_point(
        ec.SECP256R1(), from_base64(made.out.strip())
    )
    assert public == vapid.load_key(file).public_key()


def mozilla_error(status, errno, message):
    body = {"code": status, "errno": errno, "error": "", "message": message}
    return Answer(status, json.dumps(body).encode())


@pytest.mark.parametrize(
    ("answer", "action", "reason"),
    [
        (
            Answer(400, headers={"x-wns-error-description": "Ttl conflicts with the policy."}),
            Action.FAIL,
            "HTTP_400: Ttl conflicts with the policy",
        ),
        (
            Answer(401, headers={"x-wns-error-description": f"Bad token {'t0ken' * 20}"}),
            Action.SUSPECT,
            "HTTP_401: Bad token ...",
        ),
        (
            mozilla_error(413, 104, "Converted buffer is too long by 1366 bytes"),
            Action.FAIL,
            "HTTP_413: errno 104, Converted buffer is too long by ... bytes",
        ),
        (Answer(201, headers={"x-wns-status": "dropped"}), Action.FAIL, "Dropped"),
        (
            Answer(201, headers={"x-wns-notificationstatus": "channelThrottled"}),
            Action.DELAY,
            "ChannelThrottled",
        ),
        (mozilla_error(400, 110, None), Action.FAIL, "HTTP_400: errno 110"),
        (mozilla_error(410, 106, "No such subscription"), Action.DEAD, "HTTP_410"),
    ],
)
def test_microsofts_and_mozillas_words_are_shown(provider, sandbox, answer, action, reason):
    sandbox.script = lambda _: answer
    (verdict,) = send(provider("webpush"), [sandbox.subscription("first")]).values()
    assert (verdict.action, verdict.reason) == (action, reason)


def test_a_payload_too_long_for_firefox_on_android_gets_a_warning():
    (warning,) = Webpush.message_warnings(message_of(body="字" * 1000))
    assert "Firefox on Android" in warning
    assert Webpush.message_warnings(message_of(body="x" * 2700)) == []
