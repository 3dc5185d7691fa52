"""HTTP/1.1 replies that end early or are framed wrongly."""

import tracemalloc
from http.client import parse_headers

import pytest

from geventpush.model.outcome import Action
from geventpush.sandbox import server
from tests.support.sending import send

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def answer_with(sandbox, monkeypatch):
    """Makes the sandbox write these bytes to each request, and hang up."""

    def script(*parts):
        def serve(socket, *_):
            with socket.makefile("rb") as request:
                if not request.readline():  # the client only looked for HTTP/2
                    return
                request.read(int(parse_headers(request)["content-length"]))
            for part in parts:
                socket.sendall(part)

        sandbox.offer_only_http1()
        monkeypatch.setattr(server, "serve_http1", serve)

    return script


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        (OK + b"Content-Length: 90\r\n\r\n", Action.UNCLEAR),
        (OK + b'Content-Length: 90\r\n\r\n{"resu', Action.UNCLEAR),
        (OK + CHUNKED + b"2\r\n{}\r\n", Action.UNCLEAR),
        (OK + CHUNKED + b"-1\r\n{}", Action.UNCLEAR),
        (OK + b'Connection: close\r\n\r\n{"took_ms": 4, "resu', Action.UNCLEAR),
        (OK + b"\r\n" + b" " * (8 * 2**20) + b'{"results": []}', Action.UNCLEAR),
        (b"HTTP/1.1 503 Busy\r\nContent-Length: 90\r\n\r\nBus", Action.RETRY),
        (OK + b"Connection: close\r\n\r\nThanks", None),
        (OK + CHUNKED + b"2\r\n{}\r\n0\r\n\r\n", None),
    ],
    ids=range(9),
)
def test_a_relays_200_accepts_only_if_it_is_whole(provider, answer_with, reply, action):
    answer_with(reply)
    verdicts = send(provider("webhook"), ["a", "b"])
    assert [each.action for each in verdicts.values()] == ([action] * 2 if action else [])


@pytest.mark.parametrize("name", ["webhook", "webpush"])
def test_a_negative_chunk_size_does_not_lift_the_limit(provider, sandbox, answer_with, name):
    answer_with(b"HTTP/1.1 400 No\r\n" + CHUNKED + b"-1\r\n", *[b"x" * 2**20] * 40)
    sender = provider(name)
    tracemalloc.start()
    verdicts = send(sender, [sandbox.subscription("first")])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 2**20
    assert verdicts[0].reason == "HTTP_400"


def test_a_push_services_201_counts_whatever_follows(provider, sandbox, answer_with):
    answer_with(b"HTTP/1.1 201 Created\r\n" + CHUNKED + b"5\r\nab")
    assert send(provider("webpush"), [sandbox.subscription("first")]) == {}
