"""The daemons' choice of a winner."""

from geventpush.store import winners
from geventpush.store.shard import Shard
from tests.reports.conftest import VARIANTS
from tests.support.audiences import devices
from tests.support.tracking import events_of
from tests.support.waiting import eventually

WINNER = {"test": "40%", "after": "1s"}


def test_the_choice_waits_for_the_goal_and_is_made_once_through_a_kill(site, shop, arms_of):
    site.configure(shop.settings(), lease="2s")
    site.send(devices(1000, start=2), variants=VARIANTS, winner=WINNER, goal="order")
    shop.execute("ALTER TABLE orders RENAME TO away")
    first = site.start()
    status = site.wait_until(lambda status: "winner" in status["outages"])
    assert "[goals.order]" in status["outages"]["winner"]
    first.wait_for("run.winner_delayed", run="sale")
    first.kill()

    tested = arms_of()
    shop.execute("ALTER TABLE away RENAME TO orders")
    shop.order(tested["a"][:10] + tested["b"][:40])
    assert site.report()["winner"] is None
    assert "the winner is due" in site.report()["summary"]
    # As a daemon leaves it that dies while choosing.
    winners.postpone(Shard(site.link, "shop"), "sale", 1000)
    others = [site.start(), site.start()]
    assert site.finish() == {"accepted": 1000}
    chosen = eventually(lambda: [e for each in others for e in each.events("run.winner_chosen")])
    assert [(each["variant"], each["basis"]) for each in chosen] == [("b", "proven")]

    shop.order(tested["a"])
    report = site.report()
    assert (report["winner"], report["winner_basis"]) == ("b", "proven")
    assert [arm["users"] for arm in report["arms"]] == [len(tested["a"]), len(tested["b"])]
    rest = report["after_test"]
    assert rest["users"] == rest["reached"] == 500 - len(tested["a"]) - len(tested["b"])
    assert "variant `a` did best" in report["summary"]
    assert "`b` was chosen for the rest" in report["summary"]


def test_an_early_report_does_not_deny_a_proven_choice(site, shop, arms_of):
    site.start()
    site.send(devices(1000, start=2), variants=VARIANTS, winner=WINNER, goal="order", canary="39%")
    site.wait_paused()
    tested = arms_of()
    shop.order(tested["a"][:10] + tested["b"][:25])
    site.cli("resume", "sale")
    site.finish()
    report = site.report()
    assert 0.001 < report["comparisons"][0]["p"] < 0.05
    assert report["summary"].startswith("`b` was chosen for the rest, since it then had clearly")


def test_an_unclear_leader_by_opens_goes_unproven_without_the_goals_database(site, shop):
    api = site.serve(more=shop.settings())
    keys = {"variants": VARIANTS, "winner": WINNER | {"by": "opens"}, "canary": "10%"}
    site.send(devices(400, start=2), track=True, goal="order", **keys)
    shop.execute("DROP TABLE orders")
    site.wait_paused()
    pushes = [push for push in site.sandbox.pushes if b"third" in push.body]
    api.post("/v1/events", {"events": events_of(pushes[:1])})
    site.cli("resume", "sale")
    assert site.finish() == {"accepted": 400}
    report = api.get("/v1/campaigns/sale/report", by="opens")
    assert (report["winner"], report["winner_basis"]) == ("b", "unproven")
    assert [(arm["opened"], arm["converted"]) for arm in report["arms"]] == [(0, None), (1, None)]
    assert "too early to tell" in report["summary"]
    assert "unproven" in report["summary"]
