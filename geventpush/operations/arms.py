"""Finds who is in each arm of a run, from its jobs, its ledger and those of its retries."""

from collections.abc import Iterable
from itertools import count, takewhile

import msgspec

from geventpush.model.cooperative import give_way
from geventpush.model.devices import Ending, Job
from geventpush.model.events import EventKind
from geventpush.model.outcome import Outcome
from geventpush.model.roster import Roster
from geventpush.model.run import RETRY_MARK
from geventpush.store import contents, events, ledger, runs
from geventpush.store.shard import Shard

EVERYONE = "all"
"""The one arm of a run that is no experiment."""


class Assignment:
    def __init__(self, shard: Shard, run: str, names: Iterable[str]) -> None:
        self.arms = {name: Roster() for name in names}
        self.after_test = Roster()
        self.has_pending = False
        """Whether a device of some arm has no outcome yet."""
        # Pending devices count too, or a slow campaign would compare its first users with the whole
        # control group. Their jobs are read before the ledger, to which they move.
        self._read_jobs(shard, run)
        self.sent_ms = self._read_ledger(shard, run)
        """When each slice with an accepted device of some arm was settled. Retries are left out."""
        retries = (f"{run}{RETRY_MARK}{number}" for number in count(1))
        for retry in takewhile(lambda name: runs.was_submitted(shard, name), retries):
            self._read_ledger(shard, retry)
        for roster in (*self.arms.values(), self.after_test):
            roster.close()

    def _read_jobs(self, shard: Shard, run: str) -> None:
        for _, blob in contents.jobs(shard, run):
            try:
                job = msgspec.msgpack.decode(blob, type=Job)
            except msgspec.DecodeError:
                continue
            self._roster_of(job).add(job.devices)
            self.has_pending |= not job.after_test
            give_way()

    def _read_ledger(self, shard: Shard, run: str) -> list[int]:
        opened, sent_ms = events.DevicesWith(shard, run, EventKind.OPENED), []
        for entry in ledger.entries(shard, run):
            for ending in entry.endings:
                roster, is_reached = self._roster_of(ending), ending.outcome is Outcome.ACCEPTED
                roster.add(ending.devices, is_reached=is_reached)
                if positions := opened.positions_in(ending):
                    roster.add_opened(ending.devices.pick(positions))
                if is_reached and not ending.after_test:
                    sent_ms.append(entry.at_ms)
                give_way()
        return sent_ms

    def _roster_of(self, group: Job | Ending) -> Roster:
        if group.after_test:
            return self.after_test
        # The devices of a job that could not be decoded have no arm, and count nowhere.
        return self.arms.get(group.variant or EVERYONE) or Roster()
