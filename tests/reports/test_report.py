"""`geventpush report`, on campaigns that a daemon has sent."""

from datetime import UTC, datetime, timedelta

from geventpush import Client
from geventpush.model.statistics import Proportion, detectable_rate, holm, newcombe, wilson, z_test
from geventpush.model.timestamps import utc_of_iso
from geventpush.sandbox.wire import Answer
from tests.reports.conftest import VARIANTS, Shop
from tests.support.audiences import devices
from tests.support.clocks import TravellingRedis
from tests.support.site import Site
from tests.support.tracking import events_of

GOAL = {"name": "order", "within": "48h"}


def test_an_experiment_counts_each_assigned_user_once_inside_the_window(site, shop, arms_of):
    api = site.serve(more=shop.settings())
    rows = list(devices(2000, start=2))
    for row in rows[:200]:  # The first hundred users have only dead phones.
        row["token"] = site.sandbox.token(row["id"], row["platform"], "dead")
    site.send(rows, variants=VARIANTS, control="20%", goal=GOAL)
    site.finish()
    users = arms_of()
    early = site.report()
    assert "too early to tell" in early["summary"]
    assert early["summary"].endswith(f"final at {utc_of_iso(early['window']['until'])}.")

    buyers = {"a": users["a"][:40], "b": users["b"][:160], "control": users["control"][:10]}
    everyone = [user for each in users.values() for user in each]
    shop.order([user for each in buyers.values() for user in each])
    shop.order(map(str, buyers["a"]), datetime.now(UTC) + timedelta(minutes=5), total=2.5)
    shop.order(everyone, datetime.now(UTC) - timedelta(minutes=5))
    shop.order([10**6, None])
    report = site.report()
    samples = {name: Proportion(len(buyers[name]), len(users[name])) for name in buyers}
    assert report["arms"] == [
        {
            "name": name,
            "users": size,
            "reached": 0 if name == "control" else sum(user > 100 for user in users[name]),
            "opened": None,
            "converted": hits,
            "value": hits * (12.5 if name == "a" else 10),
            "rate": hits / size,
            **wilson(samples[name])._asdict(),
        }
        for name, (hits, size) in samples.items()
    ]
    pairs = [("a", "control"), ("b", "control"), ("b", "a")]
    ps = holm([z_test(samples[arm], samples[against]) for arm, against in pairs])
    assert report["comparisons"] == [
        {
            "arm": arm,
            "against": against,
            "difference": samples[arm].rate - samples[against].rate,
            **newcombe(samples[arm], samples[against])._asdict(),
            "p": p,
            "clear": arm == "b",
        }
        for (arm, against), p in zip(pairs, ps, strict=True)
    ]
    assert (report["winner"], report["winner_basis"], report["final"]) == ("b", "proven", False)
    assert (report["sizes_off"], report["warnings"]) == (False, [])
    assert api.get("/v1/campaigns/sale/report") == report
    with Client(site.config) as client:
        assert client.report("sale") == report
    text = site.cli("report", "sale").out
    assert "b against control" in text
    assert text.endswith(f"\n{report['summary']}\n")

    shop.order(everyone, datetime.now(UTC) + timedelta(hours=49))
    shop.order([1], "2999-13-45 10:00")
    shop.order(buyers["a"][:1], total="free")
    later = site.report()
    assert later["arms"] == report["arms"]
    for words, warning in zip(["future", "`time`", "`value`"], later["warnings"], strict=True):
        assert words in warning

    assert api.get("/v1/campaigns/sale/report", 400, by="opens")["field"] == "by"
    api.get("/v1/campaigns/nothing/report", 404)
    shop.execute("DROP TABLE orders")
    assert "[goals.order]" in site.cli("report", "sale").err


def test_users_who_still_wait_count_in_their_arm_and_keep_the_window_open(site, shop):
    site.start()
    goal = {"name": "order", "within": "1s"}
    site.send(devices(2000, start=2), control="50%", goal=goal, canary=10)
    started = datetime.fromisoformat(site.wait_paused()["started_at"])
    site.wait_until(lambda _: datetime.now(UTC) > started + timedelta(seconds=2))
    shop.order(range(1, 1001))
    paused = site.report()
    assert sum(arm["users"] for arm in paused["arms"]) == 1000
    assert [arm["rate"] for arm in paused["arms"]] == [1, 1]
    assert paused["arms"][0]["reached"] <= 10
    assert not paused["final"]

    site.cli("resume", "sale")
    site.finish()
    site.wait_until(lambda _: site.report()["final"])
    shop.order(range(1, 1001))
    final = site.report()
    assert [arm["value"] for arm in final["arms"]] == [arm["value"] for arm in paused["arms"]]


def test_a_plain_campaign_has_one_arm_and_may_count_a_goal_afterwards(site, shop):
    site.send(devices(20, start=2))
    assert site.report()["summary"] == "Nothing has been sent."
    site.start()
    site.finish()
    report = site.report()
    (arm,) = report["arms"]
    assert {key: value for key, value in arm.items() if value is not None} == {
        "name": "all",
        "users": 10,
        "reached": 10,
    }
    assert (report["comparisons"], report["winner"], report["final"]) == ([], None, True)
    assert "It reached 10 of 10 users" in site.cli("report", "sale").out

    shop.order([77])
    assert "None of the goal's" in site.report("sale", "--goal", "order")["warnings"][0]
    shop.order([1, 2])
    counted = site.report("sale", "--goal", "order", "--within", "2h")
    assert counted["summary"].startswith("So far, 20.00% of 10 users converted, but only a control")
    for flags, cause in [
        (["--by", "goal"], "has no `goal`"),
        (["--goal", "ordr"], "Did you mean `order`?"),
        (["--goal", "order", "--within", "soon"], "not a duration"),
        (["--within", "1h"], "--within needs --goal"),
    ]:
        output = site.cli("report", "sale", *flags)
        assert (output.code, cause in output.err) == (2, True), output.err


def test_bad_goals_are_refused_before_anything_is_sent(site, shop):
    winner = {"test": "20%", "after": "1h"}
    nameless = [{"token": row["token"], "platform": row["platform"]} for row in devices(2)]
    for audience, keys, cause in [
        (devices(2), {"goal": "orders"}, "has no goal `orders`. Did you mean `order`?"),
        (devices(2), {"goal": {"name": "order", "within": "0s"}}, "at least"),
        (devices(2), {"goal": {"within": "1h"}}, "`name`"),
        (nameless, {"goal": "order"}, "`user_id`, and the audience has no such column"),
        (devices(2), {"variants": VARIANTS, "winner": winner}, 'Add `goal = "NAME"`'),
        (devices(2), {"variants": VARIANTS, "winner": winner | {"by": "opens"}}, "`track = true`"),
    ]:
        output = site.try_send(audience, **keys)
        assert (output.code, cause in output.err) == (2, True), output.err
    long = site.try_send(devices(2), "--dry-run", goal={"name": "order", "within": "30d"})
    assert "Raise `sender.retention`" in long.err
    assert "user_id, time, value" in site.cli("check").out

    shop.execute("DROP TABLE orders")
    for output in (site.try_send(devices(2), goal="order"), site.cli("check")):
        assert (output.code, "no such table: orders" in output.out + output.err) == (2, True)
    assert site.cli("status", "--json").json == []


def test_a_retry_counts_with_its_campaign_and_a_user_opens_once(site, shop):
    api = site.serve(more=shop.settings(), max_attempts=1)
    rows = list(devices(40, ["apns"], start=2))
    failing = {row["token"] for row in rows[:10]}
    refusal = Answer(400, b'{"reason":"PayloadEmpty"}')
    site.sandbox.script = lambda push: refusal if push.token in failing else None
    site.send(rows, track=True)
    assert site.finish() == {"accepted": 30, "failed": 10}
    assert site.report()["arms"][0]["reached"] == 15

    site.sandbox.script = None
    site.cli("retry", "sale")
    site.finish("sale@retry1")
    pushes = site.sandbox.pushes
    api.post("/v1/events", {"events": events_of(pushes[30:]) + events_of(pushes, "received")})
    report = site.report()
    (arm,) = report["arms"]
    assert (arm["users"], arm["reached"], arm["opened"], arm["rate"]) == (20, 20, 5, 0.25)
    assert (report["id"], report["by"]) == ("sale", "opens")
    assert site.report("sale@retry1") == report
    assert site.cli("report", "sale@retry2").code == 2


def test_each_run_of_a_cron_campaign_has_its_own_report_and_local_time_has_one_window(
    tmp_path, sandbox, capsys, monkeypatch
):
    with (
        TravellingRedis() as redis,
        Site(tmp_path, sandbox, redis, capsys, monkeypatch) as site,
        Shop() as shop,
    ):
        site.configure(shop.settings())
        sandbox.apple.authorize = lambda _push: None  # Its own clock has not travelled.
        redis.go_to("2031-01-08T08:00Z")
        zones = ["UTC", "Etc/GMT+3"]
        rows = devices(200, ["apns"], start=2)
        rows = [row | {"timezone": zones[row["user_id"] % 2]} for row in rows]
        schedule = {"cron": "0 9 * * *", "timezone": "UTC", "local": True}
        goal = {"name": "order", "within": "1h"}
        site.send(rows, control="50%", goal=goal, schedule=schedule, track=True)
        assert site.report()["summary"] == "Nothing has been sent."
        site.start()
        for day in (8, 9):
            run = f"sale@2031010{day}T0900Z"
            redis.go_to(f"2031-01-0{day}T08:30Z")
            site.wait_until(lambda status: status["total_final"], run)
            redis.go_to(f"2031-01-0{day}T09:00Z")
            site.wait_until(lambda status: status["accepted"] and status["waiting_until"], run)
            redis.go_to(f"2031-01-0{day}T12:00Z")
            site.finish(run)
        everyone = range(1, 101)
        for hour, total in [(8, 1), (9, 10), (12, 100), (13, 1000)]:
            shop.order(everyone, datetime(2031, 1, 8, hour, 45, tzinfo=UTC), total)
        first, latest = site.report("sale@20310108T0900Z"), site.report()
        assert [arm["value"] / arm["users"] for arm in first["arms"]] == [110, 110]
        assert (first["final"], latest["final"], latest["id"]) == (True, False, run)
        assert [arm["converted"] for arm in latest["arms"]] == [0, 0]
        assert ("No open" in first["warnings"][0], latest["warnings"]) == (True, [])


def test_the_dry_run_says_what_difference_the_audience_could_show(site, shop):
    keys = {"variants": VARIANTS, "control": "10%", "goal": "order"}
    dry_run = site.try_send(devices(4000), "--dry-run", "--json", **keys).json
    sizes = {arm["name"]: arm["users"] for arm in dry_run["arms"]}
    found = {(each["against"], each["base"]): each for each in dry_run["detectable"]}
    rate = detectable_rate(0.05, sizes["a"], sizes["b"], tests=3)
    assert found["a", 0.05]["difference"] == round(rate - 0.05, 6)
    assert found["control", 0.05]["difference"] > found["a", 0.05]["difference"]
    assert f"5% to {rate:.2%}" in site.try_send(devices(4000), "--dry-run", **keys).out
    assert "none, with so few users" in site.try_send(devices(6), "--dry-run", **keys).out
    assert "differences" not in site.try_send(devices(6), "--dry-run").out
