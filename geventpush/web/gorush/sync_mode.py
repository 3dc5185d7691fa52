"""gorush's sync mode, in which a request waits until its devices have ended.

Any daemon may send them, so the outcomes come back as receipts in Redis. One greenlet for each app
reads those for all waiting requests.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import gevent
from gevent.event import Event

from geventpush.engine.guard import surviving
from geventpush.errors import UnreachableError
from geventpush.model.gorush import Receipt
from geventpush.store import gorush
from geventpush.web.context import WebContext
from geventpush.web.gorush.translate import Delivery

_POLL_S = 0.01


class ReceiptWatcher:
    def __init__(self, context: WebContext) -> None:
        self._context = context
        self._deliveries: dict[str, tuple[Delivery, Event]] = {}
        self._reading: set[str] = set()
        self._is_stopping = False

    @contextmanager
    def watching(self, deliveries: Sequence[Delivery], timeout: float) -> Iterator[None]:
        """Wait, after the block, until the deliveries have ended or the time is up.

        Store them inside the block. Afterwards, each one's `devices` is how many have not ended.
        """
        watched = {each.meta.waiter: (each, Event()) for each in deliveries if each.devices}
        self._deliveries |= watched
        try:
            for app in {delivery.app for delivery, _ in watched.values()} - self._reading:
                cursor = gorush.last_receipt(self._context.shard(app))
                if app not in self._reading:
                    self._reading.add(app)
                    gevent.spawn(self._read, app, cursor)
            yield
            if not self._is_stopping:
                gevent.wait([done for each, done in watched.values() if each.devices], timeout)
        finally:
            for waiter in watched:
                del self._deliveries[waiter]

    def stop(self) -> None:
        self._is_stopping = True
        for _, done in self._deliveries.values():
            done.set()

    def _read(self, app: str, cursor: bytes) -> None:
        while self._deliveries:
            receipts: list[Receipt] = []
            with surviving("receipts"), suppress(UnreachableError):
                cursor, receipts = gorush.receipts_after(self._context.shard(app), cursor)
            for receipt in receipts:
                if found := self._deliveries.get(receipt.waiter):
                    delivery, done = found
                    delivery.failures += receipt.failures
                    delivery.devices -= receipt.ended
                    if delivery.devices <= 0:
                        done.set()
            if not receipts:
                gevent.sleep(_POLL_S)
        self._reading.remove(app)
