"""The console's screens for drafts, in Chromium."""

import pytest
from selenium.webdriver import Keys

from tests.support.browser import HTML
from tests.support.team import GERMANS, key_of, put, serve_team
from tests.support.waiting import eventually

MEASURING = """
[goals.order]
sql = "SELECT user_id, '2020-01-01 09:00:00' AS time FROM devices WHERE :since IS NOT NULL"
[tracking]
secret = "a-secret-that-is-long-enough-to-sign"
"""


@pytest.fixture
def team(site, databases):
    return serve_team(site, databases("sqlite"), MEASURING)


def open_as(browser, team, name, address):
    browser.driver.get("about:blank")
    browser.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
    browser.open(f"{team.admin.url}/{address}")
    browser.sign_in(key_of(name))


def paste(browser, name, text):
    script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
    browser.run(script, browser.control(name), text)


def saved(team, name="sale"):
    return team.viewer.get(f"/v1/drafts/{name}")["campaign"]


def test_a_campaign_is_composed_checked_rejected_mended_and_approved(browser, team, site, sandbox):
    open_as(browser, team, "author", "#/drafts")
    browser.click("New campaign")
    browser.click("Save and check")
    browser.wait_for("main", "Give the campaign a name.*Choose who gets it.*Write a title")
    assert browser.focused() == "id"
    browser.check_access()

    browser.type("Name", "weekend sale")
    browser.choose("Send to", "Customers in a country")
    browser.choose("Country", "DE")
    browser.type("Title", "Hi ")
    browser.click("first_name")
    browser.type("Text", HTML)
    browser.type("Link", "shop://sale")
    browser.wait_for("#preview", r"Hi Name1\s+<img.*shop://sale.*bytes left.*row 1 ")
    browser.choose("Another language", "German")
    browser.click("Add the language")
    paste(browser, "Text", "ß" * 3000)
    browser.wait_for("[id='message.languages.de.body-error']", "Shorten the text")
    browser.type("Text")
    browser.type("Title", "Hallo {{ firstname }}")
    browser.wait_for("[id='message.languages.de.title-error']", "Did you mean first_name")
    browser.type("Title", "Hallo {{ first_name }}")
    browser.click("Add a variant")
    browser.type("Text", "Ein Drittel")
    browser.wait_for("#preview", r"Variant B, German.*Hallo Name2\s+Ein Drittel")
    browser.type("Rate", "fast")
    browser.type("Control group", "200")
    browser.wait_for("#rate-error", "is not a rate")
    browser.wait_for("#control-error", "100")
    browser.type("Rate", "500")
    browser.type("Control group", "10")
    browser.choose("Goal", "order")
    browser.click("Count who opens it")
    browser.check_access()
    browser.click("Save and check")

    devices = int(browser.wait_for("#count", r"Devices\s+(\d+).*control group gets nothing")[1])
    browser.click("Send a test")
    browser.wait_for("#test", "(accepted.*){8}")
    browser.check_access()
    browser.click("Go on to approval")
    browser.wait_for("main", "not sent until an approver agrees")

    open_as(browser, team, "approver", "#/drafts")
    browser.wait_for("main", f"weekend-sale.*awaits approval.*Customers in a country.*{devices}")
    browser.check_access()
    browser.click("weekend-sale")
    browser.wait_for("main", r"Country: DE.*500/s.*A, default.*A, German.*B, default.*Ein Drittel")
    browser.click("Reject it instead")
    browser.type("Note for the author", "Too fast.")
    browser.check_access()
    browser.click("Reject")
    browser.wait_for("main", "approver rejected this draft.*Too fast")

    put(team.author, saved(team, "weekend-sale") | {"rate": "400/s"}, name="weekend-sale")
    browser.click("Show revision 2")
    label = f"Approve and send to {devices} devices"
    browser.control(label).send_keys(Keys.ENTER)
    browser.wait_for("dialog", "starts at once")
    browser.press(Keys.TAB, Keys.ENTER)
    eventually(lambda: "#/campaigns/weekend-sale" in browser.driver.current_url)
    assert site.finish("weekend-sale") == {"accepted": devices, "skipped": 50 - devices}
    assert (len(sandbox.pushes), browser.driver.title[:3]) == (devices + 8, "wee")


def test_nothing_typed_is_lost(browser, team):
    def holds(name):
        return browser.control(name).get_property("value")

    put(team.colleague, GERMANS, name="taken")
    open_as(browser, team, "author", "#/drafts/new")
    browser.type("Name", "taken")
    browser.type("Title", "Mine")
    browser.driver.refresh()
    browser.wait_for("main", "typed and had not saved")
    browser.click("Save draft")
    browser.wait_for("#id-error", "Choose another name")
    browser.type("Name", "sale")
    browser.click("Save draft")
    browser.wait_for("#saved", "revision 1")

    browser.type("Text", "Typed before the sign-in ended")
    browser.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
    browser.sign_in(key_of("author"))
    assert (holds("Title"), holds("Text")) == ("Mine", "Typed before the sign-in ended")

    put(team.colleague, {**GERMANS, "message": {"title": "Theirs", "body": "Too"}, "revision": 1})
    browser.click("Save draft")
    browser.wait_for("#conflict", "colleague saved this draft.*Text you changed it too")
    browser.check_access()
    browser.driver.refresh()
    browser.click("Combine with mine")
    browser.click("Save draft")
    browser.wait_for("#saved", "revision 3")
    message = {"title": "Theirs", "body": "Typed before the sign-in ended"}
    assert saved(team) == {**GERMANS, "message": message}

    put(team.colleague, {"message": 7, "variants": {"a": None}, "schedule": [1], "revision": 3})
    for step, words in (("compose", "Message"), ("approve", "cannot be sent as it is")):
        browser.go(f"#/drafts/sale/{step}")
        browser.driver.refresh()
        browser.wait_for("main", words)


def test_a_campaign_is_copied_scheduled_and_edited(browser, team, site):
    team.admin.post("/v1/campaigns", {"id": "sale", **GERMANS, "canary": 10, "rate": "900/s"}, 201)
    site.wait_paused()
    open_as(browser, team, "author", "#/drafts/new?copy=sale&app=shop")
    browser.wait_for("#preview", "Sale.*bytes left")
    browser.click("Repeat")
    browser.choose("Days", "Every Friday")
    browser.choose("Time zone", "Europe/Berlin")
    browser.click("By each user's own clock")
    browser.check_access()
    browser.click("Save and check")
    browser.wait_for("#count", "Next runs")
    schedule = {"cron": "0 9 * * 5", "timezone": "Europe/Berlin", "local": True}
    assert saved(team, "sale-copy")["schedule"] == schedule

    browser.click("Compose")
    browser.click("Later")
    for year, selector, words in (("2020", "main", "This is past"), ("2099", "#count", "Users")):
        paste(browser, "Date and time", f"{year}-01-08T09:00")
        browser.click("Save and check")
        browser.wait_for(selector, words)
    browser.click("Delete")
    browser.wait_for("dialog", "Delete the draft")
    browser.click("Delete")
    browser.wait_for("main", "No drafts")

    browser.go("#/drafts/new?edit=sale&app=shop")
    browser.type("Title", "Last day")
    browser.type("Rate")
    assert not browser.has("Send to")
    browser.click("Save and check")
    browser.wait_for("#count", r"still wait\s+40")
    open_as(browser, team, "approver", "#/drafts/sale")
    browser.wait_for("main", r"unlimited \(now 900/s\).*Last day.*What it replaces\s+Sale")
    for _ in range(2):  # The dialog's button has the same words.
        browser.click("Approve the change for 40 devices")
    assert site.wait_until(lambda status: status["revision"] == 2)
    assert team.viewer.get("/v1/campaigns/sale/message") == {"title": "Last day"}
