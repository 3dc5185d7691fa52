"""Takes urgent pushes from `push_list`, many at once, and queues them as jobs of `@urgent`."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any

import gevent
from msgspec.structs import replace

from geventpush.engine.app_loop import AppLoop
from geventpush.engine.guard import surviving
from geventpush.engine.runtime import App, Runtime
from geventpush.errors import ConflictError, InputError, blaming
from geventpush.logs import alert, log
from geventpush.model.devices import PUSH_COLUMN, Page, UrgentMessage
from geventpush.model.features import needs_of_message
from geventpush.model.message import Message
from geventpush.model.pages import Queued
from geventpush.model.urgent import (
    CHECKED_MARK,
    URGENT_RUN,
    CheckedPush,
    UrgentPush,
    encode_message,
    parse_push,
    unpack_checked,
)
from geventpush.pipeline.feed import feed_page, log_skipped, platform_name
from geventpush.pipeline.look_ups import LiveLookUps
from geventpush.providers import TokenCleaners, installed, provider_type, token_cleaners
from geventpush.providers.base import Provider
from geventpush.store import gate, pushes
from geventpush.store.pushes import PushBatch, Rejection

POLL_S = 0.02
_APPS_A_ROUND = 3
_LOGGED = 10
_COLUMNS = ("id", "user_id", "token", "platform", "registered_at", PUSH_COLUMN)


def read_push(entry: bytes, cleaners: TokenCleaners | None = None) -> UrgentPush:
    """Parse an entry. Raises InputError unless the providers of its devices can all send it."""
    push = parse_push(entry)
    for name in {platform_name(device.platform, cleaners) for device in push.devices}:
        if name in installed():
            check_fit(push.message, provider_type(name))
    return push


def check_fit(message: Message, kind: type[Provider]) -> None:
    with blaming("message"):
        kind.check_message(message)
        measured, limit = kind.measure(message)
        kind.check_size(len(measured), limit)


class Intake:
    def __init__(self, runtime: Runtime, on_queued: Callable[[], None]) -> None:
        self._runtime = runtime
        self._on_queued = on_queued
        self._apps = AppLoop(runtime, "intake", _APPS_A_ROUND, work_keys=["push_list", "intake"])

    def run(self) -> None:
        """Safe to kill at any line: a batch stays in Redis until it is committed."""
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
        cleaners = app.token_cleaners
        if elsewhere := self._runtime.providers_elsewhere(app) - app.providers.keys():
            cleaners = token_cleaners(
                self._runtime.settings, app.name, [*app.providers, *elsewhere]
            )
        sound, rejections = _read_all(taken.entries, cleaners)
        try:
            gate.admit_pushes(app.shard, (each.push.message for each in sound))
        except ConflictError as error:
            sound, rejections = _read_all(taken.entries, cleaners, gate_refusal=error)
        named = [str(each.push.id) for each in sound if each.push.id is not None]
        used = pushes.used_ids(app.shard, named, taken.now_ms)
        fresh, ids, repeats = [], [], []
        for each in sound:
            if each.push.id is None:
                fresh.append(each)
            elif (name := str(each.push.id)) not in used:
                used.add(name)
                ids.append(name)
                fresh.append(each)
            else:
                repeats.append(name)

        sender = self._runtime.sender
        rows, look_ups = _as_page([each.push for each in fresh]), LiveLookUps(app.shard, URGENT_RUN)
        page = feed_page(rows, None, cleaners, look_ups, taken.now_ms, sender.batch_size)
        page.pushes = {number: _message(each, taken.now_ms) for number, each in enumerate(fresh)}
        page.jobs = [_with_messages(queued, page.pushes) for queued in page.jobs]
        if not pushes.commit(app.shard, taken, page, ids, rejections, sender.retention.ms):
            return
        app.meters.count_endings(page.endings)
        self._on_queued()
        log_skipped(app.name, URGENT_RUN, page.endings)
        for rejection in rejections[:_LOGGED]:
            log.warning(
                "push.rejected", app=app.name, reason=rejection.reason, in_batch=len(rejections)
            )
        if repeats:
            log.info(
                "push.repeated", app=app.name, pushes=len(repeats), first_ids=repeats[:_LOGGED]
            )


def _read_all(
    entries: Sequence[bytes], cleaners: TokenCleaners, gate_refusal: InputError | None = None
) -> tuple[list[CheckedPush], list[Rejection]]:
    sound, rejections = [], []
    for entry in entries:
        try:
            is_checked = entry.startswith(CHECKED_MARK)
            read = unpack_checked(entry) if is_checked else CheckedPush(read_push(entry, cleaners))
            if gate_refusal and needs_of_message(read.push.message):
                raise gate_refusal
            sound.append(read)
        except InputError as error:
            rejections.append(Rejection(entry, str(error)[:500]))
        except Exception as error:  # noqa: BLE001 (one entry must not stop the list for good)
            rejections.append(Rejection(entry, f"the push cannot be read: {type(error).__name__}."))
    return sound, rejections


def _as_page(fresh: Sequence[UrgentPush]) -> Page:
    rows: list[tuple[Any, ...]] = [
        (push.id if d.id is None else d.id, d.user_id, d.token, d.platform, d.registered_at, number)
        for number, push in enumerate(fresh)
        for d in push.devices
    ]
    return Page({name: [row[at] for row in rows] for at, name in enumerate(_COLUMNS)})


def _message(checked: CheckedPush, now_ms: int) -> UrgentMessage:
    message, ends_ms = encode_message(checked.push.message), checked.push.ends_ms(now_ms)
    return UrgentMessage(message, secrets.token_hex(8), ends_ms, checked.gorush)


def _with_messages(queued: Queued, messages: dict[int, UrgentMessage]) -> Queued:
    own = {number: messages[number] for number in queued.job.devices.push_numbers}
    ends_ms = max(each.ends_ms for each in own.values())
    return queued._replace(job=replace(queued.job, pushes=own), ends_ms=ends_ms)
