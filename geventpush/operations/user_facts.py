"""The report on one user, as `users show --json` prints it. The docstrings appear in OpenAPI."""

from msgspec import Struct

from geventpush.model.devices import Cell
from geventpush.model.events import EventKind
from geventpush.operations.results import DeviceResult


class UserDevice(Struct):
    """A row of the [users] query. It is not `is_valid` if none of the app's providers takes it."""

    app: str
    id: Cell
    platform: str | None
    token: str
    is_valid: bool


class DeadDevice(Struct):
    """A token that campaigns skip: for good if it is gone, or `until` a time if it was refused."""

    app: str
    platform: str
    token: str
    reason: str
    since: str
    until: str | None


class OptOutInForce(Struct):
    """`category` is null for the general opt-out, and `until` for one that has no end."""

    app: str
    category: str | None
    until: str | None


class CapUse(Struct):
    """`room_at` is when the user can get another message. It is null if they can now."""

    app: str
    category: str
    cap: str
    used: int
    most: int
    room_at: str | None


class Pending(Struct):
    """Something that has no outcome yet. `cause` is for programs, and `why` for people."""

    app: str
    run: str
    id: Cell
    platform: str | None
    cause: str
    until: str | None
    why: str


class RejectedPush(Struct):
    """An urgent push that names the user, and was set aside unsent."""

    app: str
    time: str
    reason: str


class UserResult(DeviceResult):
    """A result, with its meaning in plain words, and the events that its device reported."""

    why: str
    events: list[EventKind]


class Missed(Struct):
    """A run that has no row for the user."""

    app: str
    run: str
    why: str


class UserReport(Struct):
    """`devices` is null if they could not be read. `unseen` names all that could not be."""

    user: str
    apps: list[str]
    summary: list[str] = []
    erased_in: list[str] = []
    devices: list[UserDevice] | None = None
    dead_tokens: list[DeadDevice] = []
    opt_outs: list[OptOutInForce] = []
    caps: list[CapUse] = []
    waiting: list[Pending] = []
    rejected: list[RejectedPush] = []
    results: list[UserResult] = []
    not_in_audience: list[Missed] = []
    unseen: list[str] = []
