"""What the callers of gorush's API are told of their pushes, whichever daemon sent them."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec import Struct

from geventpush.model.devices import Target
from geventpush.model.outcome import Outcome


class Failure(Struct, frozen=True, omit_defaults=True):
    platform: str
    token: str
    outcome: Outcome
    reason: str
    target: Target = "token"
    blames_token: bool = False


class Receipt(Struct, frozen=True):
    """News for a request that waits: `ended` more of its devices have an outcome."""

    waiter: str
    ended: int
    failures: list[Failure]


class Feedback(Struct, frozen=True, omit_defaults=True):
    failure: Failure
    notif_id: str = ""
    text: str = ""


@dataclass(slots=True)
class GorushReport:
    """What some outcomes mean to gorush's callers. It is stored in the same step as they are."""

    tally: Counter[str] = field(default_factory=Counter)
    receipts: list[Receipt] = field(default_factory=list)
    feedback: list[Feedback] = field(default_factory=list)
