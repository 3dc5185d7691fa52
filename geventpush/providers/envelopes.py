"""What a provider is given to send: a batch of devices, and their messages in envelopes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from xxhash import xxh32_intdigest

from geventpush.model.devices import Cell, Target
from geventpush.model.message import Message
from geventpush.model.personal import Fills

T = TypeVar("T")


@dataclass(frozen=True, slots=True, eq=False)
class Envelope:
    """A message, with what its run or urgent push adds to it. Equal only to itself."""

    message: Message
    collapse_id: str
    """The collapse id to use if the message has none."""
    target: Target = "token"

    @property
    def collapse_number(self) -> int:
        """The collapse id as a number below 2**31, for providers that take no text."""
        return xxh32_intdigest((self.message.collapse_id or self.collapse_id).encode()) >> 1


@dataclass(frozen=True, slots=True)
class Batch:
    """The devices of one call of `Provider.send`, as columns. Verdicts are by position in them."""

    tokens: list[str]
    envelopes: list[Envelope]
    """One envelope for all the devices, or one for each device."""
    fills: list[Fills] | None = None
    """Each device's personal texts, for the marks in the message of the only envelope."""
    is_urgent: bool = False
    run: str = ""
    ids: list[Cell] = field(default_factory=list)
    user_ids: list[Cell] = field(default_factory=list)
    attempts: int = 0
    """How often these devices have failed while others passed."""
    tickets: dict[int, str] = field(default_factory=dict)
    """`send` fills this in: by position, the id under which an accepted push will get a receipt."""

    @property
    def each_envelope(self) -> list[Envelope]:
        """The envelope of each device."""
        return self.envelopes * len(self.tokens) if len(self.envelopes) == 1 else self.envelopes

    def for_each(self, make: Callable[[Envelope], T]) -> list[T]:
        """What `make` gives for each device's envelope. Devices that share one share the result."""
        if len(self.envelopes) == 1:
            return [make(self.envelopes[0])] * len(self.tokens)
        made = {envelope: make(envelope) for envelope in set(self.envelopes)}
        return list(map(made.__getitem__, self.envelopes))
