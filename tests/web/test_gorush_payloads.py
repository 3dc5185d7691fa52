"""From gorush's items to what the providers get."""

import json

import pytest

from geventpush.providers.apns.provider import Apns
from geventpush.providers.envelopes import Envelope
from geventpush.providers.fcm.provider import Fcm
from geventpush.web.gorush.items import read_items
from geventpush.web.gorush.messages import apns_message, fcm_message

OURS = {"headers": {"apns-collapse-id": "ours"}}


def item_of(fields):
    return read_items(json.dumps({"notifications": [fields]}).encode())[0]


@pytest.mark.parametrize(
    ("fields", "aps"),
    [
        ({"message": "m"}, {"alert": "m"}),
        ({"message": "{{ m }}", "title": "t"}, {"alert": {"title": "t", "body": "{{ m }}"}}),
        ({"message": "m", "alert": {"Subtitle": "s"}}, {"alert": {"body": "m", "subtitle": "s"}}),
        (
            {"title": "t", "alert": {"title": "u", "loc-args": ["a"]}},
            {"alert": {"title": "u", "loc-args": ["a"]}},
        ),
        ({"badge": 0, "sound": "ping"}, {"badge": 0, "sound": "ping"}),
        ({"badge": -1, "sound": {"name": "a"}, "image": "i"}, {"sound": {"name": "a"}}),
        (
            {"sound": "a", "volume": 0.5},
            {"sound": {"critical": 1, "name": "default", "volume": 0.5}},
        ),
        (
            {"content_available": True, "mutable_content": True},
            {"content-available": 1, "mutable-content": 1},
        ),
        (
            {"thread-id": "t", "interruption_level": "passive"},
            {"thread-id": "t", "interruption-level": "passive"},
        ),
        (
            {"event": "end", "content-state": {"n": 0}, "timestamp": 7, "stale-date": 0},
            {"event": "end", "content-state": {"n": 0}, "timestamp": 7},
        ),
    ],
)
def test_apns_payloads(fields, aps):
    data = {"Item": [7], "headers": None}
    envelope = Envelope(apns_message(item_of({**fields, "data": data})), "ours")
    assert json.loads(Apns.payload(envelope)) == {"aps": aps, **data}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"data": {"a": 7, "b": True, "c": "x", "d": {"e": None}}, "mutable_content": True},
            {
                "data": {"a": "7", "b": "true", "c": "x", "d": '{"e":null}'},
                "android": {},
                "apns": OURS,
            },
        ),
        (
            {
                "title": "t",
                "notification": {"title": "u", "body": "b", "icon": "i"},
                "sound": "s",
                "priority": "high",
            },
            {
                "notification": {"title": "t", "body": "b"},
                "android": {"priority": "high", "notification": {"tag": "ours", "sound": "s"}},
                "apns": OURS | {"payload": {"aps": {"sound": "s"}}},
            },
        ),
        (
            {
                "message": "m",
                "priority": "high",
                "mutable_content": True,
                "android": {
                    "priority": "normal",
                    "ttl": "5s",
                    "odd": 1,
                    "notification": {"tag": "t", "odd": 1},
                },
                "apns": {"headers": {"apns-priority": "10"}, "payload": {"aps": {"badge": 1}}},
                "fcm_options": {"analytics_label": "l"},
            },
            {
                "notification": {"body": "m"},
                "android": {"priority": "normal", "ttl": "5s", "notification": {"tag": "t"}},
                "apns": {
                    "headers": {"apns-priority": "10", **OURS["headers"]},
                    "payload": {"aps": {"mutable-content": 1, "badge": 1}},
                },
                "fcm_options": {"analytics_label": "l"},
            },
        ),
        (
            {"content_available": True, "data": {"a": 1}},
            {
                "data": {"a": "1"},
                "android": {},
                "apns": {
                    "headers": {"apns-priority": "5", **OURS["headers"]},
                    "payload": {"aps": {"content-available": 1}, "a": 1},
                },
            },
        ),
    ],
)
def test_fcm_payloads(fields, message):
    assert json.loads(Fcm.payload(Envelope(fcm_message(item_of(fields)), "ours"))) == message


def test_androids_flags_pass_and_phps_empty_list_is_an_empty_table():
    flags = {"bandwidth_constrained_ok": True, "restricted_satellite_ok": True}
    item = item_of({"android": {**flags, "data": []}, "data": [], "apns": [], "tokens": []})
    assert json.loads(Fcm.payload(Envelope(fcm_message(item), "ours"))) == {
        "android": flags,
        "apns": OURS,
    }


def test_what_go_forgives_costs_no_batch():
    first, second = read_items(
        rb'{"notifications": [{"message": "\ud83d\ude00 \\ud83d \uD83D", "tokens": ["a", null],'
        b'"title": "caf\xe9", "android": {"data": {"a": null}}}, null]}'
    )
    assert (first.message, first.title) == ("😀 \\ud83d \ufffd", "caf\ufffd")
    assert (first.tokens, first.android.data, second.platform) == (["a", ""], {"a": ""}, 0)
