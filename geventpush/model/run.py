"""One sending of a campaign: its name and its stored plan."""

import hashlib
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from geventpush.model.campaign import OnDoubt, digest_of
from geventpush.model.experiment import TREATMENT, Experiment
from geventpush.model.goal import PlannedGoal
from geventpush.model.message import Message, is_collapse_id
from geventpush.model.schedule import Timing

RETRY_MARK = "@retry"
"""Stands in the name of a run that `retry` started, as in `sale@retry1`."""
FIRST_MARK, SCHEDULE_MARK = "@first", "@schedule"
"""A campaign's id means all its runs. With one of these after it, it means only the run of that
very name: the first, or the cron campaign itself."""


class Query(Struct, frozen=True, omit_defaults=True):
    database: str
    sql: str
    params: dict[str, Any] = {}


class Recheck(Struct, frozen=True):
    """A row that was read more than `after_ms` ago must still come from `query` to be sent."""

    query: Query
    after_ms: int


class Approval(Struct, frozen=True):
    """Who wrote and who approved a run's draft, and the count that the approver saw."""

    by: str
    authors: list[str]
    draft_revision: int
    rows: int
    devices: int

    @property
    def limits(self) -> dict[str, int]:
        """The run's fields by which it pauses when it is a fifth over the count."""
        return {
            "approved_devices": self.devices,
            "most_rows": self.rows * 6 // 5,
            "most_devices": self.devices * 6 // 5,
        }


class Plan(Struct, frozen=True, omit_defaults=True):
    """All that a daemon needs to feed and send a run. Stored as JSON."""

    message: Message
    """With an experiment, this is its first variant's. See `variants` and `for_variant`."""
    default_collapse_id: str
    providers: list[str]
    expires_after_ms: int
    rate: float | None = None
    on_doubt: OnDoubt = OnDoubt.RESEND
    query: Query | None = None
    """The audience's query. None if its rows were uploaded to Redis."""
    default_platform: str | None = None
    timing: Timing | None = None
    zone_is_named: bool = False
    """Whether `timing.zone` is known to be its author's choice. Version 0.2 does not store this."""
    canary: int | None = None
    revision: int = 1
    columns: list[str] = []
    """The columns that templates may name. Empty for a file or a list with no rows."""
    staged_by: str | None = None
    """The cron campaign whose uploaded rows this run reads."""
    fixed_parts: dict[str, str] = {}
    """A digest of each part of the campaign but its messages and its rate, by its key."""
    rows_digest: str = ""
    """A digest of the uploaded rows."""
    origin: str | None = None
    """Names the back office's row, so that a copy of that row counts as another campaign."""
    category: str | None = None
    """Its caps and quiet hours are those of the sending daemon's settings, so they can change."""
    recheck: Recheck | None = None
    """It has a copy of `query`, since the run that `retry` starts reads no query of its own."""
    track: bool = False
    """Whether each payload carries a reference, by which its app can report events."""
    experiment: Experiment | None = None
    canary_share: float = 0
    """The share of users that goes first, if the canary is a percentage."""
    seed: int = 0
    """A hash of the campaign's id, by which users are drawn for the two fields above."""
    goal: PlannedGoal | None = None
    approval: Approval | None = None
    """None if it was sent without a draft."""
    state_at_ms: int = 0
    """When an edit last changed its Live Activity. In a run that `retry` started, when the state
    that it repeats was current."""
    needs: list[str] = []
    """The features that a daemon must have to run it. `store.gate.admit` fills this in."""

    @property
    def variants(self) -> dict[str | None, Message]:
        """Every message that the run may send, by its variant. That is None with no experiment."""
        if self.experiment is None:
            return {None: self.message}
        return {each.name: each.message for each in self.experiment.variants}

    def unshared(self) -> dict[str | None, "Plan"]:
        """For each variant, a plan that sends it to everyone. It goes by None if it has no name."""
        plain = replace(self, experiment=None, canary_share=0)
        if list(self.variants) == [TREATMENT]:
            return {None: plain}
        return {name: replace(plain, message=each) for name, each in self.variants.items()}

    def for_variant(self, name: str | None) -> "Plan":
        """The plan with that variant's message as its own."""
        return replace(self, message=self.variants.get(name, self.message)) if name else self

    @property
    def at_may_have_offset(self) -> bool:
        """Whether the zone may be UTC only because `schedule.at` had an offset."""
        if not self.timing or self.timing.cron or self.timing.local:
            return False
        return self.timing.zone == "UTC" and not self.zone_is_named

    @property
    def has_live_activity(self) -> bool:
        return any(each.live_activity for each in self.variants.values())

    def stamped(self, run: str, due_ms: int) -> "Plan":
        """Give its Live Activity the time at which its devices were due, or it was edited.

        A push that leaves late then cannot undo a later update.
        """
        if not self.message.live_activity:
            return self
        at_ms = self.state_at_ms if RETRY_MARK in run else max(due_ms, self.state_at_ms)
        return replace(self, message=self.message.stamped(at_ms))

    @property
    def fingerprint(self) -> str:
        """A digest of the content, by which a campaign that is submitted twice is recognised.

        It is stored for a year, so its recipe must never change.
        """
        content = [self.fixed_parts, self.rows_digest, *self.variants.values(), self.rate]
        return digest_of([*content, self.origin] if self.origin else content)


def default_collapse_id(run: str) -> str:
    """Return a collapse id for the run, so that a repeated push replaces the first on the phone."""
    usable = run.isascii() and is_collapse_id(run)
    return run if usable else hashlib.sha256(run.encode()).hexdigest()[:32]


def seed_of(campaign: str) -> int:
    return int.from_bytes(hashlib.sha256(campaign.encode()).digest()[:8])


def campaign_of(run: str) -> str:
    """Return the campaign's id, without the `@...` of a retry or an occurrence."""
    return run.partition("@")[0] or run
