"""A TCP relay on loopback that can lose a reply, fall silent or hang up."""

import socket
from contextlib import suppress

import gevent
from gevent.pool import Pool
from gevent.server import StreamServer


class Proxy:
    def __init__(self, port):
        self.lose_reply_to = None
        """Sees each request's bytes. On true, the server gets them and the client a hang-up."""
        self.lost_replies = 0
        self.delay_s = 0
        """Added in each direction."""
        self.is_silent = False
        self.is_refusing = False
        self.target = port
        self._links = Pool(1000)
        self._server = StreamServer(("127.0.0.1", 0), self._relay, spawn=self._links)

    def __enter__(self):
        self._server.start()
        self.port = self._server.server_port
        return self

    def __exit__(self, *_):
        self._server.stop(timeout=0)

    def cut(self):
        """Returns how many connections it ended."""
        count = len(self._links)
        self._links.kill()
        return count

    def _relay(self, client, _address):
        if self.is_refusing:
            return
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            doomed = []

            def on_request(data):
                if self.lose_reply_to and self.lose_reply_to(data):
                    doomed.append(True)

            def on_reply(_data):
                if doomed:
                    self.lost_replies += 1
                    raise ConnectionResetError

            pumps = [
                gevent.spawn(self._pump, client, server, on_request),
                gevent.spawn(self._pump, server, client, on_reply),
            ]
            try:
                gevent.wait(pumps, count=1)
            finally:
                gevent.killall(pumps)

    def _pump(self, source, sink, look):
        with suppress(OSError):
            while data := source.recv(262144):
                look(data)
                if self.delay_s:
                    gevent.sleep(self.delay_s)
                if not self.is_silent:
                    sink.sendall(data)
