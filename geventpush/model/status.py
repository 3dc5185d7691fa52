"""The status of a run and of a daemon, as commands, the API and the log report them."""

from enum import StrEnum
from typing import TypedDict, cast

from msgspec import Struct

from geventpush.model.events import EventKind
from geventpush.model.outcome import Outcome
from geventpush.model.run import FIRST_MARK, RETRY_MARK, SCHEDULE_MARK, campaign_of
from geventpush.model.timestamps import iso
from geventpush.model.urgent import URGENT_RUN

LATE_AFTER_S = 5


class State(StrEnum):
    SCHEDULED = "scheduled"
    SENDING = "sending"
    PAUSED = "paused"
    DONE = "done"
    CANCELLED = "cancelled"


class Kind(StrEnum):
    """A `schedule` is a cron campaign itself, which starts an `occurrence` each time."""

    CAMPAIGN = "campaign"
    SCHEDULE = "schedule"
    OCCURRENCE = "occurrence"
    RETRY = "retry"
    URGENT = "urgent"


def kind_of(run: str, *, is_cron: bool) -> Kind:
    if "@" not in run:
        return Kind.SCHEDULE if is_cron else Kind.CAMPAIGN
    if run == URGENT_RUN:
        return Kind.URGENT
    return Kind.RETRY if RETRY_MARK in run else Kind.OCCURRENCE


class Status(TypedDict):
    """A run, as `--json` prints it and the client returns it. See docs/commands.md."""

    id: str
    app: str
    address: str
    campaign: str
    kind: str
    title: str | None
    state: str
    paused_by: str | None
    reason: str | None
    holds: dict[str, str]
    total: int
    total_final: bool
    pending: int
    accepted: int
    dead: int
    failed: int
    skipped: int
    expired: int
    cancelled: int
    unknown: int
    users: int | None
    accepted_users: int | None
    opened: int | None
    received: int | None
    reasons: dict[str, int]
    outages: dict[str, str]
    revision: int
    fallback_zone: int
    late_s: float
    created_at: str | None
    due_at: str | None
    started_at: str | None
    ended_at: str | None
    waiting_until: str | None
    deferred_until: str | None
    waiting_pushes: int
    unexported: int | None
    winner: str | None
    winner_basis: str | None
    winner_due_at: str | None
    awaiting_winner: int
    cron_state: str | None
    next_run: str | None


class DaemonFacts(Struct, frozen=True):
    """What a daemon publishes about itself with each heartbeat."""

    name: str
    version: str
    started_at: str
    pool: int
    busy: int
    providers: list[str] = []
    """The providers that its settings have for the app. Daemons before version 0.3 do not say."""
    features: tuple[str, ...] = ()
    """The features that it honours. Daemons before version 0.3 have none."""
    settings_loaded_at: str | None = None
    """When it read the settings that are in force: at its start, or at a reload."""
    settings_rejected_at: str | None = None
    """When it rejected the settings of its latest reload, if it did."""


class LaneStatus(Struct, frozen=True):
    """One lane's pending devices, and how long the first of them has been due."""

    devices: int
    overdue_ms: int
    waits_for_rate: bool = False
    """Its last claim was refused because the provider's rate was used up."""


class CronStatus(Struct, frozen=True):
    """The state of a cron campaign, when its next run is due, and the name of its latest."""

    state: State
    next_run_ms: int | None
    last_run: str | None


class ChosenWinner(Struct, frozen=True):
    name: str
    basis: str
    """`proven` if the numbers showed it, `unproven` if it only led, or `person`."""
    rows_read: int = 0
    """How many rows its test was drawn from, if a full queue kept the others from being read."""

    @property
    def caveat(self) -> str | None:
        if not self.rows_read:
            return None
        return (
            f"the queue was full, so the test was drawn from only the first {self.rows_read:,} rows"
            " of the audience"
        )


class RunStatus(Struct, frozen=True):
    id: str
    app: str
    state: State
    reason: str | None
    holds: dict[str, str]
    outages: dict[str, str]
    total: int
    total_final: bool
    pending: int
    lanes: dict[str, LaneStatus]
    counts: dict[Outcome, int]
    reasons: dict[str, int]
    created_ms: int
    due_ms: int
    started_ms: int | None
    ended_ms: int | None
    moved_ms: int
    """When its slowest lane last made progress, from which a stall is measured. During a planned
    wait, such as for its start, this is when the wait ends."""
    waiting_until_ms: int | None
    """When the next pending device is due, if none is due now."""
    deferred_until_ms: int | None
    """When the last of the devices that wait for quiet hours to end is due."""
    read_ms: int
    """When this status was read, by Redis's clock."""
    revision: int
    fallback_zone: int
    """How many devices had no valid time zone of their own."""
    cron: CronStatus | None
    """The cron state of this campaign, or of the campaign that started this run."""
    users: int | None = None
    """Its distinct users, once it has ended and `operations.user_counts` has counted them."""
    accepted_users: int | None = None
    """Those of its users who have at least one accepted device."""
    events: dict[EventKind, int] = {}
    """How many devices have had each event. Empty unless the run is tracked."""
    waiting_pushes: int = 0
    """For the urgent run: how many pushes wait for their time or a look-up. None is in `total`."""
    title: str | None = None
    """The start of its message. Version 0.2 did not store it."""
    paused_by: str | None = None
    winner: ChosenWinner | None = None
    winner_due_ms: int | None = None
    """When the winner is to be chosen. It is known once the test is sent, and until the choice."""
    awaiting_winner: int = 0
    """How many of the pending devices wait for a winner to be chosen."""
    unexported: int | None = None
    """How many of its results and events are not exported yet. None without an export."""

    @property
    def is_cron(self) -> bool:
        """Whether this is a cron campaign itself, which only starts a run at each occurrence."""
        return self.cron is not None and "@" not in self.id

    @property
    def is_urgent(self) -> bool:
        return self.id == URGENT_RUN

    @property
    def kind(self) -> Kind:
        return kind_of(self.id, is_cron=self.is_cron)

    @property
    def address(self) -> str:
        """The id that means this run and no other."""
        return self.id + {Kind.CAMPAIGN: FIRST_MARK, Kind.SCHEDULE: SCHEDULE_MARK}.get(
            self.kind, ""
        )

    @property
    def late_s(self) -> float:
        return max(self.started_ms - self.due_ms, 0) / 1000 if self.started_ms else 0

    @property
    def is_over(self) -> bool:
        return self.ended_ms is not None or self.state is State.DONE

    @property
    def is_live(self) -> bool:
        """Whether it can still be paused, edited or cancelled."""
        return not self.is_over and self.state is not State.CANCELLED

    @property
    def seconds(self) -> float:
        return ((self.ended_ms or self.read_ms) - self.started_ms) / 1000 if self.started_ms else 0

    def tally(self) -> dict[str, int]:
        counts = {outcome.value: self.counts[outcome] for outcome in Outcome}
        return {
            "total": self.total,
            "total_final": self.total_final,
            "pending": self.pending,
            **counts,
        }

    def public(self) -> Status:
        instants = {
            "created_at": self.created_ms,
            "due_at": self.due_ms,
            "started_at": self.started_ms,
            "ended_at": self.ended_ms,
            "waiting_until": self.waiting_until_ms,
            "deferred_until": self.deferred_until_ms,
            "winner_due_at": self.winner_due_ms,
            "next_run": self.cron and self.cron.next_run_ms,
        }
        fields = {
            "id": self.id,
            "app": self.app,
            "address": self.address,
            "campaign": campaign_of(self.id),
            "kind": self.kind.value,
            "title": self.title,
            "state": self.state.value,
            "paused_by": self.paused_by,
            "reason": self.reason,
            "holds": self.holds,
            **self.tally(),
            "users": self.users,
            "accepted_users": self.accepted_users,
            **{kind.value: self.events.get(kind) for kind in EventKind},
            "reasons": self.reasons,
            "outages": self.outages,
            "revision": self.revision,
            "fallback_zone": self.fallback_zone,
            "late_s": self.late_s,
            **{
                key: iso(at) if isinstance(at, int) and at else None for key, at in instants.items()
            },
            "waiting_pushes": self.waiting_pushes,
            "unexported": self.unexported,
            "winner": self.winner and self.winner.name,
            "winner_basis": self.winner and self.winner.basis,
            "awaiting_winner": self.awaiting_winner,
            "cron_state": self.cron and self.cron.state.value,
        }
        return cast("Status", fields)
