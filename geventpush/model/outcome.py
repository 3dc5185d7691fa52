"""The outcomes in which a device can end, and the verdicts that providers give on replies."""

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
    """What a reply calls for. A provider chooses one, and the engine carries it out."""

    DEAD = auto()
    """The token is gone: retire it."""
    SUSPECT = auto()
    """The token is refused. Either it is bad or the settings are wrong, and the two look alike."""
    FAIL = auto()
    """The message is refused for good; the token may be fine."""
    RETRY = auto()
    """The server has a fault, which may concern this one request or be an outage."""
    RETRY_THEN_HOLD = auto()
    """Outages and wrong settings both cause this reply. Retry, and hold if it lasts."""
    DELAY = auto()
    """Too many messages for this one device."""
    THROTTLE = auto()
    """Too many messages for the whole project."""
    QUOTA = auto()
    """Not sent, because the app's quota for the day is used up. `retry_after_s` is until when."""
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
    """It was not processed: send it again on another connection. The engine never sees this."""
    RESEND_THEN_HOLD = auto()
    """Like RESEND, but only once, and then HOLD. The engine never sees this."""
    REAUTH = auto()
    """Renew the credential and send it again, once. The engine never sees this."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """A provider's judgement on a device that was not accepted. An accepted one gets none."""

    action: Action
    reason: str = ""
    """A short code, the provider's own if it has one. Reasons are counted, so they must be few."""
    detail: str = ""
    """The provider's or the network's words, for a person."""
    retry_after_s: float | None = None
    dead_since_ms: int | None = None
    if_common: Action | None = None
    """The action to take instead, HOLD or THROTTLE, if many devices get this same reply."""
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
"""Verdicts by the device's position in the batch. A position that is absent was accepted."""
