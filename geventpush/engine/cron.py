"""Turns a cron campaign's occurrences into runs."""

import gevent
from msgspec.structs import replace

from geventpush.errors import ConflictError
from geventpush.logs import alert, log
from geventpush.model.run import default_collapse_id
from geventpush.model.schedule import Timing
from geventpush.model.timestamps import iso
from geventpush.store import feeds, gate, progress, runs
from geventpush.store.feeds import Feed
from geventpush.store.shard import Shard

_GATE_WAIT_S = 1


def start_occurrence(shard: Shard, feed: Feed, cron: Timing, due: int) -> None:
    """Start the run for the occurrence at `due`, or for a later one if that was missed."""
    chosen, following = cron.catch_up(due, feed.position.now_ms)
    run = f"{feed.run}@{chosen.label}"
    plan = replace(
        feed.plan, timing=chosen, default_collapse_id=default_collapse_id(run), staged_by=feed.run
    )
    try:
        plan = gate.admit(shard, plan)
    except ConflictError as error:  # The occurrence stays due, and the feeder tries it again.
        alert("run.left_alone", app=shard.app, run=feed.run, reason=str(error))
        gevent.sleep(_GATE_WAIT_S)
        return
    campaign = progress.status_of(shard, feed.run)
    # Names sort by time. Supersede only an earlier run: another daemon may have started this one.
    if campaign and campaign.cron and (previous := campaign.cron.last_run) and previous < run:
        runs.control(shard, previous, "supersede")
    if feeds.fire(shard, feed, run, plan, following) and chosen.moment != due:
        since, until = iso(cron.occurrence(due).at_ms), iso(chosen.at_ms)
        log.warning("run.missed", app=shard.app, run=feed.run, since=since, until=until)
