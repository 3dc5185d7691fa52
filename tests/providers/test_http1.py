"""The HTTP/1.1 client, against a plain server on loopback."""

import base64
from http.client import parse_headers

import pytest
from gevent.server import StreamServer

from geventpush.transport.exchange import NoReply
from geventpush.transport.poster import Poster
from geventpush.transport.tls import Dialer

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


class ScriptedServer(StreamServer):
    """Writes `reply` to each request. It hangs up after the headers if `reads_body` is off."""

    reply, reads_body = OK, True

    def handle(self, socket, _):
        with socket.makefile("rb") as file:
            while line := file.readline():
                headers = parse_headers(file)
                body = file.read(int(headers["content-length"])) if self.reads_body else None
                self.requests.append((line.split()[1].decode(), headers, body))
                socket.sendall(self.reply)
                if not self.reads_body:
                    return


@pytest.fixture
def server():
    started = ScriptedServer(("127.0.0.1", 0))
    started.requests = []
    started.start()
    started.host = f"127.0.0.1:{started.server_port}"
    yield started
    started.stop(0)


def test_a_url_is_quoted_and_its_password_becomes_basic_auth(server):
    reply = Poster(Dialer()).post(f"http://me:p%40ss@{server.host}/a b?c=é", b"hi", {"X-Own": "1"})
    assert (reply.status, reply.body, reply.is_whole) == (200, b"ok", True)
    ((path, headers, body),) = server.requests
    assert (path, body) == ("/a%20b?c=%C3%A9", b"hi")
    assert (headers["host"], headers["x-own"]) == (server.host, "1")
    assert headers["authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


def test_a_connection_is_reused_and_nothing_leaves_after_a_no(server):
    dialer = Dialer()
    poster, url = Poster(dialer), f"http://{server.host}/"
    assert poster.post(url, b"no", {}, lambda: False) is None
    assert [poster.post(url, b"yes", {}).status for _ in range(2)] == [200, 200]
    assert [body for _, _, body in server.requests] == [b"yes", b"yes"]
    assert dialer.traffic.connections == 1


def test_a_refusal_that_comes_before_the_body_is_read_counts(server):
    server.reply, server.reads_body = b"HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n", False
    assert Poster(Dialer()).post(f"http://{server.host}/", b"x" * 2**24, {}).status == 413


def test_silence_after_the_body_is_a_timeout(server):
    server.reply = b""
    assert Poster(Dialer(timeout=0.5)).post(f"http://{server.host}/", b"", {}) is NoReply.TIMED_OUT


@pytest.mark.parametrize(
    "url", ["ftp://127.0.0.1:1/secret", "http://127.0.0.1:99999/secret", "secret"]
)
def test_a_bad_url_is_refused_without_quoting_it(url):
    with pytest.raises(ConnectionError, match=r"^its URL or a header is not valid$"):
        Poster(Dialer()).post(url, b"", {})
