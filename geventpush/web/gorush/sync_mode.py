"""Sync mode: one reader of receipts for all the requests that wait, whichever daemon sends."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import gevent
from gevent.event import Event

from geventpush.engine.guard import surviving
from geventpush.errors import UnreachableError
from geventpush.model.gorush import Receipt
from geventpush.store import gorush
from geventpush.web.context import WebContext
from geventpush.web.gorush.translate import Order

_POLL_S = 0.01


class Waiters:
    def __init__(self, context: WebContext) -> None:
        self._context = context
        self._orders: dict[str, tuple[Order, Event]] = {}
        self._reading: set[str] = set()
        self._is_stopping = False

    @contextmanager
    def watching(self, orders: Sequence[Order], timeout: float) -> Iterator[None]:
        """Store the orders in the block. Afterwards, `devices` is how many have not ended."""
        watched = {order.relay.waiter: (order, Event()) for order in orders if order.devices}
        self._orders |= watched
        try:
            for app in {order.app for order, _ in watched.values()} - self._reading:
                place = gorush.last_receipt(self._context.shard(app))
                if app not in self._reading:
                    self._reading.add(app)
                    gevent.spawn(self._read, app, place)
            yield
            if not self._is_stopping:
                gevent.wait([done for order, done in watched.values() if order.devices], timeout)
        finally:
            for waiter in watched:
                del self._orders[waiter]

    def stop(self) -> None:
        self._is_stopping = True
        for _, done in self._orders.values():
            done.set()

    def _read(self, app: str, place: bytes) -> None:
        while self._orders:
            receipts: list[Receipt] = []
            with surviving("receipts"), suppress(UnreachableError):
                place, receipts = gorush.receipts_after(self._context.shard(app), place)
            for receipt in receipts:
                if found := self._orders.get(receipt.waiter):
                    order, done = found
                    order.failures += receipt.failures
                    order.devices -= receipt.ended
                    if order.devices <= 0:
                        done.set()
            if not receipts:
                gevent.sleep(_POLL_S)
        self._reading.remove(app)
