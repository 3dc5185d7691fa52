"""Turns urgent pushes whose devices are known into the jobs and endings of one page."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from geventpush.engine.runtime import App, Runtime
from geventpush.logs import log
from geventpush.model.devices import (
    PUSH_COLUMN,
    Cell,
    Devices,
    Ending,
    GorushMeta,
    Page,
    UrgentMessage,
)
from geventpush.model.message import Message
from geventpush.model.outcome import Outcome
from geventpush.model.pages import FedPage, Queued
from geventpush.model.push_languages import Translations
from geventpush.model.urgent import URGENT_RUN, Device, UrgentPush, encode_message
from geventpush.pipeline.erasure import blank_page
from geventpush.pipeline.feed import feed_page, log_skipped
from geventpush.pipeline.look_ups import LiveLookUps
from geventpush.providers import TokenCleaners, token_cleaners, working_types
from geventpush.providers.channels import broadcaster, channel_token
from geventpush.store.pushes import Rejection

_COLUMNS = ("id", "user_id", "token", "platform", "registered_at", PUSH_COLUMN, "timezone")
_REJECTIONS_LOGGED = 10


class Unreached(NamedTuple):
    """Users of a push who end without a device. A segment stands as one user, None."""

    outcome: Outcome
    reason: str | None
    users: Sequence[Cell]


class Addressed(NamedTuple):
    """A push that is due, with the devices that it lists or that were found for it."""

    push: UrgentPush
    devices: Sequence[Device]
    collapse_id: str
    """Unique to the push, and the same in all of its languages, since caps count by it."""
    due_ms: int
    ends_ms: int
    gorush: GorushMeta | None = None
    unreached: Unreached | None = None


def listed_devices(push: UrgentPush) -> Sequence[Device]:
    """The push's own devices, or the one that stands for its channel."""
    if not (channel := push.channel):
        return push.devices
    platform, row = broadcaster(working_types()).name, channel if push.id is None else None
    return [Device(platform, channel_token(channel), row)]


def cleaners_of_all_daemons(runtime: Runtime, app: App) -> TokenCleaners:
    """The app's token cleaners, with those of providers that only other daemons have so far."""
    if elsewhere := runtime.providers_elsewhere(app) - app.providers.keys():
        return token_cleaners(runtime.settings, app.name, [*app.providers, *elsewhere])
    return app.token_cleaners


def page_of(runtime: Runtime, app: App, due: Sequence[Addressed], now_ms: int) -> FedPage:
    messages: dict[int, UrgentMessage] = {}
    rows: list[tuple[Any, ...]] = []
    for each in due:
        id, category = each.push.id, each.push.category
        stamped = each.push.message.stamped(each.due_ms)
        for message, devices in _by_language(stamped, each.devices):
            messages[number := len(messages)] = UrgentMessage(
                encode_message(message), each.collapse_id, each.ends_ms, each.gorush, category
            )
            rows += [
                (
                    id if device.id is None else device.id,
                    device.user_id,
                    device.token,
                    device.platform,
                    device.registered_at,
                    number,
                    device.timezone if category else None,
                )
                for device in devices
            ]
    columns = {name: [row[at] for row in rows] for at, name in enumerate(_COLUMNS)}
    if not any(columns["timezone"]):
        del columns["timezone"]
    cleaners, look_ups = cleaners_of_all_daemons(runtime, app), LiveLookUps(app.shard, URGENT_RUN)
    page = feed_page(Page(columns), None, cleaners, look_ups, now_ms, runtime.sender.batch_size)
    page.pushes = messages
    page.jobs = [_with_messages(queued, messages) for queued in page.jobs]
    page.endings += _endings_of_unreached(due)
    blank_page(app.shard, URGENT_RUN, page)
    return page


def report_page(app: App, page: FedPage, rejections: Sequence[Rejection]) -> None:
    """Count and log what ended unsent, once the page is stored."""
    app.meters.count_endings(page.endings)
    log_skipped(app.name, URGENT_RUN, page.endings)
    for each in rejections[:_REJECTIONS_LOGGED]:
        log.warning("push.rejected", app=app.name, reason=each.reason, in_batch=len(rejections))


def _by_language(
    message: Message, devices: Sequence[Device]
) -> list[tuple[Message, Sequence[Device]]]:
    if not message.languages:
        return [(message, devices)]
    translations = Translations(message)
    groups: dict[str, list[Device]] = defaultdict(list)
    tags: dict[str, str] = {}
    for device in devices:
        # Rows that repeat a token stay together, or they would not be seen as duplicates.
        groups[tags.setdefault(device.token, translations.tag_for(device.language))].append(device)
    return [(translations.message(tag), group) for tag, group in groups.items()]


def _with_messages(queued: Queued, messages: dict[int, UrgentMessage]) -> Queued:
    own = {number: messages[number] for number in queued.job.devices.push_numbers}
    ends_ms = max(each.ends_ms for each in own.values())
    return queued._replace(job=replace(queued.job, pushes=own), ends_ms=ends_ms)


def _endings_of_unreached(due: Sequence[Addressed]) -> list[Ending]:
    groups: dict[tuple[Outcome, str | None], Devices] = defaultdict(lambda: Devices([], []))
    for each in due:
        if each.unreached:
            outcome, reason, users = each.unreached
            groups[outcome, reason].ids += [each.push.id] * len(users)
            groups[outcome, reason].user_ids += users
    return [Ending(None, outcome, rows, reason) for (outcome, reason), rows in groups.items()]
