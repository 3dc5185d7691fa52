"""A slice's verdicts taken together, since a reply means more when many devices get it."""

from collections import Counter
from dataclasses import replace

from geventpush.model.devices import Job
from geventpush.model.outcome import Action, Verdict, Verdicts
from geventpush.model.slices import Lease

TROUBLE = (Action.RETRY, Action.RETRY_THEN_HOLD, Action.DOUBT)
"""Faults that may be one device's bad luck, or the provider's outage."""
REFUSED = (Action.SUSPECT, Action.FAIL)
"""Refusals that may be one device's fault, or that of the settings."""
NOT_SENT = (Action.UNSENT, Action.UNREACHABLE, Action.WAIT, Action.QUOTA)


class SliceVerdicts:
    """What the judge and its policies know of one slice. `job` holds just the slice's devices."""

    def __init__(self, lease: Lease, job: Job, verdicts: Verdicts) -> None:
        self.lease, self.job, self.by_position = lease, job, verdicts
        self.size = len(job.devices)
        self.accepted = self.size - len(verdicts)

    def count(self, *actions: Action) -> int:
        return sum(each.action in actions for each in self.by_position.values())

    def count_unsent(self) -> int:
        """How many devices surely made no request."""
        return sum(v.action in NOT_SENT and not v.has_left for v in self.by_position.values())

    def commonest(self, *actions: Action) -> Verdict | None:
        found = Counter(each for each in self.by_position.values() if each.action in actions)
        return found.most_common(1)[0][0] if found else None

    def positions_that_may(self, action: Action) -> list[int]:
        """The positions of the verdicts that call for `action` if enough devices get them."""
        return [at for at, each in self.by_position.items() if each.if_common is action]

    def escalate(self, action: Action) -> None:
        """Give `action` to those verdicts, because enough devices did get them."""
        self.by_position = self.by_position | {
            at: replace(self.by_position[at], action=action)
            for at in self.positions_that_may(action)
        }
