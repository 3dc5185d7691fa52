"""Takes the entries of `push_list`, many at once, and applies them in their order.

A push that lists its devices and goes now becomes jobs of `@urgent`. Any other is stored as a
waiting push, which releaser.py turns into jobs when it is due.
"""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import gevent

from geventpush.engine.app_loop import AppLoop
from geventpush.engine.guard import surviving
from geventpush.engine.push_pages import (
    Addressed,
    cleaners_of_all_daemons,
    listed_devices,
    page_of,
    report_page,
)
from geventpush.engine.releaser import Releaser
from geventpush.engine.runtime import App, Runtime
from geventpush.errors import ConflictError, InputError
from geventpush.logs import alert, log
from geventpush.model.devices import GorushMeta
from geventpush.model.urgent import (
    DROPPED,
    Cancel,
    UrgentPush,
    parse_entry,
    unpack_checked,
)
from geventpush.model.waiting import WaitingPush
from geventpush.providers import TokenCleaners
from geventpush.store import gate, pushes, waiting
from geventpush.store.pushes import PushBatch, Rejection

POLL_S = 0.02
_APPS_A_ROUND = 3
_LOGGED = 10


class _Entry(NamedTuple):
    text: bytes
    content: UrgentPush | Cancel
    gorush: GorushMeta | None = None
    is_checked: bool = False


@dataclass(slots=True)
class _Sorted:
    """What becomes of a batch's entries."""

    due: list[Addressed] = field(default_factory=list)
    changes: list[WaitingPush | Cancel] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    repeats: list[str] = field(default_factory=list)
    devices: int = 0


class Intake:
    def __init__(self, runtime: Runtime, on_queued: Callable[[], None]) -> None:
        self._runtime = runtime
        self._on_queued = on_queued
        self._releaser = Releaser(runtime, on_queued)
        self._apps = AppLoop(runtime, "intake", _APPS_A_ROUND, work_keys=["push_list", "intake"])

    def run(self) -> None:
        """Safe to kill at any line: a batch stays in Redis until it is committed."""
        with self._releaser.running():
            while True:
                with surviving("intake"):
                    gevent.sleep(0 if self._apps.run(self._take) else POLL_S)

    def _take(self, app: App) -> bool:
        """Queue one batch of the app's pushes. Return whether more are likely to wait."""
        try:
            taken = pushes.take(app.shard)
        except pushes.NotAListError as error:
            alert("push_list.unreadable", app=app.name, reason=str(error))
            self._apps.pause(app)
            return False
        if taken:
            self._runtime.note_work(app)
            self._queue(app, taken)
        return bool(taken and taken.is_full)

    def _queue(self, app: App, taken: PushBatch) -> None:
        runtime, sender = self._runtime, self._runtime.sender
        sound, malformed = _read_all(app, taken, cleaners_of_all_daemons(runtime, app))
        sound, refused = _admit(app, sound, sender.max_queued)
        batch, rejections = _sort(app, sound, taken.now_ms), malformed + refused
        page = page_of(runtime, app, batch.due, taken.now_ms)
        effects = pushes.Effects(page, batch.changes, batch.ids, rejections, batch.devices)
        if not pushes.commit(app.shard, taken, effects, sender.retention.ms):
            return
        self._on_queued()
        if batch.changes:
            self._releaser.wake(app)
        report_page(app, page, rejections)
        if repeats := batch.repeats:
            log.info(
                "push.repeated", app=app.name, pushes=len(repeats), first_ids=repeats[:_LOGGED]
            )


def _read_all(
    app: App, taken: PushBatch, cleaners: TokenCleaners
) -> tuple[list[_Entry], list[Rejection]]:
    sound, rejections = [], []
    for text in taken.entries:
        try:
            if checked := unpack_checked(text):
                sound.append(_Entry(text, checked.push, checked.gorush, is_checked=True))
            elif text != DROPPED:
                if isinstance(read := parse_entry(text), UrgentPush):
                    read = app.push_checker.check(read, taken.now_ms, cleaners)
                sound.append(_Entry(text, read))
        except InputError as error:
            rejections.append(Rejection(text, str(error)[:500]))
        except Exception as error:  # noqa: BLE001 (one entry must not stop the list for good)
            rejections.append(Rejection(text, f"the push cannot be read: {type(error).__name__}."))
    return sound, rejections


def _admit(app: App, sound: list[_Entry], max_bytes: float) -> tuple[list[_Entry], list[Rejection]]:
    """Reject the pushes that an older daemon would misread, or that have no room to wait."""
    needs_of = app.push_checker.needs_of
    found = [push for _, push, _, _ in sound if isinstance(push, UrgentPush) and needs_of(push)]
    if not found:
        return sound, []
    too_old = None
    try:
        gate.admit_pushes(app.shard, found, needs_of)
    except ConflictError as error:
        too_old = error
    room = waiting.room(app.shard, max_bytes) if any(push.waits for push in found) else None
    admitted, rejections = [], []
    for each in sound:
        refusal: Exception | None = None
        if isinstance(push := each.content, UrgentPush):
            if too_old and needs_of(push):
                refusal = too_old
            elif room and not each.is_checked:  # HTTP has checked the room, and promised to send.
                refusal = room.refusal(push)
        if refusal:
            rejections.append(Rejection(each.text, str(refusal)[:500]))
        else:
            admitted.append(each)
    return admitted, rejections


def _sort(app: App, sound: list[_Entry], now_ms: int) -> _Sorted:
    found = (each.content.id for each in sound if isinstance(each.content, UrgentPush))
    used = pushes.used_ids(app.shard, [str(id) for id in found if id is not None], now_ms)
    batch = _Sorted()
    for _, push, gorush, _ in sound:
        if isinstance(push, Cancel):
            batch.changes.append(push)
            continue
        batch.devices += push.size
        if push.id is not None:
            if (name := str(push.id)) in used:
                batch.repeats.append(name)
                continue
            used.add(name)
            batch.ids.append(name)
        if push.waits:
            due_ms = push.due_ms(now_ms)
            batch.changes.append(WaitingPush.new(push, due_ms, push.ends_ms(due_ms)))
        else:
            collapse_id, ends_ms = secrets.token_hex(8), push.ends_ms(now_ms)
            devices = listed_devices(push)
            batch.due.append(Addressed(push, devices, collapse_id, now_ms, ends_ms, gorush))
    return batch
