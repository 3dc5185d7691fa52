import base64
import time

import jwt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geventpush.errors import InputError, UnreachableError
from geventpush.model.outcome import Action
from geventpush.pipeline.render import Renderer
from geventpush.providers.apns.provider import Apns
from geventpush.providers.base import InvalidTokenError
from geventpush.providers.envelopes import Envelope
from geventpush.sandbox.apple import apns_error
from geventpush.sandbox.http2 import Http2Session
from geventpush.sandbox.keyring import Keyring
from geventpush.sandbox.wire import Answer
from geventpush.settings import Settings
from tests.support.sending import certificate_settings, message_of, on_requests, send, tokens_for

RAW = bytes(range(200, 232))
HEX = RAW.hex()


@pytest.mark.parametrize(
    "spelling",
    [
        HEX.upper(),
        f" {HEX}\n",
        f"<{RAW.hex(' ', 4)}>",
        f"Optional(<{RAW.hex(' ', 4)}>)",
        f"{{length = 32, bytes = 0x{RAW.hex(' ', 4)}}}",
        f"0x{HEX}",
        f"\\x{HEX}",
        f'"{HEX}"',
        RAW.hex("-").upper(),
        base64.b64encode(RAW).decode(),
        base64.urlsafe_b64encode(RAW).decode(),
        RAW,
        HEX.encode(),
    ],
)
def test_token_spellings(spelling):
    assert Apns.clean_token(spelling) == HEX


@pytest.mark.parametrize(
    "text",
    [
        HEX[1:],
        "1.23E+63",
        f"{HEX}/../x",
        "{length = 32, bytes = 0xd3d997af ... 2b4e}",
        "123e4567-e89b-12d3-a456-426614174000",
        "ab" * 300,
    ],
)
def test_what_is_no_token(text):
    with pytest.raises(InvalidTokenError):
        Apns.clean_token(text)


@given(st.text("0189afAF <>x=é", max_size=8))
def test_the_quick_check_agrees_with_the_full_one(text):
    try:
        is_clean = Apns.clean_token(text) == text
    except InvalidTokenError:
        is_clean = False
    assert Apns.are_clean([HEX, text]) == is_clean


def test_every_field_reaches_apple(provider, sandbox):
    verdicts = send(
        provider("apns"),
        title="周末",
        body="20% off",
        data={"url": "app://sale", "ids": [1, 2]},
        image="https://example.com/a.png",
        sound="default",
        badge=0,
        ttl="1h",
        priority="normal",
        collapse_id="offers",
        apns={"aps": {"category": "SALE", "alert": {"subtitle": "Today"}}},
    )
    (push,) = sandbox.pushes
    assert verdicts == {}
    assert push.payload == {
        "aps": {
            "alert": {"title": "周末", "body": "20% off", "subtitle": "Today"},
            "sound": "default",
            "badge": 0,
            "mutable-content": 1,
            "category": "SALE",
        },
        "url": "app://sale",
        "ids": [1, 2],
        "image": "https://example.com/a.png",
    }
    assert "周末".encode() in push.body
    assert int(push.headers["apns-expiration"]) == pytest.approx(time.time() + 3600, abs=60)
    assert [
        push.headers[f"apns-{name}"] for name in ("priority", "push-type", "collapse-id", "topic")
    ] == ["5", "alert", "offers", "com.example.shop"]


def test_defaults_silent_pushes_and_own_headers(provider, sandbox):
    apns = provider("apns")
    send(apns, title="Hi")
    send(apns, silent=True, priority="high", ttl=0, data={"sync": True})
    send(
        apns,
        apns={
            "headers": {"apns-push-type": "voip", "apns-topic": "com.example.shop.voip"},
            "x": "y" * 4500,
        },
    )
    plain, silent, voip = sandbox.pushes
    assert (plain.headers["apns-priority"], plain.headers["apns-collapse-id"]) == ("10", "sale")
    assert "apns-expiration" not in plain.headers
    assert silent.payload == {"aps": {"content-available": 1}, "sync": True}
    assert [silent.headers[f"apns-{name}"] for name in ("priority", "push-type", "expiration")] == [
        "5",
        "background",
        "0",
    ]
    assert voip.headers["apns-topic"].endswith(".voip")
    assert "headers" not in voip.payload


@pytest.mark.parametrize(
    ("push_type", "fields", "suffix", "priority"),
    [
        ("voip", {}, ".voip", "10"),
        ("voip", {"silent": True}, ".voip", "10"),
        ("pushtotalk", {}, ".voip-ptt", "10"),
        ("location", {"priority": "normal"}, ".location-query", "5"),
        ("complication", {}, ".complication", "10"),
        ("fileprovider", {}, ".pushkit.fileprovider", "10"),
        ("liveactivity", {}, ".push-type.liveactivity", "10"),
        ("widgets", {}, ".push-type.widgets", "10"),
        ("controls", {}, ".push-type.controls", "10"),
        ("mdm", {}, "", "10"),
        ("background", {"priority": "high"}, "", "5"),
    ],
)
def test_the_topic_and_the_priority_follow_the_push_type(
    provider, sandbox, tmp_path, push_type, fields, suffix, priority
):
    own = {"headers": {"APNS-Push-Type": push_type}, "aps": {"content-available": 1}}
    assert send(provider("apns"), apns=own, **fields) == {}
    sent = {name: value for name, value in sandbox.pushes[0].headers.items() if "apns-" in name}
    assert (sent["apns-topic"], sent["apns-priority"]) == (f"com.example.shop{suffix}", priority)
    envelope = Envelope(message_of(apns=own, **fields), "sale")
    assert Apns.sample_headers(Settings(tmp_path / "geventpush.toml"), "shop", envelope) == sent


def test_what_is_given_wins_and_a_suffix_is_not_doubled(provider, sandbox):
    apns = provider("apns", sandbox.settings().replace('.shop"', '.shop.voip"'))
    assert send(apns, apns={"headers": {"apns-push-type": "voip", "apns-priority": 5}}) == {}
    given = {"apns-topic": "com.example.shop"}
    assert send(apns, apns={"headers": given, "aps": {"content-available": 1}}) == {}
    assert [
        [push.headers[f"apns-{name}"] for name in ("push-type", "topic", "priority")]
        for push in sandbox.pushes
    ] == [["voip", "com.example.shop.voip", "5"], ["background", "com.example.shop", "5"]]


def test_headers_can_be_shown_without_any_variable(tmp_path):
    path = tmp_path / "geventpush.toml"
    path.write_text('[apps.shop.apns]\ntopic = "${NO_TOPIC}"\nkey = "${NO_KEY}"')
    headers = Apns.sample_headers(Settings(path), "shop", Envelope(message_of(title="Hi"), "sale"))
    assert (headers["apns-topic"], headers["apns-priority"]) == ("<topic>", "10")


def test_an_unknown_push_type_gets_a_warning():
    (warning,) = Apns.message_warnings(message_of(apns={"headers": {"apns-push-type": "VoIP"}}))
    assert "Did you mean `voip`?" in warning
    assert Apns.message_warnings(message_of(title="Hi")) == []


def test_the_size_limit_counts_bytes_exactly(provider):
    room = 4096 - len(Apns.measure(message_of(body="字" * 1000))[0])
    assert send(provider("apns"), body="字" * 1000 + "a" * room) == {}
    with pytest.raises(InputError, match="4097 bytes"):
        Renderer(message_of(body="字" * 1000 + "a" * (room + 1)), Apns)


@pytest.mark.parametrize(
    "fields",
    [
        {"data": {"aps": {}}},
        {"apns": {"headers": {"authorization": "x"}}},
        {"apns": {"headers": {"apns-topic": "a\nb"}}},
        {"apns": {"aps": 1}},
    ],
)
def test_a_message_that_would_break_every_request_is_refused(fields):
    with pytest.raises(InputError, match=r"message\."):
        Apns.check_message(message_of(title="Hi", **fields))


TABLE = [
    (400, "BadDeviceToken DeviceTokenNotForTopic", Action.SUSPECT),
    (400, "BadCollapseId BadExpirationDate BadMessageId BadPriority InvalidPushType", Action.FAIL),
    (
        400,
        "DuplicateHeaders MissingDeviceToken PayloadEmpty SomethingNew Unregistered",
        Action.FAIL,
    ),
    (400, "BadTopic MissingTopic TopicDisallowed", Action.HOLD),
    (400, "IdleTimeout", Action.RETRY),
    (403, "ExpiredProviderToken UnrelatedKeyIdInToken InvalidProviderToken Forbidden", Action.HOLD),
    (403, "MissingProviderToken BadCertificate BadCertificateEnvironment", Action.HOLD),
    (403, "BadEnvironmentKeyIdInToken BadEnvironmentKeyInToken", Action.HOLD),
    (404, "BadPath", Action.FAIL),
    (405, "MethodNotAllowed", Action.FAIL),
    (413, "PayloadTooLarge", Action.FAIL),
    (410, "Unregistered ExpiredToken", Action.DEAD),
    (410, "SomethingNew", Action.FAIL),
    (429, "TooManyRequests", Action.DELAY),
    (429, "TooManyProviderTokenUpdates SomethingNew", Action.RETRY),
    (500, "InternalServerError", Action.RETRY),
    (503, "ServiceUnavailable Shutdown", Action.RETRY),
]


@pytest.mark.parametrize(("status", "reasons", "action"), TABLE)
def test_the_reply_table_when_the_reply_never_changes(provider, sandbox, status, reasons, action):
    apns = provider("apns")
    for reason in reasons.split():
        sandbox.script = lambda _, reason=reason: apns_error(status, reason)
        (verdict,) = send(apns).values()
        assert (verdict.action, verdict.reason) == (action, reason)
        assert action is not Action.HOLD or reason in Apns.advice
        assert verdict.advised_delay_s == (900 if status >= 500 else 0)


def test_a_key_of_the_other_environment_holds(provider, sandbox):
    sandbox.apple.is_other_environment = True
    (verdict,) = send(provider("apns")).values()
    assert verdict.action is Action.HOLD
    assert "`environment`" in Apns.advice[verdict.reason]


@pytest.mark.parametrize("latency_s", [0, 0.05])
def test_a_certificate_refused_by_goaway_holds_and_fails_the_check(
    provider, sandbox, tmp_path, latency_s
):
    apns = provider("apns", certificate_settings(sandbox, tmp_path / "a.pem"), timeout="2s")
    sandbox.apple.is_other_environment, sandbox.latency_s = True, latency_s
    with pytest.raises(InputError, match=r"BadCertificateEnvironment.*other `environment`"):
        apns.check()
    verdicts = send(apns, tokens_for(apns, 50))
    assert [(each.action, each.reason) for each in verdicts.values()] == [
        (Action.HOLD, "BadCertificateEnvironment")
    ] * 50
    assert sandbox.handshakes <= 3
    sandbox.apple.is_other_environment = False
    assert send(apns) == {}


@pytest.mark.parametrize(
    ("greeting", "data", "action"),
    [
        (b"", b'{"reason":"BadCertificate"}', Action.HOLD),
        (bytes([0, 0, 0, 4, 0, 0, 0, 0, 0]), b'{"reason":"Forbidden"}', Action.HOLD),
        (b"", b'{"reason":"ExpiredProviderToken"}', Action.HOLD),
        (b"", b'{"reason":"Unregistered"}', Action.UNREACHABLE),
        (b"", b"going \xff away", Action.UNREACHABLE),
    ],
)
def test_a_goaway_with_or_without_a_greeting(provider, monkeypatch, greeting, data, action):
    def hang_up(session):
        frame = (8 + len(data)).to_bytes(3) + b"\x07" + bytes(13) + data
        session._socket.recv(65536)
        session._socket.sendall(greeting + frame)

    monkeypatch.setattr(Http2Session, "serve", hang_up)
    assert send(provider("apns", timeout="2s"))[0].action is action


@pytest.mark.parametrize(
    "body", [b"<html>", b"[]", b'{"reason": "a b\\n"}', b'{"reason": "\xff"}', b""]
)
def test_a_body_that_is_not_apples_goes_by_its_status(provider, sandbox, body):
    sandbox.script = lambda _: Answer(502, body)
    (verdict,) = send(provider("apns")).values()
    assert (verdict.action, verdict.reason) == (Action.RETRY, "HTTP_502")


@pytest.mark.parametrize(
    ("status", "reason"),
    [(400, "IdleTimeout"), (403, "UnrelatedKeyIdInToken"), (403, "ExpiredProviderToken")],
)
def test_these_are_sent_again_at_once_on_a_new_connection(provider, sandbox, status, reason):
    sandbox.script = on_requests({1: apns_error(status, reason)})
    assert send(provider("apns")) == {}
    first, second = (push.headers["authorization"] for push in sandbox.script.seen)
    assert sandbox.handshakes == 2
    assert (first != second) == (reason == "ExpiredProviderToken")


def test_daemons_share_one_jwt_and_change_it_within_apples_rule(provider, sandbox, monkeypatch):
    """Two senders, three hours, one restart."""
    start = time.time() - 4 * 3600
    senders, ages, changes = [provider("apns"), provider("apns")], [], {}
    for minute in range(0, 180, 2):
        now = start + minute * 60
        monkeypatch.setattr(time, "time", lambda now=now: now)
        if minute == 50:
            senders[0] = provider("apns")
        for sender in senders:
            assert send(sender) == {}
            token = sandbox.pushes[-1].headers["authorization"].removeprefix("bearer ")
            changes.setdefault(token, minute)
            ages.append(now - jwt.decode(token, options={"verify_signature": False})["iat"])
    assert list(changes.values()) == [0, 46, 92, 138]
    assert max(ages) < 3600


def test_a_wrong_clock_does_not_make_a_jwt_for_every_slice(provider, sandbox):
    apns = provider("apns")
    sandbox.script = on_requests(lambda _: apns_error(403, "ExpiredProviderToken"))
    for _ in range(3):
        send(apns, tokens_for(apns, 3))
    assert len({push.headers["authorization"] for push in sandbox.script.seen}) == 2


@pytest.mark.parametrize(
    ("name", "password"),
    [("a.p12", "pässword"), ("a.p12", None), ("a.pem", None), ("a.pem", "unused")],
)
def test_a_certificate_stands_in_for_the_key(provider, sandbox, tmp_path, name, password):
    assert (
        send(provider("apns", certificate_settings(sandbox, tmp_path / name, password=password)))
        == {}
    )
    assert sandbox.pushes[0].has_client_certificate
    assert "authorization" not in sandbox.pushes[0].headers


def test_a_wrong_certificate_password_is_named_and_not_shown(provider, sandbox, tmp_path):
    settings = certificate_settings(sandbox, tmp_path / "a.p12", password="right-one")
    with pytest.raises(InputError, match="cert_password") as error:
        provider("apns", settings.replace("right-one", "wrong-one"))
    assert "wrong-one" not in str(error.value)


def test_a_certificate_that_the_server_refuses_holds_the_lane(provider, sandbox, tmp_path):
    settings = certificate_settings(sandbox, tmp_path / "a.pem", keys=Keyring(tmp_path))
    (verdict,) = send(provider("apns", settings)).values()
    assert (verdict.action, verdict.reason) == (Action.HOLD, "BadCertificate")


@pytest.mark.parametrize(
    ("line", "host"),
    [("", "api.push.apple.com"), ('environment = "Sandbox"', "api.sandbox.push.apple.com")],
)
def test_the_environment_picks_the_host(provider, sandbox, line, host):
    apns = provider("apns", sandbox.settings().replace(f'endpoint = "{sandbox.url}"', line, 1))
    assert (apns.endpoint.host, apns.endpoint.port) == (host, 443)  # nothing connects until a send


def test_a_server_that_is_not_trusted_gets_nothing(provider, sandbox):
    apns = provider("apns", sandbox.settings().replace("ca_file", "# ca_file"))
    assert send(apns)[0].action is Action.UNREACHABLE
    with pytest.raises(UnreachableError, match="not trusted"):
        apns.check()
    assert not sandbox.statuses


def test_a_header_cannot_be_a_template(provider):
    with pytest.raises(InputError, match=r"`message\.apns\.headers\.apns-id` goes in a header"):
        send(provider("apns"), title="Hi", apns={"headers": {"apns-id": "{{ id }}"}})
