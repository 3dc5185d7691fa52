"""Searches, filters and sorts the runs, and lists them a page at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from msgspec import Meta

from geventpush.model.run import campaign_of
from geventpush.model.status import Kind, RunStatus, State, kind_of
from geventpush.model.urgent import URGENT_RUN
from geventpush.operations.workspace import Workspace
from geventpush.store import progress, runs, search
from geventpush.store.search import Summary
from geventpush.store.shard import Shard

_LAST_MS = 10**13
_RANKS = {State.SENDING: 4, State.PAUSED: 3, State.SCHEDULED: 2, State.CANCELLED: 1, State.DONE: 1}
"""The order of the runs that have not ended, highest first. Those that have ended rank 0."""

_Count = Annotated[int, Meta(ge=0, le=_LAST_MS)]
Place = tuple[_Count, _Count, str, str]
"""A run's place in the list, which starts with the highest: its rank, a time, its app and its id.

The cursor of a page is the place of its last run.
"""


@dataclass(frozen=True, slots=True)
class RunFilter:
    """Which runs are wanted. A field that is left out matches every run."""

    text: str = ""
    campaign: str | None = None
    state: State | None = None
    kind: Kind | None = None
    since_ms: int | None = None
    until_ms: int | None = None
    is_held: bool = False
    is_upcoming: bool = False

    @property
    def is_for_open_runs(self) -> bool:
        is_open_state = self.state in (State.SCHEDULED, State.SENDING, State.PAUSED)
        return is_open_state or self.is_held or self.is_upcoming

    def passes(self, run: str, summary: Summary) -> bool:
        return (
            self.state in (None, _shown_state(run, summary))
            and (self.kind is None or self.kind is kind_of(run, is_cron=summary.is_cron))
            and (self.since_ms is None or summary.due_ms >= self.since_ms)
            and (self.until_ms is None or summary.due_ms < self.until_ms)
            and (summary.is_held or not self.is_held)
            and (_is_upcoming(run, summary) or not self.is_upcoming)
        )


class RunPage(NamedTuple):
    statuses: list[RunStatus]
    next: Place | None
    total: int
    """How many runs pass the filter, on all pages."""


def page_of_runs(
    workspace: Workspace, app: str | None, where: RunFilter, cursor: Place | None, limit: int
) -> RunPage:
    """List the sending, the paused, the scheduled and then the ended runs, each newest first.

    Upcoming runs are listed soonest first instead.
    """
    shards = {shard.app: shard for shard in workspace.shards(app)}
    places = [place for shard in shards.values() for place in _places(shard, where)]
    ahead = places if cursor is None else [place for place in places if place < cursor]
    page = sorted(ahead, reverse=True)[:limit]
    found = {
        (name, status.id): status
        for name, shard in shards.items()
        for status in progress.statuses(shard, [run for *_, owner, run in page if owner == name])
    }
    statuses = [found[place[2:]] for place in page if place[2:] in found]
    return RunPage(statuses, page[-1] if len(ahead) > limit else None, len(places))


def _places(shard: Shard, where: RunFilter) -> Iterator[Place]:
    still_open, ended = runs.by_time(shard)
    is_filtered = where != RunFilter(where.text, where.campaign)
    # The ended runs are usually most, and often need not be read.
    if where == RunFilter():
        yield from ((0, at_ms, shard.app, run) for run, at_ms in ended.items())
    if where == RunFilter() or where.is_for_open_runs:
        ended = {}
    names = [*still_open, *ended]
    if where.campaign is not None:
        names = [run for run in names if campaign_of(run) == where.campaign]
    is_brief = where == RunFilter(where.text, where.campaign, where.state)
    for run, summary in search.summaries(shard, names, where.text, is_brief=is_brief):
        if is_filtered and not where.passes(run, summary):
            continue
        if where.is_upcoming:
            yield 0, max(_LAST_MS - summary.due_ms, 0), shard.app, run
        elif run in ended:
            yield 0, ended[run], shard.app, run
        else:
            yield _RANKS[_shown_state(run, summary)], still_open[run], shard.app, run


def _shown_state(run: str, summary: Summary) -> State:
    """The urgent run never ends, and is shown as `done` while nothing is pending."""
    return State.DONE if run == URGENT_RUN and not summary.pending else summary.state


def _is_upcoming(run: str, summary: Summary) -> bool:
    waits = summary.state in (State.SCHEDULED, State.PAUSED)
    return waits and not summary.has_started and run != URGENT_RUN
