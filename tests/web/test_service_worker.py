"""The manual's service worker shows our payload, in Chromium."""

import pytest
from gevent import pywsgi

from geventpush.providers.base import Envelope
from geventpush.providers.webpush.provider import Webpush
from tests.support.docs import examples
from tests.support.sending import message_of
from tests.support.waiting import eventually

SHOWN = """
const registration = await navigator.serviceWorker.ready;
return (await registration.getNotifications()).map((n) => [n.title, n.body, n.tag, n.data]);
"""


@pytest.fixture
def origin():
    def serve(environ, start_response):
        is_worker = environ["PATH_INFO"] == "/sw.js"
        start_response(
            "200 OK", [("Content-Type", f"text/{'javascript' if is_worker else 'html'}")]
        )
        return [examples("providers.md", "js")[1].encode() if is_worker else b"<p>Shop</p>"]

    server = pywsgi.WSGIServer(("127.0.0.1", 0), serve, log=None)
    server.start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.stop(0)


def test_it_shows_a_push(chromium, origin):
    devtools = chromium.execute_cdp_cmd
    devtools("Browser.grantPermissions", {"origin": origin, "permissions": ["notifications"]})
    chromium.get(origin)
    chromium.execute_script(f"await navigator.serviceWorker.register('/sw.js'); {SHOWN}")
    message = message_of(title="Grüße", body="20% off", badge=2, data={"url": "/sale"})
    push = {"origin": origin, "data": Webpush.payload(Envelope(message, "sale")).decode()}
    devtools("ServiceWorker.enable", {})

    def deliver_and_look():
        # Asking while one is being shown can drop it from the list. A repeat has the same tag.
        devtools("ServiceWorker.deliverPushMessage", {**push, "registrationId": "0"})
        return chromium.execute_script(f"await new Promise((go) => setTimeout(go, 200)); {SHOWN}")

    assert eventually(deliver_and_look) == [["Grüße", "20% off", "sale", {"url": "/sale"}]]
