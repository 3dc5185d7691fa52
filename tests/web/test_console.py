"""The console, in Chromium."""

import re
import signal
import subprocess

import gevent
import pytest
from gevent import pywsgi
from selenium.webdriver import Keys

from geventpush.sandbox.apple import apns_error
from geventpush.sandbox.google import fcm_error
from tests.support.api import KEY, Api, push_to
from tests.support.audiences import devices
from tests.support.browser import HTML, PHONE
from tests.support.daemons import GEVENTPUSH
from tests.support.servers import find_program


def with_password(api):
    return api.url.replace("//", f"//anyone:{KEY}@")


def test_a_campaign_is_watched_and_controlled_by_keyboard(site, browser):
    api = site.serve(key=KEY)
    browser.open(with_password(api))
    browser.wait_for("main", "No campaigns yet")
    rows = list(devices(5000))
    rows[3]["token"] = "dead"
    site.send(rows, rate="20/s")
    browser.wait_for("tbody", r"sale.*sending.* of 5,000.*\d/s · .* left")

    # A newer one does not take the focus.
    browser.tab_to("sale")
    site.send(devices(1), id="newer", schedule={"cron": "0 9 1 1 *", "timezone": "UTC"})
    browser.wait_for("tbody", "newer.*Next")
    browser.check_access()
    browser.press(Keys.ENTER)
    browser.wait_for("[aria-label=Reasons]", r"Unregistered\s+1")
    assert browser.run("return document.querySelectorAll('#bars rect').length")
    browser.tab_to("toggle")
    browser.press(Keys.ENTER)
    browser.wait_for("#notes", "Paused by a person")
    browser.control("Resume")
    assert (site.status()["state"], browser.focused()) == ("paused", "toggle")
    browser.check_access()
    browser.press(Keys.SPACE)
    browser.control("Pause")

    browser.tab_to("cancel")
    browser.press(Keys.ENTER, Keys.ENTER)  # the safe answer has the focus
    assert (site.status()["state"], browser.focused()) == ("sending", "cancel")
    browser.press(Keys.ENTER, Keys.TAB, Keys.ENTER)
    browser.wait_for("[aria-label=Outcomes]", "cancelled")

    browser.click("Daemons")
    browser.wait_for("tbody", api.daemon.wait_for("daemon.started")["daemon"])
    loaded = browser.run("return performance.getEntriesByType('resource').map(e => e.name)")
    assert all(f"127.0.0.1:{api.port}/" in url for url in loaded)
    api.daemon.stop()
    browser.wait_for("#trouble", "does not answer")


def test_html_stays_text_and_a_hold_is_explained_at_phone_width(site, sandbox, browser):
    api, name = site.serve(), "a-long-name" * 9
    sandbox.script = lambda push: (
        fcm_error(403, None, HTML) if push.provider == "fcm" else apns_error(410, "Unregistered")
    )
    rows = [{**row, "id": f"{HTML}{row['id']}", "user_id": HTML} for row in devices(4)]
    site.send(rows, id=name, message={"title": HTML, "body": "<script>" + "x" * 300})
    site.wait_paused(name)
    browser.open(f"{api.url}/#app=shop&id={name}", PHONE)  # as version 0.2 wrote it
    browser.wait_for(".message", re.escape(HTML))
    browser.wait_for("#notes", f"fcm is held.*{re.escape(HTML)}.*Enable the Firebase")
    assert browser.run("return document.querySelectorAll('main :is(img, b, script)').length") == 0
    browser.check_access()
    browser.click("Override the hold")
    browser.click("Override")
    assert site.finish(name) == {"dead": 2, "failed": 2}

    browser.click("Users")
    browser.type("User id", HTML, Keys.ENTER)
    browser.wait_for("[aria-label=Results]", re.escape(HTML))
    assert browser.run("return document.querySelectorAll('main :is(img, b, script)').length") == 0
    browser.check_access()


@pytest.mark.parametrize("key", [None, KEY])
def test_a_page_of_another_site_can_neither_send_nor_control(site, sandbox, browser, key):
    api = site.serve(key=key)
    site.send(devices(1), schedule={"cron": "0 9 1 1 *", "timezone": "UTC"})
    browser.open(with_password(api))
    browser.wait_for("tbody", "sale")

    def blank(_, start_response):
        start_response("200 OK", [("Content-Type", "text/html")])
        return [b"<body>"]

    other = pywsgi.WSGIServer(("127.0.0.1", 0), blank, log=None)
    other.start()
    attempts = """
        const [url, push] = arguments;
        const post = (path, body) => fetch(url + path,
            {method: "POST", mode: "no-cors", credentials: "include", body: JSON.stringify(body)});
        return Promise.allSettled([
            post("/v1/pushes", push),
            post("/api/push", {notifications: [{platform: 1, tokens: ["0a"], message: "Hi"}]}),
        ]).then(() => document.body.appendChild(Object.assign(document.createElement("form"),
            {method: "POST", action: url + "/v1/campaigns/sale/cancel"})).submit());
    """
    for host in ("127.0.0.1", "other.example"):
        browser.open(f"http://{host}:{other.server_port}/")
        browser.run(attempts, api.url, push_to("0a"))
        browser.wait_for("body", "another site")
    other.stop(0)
    if not key:
        browser.open(f"http://other.example:{api.port}/v1/campaigns")
        browser.wait_for("body", "allowed_hosts")
    assert site.status()["state"] == "scheduled"
    assert "push_list" not in site.stored_keys()
    assert [run["id"] for run in api.all_of("/v1/campaigns")] == ["sale"]


def test_the_demo_stays_up_with_the_console(browser):
    find_program("redis-server", "valkey-server")
    command = [*GEVENTPUSH, "demo", "--serve", "--port", "0", "--devices", "1200"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            with gevent.Timeout(60):
                url = next(
                    re.search(r"(http://\S+)/ ", line) for line in demo.stdout if "console" in line
                )[1]
            browser.open(url)
            browser.wait_for("tbody", "new-arrivals.*sending.*friday-digest.*weekend-sale.*done")
            hello = {"id": "hi", "audience": {"segment": "everyone"}, "message": {"title": "Hi"}}
            Api(None, url=url).post("/v1/campaigns", hello, 201)
        finally:
            demo.send_signal(signal.SIGTERM)
        assert demo.wait(60) == 0
