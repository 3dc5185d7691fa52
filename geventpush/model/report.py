"""What a campaign achieved, as `geventpush report --json` and the API give it.

Rates and their differences are fractions, and `low` and `high` bound a 95% interval. What was not
measured is None, never 0. The docstrings appear in the OpenAPI document.
"""

from msgspec import Struct

from geventpush.model.experiment import Measure


class Arm(Struct, frozen=True):
    """The users who were assigned one variant, or the control group, whether reached or not."""

    name: str
    users: int
    reached: int
    opened: int | None = None
    converted: int | None = None
    value: float | None = None
    rate: float | None = None
    low: float | None = None
    high: float | None = None


class Comparison(Struct, frozen=True):
    """The rate of `arm` minus that of `against`. `p` is corrected for the other comparisons."""

    arm: str
    against: str
    difference: float
    low: float
    high: float
    p: float
    clear: bool
    """Whether the numbers show that the two differ."""


class Window(Struct, frozen=True):
    """The time in which conversions count. It is the same for every arm."""

    since: str
    until: str


class Report(Struct, frozen=True):
    """What a campaign achieved. `summary` says it in one sentence."""

    id: str
    app: str
    summary: str
    by: Measure | None
    goal: str | None
    window: Window | None
    final: bool
    """False while devices are pending, or while there is still time to convert or to open."""
    arms: list[Arm]
    comparisons: list[Comparison]
    winner: str | None
    winner_basis: str | None
    """`proven` if the numbers showed it, `unproven` if it only led at its time, or `person`."""
    after_test: Arm | None
    """The users who were outside the test, and so count in no arm."""
    sizes_off: bool
    """Whether the arms' sizes are further from their weights than chance explains."""
    warnings: list[str]
