"""A run's experiment, as its plan stores it: the variants, the control group and the test."""

from msgspec import Struct

from geventpush.documents import Table
from geventpush.model.message import Message
from geventpush.units import Choice

CONTROL = "control"
"""The control group's name as an arm, and the reason with which its devices are skipped."""
TREATMENT = "treatment"
"""The name of the only variant of a campaign that has a control group and no `variants`."""


class Measure(Choice):
    """What a winner is chosen by."""

    GOAL = "goal"
    OPENS = "opens"


class Variant(Struct, frozen=True, omit_defaults=True):
    name: str
    weight: float
    message: Message
    """The whole message that its users get."""
    own: Table = {}
    """The keys that it lays over `Experiment.shared`, as they were written."""


class WinnerRule(Struct, frozen=True):
    test: float
    """The share of the whole audience that gets the variants. The rest waits for the winner."""
    after_ms: int
    """The winner is due this long after the last device of the test has ended."""
    by: Measure


class Experiment(Struct, frozen=True, omit_defaults=True):
    variants: list[Variant]
    """At least one, in the order of their names."""
    shared: Table = {}
    """The campaign's own `message`, as it was written. An edit lays the variants over it again."""
    control: float = 0
    """The share of the whole audience that gets nothing."""
    winner: WinnerRule | None = None
    earlier_winner: str | None = None
    """In a run that `retry` started: the winner of the run that it retries, so nobody waits."""

    @property
    def arms(self) -> dict[str, float]:
        """The share of the whole audience that each arm should have. The control comes last."""
        tested = self.winner.test if self.winner else 1 - self.control
        total = sum(each.weight for each in self.variants)
        shares = {each.name: tested * each.weight / total for each in self.variants}
        return shares | ({CONTROL: self.control} if self.control else {})
