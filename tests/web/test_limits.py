"""Large, slow, crowding and malformed clients."""

import json
import signal
from contextlib import ExitStack

import gevent
import pytest

from geventpush.settings.http import Address
from geventpush.web import bodies, server
from geventpush.web.pacing import Pacer
from tests.support.api import Api, push_to, read_to_end
from tests.support.audiences import devices
from tests.support.site import once_each
from tests.support.waiting import eventually

POST = b"POST /v1/campaigns HTTP/1.1\r\nHost: localhost\r\n"
HEALTH = b"GET /healthz HTTP/1.1\r\n\r\n"


def answer_to(api, request):
    connection = api.connect()
    connection.sendall(request)
    return read_to_end(connection)


def test_what_is_too_large_or_malformed_is_refused_without_a_trace(site):
    api = site.serve()
    for request, status in (
        (POST + b"Content-Length: 999999999999\r\n\r\n", 413),
        (POST + b"Content-Length: 99999999\r\nExpect: 100-continue\r\n\r\n", 413),
        (POST + b"Content-Length: -1\r\n\r\n", 400),
        (POST + b"Content-Length: many\r\n\r\n", 400),
        (POST + b"Transfer-Encoding: chunked\r\n\r\nno\r\n", 400),
        (POST + b"Cookie: " + b"x" * 20_000 + b"\r\n\r\n", 431),
        (POST + b"A: b\r\n" * 200 + b"\r\n", 431),
        (POST + b"no colon\r\n\r\n", 400),
        (b"GET /" + b"x" * 20_000, 431),
        (b"GET / HTTP/1\r\n\r\n", 400),
        (b"\x16\x03\x01\x02\x00", 400),
        (b"GET /%ff%00?%ff=%ff HTTP/1.0\r\n\r\n", 404),
        (b"\r\nGET /healthz HTTP/1.1\r\nUpgrade: websocket\r\nConnection: close\r\n\r\n", 200),
    ):
        head, _, body = answer_to(api, request).partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 %d" % status), request[:90]
        assert json.loads(body)["status"] in (status, "ok")
    endless = (b" " * 2**16 for _ in range(20))
    assert api.ask("POST", "/v1/pushes", data=endless).status_code == 413
    crumbs = api.ask("POST", "/v1/campaigns", data=b"[" + b"[]," * 600_000)
    assert (crumbs.status_code, "values" in crumbs.text) == (413, True)
    api.post("/v1/pushes", push_to("0a"), 202)


def test_large_bodies_in_hand_are_bounded_and_small_ones_still_pass(site):
    api, size = site.serve(), bodies.MAX_BODY_BYTES
    with ExitStack() as stack:
        for _ in range(bodies.MAX_BUFFERED_BYTES // size):
            connection = stack.enter_context(api.connect())
            connection.sendall(POST + b"Content-Length: %d\r\n\r\n" % size + b" " * (size - 1))
        eventually(lambda: api.ask("POST", "/v1/campaigns", data=b" " * 2**18).status_code == 503)
        api.post("/v1/pushes", push_to("0a"), 202)
    eventually(lambda: api.ask("POST", "/v1/campaigns", data=b" " * 2**18).status_code == 400)


def test_idle_connections_make_room_and_busy_ones_do_not(site):
    api = site.serve("max_connections = 3")
    with ExitStack() as stack:
        idle = [stack.enter_context(api.connect()) for _ in range(3)]
        idle[0].sendall(b"GET /heal")
        eventually(lambda: api.ask("GET", "/healthz", headers={"Connection": "close"}).ok)
        assert idle[0].recv(100) == b""
    with ExitStack() as stack:

        def occupy():
            connection = stack.enter_context(api.connect())
            connection.sendall(POST + b"Content-Length: 9\r\nExpect: 100-continue\r\n\r\n")
            return b" 100 " in connection.recv(100)

        for _ in range(3):
            eventually(occupy)
        refusal = answer_to(api, HEALTH)
        assert refusal.startswith(b"HTTP/1.1 503")
        assert b"Retry-After" in refusal

        site.config.write_text(site.config.read_text().replace("ions = 3", "ions = 200"))
        api.daemon.signal(signal.SIGHUP)
        api.daemon.wait_for("settings.reloaded")
        assert all(occupy() for _ in range(100))


@pytest.mark.parametrize(
    ("start", "ending"),
    [
        (b"", b""),
        (b"GET / HTTP/1.1\r\nA: ", b" 408 "),
        (POST + b"Content-Length: 9999\r\n\r\n", b" 408 "),
    ],
)
def test_a_trickle_does_not_put_a_deadline_off(monkeypatch, start, ending):
    for name in ("IDLE_S", "HEAD_S", "BODY_S"):
        monkeypatch.setattr(server, name, 0.5)

    def read_body(environ, start_response):
        with pytest.raises(TimeoutError):
            environ["wsgi.input"].read()
        start_response("408 Request Timeout", [])
        return []

    def trickle():
        while start:
            gevent.sleep(0.05)
            connection.sendall(b"x")

    listener = server.HttpServer(Address("127.0.0.1", 0), read_body, Pacer(), lambda: 5, files=100)
    listener.start()
    with Api(None, url=listener.url).connect() as connection:
        connection.sendall(start)
        trickling = gevent.spawn(trickle)
        answer = connection.recv(13)
        trickling.kill()
    listener.finish(0)
    assert answer[8:] == ending


def test_a_campaign_keeps_its_leases_under_a_flood(site, sandbox):
    api, rows = site.serve(lease="3s"), list(devices(3000))
    site.send(rows, rate="1500/s")

    def pipeline():
        with api.connect() as connection:
            reading = gevent.spawn(lambda: all(iter(lambda: connection.recv(2**20), b"")))
            try:
                while True:
                    connection.sendall(HEALTH * 1000)
            finally:
                reading.kill()

    def post_heavy():
        while True:
            api.ask("POST", "/v1/campaigns", data=b'{"a": [' + b"{}," * 300_000 + b"0]}")

    flood = [gevent.spawn(pipeline) for _ in range(30)] + [gevent.spawn(post_heavy)]
    try:
        assert site.finish() == {"accepted": 3000}
        assert not any(each.dead for each in flood)
    finally:
        gevent.killall(flood)
    assert sandbox.accepted == once_each(rows)
    assert not api.daemon.events("slice.rescued")
