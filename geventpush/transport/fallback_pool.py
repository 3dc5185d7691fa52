"""A connection pool that uses HTTP/2 where the server offers it, and HTTP/1.1 otherwise."""

from functools import partial

from geventpush.transport.exchange import MAX_REPLY_BYTES, Exchange, Reply
from geventpush.transport.http1 import Http1Client
from geventpush.transport.pool import ConnectionPool
from geventpush.transport.tls import Dialer, Endpoint


class FallbackPool(ConnectionPool):
    def __init__(self, endpoint: Endpoint, dialer: Dialer) -> None:
        super().__init__(endpoint, dialer)
        self._http1 = Http1Client(dialer, MAX_REPLY_BYTES)

    def send(self, exchange: Exchange) -> None:
        if not self.lacks_http2:
            super().send(exchange)
        if self.lacks_http2:  # The attempt above may just have found that out.
            exchange.failure = None
            self._send_over_http1(exchange)

    def close(self) -> None:
        super().close()
        self._http1.close()

    def _send_over_http1(self, exchange: Exchange) -> None:
        may_go_on = partial(self._may_go_on, exchange)

        def send_next() -> None:
            (position,) = exchange.take(1)
            ((headers, body),) = exchange.build([position])
            path = dict(headers)[b":path"].decode()
            fields = {name.decode(): value.decode() for name, value in headers if name[:1] != b":"}
            try:
                reply = self._http1.send(self.endpoint, path, body, fields, may_go_on)
            except OSError as error:
                exchange.failure, reply = error, None
            if reply is None:
                exchange.hand_back(position)
            else:
                is_200 = isinstance(reply, Reply) and reply.status == 200
                exchange.finish(position, None if is_200 else reply)

        stall = self._http1.drain(exchange.waiting, send_next, may_go_on)
        exchange.failure = exchange.failure or stall
