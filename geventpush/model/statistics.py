"""The statistics of an experiment: rates with their intervals, and tests of a difference.

Every interval is a 95% interval, and every test is two-sided.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

ALPHA = 0.05
"""A difference counts as shown when its p is below this."""
POWER = 0.8
"""A difference counts as detectable when an experiment would show it this often."""
_MIN_EXPECTED = 5
_NORMAL = NormalDist()
_Z = _NORMAL.inv_cdf(1 - ALPHA / 2)


class Proportion(NamedTuple):
    """`hits` of `size`, such as 81 buyers of 263 users. `size` is at least 1."""

    hits: int
    size: int

    @property
    def rate(self) -> float:
        return self.hits / self.size


class Interval(NamedTuple):
    low: float
    high: float


def wilson(sample: Proportion) -> Interval:
    """Wilson's score interval for a rate."""
    hits, size = sample
    centre = (hits + _Z**2 / 2) / (size + _Z**2)
    margin = _Z * math.sqrt(hits * (size - hits) / size + _Z**2 / 4) / (size + _Z**2)
    return Interval(centre - margin if hits else 0.0, centre + margin if hits < size else 1.0)


def newcombe(first: Proportion, second: Proportion) -> Interval:
    """Newcombe's hybrid score interval for the first rate minus the second."""
    one, other, difference = wilson(first), wilson(second), first.rate - second.rate
    return Interval(
        difference - math.hypot(first.rate - one.low, other.high - second.rate),
        difference + math.hypot(one.high - first.rate, second.rate - other.low),
    )


def z_test(first: Proportion, second: Proportion) -> float:
    """The p of a pooled z-test: how often equal arms would differ this much by chance."""
    pooled = _pooled(first, second)
    variance = pooled * (1 - pooled) * (1 / first.size + 1 / second.size)
    return math.erfc(abs(first.rate - second.rate) / math.sqrt(2 * variance)) if variance else 1.0


def is_testable(first: Proportion, second: Proportion) -> bool:
    """Whether the z-test can be trusted: each arm must expect five hits and five misses."""
    pooled = _pooled(first, second)
    return min(first.size, second.size) * min(pooled, 1 - pooled) >= _MIN_EXPECTED


def _pooled(first: Proportion, second: Proportion) -> float:
    return (first.hits + second.hits) / (first.size + second.size)


def holm(ps: Sequence[float]) -> list[float]:
    """Raise each p by Holm's method, so that several tests together err no more than one."""
    corrected, highest = list(ps), 0.0
    for rank, at in enumerate(sorted(range(len(ps)), key=ps.__getitem__)):
        corrected[at] = highest = max(highest, min(1.0, (len(ps) - rank) * ps[at]))
    return corrected


def split_test(sizes: Sequence[int], weights: Sequence[float]) -> float:
    """The p of a chi-squared test: how often a fair split by weight would be this far off.

    It is 1 if an arm is too small for the test.
    """
    expected = [sum(sizes) * weight / sum(weights) for weight in weights]
    if len(sizes) < 2 or min(expected) < _MIN_EXPECTED:
        return 1.0
    statistic = sum((size - due) ** 2 / due for size, due in zip(sizes, expected, strict=True))
    return _chi_squared_tail(statistic, len(sizes) - 1)


def _chi_squared_tail(statistic: float, degrees: int) -> float:
    """Start from the closed form for 1 or 2 degrees of freedom, and add two degrees at a time."""
    half = statistic / 2
    if not half:
        return 1.0
    tail = math.erfc(math.sqrt(half)) if degrees % 2 else math.exp(-half)
    for below in range(2 - degrees % 2, degrees, 2):
        tail += math.exp(below / 2 * math.log(half) - half - math.lgamma(below / 2 + 1))
    return min(tail, 1.0)


def detectable_rate(base: float, base_size: float, size: float, tests: int) -> float | None:
    """The lowest rate above `base` that an arm of `size` would probably show to be higher.

    `tests` is the number of comparisons that share `ALPHA`. None means that no rate would do.
    """
    needed = _NORMAL.inv_cdf(1 - ALPHA / tests / 2)

    def is_detectable(rate: float) -> bool:
        pooled = (base * base_size + rate * size) / (base_size + size)
        if_equal = math.sqrt(pooled * (1 - pooled) * (1 / base_size + 1 / size))
        if_not = math.sqrt(base * (1 - base) / base_size + rate * (1 - rate) / size)
        is_enough = min(base_size, size) * pooled >= _MIN_EXPECTED
        return is_enough and rate - base >= needed * if_equal + _NORMAL.inv_cdf(POWER) * if_not

    low, high = base, 1.0
    if min(base_size, size) < 1 or not is_detectable(high):
        return None
    while high - low > base / 100_000:
        middle = (low + high) / 2
        low, high = (low, middle) if is_detectable(middle) else (middle, high)
    return high
