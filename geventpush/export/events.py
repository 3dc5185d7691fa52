"""Reads the runs' logs of opens and receipts into rows of `push_events`."""

from functools import partial
from itertools import islice, takewhile

from geventpush.export.batch import BATCH_ROWS, Batch, Cursor, instant, items_after, label
from geventpush.logs import log
from geventpush.model.cooperative import give_way
from geventpush.model.erasure import BLANK_DIGEST
from geventpush.model.events import Event
from geventpush.model.run import campaign_of
from geventpush.store import events
from geventpush.store.exports import Backlog
from geventpush.store.shard import Shard

_PENDING_WAIT_MS = 600_000
"""How long an event waits for its device's result, which has the ids. It then goes without."""
_NOBODY = events.Owner(None, None, None, None)
_EVENTS_A_TURN = 2000


def add_events(batch: Batch, dialect: str, shard: Shard, run: Backlog, cursor: Cursor) -> Cursor:
    """Add the run's next events to the batch, until it is full. Return the cursor after them."""
    read_from = partial(events.read, shard, run.name)
    if (following := items_after(cursor, read_from, _mark)) is None:
        first = Cursor(latest_ms=cursor.latest_ms)
        for event in takewhile(lambda each: each.at_ms <= cursor.latest_ms, read_from(0)):
            first = _after(first, event)
        log.warning("export.rewound", app=shard.app, run=run.name, table=batch.table)
        return first
    # An event that came after `run` was read may be of a device that `run.pending` does not count.
    known = max(run.next_event + run.events - cursor.next_item, 0)
    found = list(islice(following, min(known, BATCH_ROWS - len(batch))))
    owners = events.owners(shard, run.name, [event.device for event in found])
    owners[BLANK_DIGEST] = _NOBODY
    long_ago = shard.now_ms() - _PENDING_WAIT_MS
    for number, event in enumerate(found, 1):
        if event.device not in owners and run.pending and event.at_ms > long_ago:
            break
        owner = owners.get(event.device, _NOBODY)
        batch.add(
            1,
            app=shard.app,
            campaign=campaign_of(run.name),
            run=run.name,
            id=label(owner.id),
            user_id=label(owner.user_id),
            platform=label(owner.platform),
            event=event.kind.value,
            time=instant(dialect, event.at_ms),
            variant=owner.variant,
        )
        cursor = _after(cursor, event)
        if number % _EVENTS_A_TURN == 0:
            give_way()
    return cursor


def _after(cursor: Cursor, event: Event) -> Cursor:
    return Cursor(cursor.next_item + 1, 0, max(cursor.latest_ms, event.at_ms), _mark(event))


def _mark(event: Event) -> str:
    return f"{event.at_ms} {event.kind}"
