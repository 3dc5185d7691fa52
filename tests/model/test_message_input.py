"""The limits and spellings of a message, which are the same on every way in."""

import json
import tracemalloc

import msgspec
import pytest

from geventpush.errors import InputError
from geventpush.model.campaign import parse_campaign
from geventpush.model.campaign_input import read_campaign_file
from geventpush.model.devices import GorushMeta
from geventpush.model.edits import parse_changes
from geventpush.model.message import Message
from geventpush.model.personal import personal_message
from geventpush.model.run import Plan
from geventpush.model.urgent import CheckedPush, Device, UrgentPush, parse_push
from geventpush.units import Rate, Size

BASIC = {"id": "sale", "audience": {"segment": "all"}, "message": {"title": "Hi"}}
HUGE = 10**4300 - 1


def in_campaign(**message):
    return parse_campaign(BASIC | {"message": {"title": "Hi", **message}}, "").message


def in_edit(**message):
    return parse_changes({"message": message}, "").applied_to(Message("Hi"))


def in_push(**message):
    push = {"devices": [{"platform": "apns", "token": "0a"}], "message": {"title": "Hi", **message}}
    return parse_push(json.dumps(push).encode()).message


every_way_in = pytest.mark.parametrize("read", [in_campaign, in_edit, in_push])


@every_way_in
@pytest.mark.parametrize(
    ("message", "field"),
    [
        ({"ttl": HUGE}, "message.ttl"),
        ({"ttl": "9" * 4300}, "message.ttl"),
        ({"ttl": str(2**32)}, "message.ttl"),
        ({"ttl": 2**32}, "message.ttl"),
        ({"ttl": 1e300}, "message.ttl"),
        ({"badge": 2**31}, "message.badge"),
        ({"data": {"a": [1, -HUGE]}}, "message.data.a.1"),
        ({"apns": {"headers": {"apns-expiration": HUGE}}}, "message.apns.headers.apns-expiration"),
        ({"data": {"a": [0] * 20_000}}, "message"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_message_past_a_limit_is_refused_in_a_short_sentence(read, message, field):
    with pytest.raises(InputError) as error:
        read(**message)
    assert error.value.field == field
    assert len(str(error.value)) < 300


@every_way_in
def test_large_numbers_that_people_use_pass(read):
    assert read(ttl="2147483647", data={"a": 2**256}) == Message(
        "Hi", ttl=2**31 - 1, data={"a": 2**256}
    )


def test_numbers_outside_the_message_have_bounds_too():
    with pytest.raises(InputError, match=r"`audience\.params\.most` has over 100 digits"):
        parse_campaign(BASIC | {"audience": {"segment": "all", "params": {"most": -HUGE}}}, "")
    with pytest.raises(InputError, match="too slow"):
        parse_campaign(BASIC | {"rate": f"0.{'0' * 300}1/s"}, "")
    with pytest.raises(ValueError, match="too large"):
        Size.parse("999999999999TB")
    relayed = UrgentPush(
        devices=[Device("apns", "0a")], message=Message(apns={"aps": {"badge": HUGE}})
    )
    with pytest.raises(InputError, match="over 100 digits"):
        CheckedPush(relayed, GorushMeta()).pack()


def test_edits_cannot_grow_a_message_past_the_limit():
    half = {"body": "x" * 600_000}
    edit = parse_changes({"message": {"languages": {"de": half}}}, "")
    with pytest.raises(InputError, match="over the limit of 1 MB"):
        edit.applied_to(in_campaign(languages={"fr": half}))


def test_a_stored_plan_past_the_limits_still_decodes():
    plan = Plan(Message("Hi", ttl=HUGE, data={"a": [0] * 30_000}), "sale", ["apns"], 1)
    assert msgspec.json.decode(msgspec.json.encode(plan), type=Plan) == plan


@every_way_in
def test_a_long_key_over_a_long_list_is_never_copied_for_each_item(read):
    tracemalloc.start()
    with pytest.raises(InputError, match="over 20,000 values"):
        read(data={"k" * 500_000: [0] * 100_000})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 2**20


@every_way_in
def test_php_s_empty_tables_pass_and_its_empty_lists_stay(read):
    assert read(data=[], apns=[], fcm=[], languages=[]) == Message("Hi")
    nested = read(
        data={"items": []},
        apns={"headers": [], "aps": {"url-args": []}},
        fcm={"data": [], "android": {"notification": []}},
    )
    if read is in_campaign:  # which is stored as written, and sent with tables
        nested = personal_message(nested).blank
    assert (nested.data, nested.apns, nested.fcm) == (
        {"items": []},
        {"headers": {}, "aps": {"url-args": []}},
        {"data": {}, "android": {"notification": {}}},
    )


def test_php_s_empty_tables_pass_outside_the_message():
    php = {"audience": {"segment": "all", "params": []}, "schedule": []}
    assert parse_campaign(BASIC | php, "") == parse_campaign(BASIC, "")
    assert parse_changes({"message": [], "rate": "1/s"}, "").applied_to(Message("Hi")).title == "Hi"
    assert in_campaign(languages={"de": []}) == in_campaign(languages={"de": {}})


@every_way_in
def test_data_may_have_the_keys_of_a_campaign(read):
    data = {"expires_after": "7d", "canary": True, "on_doubt": "ask"}
    assert read(data=data).data == data


@pytest.mark.parametrize(
    ("ending", "is_misplaced"),
    [
        ('data = { expires_after = "7d" }', False),
        ('data.expires_after = "7d"', False),
        ('[message.data]\n"expires_after" = "7d"', False),
        ('body = """\nexpires_after = 7"""', False),
        ('[message.data]\nurl = "a"\n\nexpires_after = "7d"', True),
        ("[message.fcm.android]\r\n  canary=5", True),
        ("[message.languages.de]\non_doubt = 'skip'", True),
    ],
)
def test_only_a_line_of_its_own_counts_as_misplaced(tmp_path, ending, is_misplaced):
    file = tmp_path / "sale.toml"
    file.write_text(
        f'id = "a"\ncanary = 1\n[audience]\nsql = "x"\n[message]\ntitle = "Hi"\n{ending}'
    )
    if is_misplaced:
        with pytest.raises(InputError, match="Move it to the top"):
            read_campaign_file(file)
    else:
        assert parse_campaign(read_campaign_file(file), file).expires_after == 86400


@pytest.mark.parametrize("text", ["500/s", "7/min", "1/h", "5/d", "unlimited", "0.000123/s"])
def test_a_rate_is_written_as_it_is_read(text):
    assert Rate.parse(text).text == text
