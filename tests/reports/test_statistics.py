"""The expected values are those of statsmodels and of chi-squared tables."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from geventpush.model.statistics import (
    Proportion,
    detectable_rate,
    holm,
    newcombe,
    split_test,
    wilson,
    z_test,
)

proportions = st.integers(1, 10**7).flatmap(
    lambda size: st.builds(Proportion, st.integers(0, size), st.just(size))
)


def near(expected):
    return pytest.approx(expected, abs=1e-6)


def drawn(generator, rate, size):
    return Proportion(sum(generator.random() < rate for _ in range(size)), size)


def test_wilson():
    assert wilson(Proportion(81, 263)) == near((0.255289, 0.366210))
    assert wilson(Proportion(0, 20)) == near((0, 0.161125))


@pytest.mark.parametrize(
    ("first", "second", "interval", "p"),
    [
        ((56, 70), (48, 80), (0.052431, 0.333873), 0.008045),
        ((560, 10_000), (500, 10_000), (-0.000213, 0.012222), 0.058258),
    ],
)
def test_newcombe_and_the_z_test(first, second, interval, p):
    first, second = Proportion(*first), Proportion(*second)
    assert newcombe(first, second) == near(interval)
    assert z_test(first, second) == near(p)


@given(proportions, proportions)
def test_an_interval_holds_its_estimate_and_the_order_of_the_arms_is_only_a_sign(first, second):
    assert 0 <= wilson(first).low <= first.rate <= wilson(first).high <= 1
    low, high = newcombe(first, second)
    assert low <= first.rate - second.rate <= high
    assert newcombe(second, first) == near((-high, -low))
    assert 0 <= z_test(first, second) == z_test(second, first) <= 1


def test_holm_keeps_the_order_and_never_lets_a_larger_p_pass_a_smaller():
    assert holm([0.01, 0.04, 0.03, 0.005]) == near([0.03, 0.06, 0.06, 0.02])
    assert holm([0.9, 0.6]) == [1, 1]


@pytest.mark.parametrize(
    ("sizes", "weights", "p"),
    [
        ([5098, 4902], [1, 1], 0.049996),
        ([450, 450, 100], [45, 45, 10], 1),
        ([110, 100, 90], [1, 1, 1], 0.367879),
        ([120, 100, 100, 80], [1] * 4, 0.046012),
        ([120, 110, 100, 90, 80], [1] * 5, 0.040428),
        ([10**7, 0], [1, 1], 0),
        ([4, 0], [1, 1], 1),
    ],
)
def test_the_split(sizes, weights, p):
    assert split_test(sizes, weights) == near(p)


def test_two_equal_arms_differ_about_one_time_in_twenty():
    generator = random.Random(1)
    ps = [z_test(drawn(generator, 0.1, 600), drawn(generator, 0.1, 400)) for _ in range(2000)]
    assert 0.04 < sum(p < 0.05 for p in ps) / len(ps) < 0.06


def test_a_detectable_difference_is_shown_about_four_times_in_five():
    generator, rate = random.Random(2), detectable_rate(0.1, 300, 900, tests=1)
    ps = [z_test(drawn(generator, rate, 900), drawn(generator, 0.1, 300)) for _ in range(1000)]
    assert 0.76 < sum(p < 0.05 for p in ps) / len(ps) < 0.84
    assert detectable_rate(0.1, 300, 900, tests=3) > rate
    assert detectable_rate(0.1, 3, 3, tests=1) is None
