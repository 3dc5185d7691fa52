"""`geventpush report`, on campaigns that a daemon has sent."""

from datetime import UTC, datetime, timedelta

from geventpush import Client
from geventpush.model.statistics import Proportion, holm, newcombe, wilson, z_test
from tests.support.audiences import devices

VARIANTS = {"a": {"message": {"body": "30% off"}}, "b": {"message": {"body": "Save a third"}}}
GOAL = {"name": "order", "within": "48h"}


def report_of(site, *arguments):
    output = site.cli("report", *(arguments or ["sale"]), "--json")
    assert output.code == 0, output.err
    return output.json


def by_name(report):
    return {arm["name"]: arm for arm in report["arms"]}


def test_an_experiment_counts_each_assigned_user_once_inside_the_window(site, shop, arms_of):
    api = site.serve(more=shop.settings())
    rows = list(devices(2000, start=2))
    for row in rows[:200]:  # The first hundred users have only dead phones.
        row["token"] = site.sandbox.token(row["id"], row["platform"], "dead")
    site.send(rows, variants=VARIANTS, control="20%", goal=GOAL)
    site.finish()
    users = arms_of()
    assert "too early to tell" in report_of(site)["summary"]

    buyers = {"a": users["a"][:40], "b": users["b"][:160], "control": users["control"][:10]}
    everyone = [user for each in users.values() for user in each]
    shop.order([user for each in buyers.values() for user in each])
    shop.order(map(str, buyers["a"]), datetime.now(UTC) + timedelta(minutes=5), total=2.5)
    shop.order(everyone, datetime.now(UTC) - timedelta(minutes=5))
    shop.order([10**6, None])
    report = report_of(site)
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
    later = report_of(site)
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
    paused = report_of(site)
    assert sum(arm["users"] for arm in paused["arms"]) == 1000
    assert [arm["rate"] for arm in paused["arms"]] == [1, 1]
    assert by_name(paused)["treatment"]["reached"] <= 10
    assert not paused["final"]

    site.cli("resume", "sale")
    site.finish()
    site.wait_until(lambda _: report_of(site)["final"])
    shop.order(range(1, 1001))
    final = report_of(site)
    assert [arm["value"] for arm in final["arms"]] == [arm["value"] for arm in paused["arms"]]


def test_a_plain_campaign_has_one_arm_and_may_count_a_goal_afterwards(site, shop):
    site.send(devices(20, start=2))
    assert report_of(site)["summary"] == "Nothing has been sent."
    site.start()
    site.finish()
    report = report_of(site)
    (arm,) = report["arms"]
    assert {key: value for key, value in arm.items() if value is not None} == {
        "name": "all",
        "users": 10,
        "reached": 10,
    }
    assert (report["comparisons"], report["winner"], report["final"]) == ([], None, True)
    assert "It reached 10 of 10 users" in site.cli("report", "sale").out

    shop.order([77])
    assert "None of the goal's" in report_of(site, "sale", "--goal", "order")["warnings"][0]
    shop.order([1, 2])
    counted = report_of(site, "sale", "--goal", "order", "--within", "2h")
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
