"""What the callers of gorush's API are told of their pushes, whichever daemon sent them."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field

from msgspec import Struct

from geventpush.model.devices import Ending, GorushMeta, Target
from geventpush.model.outcome import Outcome


class Failure(Struct, frozen=True, omit_defaults=True):
    platform: str
    token: str
    outcome: Outcome
    reason: str
    target: Target = "token"
    blames_token: bool = False


class Receipt(Struct, frozen=True):
    """Some more of a waiter's devices have ended."""

    waiter: str
    ended: int
    failures: list[Failure]


class Feedback(Struct, frozen=True, omit_defaults=True):
    failure: Failure
    notif_id: str = ""
    text: str = ""


@dataclass(slots=True)
class GorushReport:
    """Stored in the same step as the outcomes that it tells of."""

    tally: Counter[str] = field(default_factory=Counter)
    receipts: list[Receipt] = field(default_factory=list)
    feedback: list[Feedback] = field(default_factory=list)


def report_on(
    relays: Mapping[int, GorushMeta],
    endings: Iterable[Ending],
    ended: Mapping[int, int],
    suspects: Container[str] = (),
) -> GorushReport:
    """`relays` and `ended` are by the `push` column, which accepted devices no longer have."""
    report, accepted_by = GorushReport(), None
    failures: dict[int, list[Failure]] = defaultdict(list)
    for ending in endings:
        if ending.outcome is Outcome.ACCEPTED:
            accepted_by = ending.platform
            continue
        platform, devices = ending.platform or "", ending.devices
        for token, number in zip(devices.tokens, devices.others["push"], strict=True):
            if relay := relays.get(number):
                given, reason = relay.spellings.get(token, token), ending.reason or ""
                failures[number].append(
                    Failure(
                        platform, given, ending.outcome, reason, relay.target, token in suspects
                    )
                )
                report.tally[f"{platform}.error"] += 1
    for number, relay in relays.items():
        if accepted := ended[number] - len(failures[number]):
            report.tally[f"{accepted_by}.success"] += accepted
        if relay.waiter and ended[number]:
            report.receipts.append(Receipt(relay.waiter, ended[number], failures[number]))
        if relay.has_hook:
            report.feedback += [Feedback(f, relay.notif_id, relay.text) for f in failures[number]]
    return report
