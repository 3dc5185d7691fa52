"""Finds the devices of waiting pushes that are due: in the push itself, or in the database."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from geventpush.audience.segment import UnfitPushError, read_segment
from geventpush.engine.push_pages import Addressed, Unreached, listed_devices
from geventpush.engine.runtime import App, Runtime
from geventpush.errors import InputError, UnreachableError
from geventpush.model.devices import Cell, Page
from geventpush.model.outcome import Outcome
from geventpush.model.urgent import Device
from geventpush.model.users import digest_user
from geventpush.model.waiting import WaitingPush
from geventpush.pipeline.look_ups import lacking
from geventpush.sql.database import Database

NO_DEVICES = "no devices"


class Found(NamedTuple):
    """A waiting push that is ready for release."""

    waiting: WaitingPush
    devices: Sequence[Device]
    unreached: Unreached | None = None
    fault: str | None = None
    """Why the push failed as a whole, for the log and the list of rejected pushes."""

    def addressed(self) -> Addressed:
        push = self.waiting
        return Addressed(
            push.push, self.devices, push.id, push.due_ms, push.ends_ms, None, self.unreached
        )


class Stuck(NamedTuple):
    """Pushes that must go on waiting, since the database or the settings are at fault."""

    pushes: Sequence[WaitingPush]
    error: InputError | UnreachableError


def listed(push: WaitingPush) -> Found:
    return Found(push, listed_devices(push.push))


def expired(push: WaitingPush) -> Found:
    """A push that expired before its devices were known ends once for each of its users."""
    return Found(push, (), Unreached(Outcome.EXPIRED, None, list(_users_of(push).values())))


def look_up(runtime: Runtime, app: App, due: Sequence[WaitingPush]) -> Iterator[Found | Stuck]:
    """Answer for each of the pushes, which all name users or all name one segment."""
    try:
        if (segment := due[0].push.segment) is None:
            yield from _look_up_users(runtime, app, due)
        else:
            yield from _look_up_segment(runtime, app, segment, due)
    except InputError as error:
        yield Stuck(due, error)


def _look_up_users(
    runtime: Runtime, app: App, due: Sequence[WaitingPush]
) -> Iterator[Found | Stuck]:
    if app.users is None:
        raise InputError(lacking("`users.sql`"))
    wanted = list(map(_users_of, due))
    outage = runtime.database_outage(app.users.database.name)
    try:
        page = app.users.read(app.name, [user for users in wanted for user in users.values()])
    except UnreachableError as error:
        outage.begin(error)
        yield Stuck(due, error)
        return
    outage.end()
    devices: dict[bytes, list[Device]] = defaultdict(list)
    for device in _devices_in(page):
        devices[digest_user(device.user_id)].append(device)
    for push, users in zip(due, wanted, strict=True):
        without = [user for digest, user in users.items() if digest not in devices]
        own = [device for digest in users for device in devices.get(digest, ())]
        yield Found(push, own, Unreached(Outcome.SKIPPED, NO_DEVICES, without) if without else None)


def _look_up_segment(
    runtime: Runtime, app: App, name: str, due: Sequence[WaitingPush]
) -> Iterator[Found | Stuck]:
    """Pushes with the same `params` share one query."""
    if name not in runtime.settings.segments:
        raise InputError(lacking(f"segment `{name}`"))
    query = app.push_checker.segment(name)
    database, outage = runtime.databases[query.database], runtime.database_outage(query.database)
    groups: dict[str, list[WaitingPush]] = defaultdict(list)
    for push in due:
        groups[repr(push.push.params)].append(push)
    left = list(groups.values())
    while left:
        try:
            answers = _ask_segment(database, name, query.sql, left[0])
        except UnreachableError as error:
            outage.begin(error)
            yield Stuck([push for group in left for push in group], error)
            return
        outage.end()
        yield from answers
        del left[0]


def _ask_segment(
    database: Database, name: str, sql: str, alike: Sequence[WaitingPush]
) -> Sequence[Found | Stuck]:
    try:
        devices = _devices_in(read_segment(database, name, sql, alike[0].push.params))
    except UnfitPushError as error:
        failed = Unreached(Outcome.FAILED, error.reason, [None])
        return [Found(push, (), failed, str(error)) for push in alike]
    except InputError as error:
        return [Stuck(alike, error)]
    nobody = None if devices else Unreached(Outcome.SKIPPED, NO_DEVICES, [None])
    return [Found(push, devices, nobody) for push in alike]


def _users_of(push: WaitingPush) -> dict[bytes, Cell]:
    """The push's users by their digests, each once. A segment stands as one user, None."""
    return {digest_user(user): user for user in push.push.users} or {b"": None}


def _devices_in(page: Page) -> list[Device]:
    absent = [None] * len(page)
    return list(map(Device, *(page.columns.get(name, absent) for name in Device.__struct_fields__)))
