"""Apple's Live Activities, calls and other push types, and its broadcast channels."""

import json
import time
import tomllib

import pytest

from geventpush import Client
from geventpush.engine import addressing
from geventpush.engine.push_pages import page_of
from geventpush.engine.runtime import Runtime
from geventpush.errors import InputError
from geventpush.model.campaign import parse_campaign
from geventpush.model.devices import Devices
from geventpush.model.features import needs_of_message
from geventpush.model.outcome import Action
from geventpush.model.push_types import PushType
from geventpush.model.run import Plan
from geventpush.model.urgent import decode_message, parse_push
from geventpush.model.waiting import WaitingPush
from geventpush.pipeline.quiet_hours import with_short_ttls
from geventpush.pipeline.render import Renderer
from geventpush.providers.apns.provider import Apns
from geventpush.providers.channels import channel_token
from geventpush.providers.envelopes import Batch, Envelope
from geventpush.providers.fcm.provider import Fcm
from geventpush.sandbox.apple import apns_error
from geventpush.sandbox.keyring import TOPIC
from geventpush.settings import Settings
from geventpush.store.shard import Shard
from tests.support.docs import examples
from tests.support.sending import certificate_settings, message_of, on_requests, send
from tests.support.waiting import eventually

T = 1_800_000_000
UPDATE = {"event": "update", "content_state": {"minutes": 5}}
START = {"event": "start", "content_state": {}, "attributes_type": "Delivery"}
TEXT = {"title": "Order", "body": "On its way"}


def apns_headers(push):
    return {key[5:]: value for key, value in push.headers.items() if key.startswith("apns-")}


@pytest.mark.parametrize(
    ("message", "suffix", "headers", "payload"),
    [
        (
            {
                **TEXT,
                "sound": "default",
                "live_activity": START
                | {"content_state": {"minutes": 12}, "attributes": {"order": 7}, "timestamp": T}
                | {"stale_at": "10m", "relevance": 100, "input_push_token": True},
            },
            ".push-type.liveactivity",
            {"push-type": "liveactivity", "priority": "10"},
            {
                "aps": {
                    "timestamp": T,
                    "event": "start",
                    "content-state": {"minutes": 12},
                    "attributes-type": "Delivery",
                    "attributes": {"order": 7},
                    "alert": TEXT | {"sound": "default"},
                    "stale-date": T + 600,
                    "relevance-score": 100,
                    "input-push-token": 1,
                }
            },
        ),
        (
            {
                "priority": "normal",
                "live_activity": {"event": "End", "content_state": {"minutes": 0}}
                | {"timestamp": "2027-01-15T08:00:00Z", "dismiss_at": "now"},
            },
            ".push-type.liveactivity",
            {"push-type": "liveactivity", "priority": "5"},
            {
                "aps": {
                    "timestamp": T,
                    "event": "end",
                    "content-state": {"minutes": 0},
                    "dismissal-date": T,
                }
            },
        ),
        (
            {"push_type": "VoIP", "data": {"caller": "7"}},
            ".voip",
            {"push-type": "voip", "priority": "10", "expiration": "0"},
            {"caller": "7"},
        ),
        (
            {"push_type": "widgets"},
            ".push-type.widgets",
            {"push-type": "widgets", "priority": "10"},
            {"aps": {"content-changed": True}},
        ),
        (
            {"push_type": "mdm", "data": {"mdm": "magic"}},
            "",
            {"push-type": "mdm", "priority": "10"},
            {"mdm": "magic"},
        ),
    ],
)
def test_the_request_is_that_of_node_apn(provider, sandbox, message, suffix, headers, payload):
    """The expected values are what @parse/node-apn 8.2 sends, apart from our collapse id."""
    assert send(provider("apns"), **message) == {}
    (push,) = sandbox.pushes
    assert apns_headers(push) == headers | {"topic": TOPIC + suffix, "collapse-id": "sale"}
    assert push.payload == payload


def test_every_type_is_taken_at_its_largest_and_is_gated(provider, sandbox):
    apns = provider("apns")
    for push_type in PushType:
        own = {"alert": TEXT, "liveactivity": {"live_activity": UPDATE}}.get(push_type, {})
        fields = {"push_type": push_type.value, **own}
        smallest, limit = Apns.measure(message := message_of(**fields, data={"mdm": ""}))
        assert limit == (5120 if push_type == "voip" else 4096)
        assert needs_of_message(message) == {"push_types"}
        assert send(apns, **fields, data={"mdm": "x" * (limit - len(smallest))}) == {}
        with pytest.raises(InputError, match=f"the limit is {limit}"):
            send(apns, **fields, data={"mdm": "x" * (limit - len(smallest) + 1)})
    sent = {push.headers["apns-push-type"]: push for push in sandbox.pushes}
    assert sent.keys() == set(PushType)
    assert sent["background"].headers["apns-priority"] == "5"


def test_a_call_is_kept_for_a_minute_at_most(provider, sandbox):
    assert send(provider("apns"), push_type="voip", ttl="1h") == {}
    assert 50 < int(sandbox.pushes[0].headers["apns-expiration"]) - time.time() <= 60
    assert "cut to 60 s" in Apns.message_warnings(message_of(push_type="voip", ttl="1h"))[0]


def test_an_urgent_call_lives_for_a_minute_unless_it_says_otherwise():
    def life_s(message, **keys):
        push = parse_push(json.dumps({"users": [1], "message": message, **keys}).encode())
        return push.ends_ms(T * 1000) // 1000 - T

    assert life_s({"push_type": "voip"}) == life_s({"push_type": "pushtotalk"}, category="a") == 60
    assert life_s({"push_type": "voip"}, expires_at=T + 300) == 300
    assert life_s(TEXT | {"apns": {"headers": {"apns-push-type": "voip"}}}) == 3600


def test_quiet_hours_do_not_make_apple_store_a_call():
    def cut_ttl(kind, **keys):
        batch = Batch(["0a"], [Envelope(message_of(push_type="voip", **keys), "a")])
        return with_short_ttls(batch, [31_000], 0, kind.has_calls).envelopes[0].message.ttl

    assert (cut_ttl(Apns), cut_ttl(Apns, ttl=50), cut_ttl(Fcm)) == (None, 30, 30)


def test_only_what_shows_or_rings_is_bound_by_caps_and_quiet_hours():
    bound = [{"push_type": "voip"}, {"live_activity": UPDATE, **TEXT}, {"badge": 1}]
    free = [{"push_type": "widgets"}, {"live_activity": UPDATE}, {"silent": True}]
    assert [message_of(**each).may_disturb for each in bound + free] == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ({"push_type": "call"}, 'cannot be .call.. Write "alert" or'),
        ({"push_type": "alert"}, "it shows nothing"),
        ({"push_type": "alert", "silent": True}, "no alert"),
        ({"push_type": "background", "badge": 1}, "remove `badge`"),
        ({"push_type": "liveactivity"}, "add `live_activity`"),
        ({"push_type": "mdm"}, "push magic"),
        ({"push_type": "voip", "live_activity": UPDATE}, "cannot go with"),
        ({"push_type": "voip", "apns": {"headers": {"apns-push-type": "alert"}}}, "differs"),
        ({"live_activity": {"event": "update"}}, "content_state"),
        ({"live_activity": UPDATE | {"content-state": {}}}, "Did you mean `content_state`"),
        ({"live_activity": START}, "needs a `title` and a `body`"),
        ({"live_activity": UPDATE | {"event": "start"}, **TEXT}, "needs `attributes_type`"),
        ({"live_activity": UPDATE | {"attributes": {}}}, 'goes with `event = "start"`'),
        ({"live_activity": UPDATE | {"dismiss_at": 0}}, 'goes with `event = "end"`'),
        ({"live_activity": UPDATE | {"stale_at": 600}}, "`stale_at` must be epoch.*duration"),
        ({"live_activity": UPDATE | {"stale_at": "{{ eta }}"}}, "`stale_at` must be"),
        ({"live_activity": UPDATE, "sound": "default"}, "goes with a `title`"),
        ({"live_activity": START | {"input_push_channel": "a b"}, **TEXT}, "must be an id"),
        ({"live_activity": UPDATE, "channel": "YQ=="}, r"move it to \[audience\]"),
    ],
)
def test_a_wrong_message_is_refused_before_sending(message, words):
    with pytest.raises(InputError, match=words):
        Renderer(message_of(**message), Apns)


def test_tomls_times_and_phps_empty_tables_are_read():
    text = 'event = "update"\ncontent_state = []\nstale_at = 2027-01-15T09:00:00+01:00'
    activity = message_of(live_activity=tomllib.loads(text)).live_activity
    assert (activity.content_state, activity.times(5)) == ({}, (5, T, None))


@pytest.mark.parametrize(
    ("push", "words"),
    [
        ({"channel": "YQ==", "message": TEXT}, "a channel takes only"),
        ({"channel": "YQ==", "message": {"live_activity": START, **TEXT}}, "a channel takes only"),
        ({"channel": "a\r\nb", "message": {"live_activity": UPDATE}}, "must be an id"),
        ({"channel": "", "message": {"live_activity": UPDATE}}, "must be an id"),
        ({"channel": "YQ==", "users": [1], "message": {"live_activity": UPDATE}}, "exactly one"),
        ({"users": [1], "message": {"live_activity": UPDATE, "channel": "YQ=="}}, "in place of"),
    ],
)
def test_a_wrong_broadcast_is_refused(push, words):
    with pytest.raises(InputError, match=words):
        parse_push(json.dumps(push).encode())


def test_no_stored_token_causes_a_broadcast(provider, sandbox):
    sandbox.channels.policies["YQ=="] = 0
    assert send(provider("apns"), [channel_token("YQ==")], live_activity=UPDATE) == {}
    assert sandbox.pushes[0].headers[":path"].startswith("/3/device/")
    campaign = {"id": "a", "audience": {"channel": "YQ=="}, "message": {"live_activity": UPDATE}}
    with pytest.raises(InputError, match="all of a channel get one push"):
        parse_campaign(campaign | {"control": "10%"}, "")


def test_the_commands_for_channels(site, sandbox):
    assert "no channels" in site.cli("channels", "list").err
    first = site.cli("channels", "create").out.strip()
    second = site.cli("channels", "create", "--store", "--json").json["channel"]
    assert sandbox.channels.policies == {first: 0, second: 1}
    assert site.cli("channels", "list").out.split() == [first, second]
    assert site.cli("channels", "delete", first).code == 0
    assert site.cli("channels", "list", "--json").json == {"channels": [second]}

    def refusal(*arguments):
        output = site.cli("channels", *arguments)
        assert output.code
        return output.err

    assert "The channel was deleted" in refusal("delete", first)
    assert "must be an id" in refusal("delete", second, "a b")
    sandbox.channels.policies |= {f"{n:022}==": 0 for n in range(9999)}
    assert len(site.cli("channels", "list").out.split()) == 10_000
    assert "10,000 channels" in refusal("create")
    site.configure(apps=certificate_settings(sandbox, site.folder / "push.pem"))
    assert site.cli("channels", "delete", second).code == 0
    sandbox.channels.is_enabled = False
    assert "Broadcast Capability" in refusal("list")
    sandbox.apple.is_other_environment = True
    assert "other `environment`" in refusal("list")
    sandbox.stop()
    assert "Cannot reach" in refusal("list")
    site.configure(apps=sandbox.settings(providers=["fcm"]))
    assert "needs APNs" in refusal("list")


def test_broadcasts_and_activities_by_every_way_in(site, sandbox):
    api = site.serve(more='[categories.news]\ndefault = true\ncap = ["1/24h"]')
    channel = site.cli("channels", "create").out.strip()
    goal = {"title": "Goal", "body": "1:0", "live_activity": UPDATE | {"timestamp": T}}
    dry_run = site.try_send({"channel": channel}, "--dry-run", "--json", message=goal).json
    assert dry_run["samples"][0]["headers"]["apns-channel-id"] == channel
    site.send({"channel": channel}, message=goal)
    assert site.finish() == {"accepted": 1}
    assert [row["id"] for row in site.results("sale")] == [channel]
    (push,) = sandbox.pushes
    # These are the path and the headers of @parse/node-apn 8.2.
    assert push.headers[":path"] == f"/4/broadcasts/apps/{TOPIC}"
    assert apns_headers(push) == {
        "channel-id": channel,
        "push-type": "liveactivity",
        "priority": "10",
        "expiration": "0",
    }

    large = goal | {"data": {"a": "x" * 4900}}
    api.post("/v1/campaigns", {"id": "b", "audience": {"channel": channel}, "message": large}, 201)
    api.post("/v1/pushes", {"channel": channel, "message": goal}, 202)
    with Client(site.config) as client:
        client.push(channel=channel, message=goal, key="later", delay="1h")
        assert client.get_push("later")["channel"] == channel
        client.push(channel=channel, message=goal, key="later")
    (entry,) = examples("live-activities.md", "json")
    site.redis.client.rpush(
        "geventpush:{shop}:push_list", json.dumps(json.loads(entry) | {"channel": channel})
    )
    sandbox.wait_for(5)
    assert sandbox.accepted == {channel: 5}

    later = {"at": "2097-01-01T00:00:00Z"}
    site.send({"channel": channel}, id="later", message=goal, schedule=later)
    assert api.ask("PATCH", "/v1/campaigns/later", {"message": {"body": "2:0"}}).status_code == 200
    moved = api.ask("PATCH", "/v1/campaigns/later", {"message": {"channel": "YQ=="}})
    assert "`audience`" in moved.json()["detail"]
    site.send({"channel": "YQ=="}, id="gone", message=goal)
    assert site.finish("gone") == {"failed": 1}
    assert site.status("gone")["reasons"] == {"ChannelNotRegistered": 1}

    state = {"live_activity": UPDATE | {"content_state": {"name": "{{ name }}"}}}
    site.send([{"platform": "ios", "token": "0a", "name": "Zoë"}], id="own", message=state)
    assert site.finish("own") == {"accepted": 1}
    assert sandbox.pushes[-1].payload["aps"]["content-state"] == {"name": "Zoë"}

    # A retry keeps its first timestamp, so it cannot undo a later update.
    sandbox.script = script = on_requests({1: apns_error(500, "InternalServerError")})
    device = {"platform": "apns", "token": "0b"}
    api.post("/v1/pushes", {"devices": [device], "message": {"live_activity": UPDATE}}, 202)
    sandbox.wait_for(7)
    assert script.seen[0].payload == script.seen[1].payload


def test_a_campaigns_activity_keeps_its_time_until_it_is_edited(site, sandbox):
    """Otherwise a push that leaves late would undo a later update."""
    rows, redis = sandbox.devices(3, ["apns"]), site.redis.client
    site.send(rows, message={"live_activity": UPDATE}, canary=1)
    run = Shard(site.link, "shop").keys_of("sale").run
    due_s = redis.hincrby(run, "due_at", -600_000) // 1000
    site.start()
    site.wait_paused()
    assert sandbox.pushes[0].payload["aps"]["timestamp"] == due_s

    assert site.edit(message={"live_activity": UPDATE | {"relevance": 1}}).code == 0
    refusal = apns_error(400, "BadPriority")
    sandbox.script = lambda push: refusal if push.token == rows[2]["token"] else None
    site.cli("resume", "sale")
    assert site.finish() == {"accepted": 2, "failed": 1}
    edited_s = sandbox.pushes[1].payload["aps"]["timestamp"]
    assert edited_s >= due_s + 600

    sandbox.script = None
    eventually(lambda: redis.time()[0] > edited_s)
    assert site.cli("retry", "sale", "--wait").code == 0
    assert sandbox.pushes[2].payload["aps"]["timestamp"] == edited_s


def test_an_update_that_waited_is_dated_when_it_was_due(site):
    runtime = Runtime(site.link, Settings(site.config))
    push = {"devices": [{"platform": "apns", "token": "0a"}], "message": {"live_activity": UPDATE}}
    waited = WaitingPush.new(parse_push(json.dumps(push).encode()), T * 1000, (T + 900) * 1000)
    due = [
        addressing.listed(each).addressed()
        for each in (waited, waited.deferred_to((T + 300) * 1000))
    ]
    page = page_of(runtime, runtime.apps["shop"], due, (T + 600) * 1000)
    messages = [decode_message(each.message) for each in page.pushes.values()]
    assert [each.live_activity.timestamp for each in messages] == [T, T]


def test_a_late_start_does_not_arrive_stale():
    plan = Plan(message_of(**TEXT, live_activity=START | {"stale_at": "20m"}), "a", ["apns"], 1)
    payload, _ = Apns.measure(plan.stamped("a", round(time.time() - 3600) * 1000).message)
    assert json.loads(payload)["aps"]["stale-date"] > time.time() + 1100


def test_an_app_that_may_not_broadcast_is_held(provider, sandbox):
    sandbox.channels.is_enabled = False
    message = parse_push(
        json.dumps({"channel": "YQ==", "message": {"live_activity": UPDATE}}).encode()
    ).message
    rows = Devices([], tokens=[channel_token("YQ==")])
    (verdict,) = (
        provider("apns")
        .send(Renderer(message, Apns).render(rows, "a").batch, lambda: True)
        .values()
    )
    assert (verdict.action, verdict.reason in Apns.advice) == (Action.HOLD, True)
