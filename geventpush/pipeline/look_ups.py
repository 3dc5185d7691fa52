"""All that the stages ask of the world outside, so that they stay pure functions."""

from geventpush.model.devices import DeadToken, DigestSet, split_digests
from geventpush.store.pages import look_up_rows
from geventpush.store.shard import Shard

TokenFacts = tuple[list[int], dict[int, DeadToken]]


class LookUps:
    """The questions, answered as if nothing were known. Planning uses it for a first look."""

    def tokens(self, digests: bytes) -> TokenFacts:
        """The positions that the run has queued before, and the records of dead tokens."""
        return [], {}


class LiveLookUps(LookUps):
    """The answers for a run that a daemon feeds and sends."""

    def __init__(self, shard: Shard, run: str) -> None:
        self._shard = shard
        self._run = run

    def tokens(self, digests: bytes) -> TokenFacts:
        return look_up_rows(self._shard, self._run, digests)


class ReadOnlyLookUps(LiveLookUps):
    """The answers for a dry run or a test. What a run would store is kept in memory."""

    def __init__(self, shard: Shard, run: str) -> None:
        super().__init__(shard, run)
        self._queued = DigestSet()

    def note_queued(self, digests: bytes) -> None:
        for digest in split_digests(digests):
            self._queued.add(digest)

    def tokens(self, digests: bytes) -> TokenFacts:
        seen = [at for at, digest in enumerate(split_digests(digests)) if digest in self._queued]
        return seen, super().tokens(digests)[1]
