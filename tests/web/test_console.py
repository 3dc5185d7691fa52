"""The console's shell, in Chromium: the keyboard, signing in, outages and other sites."""

import re
import signal
import subprocess
from itertools import takewhile

import gevent
import pytest
from gevent import pywsgi
from selenium.webdriver import Keys

from tests.support.api import KEY, Api, push_to
from tests.support.audiences import devices
from tests.support.browser import PHONE
from tests.support.daemons import GEVENTPUSH, run_command
from tests.support.servers import find_program

ROLES = ("pusher", "viewer", "author", "approver")
TEAM = "".join(
    f'[http.keys.{role}]\nkey = "the-key-of-the-{role}"\nrole = "{role}"\n' for role in ROLES
)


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
    browser.wait_for("[aria-label=Reasons]", r"Unregistered\s+The app was removed.*\s1")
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

    api.post("/v1/pushes", push_to("0a"), 202)
    browser.click("Campaigns")
    browser.click("Urgent pushes")
    browser.wait_for("main", "Waiting pushes.*Outcomes")
    assert not browser.has("Pause")
    browser.click("Daemons")
    browser.wait_for("tbody", api.daemon.wait_for("daemon.started")["daemon"])
    loaded = browser.run("return performance.getEntriesByType('resource').map(e => e.name)")
    assert all(f"127.0.0.1:{api.port}/" in url for url in loaded)
    browser.check_access()
    browser.go("#/campaigns/%")
    browser.wait_for("h1", "No such page")
    browser.go("#/campaigns/sael")
    browser.wait_for("main", "There is no campaign 'sael'. Did you mean sale")


def test_people_sign_in_and_out_and_buttons_follow_their_roles(site, browser):
    api = site.serve(TEAM, key=KEY)
    site.send(devices(500), rate="1/s")
    browser.open(f"{api.url}/#/campaigns/sale")
    browser.type("Your key", "a-wrong-key", Keys.ENTER)
    browser.wait_for("#key-error", "^That key is not known")
    browser.check_access()

    buttons = {"Copy as a draft", "Edit", "Pause", "Cancel"}
    for role, has in {"viewer": set(), "author": buttons - {"Cancel"}, "approver": buttons}.items():
        browser.sign_in(f"the-key-of-the-{role}")
        browser.wait_for("#caller", role)
        browser.go("#/campaigns/sale")
        browser.wait_for("#run-state", "sending")
        assert set(filter(browser.has, buttons)) == has
        browser.click("Sign out")
        browser.wait_for("h1", "Sign in")
    browser.type("Your key", "the-key-of-the-pusher", Keys.ENTER)
    browser.wait_for("#key-error", "has the role pusher")


def test_it_works_under_the_path_of_a_proxy_that_signs_people_in(site, browser):
    people = 'people = { "author@example.com" = { role = "author" } }'
    api = site.serve(f'[http.proxy_auth]\nheader = "X-Email"\ntrusted = ["127.0.0.1"]\n{people}')
    api.session.headers["X-Email"] = "stranger@example.com"

    def forward(request, start_response):
        path = f"{request['PATH_INFO'].removeprefix('/push')}?{request['QUERY_STRING']}"
        reply = api.ask("GET", path if request["PATH_INFO"].startswith("/push/") else "/none")
        start_response(f"{reply.status_code} {reply.reason}", list(reply.headers.items()))
        return [reply.content]

    proxy = pywsgi.WSGIServer(("127.0.0.1", 0), forward, log=None)
    proxy.start()
    browser.open(f"http://127.0.0.1:{proxy.server_port}/push/")
    browser.wait_for("main", "stranger@example.com' has no role here")
    api.session.headers["X-Email"] = "author@example.com"
    browser.wait_for("body", "author@example.com.*No campaigns yet")
    assert not browser.has("Sign out")
    api.post("/v1/pause-all")
    browser.wait_for("#paused-all", "by author@example.com.*An approver can resume them")
    browser.open("about:blank")
    proxy.stop(0)


def test_an_expired_sign_in_returns_to_the_screen_with_what_was_typed(site, browser):
    browser.open(site.serve(key=KEY).url + "/#/users")
    browser.sign_in(KEY)
    browser.type("User id", "half-typ")
    site.redis.client.delete(*site.redis.client.keys("*session*"))
    browser.wait_for("main", "Your sign-in has ended")
    assert browser.focused() == "key"
    browser.sign_in(KEY)
    assert browser.holds("User id") == "half-typ"


def test_old_figures_are_marked_and_an_old_refusal_goes(site, browser):
    api = site.serve()
    site.send(devices(5000), rate="20/s")
    browser.open(f"{api.url}/#/campaigns/sale", PHONE)
    browser.wait_for(".figures", r"\d/s")
    browser.run("scrollTo(0, document.body.scrollHeight)")
    api.daemon.signal(signal.SIGSTOP)
    browser.wait_for("#trouble", "does not answer. What you see is from")
    assert browser.run("return scrollY > 0 && trouble.getBoundingClientRect().top >= 0")
    assert "/s" not in browser.text(".stale .figures")
    api.daemon.signal(signal.SIGCONT)
    browser.wait_until_gone("#trouble")

    browser.look(1200)
    browser.run("scrollTo(0, 0)")
    site.redis.client.save()
    site.redis.stop()
    browser.wait_for("#trouble", "Redis")
    browser.click("Pause")
    browser.wait_for("#refusal", "Could not pause it")
    browser.check_access()
    site.redis.start()
    browser.wait_until_gone(".notices")
    browser.wait_for("#run-state", "sending")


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


def test_the_demo_stays_up_with_work_for_an_author_and_an_approver(browser):
    find_program("redis-server", "valkey-server")
    command = [*GEVENTPUSH, "demo", "--serve", "--port", "0", "--devices", "1200"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            with gevent.Timeout(60):
                printed = "".join(takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
            url = re.search(r"console is at (\S+)/ ", printed)[1]
            keys = dict(re.findall(r"^  (\w+) +(\1-\w+)$", printed, re.MULTILINE))
            browser.open(url)
            browser.sign_in(keys["approver"])
            browser.wait_for("tbody", "new-arrivals.*sending.*friday-digest.*weekend-sale.*done")
            browser.go("#/campaigns/weekend-sale/report")
            browser.wait_for("[aria-label=Differences]", "B against Control group")
            browser.click("Campaigns")
            browser.click("1 draft awaits your approval")
            browser.wait_for("tbody", "double-points.*awaits approval.*many points.*demo-author")
            browser.go("#/users/4")
            browser.wait_for("[aria-label=Devices]", "dead.*\\sdead")
            browser.click("friday-digest")
            browser.wait_for("#run-state", "repeats")

            author, admin = (Api(None, keys[role], url) for role in ("author", "admin"))
            answers = author.post("/v1/drafts/double-points/test")["items"]
            assert {answer["outcome"] for answer in answers} == {"accepted"}
            hello = {"id": "hi", "audience": {"segment": "everyone"}, "message": {"title": "Hi"}}
            admin.post("/v1/campaigns", hello, 201)

            second = run_command("demo", "--serve", "--port", str(admin.port))
            assert second.returncode == 2
            assert "Choose another with --port" in second.stderr
        finally:
            demo.send_signal(signal.SIGTERM)
        assert demo.wait(60) == 0
