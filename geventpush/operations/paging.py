"""Lists results and dead tokens a page at a time, for the HTTP API.

Each function takes the cursor at which the last page ended. It returns a page and the next cursor,
which is None after the last page. A cursor stays valid while rows come and go.
"""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from msgspec import Meta

from geventpush.operations.results import DeviceResult, Filter, results_in
from geventpush.operations.tokens import RetiredToken, as_row
from geventpush.operations.workspace import Workspace
from geventpush.store import dead_tokens, ledger, runs

SEARCH_S = 1.0
"""A search that finds little returns a short page after this long."""

_Count = Annotated[int, Meta(ge=0, le=10**13)]
ResultCursor = tuple[str, str, _Count, _Count]
"""An app, a run, an entry of its ledger, and how many of that entry's matches are listed."""
TokenCursor = tuple[str, _Count, bytes]
"""The last token listed: its app, when it was retired, and its digest."""


def page_of_results(
    workspace: Workspace,
    campaign: str | None,
    app: str | None,
    where: Filter,
    cursor: ResultCursor | None,
    limit: int,
) -> tuple[list[DeviceResult], ResultCursor | None]:
    """List results by app and run, and within a run in the order in which they were settled."""
    if campaign is None:
        names = [(shard.app, run) for shard in workspace.shards(app) for run in runs.all_ids(shard)]
    else:
        names = [(status.app, status.id) for status in workspace.find(campaign, app)]
    page: list[DeviceResult] = []
    give_up_at = time.monotonic() + SEARCH_S
    start = cursor or ("", "", 0, 0)
    for (name, run, number, given), found in _matches(workspace, sorted(names), where, start):
        page += islice(found, room := limit - len(page))
        if next(found, None):
            return page, (name, run, number, given + room)
        if time.monotonic() > give_up_at:
            return page, (name, run, number + 1, 0)
    return page, None


def _matches(
    workspace: Workspace, names: list[tuple[str, str]], where: Filter, cursor: ResultCursor
) -> Iterator[tuple[ResultCursor, Iterator[DeviceResult]]]:
    """Yield each ledger entry from the cursor on: its own cursor, and its matching results."""
    for app, run in names:
        if (app, run) >= cursor[:2]:
            start, given = cursor[2:] if (app, run) == cursor[:2] else (0, 0)
            for number, entry in ledger.numbered_entries(workspace.shard(app), run, start):
                skip = given if number == start else 0
                found = results_in(entry, app, run, where)
                yield (app, run, number, skip), islice(found, skip, None)


def page_of_retired(
    workspace: Workspace, app: str | None, since_ms: int, cursor: TokenCursor | None, limit: int
) -> tuple[list[RetiredToken], TokenCursor | None]:
    """List the tokens retired at `since_ms` or later, by app and then earliest first."""
    page: list[RetiredToken] = []
    for shard in sorted(workspace.shards(app), key=lambda shard: shard.app):
        if cursor and shard.app < cursor[0]:
            continue
        after = cursor[1:] if cursor and shard.app == cursor[0] else (since_ms, b"")
        room = limit - len(page)
        found = dead_tokens.oldest_after(shard, *after, room + 1)
        page += [as_row(shard.app, dead) for *_, dead in found[:room] if dead]
        if len(found) > room:
            return page, (shard.app, *(found[room - 1][:2] if room else after))
    return page, None
