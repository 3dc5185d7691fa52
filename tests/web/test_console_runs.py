"""The console's list of campaigns and a run's page, in Chromium."""

import re
import signal
from datetime import UTC, datetime, timedelta

from selenium.webdriver import ActionChains

from geventpush.sandbox import keyring
from geventpush.sandbox.apple import apns_error
from geventpush.sandbox.google import fcm_error
from tests.support.audiences import devices
from tests.support.browser import HTML, PHONE
from tests.support.site import MESSAGE


def submit(api, name, count=1, **more):
    audience = {"devices": list(devices(count))}
    api.post("/v1/campaigns", {"id": name, "audience": audience, "message": MESSAGE, **more}, 201)


def test_a_button_acts_once_and_on_the_run_that_is_shown(site, browser):
    api = site.serve()
    submit(api, "sale", 1000, rate="2/s")
    submit(api, "other", 1000, rate="2/s")
    browser.open(f"{api.url}/#/campaigns/sale")
    twice = "const [button] = arguments; button.click(); setTimeout(() => button.click(), 300)"
    browser.run(twice, browser.control("Pause"))
    ActionChains(browser.driver).double_click(browser.control("Resume")).perform()
    browser.control("Pause")
    actions = [entry["action"] for entry in api.get("/v1/campaigns/sale/history")["items"]]
    assert actions == ["submit", "pause", "resume"]

    browser.driver.set_network_conditions(latency=400, throughput=10**8)
    browser.go("#/campaigns/other")
    browser.click("Pause")
    site.wait_paused("other")
    browser.driver.delete_network_conditions()
    assert site.status()["state"] == "sending"

    api.post("/v1/campaigns/other/cancel")
    browser.wait_for("main", r"cancelled.*Progress\s+[0-9]%.*Took")
    browser.click("History")
    browser.wait_for(".history", "cancelled it.*paused it.*submitted it")
    browser.click("Its text")
    browser.wait_for(".history", "Weekend sale.*Rate\\s+2/s")
    browser.check_access()


def test_a_hold_has_every_step_of_its_remedy_and_a_retry_its_own_page(site, sandbox, browser):
    api = site.serve(apps=sandbox.settings().replace(keyring.TEAM_ID, "WRONGTEAM1"))
    site.send(devices(4, ["apns"]))
    site.wait_paused()
    browser.open(f"{api.url}/#app=shop&id=sale")  # as version 0.2 wrote it
    browser.wait_for("#notes", "apns is held. InvalidProviderToken.*SIGHUP.*Last loaded")
    assert "`" not in browser.text("#notes")

    mended = site.config.read_text().replace("WRONGTEAM1", keyring.TEAM_ID)
    site.config.write_text(f"{mended}\n[")
    api.daemon.signal(signal.SIGHUP)
    browser.wait_for("#notes", "was rejected, so the old settings are in force")
    browser.click("Try again")
    browser.wait_for("#notes", "It was tried again at .* and is held again")
    browser.check_access()
    browser.click("Override the hold")
    browser.wait_for("dialog", "Retry sends to those devices again")
    browser.check_access()
    browser.click("Override")
    browser.wait_for("#notes", "No device accepted it.*InvalidProviderToken .*key_id")

    browser.click("Retry")
    browser.click("Send to 4 devices")
    browser.wait_for("main", "sale@retry1.*apns is held")
    site.config.write_text(mended)
    api.daemon.signal(signal.SIGHUP)
    browser.wait_for("#notes", "Last loaded")
    browser.click("Try again")
    browser.wait_for("#notes", "The hold was lifted .* 4 devices have been accepted since")

    browser.click("sale")
    browser.wait_for("main", r"^Campaigns\ssale\sfailed.*were retried in sale@retry1")
    assert "/campaigns/sale@first" in browser.driver.current_url
    assert not browser.has("Retry")
    browser.check_access()


def test_a_schedule_and_its_runs_are_told_apart(site, browser):
    api = site.serve()
    submit(api, "daily", schedule={"cron": "0 9 * * *", "timezone": "UTC", "grace": "48h"})
    key = "geventpush:{shop}:run:daily"
    for field in ("cron_moment", "due_at", "feed_at"):
        site.redis.client.hincrby(key, field, -86_400_000)
    site.redis.client.zadd("geventpush:{shop}:feeds", {"daily": 0})
    browser.open(f"{api.url}/#app=shop&id=daily")
    browser.wait_for("[aria-label=Runs]", "daily@.*done")
    browser.wait_for(".heading", "daily.repeats.*next run")
    browser.wait_for("#content", "Every day at 09:00, UTC time")
    browser.click("Pause the schedule")
    browser.wait_for("#run-state", "paused")
    browser.check_access()

    browser.driver.find_element("css selector", "[aria-label=Runs] a").click()
    browser.wait_for("main", "daily@.*done.*one run of the schedule daily")
    assert not browser.has("Cancel")
    browser.click("daily")
    browser.click("Cancel the schedule")
    browser.wait_for("dialog", "ends all later runs")
    browser.click("Cancel it for good")
    browser.wait_for("#run-state", "cancelled")


def test_all_of_a_message_is_shown_and_stays_text(site, sandbox, browser):
    api, name = site.serve(), "a-long-name" * 9
    sandbox.script = lambda push: (
        fcm_error(403, None, HTML) if push.provider == "fcm" else apns_error(410, "Unregistered")
    )
    message = {
        "title": HTML,
        "image": "https://other.example/a.png",
        "data": {"url": HTML, "nested": {"a": [1]}},
        "languages": {"de": {"title": "Angebot"}},
    }
    variants = {"a": {"message": {"body": "One\nTwo"}}, "b": {"message": {"body": "x" * 300}}}
    site.send(devices(40), id=name, message=message, variants=variants, control="10%")
    site.wait_paused(name)
    browser.open(api.url, PHONE)
    browser.wait_for("tbody", re.escape(HTML))
    browser.check_access()
    browser.click(name)
    html = re.escape(HTML)
    browser.wait_for("#notes", f"fcm is held.*{html}.*Enable the Firebase")
    shown = f"Variant A.45%.*{html}.*One\nTwo.*German.*Angebot.*a.png.*Link.{html}.*nested"
    browser.wait_for("#content", f"{shown}.*Variant B.*xxx.*Control group.10%")
    browser.check_access()


def test_every_run_is_found_and_all_can_be_paused(site, browser):
    api, now = site.serve(), datetime.now(UTC)
    submit(api, "sale", 500, rate="40/min")
    for day in range(30, 0, -1):
        schedule = {"at": f"{now + timedelta(days=day):%Y-%m-%dT12:00}", "timezone": "UTC"}
        submit(api, f"later-{day}", schedule=schedule, message={"title": f"Offer number{day}."})
    browser.open(api.url)
    browser.wait_for("tbody tr", "^sale.*sending")
    pace = "return import('./console/words.js').then(({pace}) => [0.1, 0.005, 2500].map(pace))"
    assert browser.run(pace) == ["6/min", "18/h", "2,500/s"]
    browser.wait_for("#amount", "1 to 25 of 31")
    browser.click("Next")
    browser.wait_for("main", "later-30.*26 to 31 of 31")
    browser.type("Search", "OFFER number17.")
    browser.wait_for("main", r"When\slater-17.*\s1 found")
    browser.driver.refresh()
    browser.choose("State", "Sending")
    browser.wait_for("main", "No campaign matches")
    browser.click("Clear the filters")
    browser.wait_for("#amount", "of 31")
    browser.type("Due from", f"{now + timedelta(days=60):%m%d%Y}")
    browser.wait_for("main", "No campaign matches")

    browser.click("Pause everything")
    browser.wait_for("dialog", "Urgent pushes, such as login codes, still go")
    browser.click("Pause everything")
    browser.wait_for(".toasts", "Paused 31 campaigns")
    assert site.status()["state"] == "paused"
    browser.click("Coming up")
    browser.wait_for("main", r"Every campaign is paused.*later-1\s.*later-2\s.*later-3\s")
    browser.check_access()
    browser.click("later-1")
    browser.click("Keep it paused")
    browser.wait_for("#notes", "Paused by a person")
    browser.click("Resume everything")
    browser.wait_for("dialog", "stays paused")
    browser.click("Resume everything")
    browser.wait_until_gone("#paused-all")
    assert (site.status()["state"], site.status("later-1")["state"]) == ("sending", "paused")
