"""Estimates from its rates how long a campaign takes, and whether each wave is sent in time."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from geventpush.model.run import Plan
from geventpush.model.timestamps import iso
from geventpush.providers import provider_type
from geventpush.settings import Settings


@dataclass(frozen=True, slots=True)
class Forecast:
    seconds: float = 0
    """The time from the first device to the last."""
    warnings: list[str] = field(default_factory=list)


def forecast(
    settings: Settings,
    app: str,
    plan: Plan,
    waves: Mapping[int, Counter[str]],
    reading_s: float,
    now_ms: int,
) -> Forecast:
    """`waves` has, for each due time, the devices by provider.

    `reading_s` is the least it takes.
    """
    kinds = {name: provider_type(name) for name in plan.providers}
    limits = {
        name: [kind.option(settings, app, key) for key in ("rate", "ramp")]
        for name, kind in kinds.items()
    }
    start_ms = free_ms = max(min(waves, default=0), now_ms)
    warnings = []
    for at_ms, wave in sorted(waves.items()):
        if plan.timing and free_ms > at_ms + plan.timing.grace_ms:
            warnings.append(
                f"The wave of {iso(at_ms)} would wait for earlier ones past its `grace`."
                " Raise `rate` or `grace`."
            )
            continue
        by_provider = (_ramped_seconds(count, *limits[name]) for name, count in wave.items())
        working_s = sum(count / kinds[name].assumed_per_s for name, count in wave.items())
        seconds = max(wave.total() / (plan.rate or math.inf), working_s, *by_provider)
        free_ms = max(free_ms, at_ms) + round(1000 * seconds)
        if free_ms > at_ms + plan.expires_after_ms:
            free_ms = at_ms + plan.expires_after_ms
            warnings.append(
                f"At these rates, some devices due at {iso(at_ms)} would expire unsent."
                " Raise `rate` or `expires_after`."
            )
    return Forecast(max((free_ms - start_ms) / 1000, reading_s), warnings[:3])


def _ramped_seconds(devices: int, rate: float, ramp_s: float) -> float:
    """How long the devices take at a rate that rises to `rate` over `ramp_s` seconds."""
    if math.isinf(rate):
        return 0
    if devices >= rate * ramp_s / 2:
        return devices / rate + ramp_s / 2
    return min(math.sqrt(2 * devices * ramp_s / rate), devices / min(rate, max(rate / 100, 10)))
