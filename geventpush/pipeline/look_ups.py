"""All that the stages ask of the world outside, so that they stay pure functions."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from geventpush.audience.recheck import Rechecker
from geventpush.errors import InputError, UnreachableError
from geventpush.model.categories import Category
from geventpush.model.devices import Cell, DeadToken, Devices, DigestSet, split_digests
from geventpush.model.run import Query
from geventpush.model.users import digest_users
from geventpush.store import caps, opt_outs
from geventpush.store.pages import look_up_rows
from geventpush.store.shard import Shard

TokenFacts = tuple[list[int], dict[int, DeadToken]]


class CannotAnswerError(Exception):
    """A stage lacks what it needs to decide, so the run waits. `subject` names it in the status."""

    def __init__(self, subject: str, reason: str) -> None:
        super().__init__(reason)
        self.subject = subject


class LookUps:
    """The questions, answered as if nothing were known. Planning uses it for a first look."""

    def tokens(self, digests: bytes) -> TokenFacts:
        """The positions that the run has queued before, and the records of dead tokens."""
        return [], {}

    def current_rows(self, query: Query, ids: Sequence[Cell]) -> list[tuple[Cell, object]] | None:
        """The ids and token cells that the query now gives. None if they were only just read."""
        return None

    def opted_out(self, devices: Devices, category: str | None, at_ms: int) -> list[int]:
        """The positions whose users have opted out of everything, or of the category."""
        return []

    def capped(self, devices: Devices, category: Category, ids: bytes, at_ms: int) -> list[int]:
        """The positions whose users have no room for the charges with these `caps.charge_id`s."""
        return []


class _StoredLookUps(LookUps):
    def __init__(self, shard: Shard, run: str) -> None:
        self._shard = shard
        self._run = run
        self._digested: tuple[Devices, bytes] | None = None

    def tokens(self, digests: bytes) -> TokenFacts:
        return look_up_rows(self._shard, self._run, digests)

    def opted_out(self, devices: Devices, category: str | None, at_ms: int) -> list[int]:
        return opt_outs.among(self._shard, self._users(devices), category, at_ms)

    def capped(self, devices: Devices, category: Category, ids: bytes, at_ms: int) -> list[int]:
        return caps.charge(self._shard, category, self._users(devices), ids, only_at_ms=at_ms)

    def _users(self, devices: Devices) -> bytes:
        """Their users' digests, made once if the next stage asks about the same devices."""
        if self._digested is None or self._digested[0] is not devices:
            self._digested = devices, digest_users(devices)
        return self._digested[1]


class LiveLookUps(_StoredLookUps):
    """The answers for one page or one slice of a daemon's run."""

    def __init__(
        self,
        shard: Shard,
        run: str,
        recheckers: Mapping[str, Rechecker] = MappingProxyType({}),
        *,
        will_send: bool = True,
    ) -> None:
        """A slice that is only screened will not send, and so charges no cap."""
        super().__init__(shard, run)
        self._recheckers = recheckers
        self._will_send = will_send
        self._version: bytes | None = None
        self._asked: list[tuple[Devices, str | None, int, list[int]]] = []
        """Each question about opt-outs so far, with its answer."""

    def current_rows(self, query: Query, ids: Sequence[Cell]) -> list[tuple[Cell, object]]:
        if query.database not in self._recheckers:
            raise CannotAnswerError("settings", lacking(f"database `{query.database}`"))
        try:
            return self._recheckers[query.database].tokens_of(query, ids)
        except (UnreachableError, InputError) as error:
            raise CannotAnswerError("database", f"Rows cannot be rechecked. {error}") from None

    def opted_out(self, devices: Devices, category: str | None, at_ms: int) -> list[int]:
        if not self._asked:
            self._version = opt_outs.version(self._shard)
        found = super().opted_out(devices, category, at_ms) if self._version else []
        self._asked.append((devices, category, at_ms, found))
        return found

    def capped(self, devices: Devices, category: Category, ids: bytes, at_ms: int) -> list[int]:
        if not self._will_send:
            return super().capped(devices, category, ids, at_ms)
        return caps.charge(self._shard, category, self._users(devices), ids)

    def still_hold(self) -> bool:
        """Whether no user whom `opted_out` has let pass has opted out since."""
        if not self._asked or (version := opt_outs.version(self._shard)) == self._version:
            return True
        self._version = version
        ask = super().opted_out
        return all({*ask(*each[:3])} <= {*each[3]} for each in self._asked)


class ReadOnlyLookUps(_StoredLookUps):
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


def lacking(what: str) -> str:
    return f"The daemon's settings have no {what}. Add it, and reload the daemon with SIGHUP."
