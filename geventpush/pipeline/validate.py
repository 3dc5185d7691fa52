"""Sorts a page of rows into jobs for each provider, and rows that are skipped with a reason."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Annotated, Any

import gevent
from msgspec import Meta
from msgspec.structs import replace

from geventpush.audience.columns import KNOWN
from geventpush.logs import log
from geventpush.model.devices import (
    DeadToken,
    Devices,
    Ending,
    Job,
    Page,
    are_all,
    digest_tokens,
    picked,
)
from geventpush.model.outcome import Outcome
from geventpush.model.pages import FedPage, Queued
from geventpush.model.run import Plan
from geventpush.model.schedule import Timing
from geventpush.model.slices import count_reasons
from geventpush.model.timestamps import registered_after
from geventpush.model.zones import device_zone
from geventpush.providers import CleanToken, TokenCleaners, installed, platforms, provider_type
from geventpush.providers.base import InvalidTokenError

Rules = Mapping[str, CleanToken]
"""By provider: those that rows can be sent to."""
LookUp = Callable[[bytes], tuple[list[int], dict[int, DeadToken]]]

DUPLICATE = "duplicate"
RETIRED = "retired"
RECENTLY_REFUSED = "recently refused"
UNKNOWN_PLATFORM = "invalid: unknown platform"

_NO_TOKEN = frozenset(["", "null", "NULL", "(null)", "None", "nil", "undefined", "\\N"])
_LONGER_THAN_THOSE = list[Annotated[str, Meta(min_length=1 + max(map(len, _NO_TOKEN)))]]
_MAX_KEPT_LENGTH = 4096
_EXAMPLE_IDS = 5
_TOKENS_A_TURN = 200
JOB_BYTES = 2**20
"""Wide rows make jobs of fewer devices, so each slice in flight holds about this much at most."""


def sort_page(
    page: Page, plan: Plan, rules: Rules, batch_size: int, look_up: LookUp, now_ms: int
) -> FedPage:
    sorter = _Sorter(page, look_up, now_ms)
    result = sorter.result
    for provider, devices in sorter.by_provider(rules, plan.default_platform):
        waves: dict[int | None, Devices] = {None: devices}
        if plan.timing and plan.timing.local:
            waves, unread = _in_waves(devices, plan.timing)
            result.unread_zones += unread
        for due_ms, wave in waves.items():
            result.jobs += [
                Queued(provider, Job(part), due_ms) for part in _even_parts(wave, batch_size)
            ]
    return result


def sort_pushes(page: Page, rules: Rules, batch_size: int, look_up: LookUp, now_ms: int) -> FedPage:
    """A token is a duplicate only within its own push."""
    sorter = _Sorter(page, look_up, now_ms, duplicates_within="push")
    for provider, devices in sorter.by_provider(rules, None):
        sorter.result.jobs += [
            Queued(provider, Job(part)) for part in _even_parts(devices, batch_size)
        ]
    return sorter.result


def log_skipped(app: str, run: str, skipped: list[Ending]) -> None:
    if skipped:
        first_ids = [row for ending in skipped for row in ending.devices.ids][:_EXAMPLE_IDS]
        log.info(
            "rows.skipped",
            app=app,
            run=run,
            reasons=dict(count_reasons(skipped)),
            first_ids=first_ids,
        )


def _in_waves(devices: Devices, timing: Timing) -> tuple[dict[int | None, Devices], Counter[str]]:
    """Group devices by the instant at which their clocks show the time, and count unread zones."""
    cells = devices.others.get("timezone") or [None] * len(devices)
    instants, unread = {}, Counter[str]()
    for cell, count in Counter(cells).items():
        zone = device_zone(cell)
        instants[cell] = timing.instant_in(zone or timing.zone)
        if zone is None:
            unread[_as_text(cell).strip()] += count
    waves: dict[int, list[int]] = defaultdict(list)
    for position, cell in enumerate(cells):
        waves[instants[cell]].append(position)
    return {at: devices.pick(positions) for at, positions in waves.items()}, unread


def _even_parts(devices: Devices, most: int) -> list[Devices]:
    """As few as keep each within `most` devices and `JOB_BYTES`."""
    count, parts = math.ceil(len(devices) / most), []
    for n in range(count):
        part = devices.cut(len(devices) * n // count, len(devices) * (n + 1) // count)
        if len(part) > 1 and (size := part.size()) > JOB_BYTES:
            parts += _even_parts(part, max(1, len(part) * JOB_BYTES // size))
        else:
            parts.append(part)
    return parts


class _Sorter:
    def __init__(
        self, page: Page, look_up: LookUp, now_ms: int, duplicates_within: str = ""
    ) -> None:
        self.result = FedPage()
        self._page = page
        self._look_up = look_up
        self._now_ms = now_ms
        self._duplicates_within = duplicates_within

    def by_provider(self, rules: Rules, default: str | None) -> Iterator[tuple[str, Devices]]:
        """The devices to send to. All other rows end in `result`."""
        for platform, positions in self._by_platform(rules, default).items():
            if platform and platform in rules:
                yield platform, self._sendable(platform, rules[platform], positions)
            elif platform in installed():
                self._skip(platform, "no such provider", positions)
            else:
                self._skip(
                    platform, UNKNOWN_PLATFORM if platform else "invalid: no platform", positions
                )

    def _by_platform(self, rules: Rules, default: str | None) -> Mapping[str | None, Sequence[int]]:
        """Sets the rows that the reader found faulty aside, too."""
        cells = self._page.columns.get("platform") or [None] * len(self._page)
        if cells and cells.count(cells[0]) == len(cells) and not self._page.faults:
            return {platform_name(cells[0], rules) or default: range(len(cells))}
        names = {cell: platform_name(cell, rules) or default for cell in set(cells)}
        sound: dict[str | None, list[int]] = defaultdict(list)
        faulty: dict[tuple[str | None, str], list[int]] = defaultdict(list)
        faults = self._page.faults
        for position, cell in enumerate(cells):
            if position in faults:
                faulty[names[cell], faults[position]].append(position)
            else:
                sound[names[cell]].append(position)
        for (platform, fault), positions in faulty.items():
            self._skip(platform, f"invalid: {fault}", positions)
        return sound

    def _sendable(self, provider: str, clean: CleanToken, positions: Sequence[int]) -> Devices:
        positions, tokens, spellings = self._valid(provider, clean, positions)
        digests = digest_tokens(provider, tokens)
        devices = self._devices(positions, tokens, b"".join(digests))
        devices.spellings = spellings
        seen, dead = self._look_up(devices.digests) if positions else ([], {})
        if not seen and not dead and len(set(digests)) == len(digests):
            self.result.digests += devices.digests
            return devices

        # A retired row does not use its token up: a later row may have registered it again.
        barred = {at for at, record in dead.items() if self._is_barred(devices, at, record)}
        scopes = devices.others.get(self._duplicates_within)
        identities: Sequence[Hashable] = (
            list(zip(scopes, digests, strict=True)) if scopes else digests
        )
        taken = {identities[at] for at in seen}
        fresh: list[int] = []
        repeated: list[int] = []
        for at, identity in enumerate(identities):
            if identity in taken:
                repeated.append(at)
            elif at not in barred:
                taken.add(identity)
                fresh.append(at)
        self._end(provider, DUPLICATE, devices.pick(repeated))
        skipped = sorted(barred.difference(repeated))
        for reason, is_gone in ((RETIRED, True), (RECENTLY_REFUSED, False)):
            alike = [at for at in skipped if (dead[at].until_ms is None) == is_gone]
            self._end(provider, reason, devices.pick(alike))
        self.result.revived += b"".join(digests[at] for at in fresh if at in dead)
        devices = devices.pick(fresh)
        self.result.digests += devices.digests
        return devices

    def _skip(self, platform: str | None, reason: str, positions: Sequence[int]) -> None:
        tokens = [_as_text(cell) for cell in self._column("token", positions)]
        self._end(platform, reason, self._devices(positions, tokens, b""))

    def _valid(
        self, provider: str, clean: CleanToken, positions: Sequence[int]
    ) -> tuple[Sequence[int], list[str], list[str | None]]:
        """The rows with a usable token, those tokens in our spelling, and `Devices.spellings`."""
        kind, cells = provider_type(provider), self._column("token", positions)
        if are_all(cells, _LONGER_THAN_THOSE) and kind.are_clean(cells):
            return positions, cells, []
        valid, tokens, spellings = [], [], []
        invalid: dict[str, list[int]] = defaultdict(list)
        for number, (position, cell) in enumerate(zip(positions, cells, strict=True), 1):
            if not number % _TOKENS_A_TURN:
                gevent.sleep(0)
            try:
                if _as_text(cell).strip() in _NO_TOKEN:
                    raise InvalidTokenError("no token")
                tokens.append(clean(cell if isinstance(cell, bytes) else str(cell)))
                spellings.append(_spelling(cell, tokens[-1]))
                valid.append(position)
            except InvalidTokenError as error:
                invalid[str(error)].append(position)
        for fault, rows in invalid.items():
            self._skip(provider, f"invalid: {fault}", rows)
        return valid, tokens, spellings if any(spellings) else []

    def _is_barred(self, devices: Devices, at: int, record: DeadToken) -> bool:
        """Whether the record still holds: it has not run out, and the row is not newer."""
        if record.until_ms is not None and record.until_ms <= self._now_ms:
            return False
        registered = devices.registered_at[at] if devices.registered_at else None
        return not registered_after(registered, record.dead_since_ms, self._now_ms)

    def _devices(self, positions: Sequence[int], tokens: list[str], digests: bytes) -> Devices:
        ids, user_ids = self._column("id", positions), self._column("user_id", positions)
        others = {
            name: self._column(name, positions) for name in self._page.columns if name not in KNOWN
        }
        return Devices(
            ids, user_ids, digests, tokens, self._column("registered_at", positions), others
        )

    def _column(self, name: str, positions: Sequence[int]) -> list[Any]:
        column = self._page.columns.get(name, [])
        return column if len(positions) == len(column) else picked(column, positions)

    def _end(self, platform: str | None, reason: str, devices: Devices) -> None:
        if len(devices):
            # They are never retried, so of their further columns only their push is of use.
            kept = {k: cells for k, cells in devices.others.items() if k == self._duplicates_within}
            unadorned = replace(devices, others=kept, spellings=[])
            self.result.endings.append(Ending(platform, Outcome.SKIPPED, unadorned, reason))


def platform_name(cell: object, rules: Rules | None = None) -> str | None:
    """The provider that a `platform` cell means, or the cell in lower case if it means none.

    [platforms] counts only if an app's `rules` are given.
    """
    mapped = rules.platforms if isinstance(rules, TokenCleaners) else {}
    return platforms.resolve(cell, installed(), mapped)


def _spelling(cell: object, token: str) -> str | None:
    """The cell as its table shows it, if that is not `token`. A binary token shows as hex."""
    if isinstance(cell, bytes):
        cell = token if cell.hex() == token else cell.decode(errors="replace")
    text = str(cell)
    return None if text == token or len(text) > _MAX_KEPT_LENGTH else text


def _as_text(cell: object) -> str:
    text = cell.hex() if isinstance(cell, bytes) else "" if cell is None else str(cell)
    return text[:_MAX_KEPT_LENGTH]
