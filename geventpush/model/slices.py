"""What a claim hands to a sender, and what the sender hands back."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from geventpush.model.devices import DeadToken, Ending, Job
from geventpush.model.outcome import Outcome
from geventpush.model.tickets import Tickets
from geventpush.model.urgent import URGENT_RUN


class LaneCounts(Struct, frozen=True):
    """Replies seen while a lane proves its settings."""

    accepted: int = 0
    dead: int = 0
    refused: int = 0


class Lease(Struct, frozen=True, rename={"devices_expire_at": "ends"}):
    """A slice, and the state of its run, lane and provider at the claim. Written by claim.lua."""

    token: str
    run: str
    provider: str
    offset: int
    """Where the slice starts in its job."""
    count: int
    claimed_at: int
    devices_expire_at: int = 0
    crashes: int = 0
    """How many earlier leases of this slice ran out without being settled."""
    drain: Outcome | None = None
    """If set, the slice ends with this outcome and nothing is sent: its run is cancelled or
    expired, or it met too many crashes."""
    drain_reason: str | None = None
    is_screening: bool = False
    """If true, end the devices that need no request, and hand the others back unsent."""
    is_canary: bool = False
    revision: int = 1
    winner: str | None = None
    """The variant that the devices outside the run's test get, once it is chosen."""
    fed: bool = False
    """Whether the run's audience has been read to its end."""
    round: int = 0
    """How often the run was edited, or resumed from a hold."""
    forced: bool = False
    """Whether `resume --force` opened the lane, so that refusals fail instead of holding it."""
    proving: LaneCounts | None = None
    """The lane's counts so far, while it proves its settings. None once it is open."""
    provider_failures: int = 0
    """If this is above 0, the provider is backed off and this slice is its probe."""
    provider_ok_at: int = 0
    """When the provider last answered one of the app's slices."""

    @property
    def is_urgent(self) -> bool:
        return self.run == URGENT_RUN

    @property
    def may_request(self) -> bool:
        return not (self.drain or self.is_screening)

    def log_fields(self) -> dict[str, str | int]:
        """The fields that name this slice in the log and in the public sorted set."""
        return {
            "slice": self.token,
            "run": self.run,
            "provider": self.provider,
            "devices": self.count,
        }


@dataclass(frozen=True, slots=True)
class Requeue:
    """Devices that go back to their lane, as a new job that is due after `delay_s`."""

    job: Job
    delay_s: float


class Backoff(Struct, frozen=True):
    """A wait for all of an app's requests to one provider."""

    delay_ms: int
    reason: str
    restart_ramp: bool


class QuotaWait(Struct, frozen=True):
    """A wait for all of an app's campaigns, until its quota at one provider is renewed."""

    until_ms: int
    reason: str


class Rest(Struct, frozen=True):
    """The whole run waits for something that the stages need, such as the audience's database."""

    delay_ms: int
    subject: str
    reason: str


@dataclass(slots=True)
class Settlement:
    """What became of a slice. Each device is in exactly one of `endings` and `requeues`."""

    endings: list[Ending] = field(default_factory=list)
    requeues: list[Requeue] = field(default_factory=list)
    retired: dict[bytes, DeadToken] = field(default_factory=dict)
    """Records of the tokens that later campaigns should skip, by digest."""
    tickets: Tickets | None = None
    """The accepted devices whose receipts are to be fetched later."""
    requested: int = 0
    """How many of the devices' requests left, or may have left."""
    turned_away: int = 0
    """How many of those were refused for the settings or a quota. They use up no canary."""
    moved: bool = False
    """Whether the slice counts as progress, which puts off a stall."""
    lane_counts: LaneCounts | None = None
    opens_lane: bool = False
    hold: str | None = None
    """Why the lane must be held, if it must."""
    alerts: dict[str, str] = field(default_factory=dict)
    """Problems to log for a person although they hold no lane: a reason for each event's name."""
    waits_for: str | None = None
    """Why one of the provider's several services is down."""
    suspects: set[str] = field(default_factory=set)
    """The failed tokens for which the provider blamed the token, and not the message."""
    backoff: Backoff | None = None
    quota_wait: QuotaWait | None = None
    provider_answered: bool = False
    """Whether any reply shows that the provider is up, which ends a back-off."""
    deferred_until: int | None = None
    """When the last of the devices that a stage deferred is due."""
    rest: Rest | None = None
    is_all_screened: bool = False
    """The stages ended or deferred every device, so the next jobs may hold many more such."""
    undecodable_job: bytes | None = None
    """A job that could not be decoded, which the ledger keeps for inspection."""
    job: Job | None = None
    """The slice's devices and messages, from which the store reports to waiting callers."""

    @property
    def retrying(self) -> int:
        return sum(len(requeue.job.devices) for requeue in self.requeues)

    def reasons(self) -> Counter[str]:
        """Count the reasons of the devices that ended and of those that will be tried again."""
        reasons = count_reasons(self.endings)
        for requeue in self.requeues:
            if requeue.job.reason:
                reasons[requeue.job.reason] += len(requeue.job.devices)
        return reasons


def count_outcomes(endings: Iterable[Ending]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for ending in endings:
        counts[ending.outcome.value] += len(ending.devices)
    return counts


def count_reasons(endings: Iterable[Ending]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for ending in endings:
        if ending.reason:
            counts[ending.reason] += len(ending.devices)
    return counts
