"""What happened to each device."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from geventpush.audience.columns import spellings_of
from geventpush.model.devices import Cell, Ending, LedgerEntry, digest_tokens
from geventpush.model.outcome import Outcome
from geventpush.model.status import RunStatus
from geventpush.model.timestamps import iso
from geventpush.operations.workspace import Workspace
from geventpush.providers import working_types
from geventpush.providers.base import InvalidTokenError
from geventpush.store import ledger


class Result(NamedTuple):
    run: str
    id: Cell
    user_id: Cell
    platform: str | None
    outcome: str
    reason: str | None
    attempts: int
    revision: int
    time: str
    token: str | None


@dataclass(frozen=True)
class Filter:
    user: str | None = None
    token: str | None = None
    outcome: Outcome | None = None
    id: str | None = None

    @cached_property
    def digests(self) -> list[bytes]:
        return [] if self.token is None else digests_of(self.token)


def digests_of(token: str) -> list[bytes]:
    """Under each provider that could own it, in whichever spelling it is given."""
    digests = []
    for kind in working_types():
        with suppress(InvalidTokenError, UnicodeError):
            digests += digest_tokens(kind.name, [kind.clean_token(token)])
    return digests


def results(workspace: Workspace, runs: Sequence[RunStatus], wanted: Filter) -> Iterator[Result]:
    """In the order in which they were settled. A pending device has no row yet."""
    for status in runs:
        for entry in ledger.entries(workspace.shard(status.app), status.id):
            yield from results_in(entry, status.id, wanted)


def results_in(entry: LedgerEntry, run: str, wanted: Filter) -> Iterator[Result]:
    for ending in entry.endings:
        devices = ending.devices
        positions = _matching(ending, wanted)
        time = iso(entry.at_ms) if positions else ""
        for at in positions:
            yield Result(
                run,
                devices.ids[at],
                devices.user_ids[at] if devices.user_ids else None,
                ending.platform,
                ending.outcome.value,
                ending.reason,
                ending.attempts,
                entry.revision,
                time,
                devices.tokens[at] if devices.tokens else None,
            )


def _matching(ending: Ending, wanted: Filter) -> Sequence[int]:
    devices = ending.devices
    positions: Sequence[int] = range(len(devices))
    if wanted.outcome not in (None, ending.outcome):
        return ()
    for text, cells in ((wanted.user, devices.user_ids), (wanted.id, devices.ids)):
        if text is not None:
            spellings = spellings_of(text)
            if spellings.isdisjoint(cells):
                return ()
            positions = [at for at in positions if cells[at] in spellings]
    if wanted.token is None:
        return positions
    if not devices.digests:
        return [at for at in positions if devices.tokens and devices.tokens[at] == wanted.token]
    if not any(digest in devices.digests for digest in wanted.digests):
        return ()
    return [at for at in positions if devices.digest(at) in wanted.digests]
