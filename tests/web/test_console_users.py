"""A user's page in the console, in Chromium."""

import re

from selenium.webdriver import Keys

from tests.support.audiences import devices
from tests.support.browser import HTML


def test_a_users_page_has_every_app_every_result_and_what_waits(site, sandbox, browser):
    apps = sandbox.settings("shop") + sandbox.settings("news")
    api = site.serve(more="[categories.offers]\ncap = '5/7d'\n", apps=apps)
    rows = [{**row, "user_id": HTML} for row in devices(267)]
    site.send(rows[:265], app="shop")
    site.send(rows[265:266], app="news", id="flash")
    later = {"at": "2099-01-01T09:00", "timezone": "UTC"}
    site.send(rows[266:], app="news", id="later", schedule=later)
    assert (site.finish(), site.finish("flash", "news")) == ({"accepted": 265}, {"accepted": 1})

    browser.open(f"{api.url}/#/users")
    browser.type("User id", f" {HTML} ", Keys.ENTER)
    browser.wait_for("main", f"User {re.escape(HTML)}.*The latest 100 results")
    browser.wait_for("[aria-label='Waiting to be sent']", r"later\s+news")
    browser.choose("Of", "offers")
    browser.choose("How long", "A week")
    browser.choose("App", "news")
    browser.click("Opt out")
    browser.wait_for("#opt-outs", "offers.*news · until")
    browser.check_access()
    browser.click("Lift the opt-out of offers in news")
    browser.click("Lift it")
    browser.wait_for("#opt-outs", "None")

    browser.click("Show all")
    browser.wait_for("main", "266 results")
    browser.wait_for("[aria-label=Results]", r"sale\s+shop\s+accepted")
    browser.click("flash")
    browser.wait_for(".heading", r"flash\sdone\s+news")
