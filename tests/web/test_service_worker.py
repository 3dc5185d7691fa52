"""The manual's service worker shows our payload and reports its events, in Chromium."""

import json

import pytest
from gevent import pywsgi

from tests.support.docs import examples
from tests.support.tracking import TRACKING, reference_in
from tests.support.waiting import eventually

SHOWN = """
const registration = await navigator.serviceWorker.ready;
return (await registration.getNotifications()).map((n) => [n.title, n.body, n.tag, n.data]);
"""
# DevTools cannot click a notification, and a made-up event may not open a window or call waitUntil.
CLICK_ON_MESSAGE = """
self.addEventListener("message", async () => {
  for (const notification of await self.registration.getNotifications()) {
    const click = new NotificationEvent("notificationclick", { notification });
    click.waitUntil = (work) => work.catch(() => {});
    self.dispatchEvent(click);
  }
});
"""
CLICK = "(await navigator.serviceWorker.ready).active.postMessage('')"


@pytest.fixture
def origin(site, sandbox):
    """A shop's site, whose origin is not that of the phones' port."""
    site.configure(f"{TRACKING}listen = 0", apps=sandbox.settings(providers=["webpush"]))
    port = site.start().wait_for("daemon.started")["tracking_http"]
    reporting = examples("tracking.md", "js")[0].replace("https://push.example.com", port)
    worker = examples("web-push.md", "js")[1] + reporting + CLICK_ON_MESSAGE

    def serve(environ, start_response):
        is_worker = environ["PATH_INFO"] == "/sw.js"
        start_response(
            "200 OK", [("Content-Type", f"text/{'javascript' if is_worker else 'html'}")]
        )
        return [worker.encode() if is_worker else b"<p>Shop</p>"]

    server = pywsgi.WSGIServer(("127.0.0.1", 0), serve, log=None)
    server.start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.stop(0)


def test_it_shows_a_push_and_reports_its_receipt_and_click(chromium, origin, site, sandbox):
    message = {"title": "Grüße", "body": "20% off", "badge": 2, "data": {"url": "/sale"}}
    site.send(sandbox.devices(1, ["webpush"]), message=message, track=True)
    site.finish()
    (sent,) = sandbox.pushes
    devtools = chromium.execute_cdp_cmd
    devtools("Browser.grantPermissions", {"origin": origin, "permissions": ["notifications"]})
    chromium.get(origin)
    chromium.execute_script(f"await navigator.serviceWorker.register('/sw.js'); {SHOWN}")
    push = {"origin": origin, "data": sent.body.decode(), "registrationId": "0"}
    devtools("ServiceWorker.enable", {})

    def deliver_and_look():
        # Asking while one is being shown can drop it from the list. A repeat has the same tag.
        devtools("ServiceWorker.deliverPushMessage", push)
        return chromium.execute_script(f"await new Promise((go) => setTimeout(go, 200)); {SHOWN}")

    data = {"url": "/sale", "gp_ref": reference_in(sent)}
    assert eventually(deliver_and_look) == [["Grüße", "20% off", "sale", data]]
    assert site.wait_until(lambda status: status["received"] == 1)["opened"] == 0
    chromium.execute_script(CLICK)
    site.wait_until(lambda status: status["opened"] == 1)

    # A JSON type makes the browser ask first. An answer that it may not read would raise.
    url = f"{site.daemons[0].wait_for('daemon.started')['tracking_http']}/e"
    options = {"method": "POST", "headers": {"Content-Type": "application/json"}, "body": "{}"}
    asking = f"return (await fetch({json.dumps(url)}, {json.dumps(options)})).status"
    assert chromium.execute_script(asking) == 204
