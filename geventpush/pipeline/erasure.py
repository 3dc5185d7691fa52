"""Keeps erased users out of what daemons store, and skips the rows that an erasure has blanked.

`users erase` blanks what is stored already. This covers what daemons hold at that moment, and the
rows that later audiences bring. An app with no erasure pays one EXISTS for each slice and page.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from geventpush.model.devices import Devices, Ending
from geventpush.model.erasure import BLANK_DIGEST, blanked, blanked_job, identities
from geventpush.model.outcome import Outcome
from geventpush.model.pages import FedPage
from geventpush.model.run import campaign_of
from geventpush.model.slices import Requeue, Settlement
from geventpush.model.urgent import URGENT_RUN
from geventpush.pipeline.opt_outs import OPTED_OUT
from geventpush.pipeline.stage import SendContext, Split, end_some
from geventpush.store import erasures
from geventpush.store.shard import Shard


def skip_blanked(devices: Devices, _context: SendContext) -> Split:
    """The stage that ends blanked rows. Only they have no token in a job."""
    if "" not in devices.tokens:
        return Split(devices)
    blank = [at for at, token in enumerate(devices.tokens) if not token]
    return end_some(devices, Outcome.SKIPPED, {OPTED_OUT: blank})


def blank_page(shard: Shard, run: str, page: FedPage) -> None:
    """Blank the erased users in a page that is about to be committed.

    An urgent push's jobs are left whole, since a login code still goes to such a user.
    """
    queued = [] if run == URGENT_RUN else page.jobs
    if (page.endings or queued) and erasures.has_any(shard):
        found = _find(shard, page.endings, [each.job.devices for each in queued])
        _blank_endings(page.endings, found, run)
        queued[:] = [
            each._replace(job=blanked_job(each.job, next(found), campaign_of(run)))
            for each in queued
        ]


def blank_settlement(shard: Shard, run: str, settlement: Settlement) -> None:
    """Blank the erased users in a slice before it is settled, and drop their tokens from it."""
    settlement.retired.pop(BLANK_DIGEST, None)
    if not erasures.has_any(shard):
        return
    requeues = [] if run == URGENT_RUN else settlement.requeues
    found = _find(shard, settlement.endings, [each.job.devices for each in requeues])
    erased = set(_blank_endings(settlement.endings, found, run))
    for digest in erased:
        settlement.retired.pop(digest, None)
    if erased and (tickets := settlement.tickets):
        theirs = (at for at in range(len(tickets.ids)) if tickets.devices.digest(at) in erased)
        settlement.tickets = tickets.without(theirs)
    requeues[:] = [
        Requeue(blanked_job(each.job, next(found), campaign_of(run)), each.delay_s)
        for each in requeues
    ]


def _find(shard: Shard, endings: Sequence[Ending], more: list[Devices]) -> Iterator[list[int]]:
    """Yield the positions of erased users in each ending, and then in each of `more`."""
    parts = [*(ending.devices for ending in endings), *more]
    marked = erasures.among(shard, b"".join(map(identities, parts)))
    for part, start in zip(parts, accumulate(map(len, parts), initial=0), strict=False):
        yield [at - start for at in marked if start <= at < start + len(part)]


def _blank_endings(endings: list[Ending], found: Iterator[list[int]], run: str) -> list[bytes]:
    """Return the digests of the tokens that are blanked."""
    digests: list[bytes] = []
    for ending in endings:
        devices, positions = ending.devices, next(found)
        digests += map(devices.digest, positions)
        ending.devices = blanked(devices, positions, campaign_of(run), is_urgent=run == URGENT_RUN)
    return digests
