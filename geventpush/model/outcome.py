"""What a provider's reply calls for, and how a device can end."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto


class Outcome(StrEnum):
    ACCEPTED = "accepted"
    DEAD = "dead"
    FAILED = "failed"
    SKIPPED = "skipped"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"


class Action(Enum):
    DEAD = auto()
    """The token is gone: retire it."""
    SUSPECT = auto()
    """A bad token, or wrong settings: the two look the same."""
    FAIL = auto()
    """The message is refused for good; the token may be fine."""
    RETRY = auto()
    """A server fault, which may be this device's bad luck or everyone's."""
    RETRY_THEN_HOLD = auto()
    """Seen in outages and with wrong settings: a fault of the settings if it lasts."""
    DELAY = auto()
    """Too many messages for this one device."""
    THROTTLE = auto()
    """Too many messages for the whole project."""
    DOUBT = auto()
    """The request left, and no reply came."""
    UNCLEAR = auto()
    """The provider acted on it, and its reply does not say how. It is never sent again."""
    WAIT = auto()
    """One of the provider's several services is down, which is no fault of the device."""
    UNREACHABLE = auto()
    """Not sent, because the provider cannot be reached."""
    UNSENT = auto()
    """Not sent, because we chose to stop."""
    HOLD = auto()
    """A person must mend the settings."""
    RESEND = auto()
    """Not processed: send it again on another connection. Never leaves a provider."""
    RESEND_THEN_HOLD = auto()
    """The same, once; a repeat is a fault of the settings. Never leaves a provider."""
    REAUTH = auto()
    """Renew the credential and send it again. Never leaves a provider."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """Anything but acceptance, which needs no object."""

    action: Action
    reason: str = ""
    """Short and from a small set, since it is counted: the provider's own code where it has one."""
    detail: str = ""
    """The provider's or the network's words, for a person."""
    retry_after_s: float | None = None
    dead_since_ms: int | None = None
    if_common: Action | None = None
    """HOLD or THROTTLE, for a reply that concerns one device unless many others get it too."""
    advised_delay_s: float = 0
    """The wait that the provider's manual asks for. `Retry-After` and `retry_delay` win."""
    has_left: bool = False
    """For WAIT and UNREACHABLE: this device's request did leave, and met the outage."""

    @property
    def code(self) -> str:
        """The reason without the provider's words that may follow it. Advice is kept by code."""
        return self.reason.partition(":")[0]


UNSENT = Verdict(Action.UNSENT)
Verdicts = dict[int, Verdict]
"""By position in the slice. A position that is absent was accepted."""
