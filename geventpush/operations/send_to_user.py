"""`--to-user`: the real message to one user's devices, from this process and unrecorded."""

import dataclasses
import secrets
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from geventpush.audience.columns import PAGE_ROWS, spellings_of
from geventpush.audience.query import SqlAudience
from geventpush.clock import clock
from geventpush.errors import InputError
from geventpush.model.campaign import Campaign
from geventpush.model.devices import Cell, Devices, Page
from geventpush.model.outcome import Action, Outcome, Verdict
from geventpush.operations import planning
from geventpush.operations.planning import Draft
from geventpush.operations.workspace import Workspace
from geventpush.pipeline.render import Renderer
from geventpush.pipeline.validate import sort_page
from geventpush.providers import open_provider, provider_type
from geventpush.providers.base import Provider
from geventpush.providers.replies import UNREACHABLE
from geventpush.settings import Settings
from geventpush.sql.connecting import open_database
from geventpush.store.pages import look_up_rows

MAX_DEVICES = 100
_RUN = "@test"
_SKIPPED = {
    "retired": "Not sent: a provider called this token gone. See `geventpush tokens revive`.",
    "duplicate": "Not sent: an earlier row has the same token.",
}


@dataclass(frozen=True, slots=True)
class Answer:
    id: Cell
    platform: str | None
    outcome: Outcome
    reason: str | None
    explanation: str
    is_unreachable: bool = False


def send_to_user(workspace: Workspace, campaign: Campaign, folder: Path, user: str) -> list[Answer]:
    settings = workspace.settings
    drafted = planning.draft(settings, campaign, folder)
    shard, plan = workspace.shard(drafted.app), replace(drafted.plan, timing=None)
    page = _rows_of(settings, drafted, user)
    clock.set(now_ms := shard.now_ms())  # the token that it signs may become the daemons' too
    fed_page = sort_page(
        page, plan, drafted.rules, PAGE_ROWS, partial(look_up_rows, shard, ""), now_ms
    )
    answers = [
        Answer(
            row,
            e.platform,
            e.outcome,
            e.reason,
            _SKIPPED.get(e.reason or "", f"Not sent: {e.reason}."),
        )
        for e in fed_page.endings
        for row in e.devices.ids
    ]
    # All are opened first, so that a bad key stops it before anything is sent.
    providers = {
        queued.provider: open_provider(
            provider_type(queued.provider), settings, shard.app, shard.share_credential
        )
        for queued in fed_page.jobs
    }
    for name, job, _, _ in fed_page.jobs:
        with closing(providers[name]) as provider:
            answers += _send(provider, Renderer(plan.message, type(provider)), job.devices)
    return answers


def _rows_of(settings: Settings, drafted: Draft, user: str) -> Page:
    plan, page = drafted.plan, Page({"id": []})
    if plan.columns and "user_id" not in plan.columns:
        raise InputError("--to-user needs a `user_id` column in the audience. Add it.")
    if plan.query:
        with closing(open_database(settings, plan.query.database)) as database:
            page = SqlAudience(database, plan.query, plan.default_platform).of_user(user.strip())
    wanted = spellings_of(user)
    for whole in drafted.rows:
        found = [at for at, cell in enumerate(whole.columns["user_id"]) if cell in wanted]
        for at in found[: MAX_DEVICES + 1]:
            if at in whole.faults:
                page.faults[len(page)] = whole.faults[at]
            for name, cells in whole.columns.items():
                page.columns.setdefault(name, []).append(cells[at])
    if not page:
        raise InputError(
            f"The audience has no device whose `user_id` is {user!r}. Choose a user in it."
        )
    if len(page) > MAX_DEVICES:
        raise InputError(
            f"User {user!r} has over {MAX_DEVICES} devices, too many for a test. Choose another."
        )
    return page


def _send(provider: Provider, renderer: Renderer, devices: Devices) -> Iterator[Answer]:
    # Not the campaign's collapse id, or the real push would replace this one unnoticed.
    composition = renderer.compose(devices, secrets.token_hex(8))
    for reason, unfit in composition.unfit.items():
        words = f"Not sent: the message does not work for this row ({reason})."
        yield from (Answer(row, provider.name, Outcome.FAILED, reason, words) for row in unfit.ids)
    for reason, skipped in composition.skipped.items():
        words = f"Not sent: {reason}."
        yield from (
            Answer(row, provider.name, Outcome.SKIPPED, reason, words) for row in skipped.ids
        )
    fit = composition.fit
    batch = dataclasses.replace(composition.batch, run=_RUN, ids=fit.ids, user_ids=fit.user_ids)
    verdicts = provider.send(batch, lambda: True) if fit else {}
    for at, row in enumerate(fit.ids):
        if (verdict := verdicts.get(at)) is None:
            yield Answer(
                row, provider.name, Outcome.ACCEPTED, None, f"{provider.title} accepted it."
            )
        else:
            outcome, words = _explain(provider, verdict)
            yield Answer(
                row,
                provider.name,
                outcome,
                verdict.reason,
                words,
                verdict.reason == UNREACHABLE,
            )


def _explain(provider: Provider, verdict: Verdict) -> tuple[Outcome, str]:
    who, reason = provider.title, verdict.reason
    if verdict.action is Action.DEAD:
        return (
            Outcome.DEAD,
            f"{who} says that the token is gone ({reason}): the app was likely removed.",
        )
    if verdict.action in (Action.DOUBT, Action.UNCLEAR):
        return Outcome.UNKNOWN, f"{who} gave no clear answer ({reason}). It may have arrived."
    if verdict.reason == UNREACHABLE:
        return Outcome.FAILED, f"{verdict.detail}. Check the network."
    if verdict.action in (Action.RETRY, Action.DELAY, Action.THROTTLE, Action.WAIT):
        return Outcome.FAILED, f"{who} is busy or in trouble ({reason}). Try again shortly."
    facts = [
        f"{who} refused it ({reason}).",
        verdict.detail and f"{verdict.detail}.",
        provider.advice.get(verdict.code),
    ]
    return Outcome.FAILED, " ".join(filter(None, facts))
