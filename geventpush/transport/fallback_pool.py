"""A connection pool that uses HTTP/2 where the server offers it, and HTTP/1.1 otherwise."""

from collections.abc import Callable, Iterable

from geventpush.transport.exchange import MAX_REPLY_BYTES, BuildRequests, Exchange, Reply
from geventpush.transport.http1 import Http1Client
from geventpush.transport.pool import ConnectionPool
from geventpush.transport.tls import Dialer, Endpoint


class FallbackPool(ConnectionPool):
    def __init__(self, endpoint: Endpoint, dialer: Dialer) -> None:
        super().__init__(endpoint, dialer)
        self._http1 = Http1Client(dialer, MAX_REPLY_BYTES)

    def exchange(
        self,
        positions: Iterable[int],
        build: BuildRequests,
        body_bytes: int,
        may_send: Callable[[], bool],
    ) -> Exchange:
        if self.lacks_http2:
            exchange = Exchange(positions)
        else:
            exchange = super().exchange(positions, build, body_bytes, may_send)
        if self.lacks_http2:  # The attempt above may just have found that out.
            exchange.failure = None
            self._send_over_http1(exchange, build, may_send)
        return exchange

    def close(self) -> None:
        super().close()
        self._http1.close()

    def _send_over_http1(
        self, exchange: Exchange, build: BuildRequests, may_send: Callable[[], bool]
    ) -> None:
        def may_go_on() -> bool:
            return not (exchange.failure or self.is_closed) and may_send()

        def send_next() -> None:
            (position,) = exchange.take(1)
            ((headers, body),) = build([position])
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

        stall = self._http1.run_concurrently(
            len(exchange.waiting), lambda: bool(exchange.waiting) and may_go_on(), send_next
        )
        exchange.failure = exchange.failure or stall
