"""Estimates from its rates how long a campaign takes, and whether each wave is sent in time."""

import math
from collections import Counter
from collections.abc import Iterable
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


@dataclass(slots=True)
class Wave:
    """Devices that were due together, and that may be sent from the same time."""

    at_ms: int
    due_ms: int
    """Expiry counts from here. It is before `at_ms` if they wait for quiet hours to end."""
    devices: Counter[str] = field(default_factory=Counter)
    """By provider."""
    until_ms: float = math.inf
    """When quiet hours next begin for one of them."""


def forecast(
    settings: Settings,
    app: str,
    plan: Plan,
    waves: Iterable[Wave],
    reading_s: float,
    now_ms: int,
) -> Forecast:
    """`reading_s` is the least it takes."""
    kinds = {name: provider_type(name) for name in plan.providers}
    limits = {
        name: [kind.option(settings, app, key) for key in ("rate", "ramp")]
        for name, kind in kinds.items()
    }
    in_order = sorted(waves, key=lambda wave: (wave.at_ms, wave.due_ms))
    start_ms = free_ms = max(in_order[0].at_ms if in_order else 0, now_ms)
    warnings = []
    for each in in_order:
        at_ms, wave, ends_ms = each.at_ms, each.devices, each.due_ms + plan.expires_after_ms
        if plan.timing and at_ms == each.due_ms and free_ms > at_ms + plan.timing.grace_ms:
            warnings.append(
                f"The wave of {iso(at_ms)} would wait for earlier ones past its `grace`."
                " Raise `rate` or `grace`."
            )
            continue
        by_provider = (_ramped_seconds(count, *limits[name]) for name, count in wave.items())
        working_s = sum(count / kinds[name].assumed_per_s for name, count in wave.items())
        seconds = max(wave.total() / (plan.rate or math.inf), working_s, *by_provider)
        begins_ms = max(free_ms, at_ms)
        free_ms = begins_ms + round(1000 * seconds)
        if each.until_ms < min(free_ms, ends_ms):
            warnings.append(
                "At these rates, quiet hours begin before all are sent. More devices may wait or"
                " expire than is counted here. Raise `rate`, or send earlier."
            )
        if free_ms > ends_ms:
            free_ms = max(ends_ms, begins_ms)
            warnings.append(
                f"At these rates, some devices due at {iso(each.due_ms)} would expire unsent."
                " Raise `rate` or `expires_after`."
            )
    return Forecast(max((free_ms - start_ms) / 1000, reading_s), [*dict.fromkeys(warnings)][:3])


def _ramped_seconds(devices: int, rate: float, ramp_s: float) -> float:
    """How long the devices take at a rate that rises to `rate` over `ramp_s` seconds."""
    if math.isinf(rate):
        return 0
    if devices >= rate * ramp_s / 2:
        return devices / rate + ramp_s / 2
    return min(math.sqrt(2 * devices * ramp_s / rate), devices / min(rate, max(rate / 100, 10)))
