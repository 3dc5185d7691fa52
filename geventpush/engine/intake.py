"""Takes urgent pushes from `push_list`, many at once, and queues them as jobs of `@urgent`."""

import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gevent
from msgspec.structs import replace

from geventpush.engine.app_loop import AppLoop
from geventpush.engine.guard import surviving
from geventpush.engine.runtime import App, Runtime
from geventpush.errors import InputError, blaming
from geventpush.logs import alert, log
from geventpush.model.devices import Page, UrgentMessage
from geventpush.model.gorush import report_on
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
from geventpush.pipeline.validate import Rules, log_skipped, platform_name, sort_pushes
from geventpush.providers import installed, provider_type, token_cleaners
from geventpush.providers.base import Provider
from geventpush.store import pushes
from geventpush.store.pages import look_up_rows
from geventpush.store.pushes import Rejection, Taken

POLL_S = 0.02
_APPS_A_ROUND = 3
_LOGGED = 10
_COLUMNS = ("id", "user_id", "token", "platform", "registered_at", "push")


def read_push(entry: bytes, rules: Rules | None = None) -> UrgentPush:
    """Raises InputError unless it is whole, and fit for the providers of its devices."""
    push = parse_push(entry)
    for name in {platform_name(device.platform, rules) for device in push.devices}:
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
        self._apps = AppLoop(runtime, "intake", _APPS_A_ROUND, signs=["push_list", "intake"])

    def run(self) -> None:
        """Safe to kill at any line: a batch stays in Redis until it is committed."""
        while True:
            with surviving("intake"):
                gevent.sleep(0 if self._apps.run(self._take) else POLL_S)

    def _take(self, app: App) -> bool:
        """Whether more are likely to wait."""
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

    def _queue(self, app: App, taken: Taken) -> None:
        rules = app.token_cleaners
        if elsewhere := self._runtime.providers_elsewhere(app) - app.providers.keys():
            rules = token_cleaners(self._runtime.settings, app.name, [*app.providers, *elsewhere])
        sound, rejections = _read_all(taken.entries, rules)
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
        look_up = partial(look_up_rows, app.shard, URGENT_RUN)
        rows = _as_page([each.push for each in fresh])
        page = sort_pushes(rows, rules, sender.batch_size, look_up, taken.now_ms)
        carried = [_carried(each, taken.now_ms) for each in fresh]
        page.jobs = [_with_messages(queued, carried) for queued in page.jobs]
        if relays := {number: each.relay for number, each in enumerate(fresh) if each.relay}:
            skipped = Counter(n for ending in page.endings for n in ending.devices.others["push"])
            page.report = report_on(relays, page.endings, skipped)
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


def _read_all(entries: Sequence[bytes], rules: Rules) -> tuple[list[CheckedPush], list[Rejection]]:
    sound, rejections = [], []
    for entry in entries:
        try:
            is_checked = entry.startswith(CHECKED_MARK)
            sound.append(
                unpack_checked(entry) if is_checked else CheckedPush(read_push(entry, rules))
            )
        except InputError as error:
            rejections.append(Rejection(entry, str(error)[:500]))
        except Exception as error:  # noqa: BLE001 (or one entry would stop the list for good)
            rejections.append(Rejection(entry, f"the push cannot be read: {type(error).__name__}."))
    return sound, rejections


def _as_page(fresh: Sequence[UrgentPush]) -> Page:
    rows: list[tuple[Any, ...]] = [
        (push.id if d.id is None else d.id, d.user_id, d.token, d.platform, d.registered_at, number)
        for number, push in enumerate(fresh)
        for d in push.devices
    ]
    return Page({name: [row[at] for row in rows] for at, name in enumerate(_COLUMNS)})


def _carried(checked: CheckedPush, now_ms: int) -> UrgentMessage:
    message, ends_ms = encode_message(checked.push.message), checked.push.ends_ms(now_ms)
    return UrgentMessage(message, secrets.token_hex(8), ends_ms, checked.relay)


def _with_messages(queued: Queued, carried: Sequence[UrgentMessage]) -> Queued:
    own = {number: carried[number] for number in queued.job.devices.others["push"]}
    ends_ms = max(each.ends_ms for each in own.values())
    return queued._replace(job=replace(queued.job, pushes=own), ends_ms=ends_ms)
