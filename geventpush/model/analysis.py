"""From the arms' counts to what they show: rates, comparisons, a winner, and one sentence."""

from collections.abc import Sequence
from itertools import combinations

from msgspec.structs import replace

from geventpush.model import statistics
from geventpush.model.experiment import CONTROL, Measure
from geventpush.model.report import Arm, Comparison
from geventpush.model.statistics import Proportion

EARLY_ALPHA = 0.001
"""The p that a difference needs while the numbers may still change.

Whoever looks often and stops at the first p below 0.05 finds far more than 5% of false ones.
"""
SIZES_OFF_ALPHA = 0.001


def percent(rate: float | None) -> str:
    return f"{rate or 0:.2%}"


def points(difference: float) -> str:
    """A difference of two rates in percentage points, with its sign."""
    return f"{100 * difference:+.2f}"


def pairs_of(names: Sequence[str]) -> list[tuple[str, str]]:
    """Each variant against the control group, and then against each variant before it."""
    variants = [name for name in names if name != CONTROL]
    against_control = [(name, CONTROL) for name in variants if CONTROL in names]
    return [*against_control, *((later, first) for first, later in combinations(variants, 2))]


class Analysis:
    def __init__(
        self,
        arms: Sequence[Arm],
        weights: Sequence[float] | None,
        by: Measure | None,
        *,
        is_final: bool,
    ) -> None:
        """`arms` have only their counts. `is_final` says that no later look will be acted on."""
        self._by, self._is_final = by, is_final
        self._verb = "converted" if by is Measure.GOAL else "opened"
        sizes = [arm.users for arm in arms]
        self.sizes_off = (
            weights is not None and statistics.split_test(sizes, weights) < SIZES_OFF_ALPHA
        )
        # The control group gets no push, so it has no rate of opens.
        self._samples = {
            arm.name: Proportion(
                (arm.converted if by is Measure.GOAL else arm.opened) or 0, arm.users
            )
            for arm in arms
            if arm.users and (by is Measure.GOAL or (by and arm.name != CONTROL))
        }
        self._reached = {arm.name: arm.reached for arm in arms}
        self.arms = list(map(self._with_rate, arms))
        self.comparisons = self._compare()
        variants = [arm for arm in self.arms if arm.name != CONTROL]
        # The sort is stable, so of variants that tie the first one leads.
        self.leader, *self._rivals = (
            arm.name for arm in sorted(variants, key=lambda arm: -(arm.rate or 0))
        )

    @property
    def winner(self) -> str | None:
        """The variant that clearly beats all others, or if it is alone, the control group."""
        beats_all = all(self._beats(self.leader, other) for other in self._rivals or [CONTROL])
        return self.leader if beats_all and not self._beats(CONTROL, self.leader) else None

    @property
    def is_undecided(self) -> bool:
        """Whether arms were compared, and no difference is clear."""
        return bool(self.comparisons) and not any(each.clear for each in self.comparisons)

    def _with_rate(self, arm: Arm) -> Arm:
        if not (sample := self._samples.get(arm.name)):
            return arm
        return replace(arm, rate=sample.rate, **statistics.wilson(sample)._asdict())

    def _compare(self) -> list[Comparison]:
        pairs, samples = pairs_of(list(self._samples)), self._samples
        ps = statistics.holm([statistics.z_test(samples[a], samples[b]) for a, b in pairs])
        alpha = statistics.ALPHA if self._is_final else EARLY_ALPHA
        comparisons = []
        for (arm, against), p in zip(pairs, ps, strict=True):
            first, second = samples[arm], samples[against]
            low, high = statistics.newcombe(first, second)
            was_sent = bool(self._reached[arm] or self._reached[against])
            is_trusted = was_sent and statistics.is_testable(first, second) and not self.sizes_off
            is_clear = is_trusted and p < alpha and not low <= 0 <= high
            difference = first.rate - second.rate
            comparisons.append(Comparison(arm, against, difference, low, high, p, is_clear))
        return comparisons

    def _beats(self, better: str, worse: str) -> bool:
        pair = {better, worse}
        is_clear = any(each.clear and {each.arm, each.against} == pair for each in self.comparisons)
        return is_clear and self._samples[better].rate > self._samples[worse].rate

    def summary(self) -> str:
        """What the numbers show, as a sentence without its full stop."""
        users, reached = sum(arm.users for arm in self.arms), sum(self._reached.values())
        if self.sizes_off:
            return "Do not compare these arms: their sizes are too far from their weights"
        if not reached:
            return "It reached nobody" if self._is_final else "It has reached nobody yet"
        if not self._by:
            advice = "a `goal` or `track` would show what that achieves"
            return f"It reached {reached:,} of {users:,} users; {advice}"
        if not self.comparisons:
            return self._summary_of_one()
        if self.is_undecided:
            return self._summary_of_doubt()
        finding = self._finding()
        return finding[0].upper() + finding[1:] if self._is_final else f"So far, {finding}"

    def _summary_of_one(self) -> str:
        ((name, sample),) = self._samples.items()
        share = f"{self._rate(name)} of {sample.size:,} users {self._verb}"
        if self._by is Measure.GOAL:
            share += ", but only a control group could show how many would have anyway"
        return share if self._is_final else f"So far, {share}"

    def _summary_of_doubt(self) -> str:
        if not self._is_final:
            return "It is too early to tell: no difference is clear yet"
        pairs = ((self._samples[c.arm], self._samples[c.against]) for c in self.comparisons)
        if not any(statistics.is_testable(*pair) for pair in pairs):
            return "The numbers are too small to tell"
        return "There is no clear difference: gaps like these can come by chance"

    def _finding(self) -> str:
        """The most useful of the clear differences."""
        variants = [self.leader, *self._rivals]
        helped = [name for name in variants if self._beats(name, CONTROL)]
        harmed = [name for name in variants if self._beats(CONTROL, name)]
        if self.winner and self._rivals:
            best = f"variant `{self.leader}` did best: {self._versus(self.leader, self._rivals[0])}"
            if CONTROL not in self._samples:
                return best
            joint = " and" if self.leader in helped else ", but that is not clearly above the"
            return f"{best}{joint} {self._rate(CONTROL)} with no push"
        doubt = "" if self._is_final else " yet"
        doubt = f", but no variant is clearly best{doubt}" if self._rivals else ""
        if helped:
            return f"the push worked: {self._versus(helped[0], CONTROL)}{doubt}"
        if harmed:
            culprit = "every variant" if harmed == variants else f"variant `{harmed[0]}`"
            culprit = culprit if self._rivals else "the push"
            return f"{culprit} did harm: {self._versus(harmed[0], CONTROL)}"
        better, worse = next((a, b) for a in variants for b in variants[::-1] if self._beats(a, b))
        return f"variant `{worse}` fell behind: {self._versus(worse, better)}{doubt}"

    def _versus(self, name: str, other: str) -> str:
        def label(arm: str) -> str:
            return "no push" if arm == CONTROL else f"`{arm}`" if self._rivals else "it"

        ours, theirs = self._rate(name), self._rate(other)
        return f"{ours} {self._verb} with {label(name)}, against {theirs} with {label(other)}"

    def _rate(self, name: str) -> str:
        return percent(self._samples[name].rate)
