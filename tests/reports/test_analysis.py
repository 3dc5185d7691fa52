"""What a report concludes from its counts."""

import random

import pytest

from geventpush.model.analysis import Analysis
from geventpush.model.experiment import Measure
from geventpush.model.report import Arm


def analysed(hits, size=10_000, *, by=Measure.GOAL, is_final=True, weights=None):
    arms = [Arm(name, size, size, count, count) for name, count in hits.items()]
    return Analysis(arms, weights or [1] * len(arms), by, is_final=is_final)


@pytest.mark.parametrize(
    ("hits", "winner", "summary"),
    [
        ({"a": 500, "b": 560}, None, "There is no clear difference"),
        ({"a": 0, "b": 9}, None, "The numbers are too small to tell"),
        ({"a": 0, "b": 0}, None, "The numbers are too small to tell"),
        (
            {"a": 500, "b": 700, "control": 300},
            "b",
            "Variant `b` did best: 7.00% converted with `b`, against 5.00% with `a` and 3.00% with"
            " no push",
        ),
        ({"a": 500, "b": 700, "control": 690}, "b", "not clearly above the 6.90% with no push"),
        ({"a": 500, "b": 700, "control": 900}, None, "Every variant did harm: 7.00% converted"),
        ({"a": 500, "b": 550, "control": 600}, None, "Variant `a` did harm: 5.00% converted"),
        ({"a": 700, "b": 710, "control": 300}, None, "no variant is clearly best"),
        ({"a": 700, "b": 710, "c": 300}, None, "Variant `c` fell behind: 3.00% converted with `c`"),
        (
            {"treatment": 700, "control": 500},
            "treatment",
            "The push worked: 7.00% converted with it, against 5.00% with no push",
        ),
        ({"treatment": 500, "control": 700}, None, "The push did harm"),
        ({"all": 500}, None, "5.00% of 10,000 users converted, but only a control group could"),
    ],
)
def test_the_sentence_and_the_winner_follow_the_numbers(hits, winner, summary):
    analysis = analysed(hits)
    assert analysis.winner == winner
    assert summary in analysis.summary()


def test_an_early_look_needs_stronger_numbers():
    hits = {"a": 500, "b": 590}
    early = analysed(hits, is_final=False)
    assert (analysed(hits).winner, early.winner, early.leader) == ("b", None, "b")
    assert "too early to tell" in early.summary()
    assert analysed({"a": 500, "b": 700}, is_final=False).summary().startswith("So far, variant")


def test_opens_are_not_compared_with_the_control_group():
    analysis = analysed({"a": 500, "b": 700, "control": 0}, by=Measure.OPENS)
    assert [(each.arm, each.against) for each in analysis.comparisons] == [("b", "a")]
    assert analysis.arms[-1].rate is None
    assert analysed({"treatment": 500, "control": 0}, by=Measure.OPENS).winner is None


def test_arms_whose_sizes_are_off_are_flagged_and_have_no_winner():
    hits = {"a": 500, "b": 700}
    assert not analysed(hits, weights=[100, 104]).sizes_off
    analysis = analysed(hits, weights=[100, 105])
    assert (analysis.sizes_off, analysis.winner) == (True, None)
    assert analysis.summary().startswith("Do not compare")


def test_a_push_that_reached_nobody_gets_no_credit():
    arms = [Arm("treatment", 10_000, 0, converted=700), Arm("control", 10_000, 0, converted=500)]
    analysis = Analysis(arms, [1, 1], Measure.GOAL, is_final=True)
    assert (analysis.winner, analysis.summary()) == (None, "It reached nobody")


def test_an_empty_arm_is_compared_with_nothing_and_the_first_of_a_tie_leads():
    arms = [Arm("a", 0, 0, converted=0), Arm("b", 2, 2, converted=0), Arm("c", 1, 1, converted=0)]
    analysis = Analysis(arms, [1, 1, 1], Measure.GOAL, is_final=True)
    assert (analysis.leader, analysis.winner, len(analysis.comparisons)) == ("a", None, 1)


def test_among_several_equal_arms_some_pair_differs_at_most_one_time_in_twenty():
    generator, false_findings = random.Random(3), 0
    for _ in range(1000):
        names = ("a", "b", "c", "control")
        hits = {name: sum(generator.random() < 0.2 for _ in range(300)) for name in names}
        false_findings += any(each.clear for each in analysed(hits, 300).comparisons)
    assert 20 < false_findings <= 55
