"""A campaign's goal: which of the settings' [goals] it aims at, and for how long."""

from msgspec import Struct

from geventpush.units import Duration

DEFAULT_WITHIN = Duration(86400)


class Goal(Struct, frozen=True):
    """A goal of the settings, and how long after the last push a conversion still counts."""

    name: str
    within: Duration = DEFAULT_WITHIN.as_default()

    def __post_init__(self) -> None:
        if self.within < 1:
            raise ValueError('`within` must be at least "1s"')

    def planned(self) -> "PlannedGoal":
        return PlannedGoal(self.name.strip(), self.within.ms)


class PlannedGoal(Struct, frozen=True):
    """As a plan stores it. The SQL stays in the settings, where it can be mended after sending."""

    name: str
    within_ms: int
