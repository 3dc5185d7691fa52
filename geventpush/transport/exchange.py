"""A batch of requests in progress, and their replies. A request is known by its position in it."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

from gevent.event import Event

MAX_REPLY_BYTES = 16_384

MaySend = Callable[[], bool]
"""Asked before a request starts. It says no after a pause or the loss of a lease, for example."""
Headers = Sequence[tuple[bytes, bytes]]
BuildRequests = Callable[[list[int]], Iterable[tuple[Headers, bytes]]]
"""A function from positions to the headers and the body of each one's request, in order."""


@dataclass(slots=True)
class Reply:
    """An HTTP response. The names in `headers` are in lower case."""

    status: int
    headers: Headers
    body: bytes
    retire_connection: Callable[[], None] = lambda: None
    is_whole: bool = True
    """False if the body ended early, was framed wrongly, or is over the limit."""

    def header(self, name: str) -> str | None:
        values = (value for key, value in self.headers if key == name.lower().encode())
        return next((value.decode("latin-1") for value in values), None)


def stall_error(quiet_since: float, timeout: float) -> TimeoutError | None:
    """The error for a server that has answered nothing for longer than one request may take."""
    is_stalled = time.monotonic() - quiet_since > timeout + 1
    return TimeoutError(f"no request was answered within {timeout:g} s") if is_stalled else None


class NoReply(Enum):
    """Why a request got no reply. The value becomes the reason of its devices."""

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
    """The state of a batch. Each position is waiting, in flight, in `problems`, or got a 200."""

    def __init__(
        self, positions: list[int], build: BuildRequests, body_bytes: int, may_send: MaySend
    ) -> None:
        """`body_bytes` is an upper bound on the size of one request's body."""
        self.waiting = list(positions)
        self.build, self.body_bytes, self.may_send = build, body_bytes, may_send
        self.in_flight = 0
        self.problems: dict[int, Reply | NoReply] = {}
        self.handed_back = 0
        self.failure: OSError | None = None
        """Why the positions in `waiting` were given up, if no connection would take them."""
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
        """Queue a request again, because the server provably did not process it."""
        self.waiting.append(position)
        self.in_flight -= 1
        self.handed_back += 1
        self.changed.set()
