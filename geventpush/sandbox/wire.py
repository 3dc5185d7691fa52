"""The requests, answers and faults that pass between the sandbox's server and its stand-ins."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Protocol


@dataclass(slots=True)
class ReceivedPush:
    """A request, or one device's part of a request that has several."""

    headers: dict[str, str]
    has_client_certificate: bool
    body: bytes = b""
    provider: str = ""
    token: str = ""
    is_http2: bool = True
    raw_body: bytes = b""
    """The body as it arrived, if it was encoded or signed. `body` is then the device's part."""

    @property
    def payload(self) -> Any:
        return json.loads(self.body)

    def for_devices(self, tokens: list[str], body: bytes) -> list["ReceivedPush"]:
        """Each device's part of this request, for devices that get the same message."""
        headers, provider, raw = self.headers, self.provider, self.body
        return [ReceivedPush(headers, False, body, provider, each, False, raw) for each in tokens]


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


class Fault(Enum):
    """What a script may do to a request instead of answering it."""

    IGNORE = auto()
    REFUSE_STREAM = auto()
    RESET_STREAM = auto()
    GOAWAY = auto()
    """This request and later ones are not processed, and the socket stays open."""
    CUT = auto()
    ACCEPT_THEN_CUT = auto()
    ACCEPT_THEN_IGNORE = auto()
    GO_SILENT = auto()
    """The connection stays open, and never sends another byte."""


Respond = Callable[[ReceivedPush], Answer | Fault]


class Service(Protocol):
    """A stand-in that takes one device in a request."""

    def validate(self, push: ReceivedPush) -> Answer | None:
        """Return the answer that refuses a malformed or unauthorised request."""

    def answer(self, push: ReceivedPush, /) -> Answer: ...


class BatchService(Protocol):
    """A stand-in that takes several devices in one request."""

    def split_by_device(self, push: ReceivedPush) -> list[ReceivedPush] | Answer:
        """Return each device's part, or the answer that refuses the whole request."""

    def answer(self, devices: list[ReceivedPush]) -> tuple[Answer, list[ReceivedPush]]:
        """Return the reply, and the devices that were accepted."""


def json_object(body: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
