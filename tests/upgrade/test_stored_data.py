"""What a release stored opens whole today.

One daemon of the release stores it all and is stopped, and then one of today's starts. Each test
has campaigns and devices of its own.
"""

import csv
import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from geventpush.sandbox.wire import Answer
from geventpush.store.keys import RedisKeys
from tests.support.api import push_to
from tests.support.audiences import devices
from tests.support.office import Office
from tests.support.released import assert_extends, by_token
from tests.support.servers import SqliteFile

KEYS = RedisKeys("shop")
CANARY = 6
PERSONAL = {
    "title": "Sale",
    "body": "{{ name | default('You', true) }}: {{ points }} point{% if points != 1 %}s{% endif %}",
    "languages": {"de": {"body": "{{ name | upper }}: {{ points }} Punkte"}, "pt": {"body": "Olá"}},
}
PEOPLE = [
    ({"name": "Zoë", "points": 1, "language": "en"}, "Zoë: 1 point"),
    ({"name": None, "points": "19.90", "language": None}, "You: 19.90 points"),
    ({"name": "Jörg", "points": 7, "language": "de-AT"}, "JÖRG: 7 Punkte"),
    ({"name": "Ana", "points": 0, "language": "pt_BR.UTF-8"}, "Olá"),
    ({"name": "{{ id }}", "points": 2, "language": "fr"}, "{{ id }}: 2 points"),
]
"""A row's columns, and the text that it must get."""
ZONES = ["Asia/Kolkata", "Mars/Olympus", "Asia/Tokyo", "Africa/Lagos", "asia/kathmandu"]


def with_columns(start, columns):
    return [row | columns[row["id"] % 5] for row in devices(50, start=start)]


PAUSED = {
    run: with_columns(start, [columns for columns, _ in PEOPLE])
    for run, start in [("as-it-was", 1000), ("edited-then", 2000), ("edited-today", 3000)]
}
LOCAL = {
    run: with_columns(start, [{"timezone": zone} for zone in ZONES])
    for run, start in [("between-waves", 4000), ("not-begun", 5000)]
}
DIGEST = list(devices(20, start=6000))
IN_JOBS, IN_LIST = (list(devices(3, ["apns"], start)) for start in (7000, 8000))
TOO_FAST = Answer(429, b'{"reason": "TooManyRequests"}', {"retry-after": "600"})


def text_of(push):
    payload = push.payload
    text = (
        payload["aps"]["alert"] if push.provider == "apns" else payload["message"]["notification"]
    )
    return text["title"], text["body"]


def edit_title(site, run):
    (file := site.folder / "edit.json").write_text('{"message": {"title": "Last day"}}')
    site.do("edit", run, file)


def store_paused_runs(site):
    for run, rows in PAUSED.items():
        site.send(rows, id=run, message=PERSONAL, canary=CANARY)
    for run in PAUSED:
        site.wait_until(
            lambda status: (status["state"], status["accepted"]) == ("paused", CANARY), run
        )
    edit_title(site, "edited-then")


def store_results(site):
    gone = [
        {
            "id": at,
            "user_id": "Zoë",
            "platform": name,
            "token": site.sandbox.token(at, name, "dead"),
        }
        for at, name in enumerate(["apns", "fcm"])
    ]
    refused = {"id": "=1", "platform": "fcm", "token": site.sandbox.token(2, "fcm", "bad")}
    good = list(devices(40, start=9000))
    site.send([*good, *gone, refused, good[0], {"platform": "apns", "token": "?"}], id="ended")
    assert site.finish("ended") == {"accepted": 40, "dead": 2, "failed": 1, "skipped": 2}
    return gone


def daily_at(moment):
    return f"{moment.minute} {moment.hour} * * *"


def digest_run(moment):
    return f"digest@{moment:%Y%m%dT%H%MZ}"


def bring_forward(site, **delta):
    """Makes the cron campaign's next occurrence due, instead of waiting for it."""
    with site.redis.client.pipeline() as steps:
        for field in ("cron_moment", "due_at", "feed_at"):
            shift_ms = timedelta(**delta) // timedelta(milliseconds=1)
            steps.hincrby(RedisKeys("shop", "digest").run, field, -shift_ms)
        steps.zadd(KEYS.feeds, {"digest": 0}).execute()


def store_cron(site, moment):
    site.send(DIGEST, id="digest", schedule={"cron": daily_at(moment), "timezone": "UTC"})
    bring_forward(site, days=1)
    site.finish(digest_run(moment))


def send_at_local_time(site, run, moment):
    with (site.folder / "local.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, LOCAL[run][0])
        writer.writeheader()
        writer.writerows(LOCAL[run])
    at = f"{moment.astimezone(ZoneInfo(ZONES[0])):%F %R}"
    site.send(
        {"csv": "local.csv"}, id=run, schedule={"at": at, "timezone": ZONES[0], "local": True}
    )
    (site.folder / "local.csv").unlink()


def store_back_office(office):
    one = {"params": '{"most": 1}'}
    rows = [
        ("done", one),
        ("paused", {"canary": CANARY, "message": '{"ttl": "1h"}', "body": " For {{ id }} "}),
        ("scheduled", {"send_at": "2097-01-08 09:00", "timezone": "Asia/Tokyo", "local_time": 1}),
        ("scheduled", {"cron": "0 0 29 2 *", "timezone": "UTC", "rate": "10/s"}),
        ("error", {"segment": "broken"}),
        ("draft", {"state": "draft"}),
        ("scheduled", {"send_at": "2097-01-08 09:00", "timezone": "UTC", **one}),
    ]
    for number, (_, cells) in enumerate(rows, 1):
        office.add(number, **cells)
    for number, (state, _) in enumerate(rows, 1):
        office.wait(number, state=state)
    office.set(7, state="cancelled")
    office.wait(7, cancelled=1, synced_state=None)
    office.wait(2, accepted=CANARY, total=300)


def push(site, rows, name):
    entry = push_to(*(row["token"] for row in rows), id=name)
    site.redis.client.rpush(KEYS.push_list, json.dumps(entry))


def stop_with_a_push_in_jobs(site, daemon):
    """Apple tells it to wait ten minutes, which are cut short once the daemon is gone."""
    site.sandbox.script = lambda _: TOO_FAST
    push(site, IN_JOBS, "in-jobs")
    daemon.wait_for("slice.settled", run="@urgent", retrying=len(IN_JOBS))
    assert daemon.stop() == 0
    site.sandbox.script = None
    lane = RedisKeys("shop", "@urgent", "apns").lane
    site.redis.client.zadd(lane, dict.fromkeys(site.redis.client.zrange(lane, 0, -1), 0))
    site.redis.client.zadd(KEYS.lanes, {"apns/@urgent": 0})


def read(site):
    return SimpleNamespace(
        statuses=[site.do("status", "ended", "--json").json],
        results=site.records("results", "ended"),
        results_csv=site.do("results", "ended").out,
        found=site.records("results", "--user", "4501"),
        dead=by_token(site.records("tokens", "dead")),
        dead_csv=site.do("tokens", "dead").out,
    )


@pytest.fixture(scope="module")
def stored(site, today):
    """What the release said of its data, before the upgrade."""
    with SqliteFile() as database:
        office, moment = Office(site, database), datetime.now(UTC) - timedelta(minutes=10)
        daemon = site.start()
        store_paused_runs(site)
        gone = store_results(site)
        store_cron(site, moment)
        send_at_local_time(site, "between-waves", moment)
        site.wait_until(
            lambda status: (status["total"], status["pending"]) == (50, 10), "between-waves"
        )
        store_back_office(office)
        stop_with_a_push_in_jobs(site, daemon)
        push(site, IN_LIST, "in-list")
        send_at_local_time(site, "not-begun", moment)
        assert site.do("status", "not-begun", "--json").json["state"] == "scheduled"
        before = SimpleNamespace(
            office=office,
            moment=moment,
            gone=gone,
            printed=read(site),
            next_wave=site.do("status", "between-waves", "--json").json["waiting_until"],
            members=site.redis.client.zrange(KEYS.results, 0, -1, withscores=True),
            rows=[office.row(number) for number in range(1, 8)],
        )
        site.version = today
        before.daemon = site.start()
        yield before


@pytest.mark.parametrize("run", PAUSED)
def test_a_paused_run_goes_on_with_its_personal_text(site, stored, run):
    rows = PAUSED[run]
    canary = {push.token for push in site.received(rows)}
    assert (site.status(run)["state"], len(canary)) == ("paused", CANARY)
    if run == "edited-today":
        edit_title(site, run)
    site.do("resume", run)
    assert site.finish(run) == {"accepted": len(rows)}
    site.assert_once_each(rows)
    title = "Sale" if run == "as-it-was" else "Last day"
    assert {push.token: text_of(push) for push in site.received(rows)} == {
        row["token"]: ("Sale" if row["token"] in canary else title, PEOPLE[row["id"] % 5][1])
        for row in rows
    }
    assert "not sent again" in site.send(rows, id=run, message=PERSONAL, canary=CANARY).err


def test_a_cron_campaign_runs_its_next_occurrence(site, stored):
    first, second = stored.moment, stored.moment + timedelta(minutes=1)
    assert site.do("status", "digest", "--json").json["id"] == digest_run(first)
    site.assert_once_each(DIGEST)

    # Tomorrow's occurrence is made to fall a minute after today's.
    key = RedisKeys("shop", "digest").run
    plan = site.redis.client.hget(key, "plan").decode()
    site.redis.client.hset(key, "plan", plan.replace(daily_at(first), daily_at(second)))
    bring_forward(site, days=1, minutes=-1)
    assert site.finish(digest_run(second)) == {"accepted": len(DIGEST)}
    assert {site.sandbox.accepted[row["token"]] for row in DIGEST} == {2}
    assert sorted((row["run"], row["id"]) for row in site.results("digest")) == [
        (digest_run(moment), row["id"]) for moment in (first, second) for row in DIGEST
    ]


@pytest.mark.parametrize("run", LOCAL)
def test_a_local_time_campaign_keeps_its_waves(site, stored, run):
    """The time has just come in Kolkata and Kathmandu, is long past in Tokyo, and not in Lagos."""
    status = site.wait_until(lambda status: (status["total"], status["pending"]) == (50, 10), run)
    assert (status["waiting_until"], status["fallback_zone"]) == (stored.next_wave, 10)
    site.do("cancel", run)
    assert site.finish(run) == {"accepted": 30, "expired": 10, "cancelled": 10}
    site.assert_once_each([row for row in LOCAL[run] if row["timezone"] not in ZONES[2:4]])


def test_status_results_and_dead_tokens_are_printed_as_they_were(site, stored):
    old, new = stored.printed, read(site)
    for name in ("statuses", "results", "found", "dead"):
        assert_extends(getattr(new, name), getattr(old, name))
    for name, order in (("results_csv", list), ("dead_csv", sorted)):
        then, now = (list(csv.reader(getattr(each, name).splitlines())) for each in (old, new))
        kept = [row[: len(then[0])] for row in now]
        assert (kept[0], order(kept)) == (then[0], order(then))


def test_dead_tokens_are_still_skipped(site, stored):
    site.send([*stored.gone, *devices(1, start=9500)], id="later")
    assert site.finish("later") == {"accepted": 1, "skipped": 2}
    assert site.status("later")["reasons"] == {"retired": 2}


def test_the_sorted_set_keeps_its_members_and_their_shape(site, stored):
    site.send(devices(1, start=9600), id="newer")
    site.finish("newer")
    members = site.redis.client.zrange(KEYS.results, 0, -1, withscores=True)
    assert set(stored.members) < set(members)
    (new,) = (json.loads(member) for member, _ in members if b'"newer"' in member)
    old = json.loads(stored.members[0][0])
    assert {key: type(new[key]) for key in old} == {key: type(old[key]) for key in old}


def test_waiting_urgent_pushes_go_out_and_their_ids_are_remembered(site, stored):
    site.wait_until(lambda status: status["accepted"] == 6, "@urgent")
    push(site, IN_JOBS, "in-jobs")
    stored.daemon.wait_for("push.repeated")
    site.assert_once_each(IN_JOBS + IN_LIST)
    bodies = {each.payload["aps"]["alert"]["body"] for each in site.received(IN_JOBS + IN_LIST)}
    assert bodies == {"Your order has left."}
    assert sorted(row["id"] for row in site.results("@urgent")) == ["in-jobs"] * 3 + ["in-list"] * 3


def test_back_office_rows_are_neither_edited_nor_new(site, stored):
    office = stored.office
    # Once two rows are done one after the other, a whole poll has passed over the old rows.
    for number in (8, 9):
        office.add(number, params='{"most": 0}')
        office.wait(number, state="done")
    assert [office.row(row["id"]) for row in stored.rows] == stored.rows
    assert [event["row"] for event in stored.daemon.events("backoffice.taken")] == [8, 9]

    office.set(2, state="ready")
    office.wait(2, state="done", accepted=300, error=None)
    first, *rest = devices(300)
    assert site.sandbox.accepted[first["token"]] == 2  # from rows 1 and 2
    site.assert_once_each(rest)
