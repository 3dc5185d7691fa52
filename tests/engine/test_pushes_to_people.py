"""Urgent pushes by user and by segment, with categories and languages."""

import signal
import time
from datetime import UTC, datetime, timedelta

import pytest

from geventpush import Client, InputError
from geventpush.audience.segment import MAX_SEGMENT_DEVICES
from geventpush.store.keys import RedisKeys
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
def sqlite(databases):
    fill_people(database := databases("sqlite"))
    return database


def rows(site, *fields):
    return [tuple(row[field] for field in fields) for row in site.results("@urgent")]


def test_each_way_in_reaches_a_users_devices(site, sandbox, database):
    fill_people(database)
    api = site.serve(more=database.settings() + PEOPLE)
    rpush(site, to_users(1, "1", "abc", body="list", id="order-7"), to_users(99))
    assert api.post("/v1/pushes", to_users("2", body="http"), 202)["devices"] == 0
    with Client(site.config) as client:
        client.push(users=[3], message={"body": "client"})
        client.push(segment="unpaid", params={"user": 4}, message={"body": "segment"})
    assert ended(site, 10) == {"accepted": 8, "skipped": 2}
    bodies = enumerate(["list", "http", "client", "segment"], 1)
    assert texts(sandbox) == sorted((token(10 * u + n), body) for u, body in bodies for n in (0, 1))
    found = rows(site, "id", "user_id", "reason")
    assert {("order-7", "abc", "no devices"), (None, 99, "no devices"), (30, 3, None)} <= {*found}
    assert [run["id"] for run in api.all_of("/v1/campaigns")] == ["@urgent"]
    assert not [key for key in site.stored_keys() if "waiting" in key]
    assert not site.redis.client.hexists("geventpush:{shop}:meta", "waiting_bytes")


def test_devices_are_looked_up_when_the_push_is_due(site, sandbox, sqlite):
    site.configure(sqlite.settings() + PEOPLE)
    daemon = site.start()
    reminders = [to_segment("unpaid", params={"user": user}, delay="3s") for user in (1, 2)]
    rpush(site, *reminders, to_users(3, delay="3s"))
    taken_in(site)
    daemon.kill()
    sqlite.execute(
        "UPDATE people SET paid = 1 WHERE user_id = 1", "DELETE FROM people WHERE id = 30"
    )
    site.start()
    assert ended(site, 4) == {"accepted": 3, "skipped": 1}
    assert set(sandbox.accepted) == {token(20), token(21), token(31)}


def test_many_are_looked_up_in_few_queries(site, sandbox, databases):
    fill_people(database := databases("postgresql"), users=1500)
    with Proxy(database.port) as proxy:
        queries = []
        proxy.lose_reply_to = lambda data: b"FROM people" in data and queries.append(data)
        section = database.settings(proxy.port).replace('/shop"', '/shop?sslmode=disable"')
        site.configure(section + PEOPLE)
        rpush(site, *(to_users(user, body=str(user)) for user in range(1, 1501)))
        site.start(), site.start()
        assert ended(site, 3000) == {"accepted": 3000}
    assert texts(sandbox) == sorted(
        (token(n), str(n // 10)) for n in range(10, 15002) if n % 10 < 2
    )
    assert 0 < len(queries) < 50


@pytest.mark.parametrize("fault", ["is_refusing", "is_silent"])
def test_a_database_that_is_away_or_hangs_delays_only_its_own(site, sandbox, databases, fault):
    fill_people(database := databases("postgresql"))
    with Proxy(database.port) as proxy:
        site.configure(database.settings(proxy.port) + PEOPLE)
        setattr(proxy, fault, True)
        daemon = site.start(pool=2)
        for user in (1, 2, 3):
            rpush(site, to_users(user), to_segment("unpaid", params={"user": user}))
            taken_in(site)
        assert "wait for their devices" in daemon.wait_for("push.waiting")["reason"]
        status = site.wait_until(lambda status: status["outages"], "@urgent")
        assert (status["waiting_pushes"], list(status["outages"])) == (6, ["database"])
        assert "wait for their devices" in site.cli("status", "@urgent").out

        rpush(site, to_device(7), to_device(8, delay="100ms", key="k"))
        rpush(site, to_users(4, 5, expires_at=time.time() + 1))
        assert ended(site, 4) == {"accepted": 2, "expired": 2}

        setattr(proxy, fault, False)
        proxy.cut()
        assert ended(site, 16) == {"accepted": 14, "expired": 2}
        assert not site.status("@urgent")["outages"]
    assert sandbox.accepted[token(30)] == 2


def test_pushes_wait_while_their_sql_or_their_settings_are_broken(site, sandbox, sqlite):
    site.configure(sqlite.settings() + PEOPLE.replace("FROM people", "FROM nowhere"))
    daemon = site.start()
    rpush(site, to_users(1), to_segment("unpaid", params={"user": 2}))
    assert "no such table: nowhere" in daemon.wait_for("push.waiting")["reason"]
    site.configure()
    daemon.signal(signal.SIGHUP)
    for lack in ("no `users.sql`", "no segment `unpaid`"):
        eventually(lambda: lack in str(daemon.events("push.waiting")))  # noqa: B023
    site.configure(sqlite.settings() + PEOPLE)
    daemon.signal(signal.SIGHUP)
    assert ended(site, 4) == {"accepted": 4}


def test_a_segment_that_cannot_work_fails_alone(site, sandbox, databases):
    fill_people(database := databases("postgresql"))
    many = f"SELECT 't' AS token, 'ios' AS platform FROM generate_series(0, {MAX_SEGMENT_DEVICES})"
    site.configure(f'{database.settings()}{PEOPLE}[segments.many]\nsql = "{many}"')
    daemon = site.start()
    unpaid = [to_segment("unpaid", params={"user": user}) for user in ("abc", 1)]
    rpush(site, to_segment("many"), *unpaid)
    assert ended(site, 4) == {"accepted": 2, "failed": 2}
    assert site.status("@urgent")["reasons"] == {"SegmentTooLarge": 1, "BadParams": 1}
    too_large, bad_params = sorted(rejected(site))
    assert "over 10,000 devices" in too_large
    assert bad_params.startswith("`params.user` does not fit")
    daemon.wait_for("push.rejected", times=2)


def test_languages_are_chosen_by_device_and_stay_text(site, sandbox, sqlite):
    site.configure(f'{sqlite.settings()}{PEOPLE}cap = "1/1h"')
    site.start()
    languages = {"de": {"body": "{{ Hallo }}"}, "de-AT": {"title": "Servus"}}
    message = {"body": "Hello", "languages": languages}
    listed = to_device(7, message=message)
    listed["devices"] = [listed["devices"][0] | {"language": each} for each in ("de-CH", "en")]
    rpush(site, to_users(1, message=message, category="NEWS"), listed)
    assert ended(site, 4) == {"accepted": 3, "skipped": 1}
    assert {sent.token: sent.payload["aps"]["alert"] for sent in sandbox.pushes} == {
        token(10): {"title": "Servus", "body": "{{ Hallo }}"},
        token(11): {"body": "Hello"},
        token(7): {"body": "{{ Hallo }}"},
    }


def test_a_missing_title_fails_only_the_devices_whose_provider_needs_one(site, sandbox, sqlite):
    sqlite.execute("UPDATE people SET platform = 'huawei' WHERE id = 11")
    apps = sandbox.settings(providers=("apns", "huawei"))
    api = site.serve(more=sqlite.settings() + PEOPLE, apps=apps)
    (warning,) = api.post("/v1/pushes", to_users(1), 202)["warnings"]
    assert warning.startswith("Any `huawei` devices will get nothing: Huawei needs a")
    assert ended(site, 2) == {"accepted": 1, "failed": 1}


def test_a_category_binds_a_push_and_none_binds_nothing(site, sandbox, sqlite):
    site.configure(f'{sqlite.settings()}{PEOPLE}cap = "1/1h"\ndefault = true')
    site.start()
    assert site.cli("users", "opt-out", "2").code == 0
    rpush(site, *[to_users(1, 2, category="news")] * 2, to_users(2), to_device(2, category="news"))
    assert ended(site, 11) == {"accepted": 4, "skipped": 7}
    assert site.status("@urgent")["reasons"] == {"opted out": 5, "capped": 2}


def test_quiet_hours_go_by_the_devices_zone_and_the_push_outlasts_them(site, sandbox, sqlite):
    now = datetime.now(UTC)
    night = f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=5):%H:%M}"
    sqlite.execute("UPDATE people SET timezone = 'Asia/Tokyo' WHERE id = 10")
    site.configure(f'{sqlite.settings()}{PEOPLE}quiet_hours = "{night}"\ntimezone = "UTC"')
    site.start()
    awake = to_device(7, category="news")
    awake["devices"][0]["timezone"] = "Asia/Tokyo"
    rpush(site, to_users(1, category="news"), awake)
    status = site.wait_until(lambda s: s["accepted"] == 2 and s["waiting_until"], "@urgent")
    assert set(sandbox.accepted) == {token(10), token(7)}
    assert datetime.fromisoformat(status["waiting_until"]) > now + timedelta(hours=4)


def test_a_reminder_that_sleeps_can_be_cancelled_and_asks_its_segment_again(site, sandbox, sqlite):
    now = datetime.now(UTC)
    night = f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=5):%H:%M}"
    site.configure(f'{sqlite.settings()}{PEOPLE}quiet_hours = "{night}"')
    daemon = site.start()
    with Client(site.config) as client:
        for key, user in {"cancelled": 1, "paid": 1, "unpaid": 2}.items():
            rpush(site, to_segment("unpaid", params={"user": user}, key=key, category="news"))
            shown = eventually(lambda key=key: (p := client.get_push(key))["deferred"] and p)
            assert datetime.fromisoformat(shown["due_at"]) > now + timedelta(hours=4)
        assert {each["cause"] for each in client.user(2)["waiting"]} == {"quiet hours"}
        assert client.cancel_push("cancelled") == "cancelled"

    sqlite.execute("DELETE FROM people WHERE user_id = 1")
    site.configure(f"{sqlite.settings()}{PEOPLE}")
    daemon.signal(signal.SIGHUP)
    daemon.wait_for("settings.reloaded")
    morning = RedisKeys("shop").due_segment_keyed
    site.redis.client.zadd(morning, dict.fromkeys(site.redis.client.zrange(morning, 0, -1), 0))
    assert ended(site, 3) == {"accepted": 2, "skipped": 1}
    assert set(sandbox.accepted) == {token(20), token(21)}


BAD = [
    (to_users(1, category="new"), "Did you mean `news`?"),
    (to_segment("unpayd"), "Did you mean `unpaid`?"),
    (to_segment("unpaid"), "Give `user` a value in `params`"),
    (to_segment("everyone", params={"x": 1}), "Remove `x` from `params`"),
    (to_segment("unpaid", params={"user": [1]}), "`params"),
    (to_users(1, params={"x": 1}), "`params` goes with `segment`"),
    (to_device(1, users=[1]), "exactly one of `devices`, `users` and `segment`"),
    ({"message": {"body": "Hi"}}, "exactly one of"),
    (to_users(), "`users`"),
    (to_users(" "), "blank id"),
    (to_users(*range(1001)), "`users`"),
    (to_users(1, body="x" * 5000), "the limit is"),
    (to_users(1, message={"body": "x", "languages": {"de": {"body": "x" * 5000}}}), "the limit"),
    (to_users(1, message={"body": "x", "languages": {"de": {"body": ""}}}), "leaves no text"),
    (to_users(1, delay="31d"), "`delay` is over 30 days ahead"),
    (to_users(1, send_at="2099-01-01T00:00:00Z"), "`send_at` is over 30 days ahead"),
    (to_users(1, send_at="2027-01-08 09:00"), "`send_at` must be epoch seconds"),
    (to_users(1, delay="soon"), "`delay` must be"),
    (to_users(1, delay=-1), "`delay` must be"),
    (to_users(1, delay=1, send_at=1_800_000_000), "remove one"),
    (to_users(1, delay="1h", expires_at=1_700_000_000), "`expires_at` must be after"),
    (to_users(1, key=" "), "`key` must be"),
]


def test_bad_input_gets_a_clear_error_and_queues_nothing(site, sqlite):
    api = site.serve(more=sqlite.settings() + PEOPLE)
    with Client(site.config) as client:
        for push, words in BAD:
            assert words in api.post("/v1/pushes", push, 400)["detail"]
            with pytest.raises(InputError) as error:
                client.push(**push)
            assert words in str(error.value)
    rpush(site, *(push for push, _ in BAD), {"cancel": "k", "users": [1]})
    taken_in(site)
    for reason, (_, words) in zip(rejected(site), [*BAD, (0, "unknown key `users`")], strict=True):
        assert words in reason
    assert not site.redis.client.exists(LIST, WAITING, "geventpush:{shop}:run:@urgent")


def test_users_need_their_section_and_a_client_needs_no_database(site):
    api = site.serve()
    assert "Add a [users] section" in api.post("/v1/pushes", to_users(1), 400)["detail"]
    site.configure('[databases.main]\nurl = "${NOT_ON_THIS_HOST}"' + PEOPLE)
    api.daemon.kill()
    with Client(site.config) as client:
        client.push(**to_users(1))
        client.push(**to_segment("unpaid", params={"user": 1}))
    assert site.redis.client.llen(LIST) == 2
