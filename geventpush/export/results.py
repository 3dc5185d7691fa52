"""Reads the runs' ledgers into rows of `push_results`."""

from collections.abc import Iterator
from itertools import takewhile

from geventpush.export.batch import BATCH_ROWS, Batch, Cursor, instant, items_after, label, labels
from geventpush.logs import log
from geventpush.model.cooperative import give_way
from geventpush.model.devices import Cell, Devices, LedgerEntry, are_all
from geventpush.model.erasure import is_blank
from geventpush.model.run import campaign_of
from geventpush.store import ledger
from geventpush.store.exports import Backlog
from geventpush.store.shard import Shard

_ENTRIES_A_TURN = 500
"""An urgent push's entry is so small that giving way after each would slow the export."""


def add_results(batch: Batch, dialect: str, shard: Shard, run: Backlog, cursor: Cursor) -> Cursor:
    """Add the run's next results to the batch, until it is full. Return the cursor after them."""

    def read_from(start: int) -> Iterator[LedgerEntry]:
        # If retention drops entries meanwhile, this ends, and the next batch starts after them.
        numbered = enumerate(ledger.numbered_entries(shard, run.name, start), start)
        return (entry for _, (_, entry) in takewhile(lambda each: each[0] == each[1][0], numbered))

    first = Cursor(run.trimmed_entries, run.trimmed_devices, cursor.latest_ms)
    if cursor.next_item <= first.next_item:
        cursor = first
    if (entries := items_after(cursor, read_from, _mark)) is None:
        # What is later than the latest exported entry was written after Redis went back.
        for entry in takewhile(lambda e: e.at_ms <= cursor.latest_ms, read_from(first.next_item)):
            first = _after(first, entry)
        log.warning("export.rewound", app=shard.app, run=run.name, table=batch.table)
        return first
    for number, entry in enumerate(entries, 1):
        _add_entry(batch, dialect, shard.app, run.name, entry)
        cursor = _after(cursor, entry)
        if len(batch) >= BATCH_ROWS:
            break
        if number % _ENTRIES_A_TURN == 0:
            give_way()
    return cursor


def _after(cursor: Cursor, entry: LedgerEntry) -> Cursor:
    latest_ms = max(cursor.latest_ms, entry.at_ms)
    return Cursor(cursor.next_item + 1, cursor.row_count + _size(entry), latest_ms, _mark(entry))


def _mark(entry: LedgerEntry) -> str:
    """Tell the entry from others, by what an erasure does not change."""
    return f"{entry.at_ms} {_size(entry)}"


def _size(entry: LedgerEntry) -> int:
    return sum(len(ending.devices) for ending in entry.endings)


def _add_entry(batch: Batch, dialect: str, app: str, run: str, entry: LedgerEntry) -> None:
    time = instant(dialect, entry.at_ms)
    for ending in entry.endings:
        batch.add(
            len(ending.devices),
            app=app,
            campaign=campaign_of(run),
            run=run,
            id=labels(ending.devices.ids),
            user_id=_user_ids(ending.devices),
            platform=label(ending.platform),
            outcome=ending.outcome.value,
            reason=label(ending.reason),
            attempts=ending.attempts,
            revision=entry.revision,
            time=time,
            variant=ending.variant,
        )


def _user_ids(devices: Devices) -> list[Cell] | None:
    cells = devices.user_ids
    if are_all(cells, list[int | None]):
        return cells or None
    return [None if is_blank(devices, at) else label(cell) for at, cell in enumerate(cells)]
