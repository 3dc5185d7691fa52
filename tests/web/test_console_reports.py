"""A run's report in the console, in Chromium."""

from geventpush.model.analysis import percent
from tests.reports.conftest import Shop
from tests.support.audiences import devices

VARIANTS = {"a": {"message": {"body": "30% off"}}, "b": {"message": {"body": "Save a third"}}}
_PLACES = """
    return [...document.querySelectorAll("[aria-label=Rates] .range")].map(
        (bar) => [bar.offsetLeft, bar.offsetLeft + bar.offsetWidth]);
"""


def test_a_report_draws_its_intervals_and_a_person_chooses_the_winner(site, browser):
    with Shop() as shop:
        api = site.serve(more=shop.settings())
        rule = {"test": "50%", "after": "4h", "by": "goal"}
        goal = {"name": "order", "within": "48h"}
        site.send(
            devices(2000), variants=VARIANTS, control="20%", goal=goal, winner=rule, track=True
        )
        site.wait_until(lambda status: status["winner_due_at"])
        browser.open(f"{api.url}/#/campaigns/sale/report")
        browser.wait_for("main", "wait for the winner.*so far.*not clear yet")

        shop.order({row["user_id"] for row in site.results("sale") if row["variant"] == "b"})
        shop.order(range(0, 1000, 10))
        browser.click("Count again")
        browser.wait_for("[aria-label=Differences]", r"B against Variant A\s+better")
        arms = api.get("/v1/campaigns/sale/report")["arms"]
        for arm in arms:
            assert f"{percent(arm['low'])} to {percent(arm['high'])}" in browser.text("table")
        (_, a_high), (b_low, _), _ = browser.run(_PLACES)
        assert a_high < b_low
        browser.wait_for("main", "Outside the test")
        browser.check_access()
        browser.click("Compare by opens")
        browser.wait_for("main", "the share of users who opened it")

        browser.click("Overview")
        browser.click("Make Variant B the winner")
        browser.click("Send Variant B")
        browser.wait_for("main", "Variant B is the winner: a person chose it")
        assert site.wait_until(lambda status: status["ended_at"])["winner"] == "b"
        browser.click("Report")
        browser.wait_for("[aria-label=Rates]", r"B\swinner, chosen by a person")
