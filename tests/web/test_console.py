"""The console, in Chromium."""

import re
import signal
import subprocess

import gevent
import pytest
from gevent import pywsgi
from selenium.webdriver import ActionChains, Keys

from geventpush.sandbox.apple import apns_error
from geventpush.sandbox.google import fcm_error
from tests.support.api import KEY, Api, push_to
from tests.support.audiences import devices
from tests.support.daemons import GEVENTPUSH
from tests.support.servers import find_program
from tests.support.waiting import eventually

HTML = "<img src=x onerror=\"document.title='run'\"><b>bold</b>"


class Browser:
    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script

    def open(self, url, width=1200):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.driver.get(url)

    def wait_for(self, selector, pattern):
        def text():
            return self.run("return document.querySelector(arguments[0])?.innerText", selector)

        return eventually(lambda: re.search(pattern, text() or "", re.DOTALL), explain=text)

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def focused(self):
        return self.run("const on = document.activeElement; return on.id || on.innerText")

    def tab_to(self, name):
        for _ in range(30):
            self.press(Keys.TAB)
            if self.focused().startswith(name):
                return
        raise AssertionError(f"Tab never reaches {name}")


@pytest.fixture
def browser(chromium):
    yield Browser(chromium)
    chromium.get("about:blank")
    assert not [line for line in chromium.get_log("browser") if line["source"] == "javascript"]


def sign_in(browser, api):
    browser.open(api.url)
    script = 'return fetch("v1/session", {method: "POST", body: JSON.stringify(arguments[0])})'
    browser.driver.execute_script(script + ".then(reply => reply.ok)", {"key": KEY})
    browser.driver.refresh()


def test_a_campaign_is_watched_and_controlled_by_keyboard(site, browser):
    api = site.serve(key=KEY)
    sign_in(browser, api)
    eventually(lambda: browser.driver.find_element("id", "no-runs").is_displayed())
    browser.wait_for("#daemons", api.daemon.wait_for("daemon.started")["daemon"])
    rows = list(devices(5000))
    rows[3]["token"] = "dead"
    site.send(rows, rate="20/s")
    browser.wait_for("#runs", r"sale.*sending.* of 5,000.*\d/s · .* left")
    browser.wait_for("#reasons", r"Unregistered\s+1")
    assert browser.run("return document.querySelectorAll('#bars rect').length")

    # A newer one takes neither the buttons nor the focus.
    browser.tab_to("sale")
    site.send(devices(1), id="newer", schedule={"cron": "0 9 1 1 *", "timezone": "UTC"})
    browser.wait_for("#runs", "newer.*Next at")
    assert browser.focused().startswith("sale")
    browser.tab_to("toggle")
    browser.press(Keys.ENTER)
    browser.wait_for("#notes", "Paused by a person")
    assert (site.status()["state"], browser.focused()) == ("paused", "toggle")
    browser.press(Keys.SPACE)
    browser.wait_for("#run-state", "sending")

    browser.tab_to("cancel")
    browser.press(Keys.ENTER, Keys.ENTER)  # the safe answer has the focus
    browser.tab_to("user")
    browser.press("2", Keys.ENTER)
    browser.wait_for("#devices", "dead.*Unregistered")
    assert site.status()["state"] == "sending"
    browser.tab_to("cancel")
    browser.press(Keys.ENTER, Keys.TAB, Keys.ENTER)
    browser.wait_for("#outcomes", "cancelled")

    browser.tab_to("newer")
    browser.press(Keys.ENTER)
    browser.wait_for("#run-title", "newer")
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
    browser.open(api.url, width=320)
    browser.wait_for("#message", re.escape(HTML))
    browser.wait_for("#notes", f"fcm is held.*{re.escape(HTML)}.*Enable the Firebase")
    browser.driver.find_element("id", "user").send_keys(HTML, Keys.ENTER)
    browser.wait_for("#devices", re.escape(HTML))
    assert browser.run("return document.querySelectorAll('main :is(img, b, script)').length") == 0
    assert browser.run("const e = document.documentElement; return e.scrollWidth <= e.clientWidth")

    for button in ("force", "yes"):
        browser.driver.find_element("id", button).click()
    browser.wait_for("#run-state", "done")
    assert site.finish(name) == {"dead": 2, "failed": 2}


@pytest.mark.parametrize("key", [None, KEY])
def test_a_page_of_another_site_can_neither_send_nor_control(site, sandbox, browser, key):
    api = site.serve(key=key)
    site.send(devices(1), schedule={"cron": "0 9 1 1 *", "timezone": "UTC"})
    sign_in(browser, api)
    browser.wait_for("#runs", "sale")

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
            browser.wait_for("#runs", "new-arrivals.*sending.*friday-digest.*weekend-sale.*done")
            hello = {"id": "hi", "audience": {"segment": "everyone"}, "message": {"title": "Hi"}}
            Api(None, url=url).post("/v1/campaigns", hello, 201)
        finally:
            demo.send_signal(signal.SIGTERM)
        assert demo.wait(60) == 0
