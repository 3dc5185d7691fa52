"""The console's screens for drafts, in Chromium."""

import pytest
from selenium.webdriver import Keys

from geventpush.model.drafts import Count, CountState
from geventpush.store import drafts
from geventpush.store.shard import Shard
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
    browser.open(f"{team.admin.url}/{address}")
    browser.sign_in(key_of(name))


def switch_to(browser, name, address):
    """Spares loading the page again."""
    browser.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
    browser.wait_for("h1", "Sign in")
    browser.go(address)
    browser.sign_in(key_of(name))


def saved(team, name="sale"):
    return team.viewer.get(f"/v1/drafts/{name}")["campaign"]


def test_a_campaign_is_composed_checked_rejected_mended_and_approved(browser, team, site, sandbox):
    open_as(browser, team, "author", "#/drafts")
    browser.click("New campaign")
    browser.click("Save and check")
    browser.wait_for("main", "Give the campaign a name.*Choose who gets it.*Write a title")
    assert browser.focused() == "id"
    browser.check_access()

    browser.type("Name", "wéekend sale!")
    browser.choose("Send to", "Customers in a country")
    browser.choose("Country", "DE")
    browser.control("first_name")
    browser.type("Title", "Hi ")
    browser.tab_to("first_name")
    browser.press(Keys.ENTER)
    browser.paste("Text", HTML)
    browser.paste("Link", "shop://sale")
    browser.wait_for("#preview", r"Hi Name1\s+<img.*shop://sale.*bytes left.*row 1 ")
    browser.choose("Another language", "German")
    browser.click("Add the language")
    browser.paste("Text", "ß" * 3000)
    browser.wait_for("[id='message.languages.de.body-error']", "Shorten the text")
    browser.type("Text")
    browser.paste("Title", "Hallo {{ firstname }}")
    browser.wait_for("[id='message.languages.de.title-error']", "Did you mean first_name")
    browser.paste("Title", "Hallo {{ first_name }}")
    browser.click("Add a variant")
    browser.paste("Text", "Ein Drittel")
    browser.wait_for("#preview", r"Variant B, German.*Hallo Name2\s+Ein Drittel")
    browser.type("Rate", "fast")
    browser.type("Control group", "200")
    browser.wait_for("#rate-error", "Write only a number")
    browser.wait_for("#control-error", "100")
    browser.type("Rate", "1,500")
    browser.type("Control group", "10 %")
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

    switch_to(browser, "approver", "#/drafts")
    browser.wait_for("main", f"weekend-sale.*awaits approval.*Customers in a country.*{devices}")
    browser.check_access()
    browser.click("weekend-sale")
    browser.wait_for("main", r"Country: DE.*1500/s.*A, default.*A, German.*B, default.*Ein Drittel")
    browser.click("Reject it instead")
    browser.paste("Note for the author", f"Too fast. {HTML}")
    browser.driver.refresh()
    assert browser.holds("Note for the author") == f"Too fast. {HTML}"
    browser.check_access()
    browser.click("Reject")
    browser.wait_for("main", "approver rejected this draft.*Too fast. <img")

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

    browser.paste("Text", "Typed before the sign-in ended")
    browser.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
    browser.sign_in(key_of("author"))
    assert browser.holds("Title") == "Mine"
    assert browser.holds("Text") == "Typed before the sign-in ended"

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

    browser.paste("Title", "Typed before it was deleted")
    team.colleague.ask("DELETE", "/v1/drafts/sale")
    browser.driver.refresh()
    browser.click("Save draft")
    browser.wait_for("#saved", "revision 4")
    assert saved(team)["message"]["title"] == "Typed before it was deleted"

    put(team.colleague, {"message": 7, "variants": {"a": None}, "schedule": [1], "revision": 4})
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
    browser.paste("Date and time", "2020-01-08T09:00")
    browser.wait_for("main", "This is past")
    with browser.holding_back("PUT"):
        browser.click("Save and check")
        browser.wait_until_held()
        browser.paste("Date and time", "2099-01-08T09:00")
    browser.wait_for("main", "Not saved yet.*You have typed more meanwhile")
    browser.click("Save and check")
    browser.wait_for("#count", "Users")
    assert saved(team, "sale-copy")["schedule"]["at"] == "2099-01-08T09:00"
    browser.click("Delete")
    browser.wait_for("dialog", "Delete the draft")
    browser.click("Delete")
    browser.wait_for("main", "No drafts")

    browser.go("#/drafts/new?edit=sale&app=shop")
    browser.type("Title", "Last day")
    browser.type("Rate")
    assert not any(map(browser.has, ("Send to", "Later")))
    browser.click("Save and check")
    browser.wait_for("#count", r"still wait\s+40")
    switch_to(browser, "approver", "#/drafts/sale")
    browser.wait_for("main", r"unlimited \(now 900/s\).*Last day.*What it replaces\s+Sale")
    for _ in range(2):  # The dialog's button has the same words.
        browser.click("Approve the change for 40 devices")
    assert site.wait_until(lambda status: status["revision"] == 2)
    assert team.viewer.get("/v1/campaigns/sale/message") == {"title": "Last day"}

    once = {"at": "2099-01-08T09:00", "timezone": "UTC"}
    daily = {"cron": "0 9 * * *", "timezone": "UTC"}
    for name, schedule in (("once", once), ("daily", daily)):
        team.admin.post("/v1/campaigns", {"id": name, **GERMANS, "schedule": schedule}, 201)
    browser.go("#/drafts/new?edit=once&app=shop")
    browser.wait_for("form", "At present: .* at 09:00, UTC time")
    assert not any(map(browser.has, ("Now", "Repeat")))
    browser.paste("Title", "Soon")
    browser.click("Save draft")
    browser.wait_for("#saved", "revision 1")
    assert saved(team, "once") == {"message": {"title": "Soon"}, "rate": "unlimited"}
    browser.paste("Date and time", "2099-01-09T10:30")
    browser.control("Do not move it")
    browser.click("Save draft")
    browser.wait_for("#saved", "revision 2")
    assert saved(team, "once")["schedule"] == once | {"at": "2099-01-09T10:30"}

    put(team.author, {"schedule": daily | {"cron": "0 10 * * *"}}, name="daily")
    browser.go("#/drafts/daily/compose")
    browser.wait_for("main", "all later runs too.*Saved as revision 1")
    assert (browser.holds("Title"), browser.holds("Time")) == ("Sale", "10:00")
    browser.click("Approve")
    move = r"Every day at 10:00, UTC time \(now Every day at 09:00, UTC time\)"
    browser.wait_for("main", move)
    browser.click("Approve the change for 50 devices")
    browser.wait_for("dialog", f"This moves the campaign to {move}.*all later runs too")
    browser.click("Approve the change for 50 devices")
    browser.wait_for("#content", "Every day at 10:00")


def test_slips_and_warnings_are_in_the_forms_words(browser, team, site, monkeypatch):
    team.database.execute(f"UPDATE devices SET first_name = '{HTML.replace(chr(39), '')}'")
    texts = {"a": {"message": {"body": "{{ first_name }}"}}, "b": {"message": {"image": HTML}}}
    goal = {"name": "order", "within": "999h"}
    put(team.author, GERMANS | {"variants": texts, "goal": goal, "expires_after": "1h"})
    open_as(browser, team, "approver", "#/drafts/sale/compose")
    browser.wait_for(".fault", "Variant B . Image: This must be an address")
    browser.click("Save and check")
    browser.wait_for("[id='variants.b.message.image-error']", "^This must be an address")
    browser.paste("Image", " https://other.example/a.png ")
    for label, typed, words in (
        ("Title", "{{ first name }}", "The braces are not right"),
        ("Title", "Hi {first_name}", "A column takes two braces"),
        ("Link", "www.shop.example/sale", "A link to a website starts with https://"),
        ("Canary", "150%", "a percentage between 0 and 100"),
    ):
        browser.paste(label, typed)
        browser.wait_for("form", words)
    typed = {"Highest id": "1,000", "Canary": "2,5%", "Rate": "1", "Link": HTML, "Weight": "60 %"}
    for label, text in typed.items():
        browser.paste(label, text)
    browser.choose("Unit of rate", "an hour")
    assert {label: browser.holds(label) for label in typed} == typed
    browser.click("Save and check")
    browser.wait_for("#count", "still gets it.*Shorten “Within”.*Raise the rate, or give up later")
    assert not browser.text("#count code")
    browser.wait_for("#versions", "<img.*Link\\s+<img")
    assert not browser.has_markup()
    campaign = saved(team)
    assert (campaign["canary"], campaign["audience"]["params"]["most"]) == ("2.5%", "1000")

    put(team.author, GERMANS, name="large")
    count = Count(CountState.COUNTING, 1, "", rows=20, expected_rows=50)
    monkeypatch.setattr(drafts, "COUNT_LEASE_MS", 600_000)
    assert drafts.store_count(Shard(site.link, "shop"), "large", count, "elsewhere", is_first=True)
    browser.go("#/drafts/large/check")
    browser.wait_for("#count", r"40% \(20 of 50 devices\)")
