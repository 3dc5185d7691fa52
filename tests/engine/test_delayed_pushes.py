"""Urgent pushes that wait for their time, and their keys."""

import json
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from random import Random

import gevent
import pytest
from gevent.pool import Pool

from geventpush import Client, UnreachableError
from geventpush.model.urgent import DROPPED
from geventpush.operations import keyed_pushes, user_pushes
from geventpush.operations.person import Person
from geventpush.operations.results import digests_of
from geventpush.settings import Settings
from geventpush.store import listed, pushes
from geventpush.store.shard import Shard, _load_script
from tests.support.proxy import Proxy
from tests.support.pushing import (
    LIST,
    PEOPLE,
    WAITING,
    ended,
    fill_people,
    rejected,
    rpush,
    taken_in,
    texts,
    to_device,
    to_segment,
    to_users,
    token,
)
from tests.support.waiting import eventually


@pytest.fixture
def client(site):
    with Client(site.config) as opened:
        yield opened


def idle(site):
    taken_in(site)
    eventually(lambda: not site.redis.client.exists(WAITING))


def test_it_goes_at_its_time_and_its_life_counts_from_then(site, sandbox, client):
    api = site.serve(more="[categories.news]")
    began = time.monotonic()
    rpush(site, to_device(1, delay="1s"), to_device(2, send_at=time.time() + 1))
    client.push(**to_device(3), delay=timedelta(seconds=1))
    client.push(**to_device(4), send_at=datetime.now(UTC) + timedelta(seconds=1))
    assert api.post("/v1/pushes", to_device(5, delay=1), 202)["due_at"]
    assert ended(site, 5) == {"accepted": 5}
    assert min(sandbox.times) > began + 0.9

    for category, hours in ((None, 1), ("news", 24)):
        api.post("/v1/pushes", to_device(1, key="a/b c", delay="30d", category=category), 202)
        shown = api.get("/v1/pushes/a%2Fb%20c")
        due, ends = (datetime.fromisoformat(shown[name]) for name in ("due_at", "expires_at"))
        assert due > datetime.now(UTC) + timedelta(days=29, hours=23)
        assert (ends - due, shown["category"]) == (timedelta(hours=hours), category)


def test_each_goes_once_through_kills_and_lost_replies(site, sandbox, databases):
    fill_people(database := databases("sqlite"), users=300)
    scripts = [_load_script(name).sha.encode() for name in ("commit_pushes", "take_due")]
    scripts.append(_load_script("release_pushes").sha.encode())
    chance = Random(1).random
    with Proxy(site.redis.port) as proxy:
        url = f"redis://127.0.0.1:{proxy.port}"
        site.configure(database.settings() + PEOPLE, redis_url=url, lease="1s")
        proxy.lose_reply_to = lambda data: any(sha in data for sha in scripts) and chance() < 0.2
        daemons = [site.start(), site.start(), site.start()]
        for n in range(1, 301):
            key = f"k{n}" if n % 2 else None
            rpush(site, to_users(n, delay=n / 100, key=key), to_device(10 * n + 5, delay=n / 100))
        for enough, daemon in zip((100, 400), daemons, strict=False):
            sandbox.wait_for(enough)
            daemon.kill()
        idle(site)
        assert ended(site, 900) == {"accepted": 900}
        assert proxy.lost_replies
        daemons[2].kill()
    # A slice that a killed daemon had sent is sent again, but as the same push.
    collapse_ids = {(sent.token, sent.headers["apns-collapse-id"]) for sent in sandbox.pushes}
    assert len(collapse_ids) == len(sandbox.accepted) == 900


def test_entries_take_effect_in_their_order(site, sandbox):
    rpush(site, to_device(1, "old", key="a", delay="1s"), to_device(1, "new", key="a", delay=0.1))
    rpush(site, to_device(2, key=2), {"cancel": "2"})
    rpush(site, {"cancel": "c"}, to_device(3, "after", key="c"))
    rpush(site, to_device(4, "first", key="d", id=4), to_device(4, "repeat", key="d", id=4))
    rpush(site, to_device(5, key="e", delay="1h"), to_device(5, "now", key="e"))
    site.start()
    idle(site)
    assert ended(site, 4) == {"accepted": 4}
    expected = {1: "new", 3: "after", 4: "first", 5: "now"}
    assert texts(sandbox) == sorted((token(n), body) for n, body in expected.items())
    assert not rejected(site)


def test_a_cancel_behind_a_backlog_still_stops_a_push_that_came_due_meanwhile(site, sandbox):
    daemon = site.start()
    due = time.time() + 2
    rpush(site, to_device(1, key="a", send_at=due), to_device(2, key="b", send_at=due))
    taken_in(site)
    daemon.kill()
    rpush(site, *[{"cancel": "other"}] * 20_000, {"cancel": "a"})
    eventually(lambda: time.time() > due)
    site.start()
    idle(site)
    assert ended(site, 1) == {"accepted": 1}
    assert list(sandbox.accepted) == [token(2)]


def test_the_answers_over_http(site, sandbox):
    api = site.serve()

    def delete(key):
        return api.ask("DELETE", f"/v1/pushes/{key}").json()

    for key in ("a", "b"):
        api.post("/v1/pushes", to_device(1, key=key, delay="1h", id=key), 202)
    api.post("/v1/pushes", to_device(2, key="gone"), 202)
    assert ended(site, 1) == {"accepted": 1}
    assert site.status("@urgent")["waiting_pushes"] == 2
    shown = api.get("/v1/pushes/a")
    assert (shown["key"], shown["message"], shown["users"]) == ("a", {"body": "Hi"}, None)
    assert [delete(key)["result"] for key in ("a", "a", "gone", "never")] == [
        "cancelled",
        "not_found",
        "too_late",
        "not_found",
    ]
    assert api.post("/v1/pushes", {"cancel": "b"}, 202) == {"result": "cancelled"}
    assert "has left" in api.get("/v1/pushes/gone", 404)["detail"]
    assert "cancelled" in api.get("/v1/pushes/a", 404)["detail"]
    assert delete("k" * 201)["field"] == "key"
    assert [key for key in site.stored_keys() if "waiting" in key] == []
    assert site.redis.client.ttl("geventpush:{shop}:released_keys") > 0


def test_a_push_that_is_still_in_the_list_is_shown_and_cancelled(site, sandbox, client):
    site.start()
    client.push(**to_device(1, "sent"), key="k", id="first")
    assert ended(site, 1) == {"accepted": 1}
    site.daemons[0].kill()
    client.push(**to_device(1, "repeat"), key="k", id="first")
    assert (client.get_push("k"), client.cancel_push("k")) == (None, "too_late")

    client.push(**to_device(1, "second"), key="k", id="second")
    rpush(site, *[{"cancel": "other"}] * 1200, to_device(2, key="é"), to_device(3, key="kept"))
    batch = pushes.take(shard := Shard(site.link, "shop"))
    assert client.get_push("k")["message"] == {"body": "second"}
    assert [client.cancel_push(key) for key in ("k", "é", "k2")] == ["cancelled"] * 2 + [
        "not_found"
    ]
    assert pushes.take(shard).step != batch.step, "a daemon that had read it may not commit it"
    client.push(**to_device(1, "retried"), key="k", id="second")
    site.start()
    idle(site)
    assert ended(site, 2) == {"accepted": 2}
    assert texts(sandbox) == sorted([(token(1), "sent"), (token(3), "Hi")])
    assert not rejected(site)


def test_an_entry_is_found_again_after_the_list_has_moved(site):
    shard = Shard(site.link, "shop")
    rpush(site, *({"cancel": f"k{n}"} for n in range(1000)))
    found = {json.loads(entry.text)["cancel"]: entry for entry in listed.entries(shard)}
    assert list(found) == [f"k{n}" for n in reversed(range(1000))]
    pushes.take(shard)
    site.redis.client.lpush(LIST, "from a program that uses LPUSH")
    assert [listed.replace(shard, found[key], DROPPED) for key in ("k3", "k700", "k3")] == [1, 1, 0]
    assert [entry.text for entry in listed.entries(shard)].count(DROPPED) == 2


def test_the_answer_is_true_when_a_cancel_races_the_release(site, sandbox):
    site.start(), site.start()
    with Proxy(site.redis.port) as proxy:
        site.configure(redis_url=f"redis://127.0.0.1:{proxy.port}")
        scripts = [_load_script(name).sha.encode() for name in ("cancel_push", "replace_listed")]
        chance = Random(1).random
        proxy.lose_reply_to = lambda data: any(sha in data for sha in scripts) and chance() < 0.1

        def race(n):
            rpush(site, to_device(n, key=n, delay=0.02))
            if n % 10:
                gevent.sleep(n % 10 * 0.02)
            elif n % 20:
                eventually(lambda: token(n) in sandbox.accepted)
            return client.cancel_push(n)

        with Client(site.config) as client:
            answers = Pool(10).map(race, range(300))
    idle(site)
    late = Counter(token(n) for n, answer in enumerate(answers) if answer == "too_late")
    assert set(answers) == {"cancelled", "too_late"}
    assert ended(site, len(late)) == {"accepted": len(late)}
    assert sandbox.accepted == late


def test_delayed_pushes_are_bounded_and_leave_room_for_those_that_go_now(site):
    api = site.serve(max_queued="20KB")
    rpush(site, *(to_device(n, "x" * 1900, delay="1h") for n in range(10)))
    taken_in(site)
    rpush(site, to_device(1, delay="1h"), to_device(2, key="now"))
    assert ended(site, 1) == {"accepted": 1}
    assert ["`sender.max_queued`" in reason for reason in rejected(site)] == [True]
    api.post("/v1/pushes", to_device(1, delay="1h"), 429)
    with Client(site.config) as client, pytest.raises(UnreachableError, match="max_queued"):
        client.push(**to_device(1, delay="1h"))


def test_what_waits_for_a_user_is_shown_and_erased(site, sandbox, databases):
    fill_people(database := databases("sqlite"))
    api = site.serve(more=database.settings() + PEOPLE)
    shard, user = Shard(site.link, "shop"), 987654321
    anonymous = {"devices": [{"platform": "ios", "token": token(9)}], "message": {"body": "Hi"}}
    theirs = [
        to_users(user, key=f"cart-{user}"),
        to_users(str(user), 1, body="shared"),
        to_device(user),
        to_segment("unpaid", params={"user": user}),
        anonymous,
    ]
    for push in theirs:
        api.post("/v1/pushes", push | {"delay": "1h"}, 202)
    rpush(site, to_users(2, body=f"Code {user}", delay="1h"), to_users(user, mistake=1))
    taken_in(site)
    api.daemon.kill()
    rpush(site, *theirs, to_device(user, mistake=1))

    person, other = (Person(Settings(site.config), "shop", name) for name in (str(user), "1"))
    person.tokens.add(token(9))
    person.token_digests.update(digests_of(token(9)))
    found = user_pushes.waiting_for(shard, person)
    assert [each["segment"] for each in found].count("unpaid") == 2
    assert len(found) == 10
    assert user_pushes.erase_user(shard, person, lambda *_: None) == 11
    assert user_pushes.waiting_for(shard, person) == []
    assert keyed_pushes.cancel(shard, f"cart-{user}") == "not_found"
    redis = site.redis.client
    stored = repr([redis.hgetall(WAITING), redis.lrange(LIST, 0, -1), rejected(site)])
    assert stored.count(str(user)) == 1, "only in the text of another user's push"
    assert token(9) not in stored
    assert token(user) not in stored
    assert [each["users"] for each in user_pushes.waiting_for(shard, other)] == [[1], [1]]

    site.start()
    assert ended(site, 2) == {"accepted": 2}
    assert texts(sandbox) == sorted([(token(10), "shared"), (token(11), "shared")])
    assert site.status("@urgent")["waiting_pushes"] == 2


def test_it_is_found_among_many_idle_apps(site, sandbox):
    apps = "".join(sandbox.settings(app, ["apns"]) for app in ("a", "b", "c", "d", "shop"))
    site.configure(apps=apps)
    site.start()
    rpush(site, to_device(1, delay="1s"), to_device(2, delay="1s", key="k"))
    assert ended(site, 2) == {"accepted": 2}
