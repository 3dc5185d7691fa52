"""Reads from the runs' ledgers what happened to each device, for `results` and /v1/results."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from geventpush.audience.columns import spellings_of
from geventpush.model.devices import Cell, Ending, LedgerEntry, digest_tokens
from geventpush.model.erasure import is_blank
from geventpush.model.outcome import Outcome
from geventpush.model.status import RunStatus
from geventpush.model.timestamps import iso
from geventpush.operations.workspace import Workspace
from geventpush.providers import working_types
from geventpush.providers.base import InvalidTokenError
from geventpush.store import ledger


class DeviceResult(Struct):
    """What happened to one device. `token` is kept only for a device that was not accepted."""

    app: str
    run: str
    id: Cell
    user_id: Cell
    platform: str | None
    outcome: Outcome
    reason: str | None
    attempts: int
    revision: int
    time: str
    token: str | None
    variant: str | None


@dataclass(frozen=True)
class Filter:
    """Which results are wanted. A field that is None matches every device."""

    user: str | None = None
    token: str | None = None
    outcome: Outcome | None = None
    id: str | None = None
    since_ms: int = 0

    @cached_property
    def digests(self) -> list[bytes]:
        return [] if self.token is None else digests_of(self.token)


def digests_of(token: str) -> list[bytes]:
    """Return the token's digest for each provider that would take it, however it is spelled."""
    digests = []
    for kind in working_types():
        with suppress(InvalidTokenError, UnicodeError):
            digests += digest_tokens(kind.name, [kind.clean_token(token)])
    return digests


def results(workspace: Workspace, runs: list[RunStatus], where: Filter) -> Iterator[DeviceResult]:
    """Yield results in the order in which they were settled. A pending device has none yet."""
    for status in runs:
        for entry in ledger.entries(workspace.shard(status.app), status.id):
            yield from results_in(entry, status.app, status.id, where)


def results_in(entry: LedgerEntry, app: str, run: str, where: Filter) -> Iterator[DeviceResult]:
    for ending in entry.endings if entry.at_ms >= where.since_ms else ():
        devices = ending.devices
        positions = _matching(ending, where)
        time = iso(entry.at_ms) if positions else ""
        for at in positions:
            is_erased = is_blank(devices, at)
            yield DeviceResult(
                app,
                run,
                devices.ids[at],
                devices.user_ids[at] if devices.user_ids and not is_erased else None,
                ending.platform,
                ending.outcome,
                ending.reason,
                ending.attempts,
                entry.revision,
                time,
                devices.tokens[at] if devices.tokens and not is_erased else None,
                ending.variant,
            )


def _matching(ending: Ending, where: Filter) -> Sequence[int]:
    """Return the positions of the ending's devices that pass the filter."""
    devices = ending.devices
    positions: Sequence[int] = range(len(devices))
    if where.outcome not in (None, ending.outcome):
        return ()
    for text, cells in ((where.user, devices.user_ids), (where.id, devices.ids)):
        if text is not None:
            spellings = spellings_of(text)
            if spellings.isdisjoint(cells):
                return ()
            positions = [at for at in positions if cells[at] in spellings]
    if where.token is None:
        return positions
    if not devices.digests:
        return [at for at in positions if devices.tokens and devices.tokens[at] == where.token]
    if not any(digest in devices.digests for digest in where.digests):
        return ()
    return [at for at in positions if devices.digest(at) in where.digests]
