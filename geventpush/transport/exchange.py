"""A batch of requests on its way, and what came back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

from gevent.event import Event

MAX_REPLY_BYTES = 16_384

Headers = Sequence[tuple[bytes, bytes]]
BuildRequests = Callable[[list[int]], Iterable[tuple[Headers, bytes]]]
"""Gives the headers and the body for each of some positions, in order."""


@dataclass(slots=True)
class Reply:
    status: int
    headers: Headers
    body: bytes
    retire_connection: Callable[[], None] = lambda: None
    is_whole: bool = True
    """False if the body ended early, was framed wrongly, or is over the limit."""

    def header(self, name: str) -> str | None:
        values = (value for key, value in self.headers if key == name.lower().encode())
        return next((value.decode("latin-1") for value in values), None)


def header_bytes(fields: Iterable[tuple[str, str]]) -> Headers:
    """Those of an HTTP/1.1 reply, as HTTP/2 would give them."""
    return [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in fields]


class NoReply(Enum):
    TIMED_OUT = "Timeout"
    CUT = "ConnectionLost"
    RESET = "StreamReset"
    MALFORMED = "MalformedRequest"
    """Our own HTTP/2 library refused to send it."""


class RefusedError(ConnectionError):
    """The server ended the connection with a GOAWAY whose data blames our credential."""

    def __init__(self, goaway_data: bytes) -> None:
        super().__init__("the server refuses the connection")
        self.reply = Reply(403, (), goaway_data)
        """The data as the body of a reply, so that the provider's table can judge it."""


class Exchange:
    """Each position is waiting, in flight, in `problems`, or else was answered with 200."""

    def __init__(self, positions: Iterable[int]) -> None:
        self.waiting = list(positions)
        self.in_flight = 0
        self.problems: dict[int, Reply | NoReply] = {}
        self.handed_back = 0
        self.failure: OSError | None = None
        """Why the waiting were given up, if no connection would take them."""
        self.changed = Event()

    def take(self, count: int) -> list[int]:
        taken = self.waiting[:count]
        del self.waiting[:count]
        self.in_flight += len(taken)
        return taken

    def finish(self, position: int, problem: Reply | NoReply | None) -> None:
        if problem is not None:
            self.problems[position] = problem
        self.in_flight -= 1
        if not self.in_flight:
            self.changed.set()

    def hand_back(self, position: int) -> None:
        """The server provably did not process it."""
        self.waiting.append(position)
        self.in_flight -= 1
        self.handed_back += 1
        self.changed.set()
