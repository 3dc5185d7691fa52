"""What this daemon has done for one app since it started, for the metrics."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from geventpush.model.devices import Ending
from geventpush.providers import installed
from geventpush.transport.traffic import Traffic

MAX_KINDS_OF_ENDING = 200


class Meters:
    def __init__(self) -> None:
        self.endings: Counter[tuple[str, str, str]] = Counter()
        """Devices that ended, by provider, outcome and reason."""
        self.retries: Counter[str] = Counter()
        self.traffic: dict[str, Traffic] = defaultdict(Traffic)

    def count_endings(self, endings: Iterable[Ending]) -> None:
        for ending in endings:
            # Bound the labels: rows and providers may say anything, and each is a new series.
            provider = ending.platform if ending.platform in installed() else "none"
            kind = (provider, ending.outcome.value, (ending.reason or "").partition(":")[0])
            if kind not in self.endings and len(self.endings) >= MAX_KINDS_OF_ENDING:
                kind = (*kind[:2], kind[2] and "other")
            self.endings[kind] += len(ending.devices)
