"""The routes of /v1/pushes."""

import time
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice

from msgspec import Struct

from geventpush.clock import clock
from geventpush.engine.runtime import App
from geventpush.model.devices import Cell
from geventpush.model.timestamps import iso
from geventpush.model.urgent import (
    MAX_ENTRY_BYTES,
    Cancel,
    CheckedPush,
    UrgentPush,
    parse_entry,
)
from geventpush.operations import keyed_pushes
from geventpush.pipeline.feed import platform_name
from geventpush.pipeline.render import check_sendable
from geventpush.providers import provider_type
from geventpush.providers.base import InvalidTokenError
from geventpush.store import gate, waiting
from geventpush.store.shard import Shard
from geventpush.web.routing import Body, Call, Route, route_in
from geventpush.web.v1.schemas import AppQuery

ROUTES: list[Route] = []
route = partial(route_in, ROUTES)

_MOST_WARNINGS = 10
_DEVICE = {"platform": "apns", "token": "0a1b2c3d", "user_id": 42}
_PUSH = {"id": "order-7", "devices": [_DEVICE], "message": {"body": "Your order has left."}}


class Stored(Struct, omit_defaults=True):
    """A queued push.

    `devices` is how many it lists, and `backlog` how many urgent devices wait. `warnings` name the
    devices that will be skipped. `key` and `due_at` are there if the push has a key, or a time.
    """

    id: Cell
    devices: int
    backlog: int
    warnings: list[str]
    key: Cell = None
    due_at: str | None = None


class Cancelled(Struct):
    """After `cancelled` the push never goes. `too_late` means that it no longer waited."""

    result: waiting.CancelResult


@route("POST", "/pushes", Body(UrgentPush | Cancel, _PUSH, MAX_ENTRY_BYTES), (202,))
def push(call: Call[AppQuery]) -> Stored | Cancelled:
    """Queue an urgent push. One with the `id` of another in the last 24 hours is not sent."""
    context, shard = call.context, call.context.shard(call.query.app)
    app, now_ms = context.runtime.apps[shard.app], round(clock.now() * 1000)
    checked = call.compute(lambda: _read(call.body, app, now_ms))
    if isinstance(checked, Cancel):
        return Cancelled(keyed_pushes.cancel(shard, checked.cancel))
    if not (checked.devices or checked.users or checked.params):
        call.caller.check_broadcast("a whole segment" if checked.segment else "a channel")
    check_sendable(checked.message, [type(provider) for provider in app.providers.values()])
    warnings = list(islice(_skip_warnings(checked, app), _MOST_WARNINGS))
    warnings += app.push_checker.warnings(checked)
    entry = CheckedPush(checked).pack()
    if checked.waits:
        room = _room(shard, context.runtime.sender.max_queued, int(time.monotonic()))
        if refusal := room.refusal(checked):
            raise refusal
    gate.admit_pushes(shard, [checked], app.push_checker.needs_of)
    backlog = context.batcher.add(shard, [entry], checked.size, context.http.max_backlog)
    due_at = iso(checked.due_ms(now_ms)) if checked.is_timed else None
    return Stored(checked.id, len(checked.devices), backlog, warnings, checked.key, due_at)


@route("GET", "/pushes/{key}")
def read_push(call: Call[AppQuery]) -> keyed_pushes.ShownPush:
    """Read the push that waits under a key."""
    return keyed_pushes.show(call.context.shard(call.query.app), call.id)


@route("DELETE", "/pushes/{key}")
def cancel_push(call: Call[AppQuery]) -> Cancelled:
    """Cancel the push that waits under a key."""
    return Cancelled(keyed_pushes.cancel(call.context.shard(call.query.app), call.id))


def _read(body: bytes, app: App, now_ms: int) -> UrgentPush | Cancel:
    if isinstance(read := parse_entry(body), Cancel):
        return read
    return app.push_checker.check(read, now_ms, app.token_cleaners).counted_from(now_ms)


@lru_cache(256)
def _room(shard: Shard, max_bytes: float, _second: int) -> waiting.Room:
    """Ask Redis once a second, and not for every request."""
    return waiting.room(shard, max_bytes)


def _skip_warnings(checked: UrgentPush, app: App) -> Iterator[str]:
    """Yield a sentence for each device that will be skipped, saying why."""
    rules = app.token_cleaners
    for number, device in enumerate(checked.devices):
        if (name := platform_name(device.platform, rules)) is None or name not in rules:
            yield f"`devices[{number}].platform` is none of the app's: {', '.join(rules)}."
            continue
        if reason := provider_type(name).skip_reason(checked.message):
            yield f"`devices[{number}]`: {reason}."
            continue
        try:
            rules[name](device.token)
        except InvalidTokenError as error:
            yield f"`devices[{number}].token`: {error}."
