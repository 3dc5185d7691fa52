"""Which lane the dispatcher serves next, and how many greenlets each may have.

Urgent pushes go first, but one provider's take half the pool at most. With `--pool 16`, one
provider's campaigns use at most 14 greenlets: one is kept for urgent pushes, and one for a provider
that has nothing in flight, so that a slow one cannot take it all. The campaigns of one provider
share it evenly, by start-time fair queueing.
"""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from geventpush.store.lanes import Lane
from geventpush.store.runs import MAX_OPEN_RUNS

_LEAST_COST_S = 0.002
"""The least that a slice costs, in seconds of the rate, so tiny jobs cannot occupy the pool."""
_TURNS_TO_CATCH_UP = 2
"""How many missed turns a run may make up. It misses one by falling due just after a look."""


class Share(NamedTuple):
    """Lanes whose greenlets are counted together.

    They are an app's campaigns, or its urgent pushes, for one provider.
    """

    app: str
    provider: str
    is_urgent: bool

    @classmethod
    def of(cls, app: str, lane: Lane) -> "Share":
        return cls(app, lane.provider, lane.is_urgent)


@dataclass(slots=True)
class _Account:
    """How much service each run of one share has had. It is kept while they wait for a rate."""

    served_at: float = 0
    clock: float = 0
    """The service that a new run is taken to have had."""
    floor: float = 0
    """The least that any run is taken to have had, so that none makes up for a long pause."""
    used: dict[str, float] = field(default_factory=dict)

    def used_by(self, run: str) -> float:
        return max(self.used.get(run, self.clock), self.floor)


class Fairness:
    def __init__(self, pool_size: int) -> None:
        self._pool_size = pool_size
        self._in_flight: Counter[Share] = Counter()
        self._accounts: dict[Share, _Account] = defaultdict(_Account)

    @property
    def campaign_slices(self) -> int:
        """How many slices of campaigns are in flight."""
        return sum(count for share, count in self._in_flight.items() if not share.is_urgent)

    def rank(self, app: str, lane: Lane) -> tuple[bool, int, float, float]:
        """The lane with the lowest rank goes first."""
        share = Share.of(app, lane)
        account = self._accounts[share]
        in_flight = self._in_flight[share]
        return not share.is_urgent, in_flight, account.served_at, account.used_by(lane.run)

    def has_room_for(self, app: str, lane: Lane) -> bool:
        share, size = Share.of(app, lane), self._pool_size
        if share.is_urgent:
            return self._in_flight[share] < max(1, size // 2)
        kept = 1 + max(1, size // 16) if self._in_flight[share] else 1
        return self.campaign_slices < max(1, size - kept)

    def begin(self, app: str, lane: Lane, devices: int, rate: float | None) -> None:
        """Charge a run for a slice: by its devices if the provider has a `rate`, or else flat."""
        share = Share.of(app, lane)
        account, cost = self._accounts[share], max(devices / rate, _LEAST_COST_S) if rate else 0.1
        self._in_flight[share] += 1
        before = account.used_by(lane.run)
        account.used.pop(lane.run, None)  # The run served longest ago then stands first.
        account.used[lane.run] = before + cost
        account.clock = max(account.clock, before)
        account.floor = max(account.floor, before - _TURNS_TO_CATCH_UP * cost)
        account.served_at = time.monotonic()
        if len(account.used) > MAX_OPEN_RUNS:
            del account.used[next(iter(account.used))]

    def end(self, app: str, lane: Lane) -> None:
        self._in_flight -= Counter([Share.of(app, lane)])
