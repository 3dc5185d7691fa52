"""`--to-user`: the real message to one user's devices, from this process and unrecorded."""

import dataclasses
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from geventpush.audience.columns import PAGE_ROWS, spellings_of
from geventpush.audience.query import SqlAudience
from geventpush.clock import clock
from geventpush.errors import InputError
from geventpush.model.campaign import Campaign
from geventpush.model.categories import Categories, Category
from geventpush.model.devices import Cell, Devices, Page
from geventpush.model.outcome import Action, Outcome, Verdict
from geventpush.model.run import Plan
from geventpush.model.timestamps import iso
from geventpush.model.users import user_name
from geventpush.operations import planning
from geventpush.operations.planning import Planned
from geventpush.operations.workspace import Workspace
from geventpush.pipeline.feed import feed_page
from geventpush.pipeline.look_ups import ReadOnlyLookUps
from geventpush.pipeline.send import Prepared, prepare
from geventpush.providers import open_provider, provider_type
from geventpush.providers.base import Provider
from geventpush.providers.replies import UNREACHABLE
from geventpush.settings import Settings
from geventpush.sql.connecting import open_database
from geventpush.store.pages import TEST_RUN

MAX_DEVICES = 100
_TESTERS = "Users under `users.testers` in the settings get tests all the same."
_SKIPPED = {
    "retired": "Not sent: a provider called this token gone. See `geventpush tokens revive`.",
    "duplicate": "Not sent: an earlier row has the same token.",
    "opted out": "Not sent: the user has opted out. See `geventpush users show`.",
    "capped": f"Not sent: the user has reached the category's cap. {_TESTERS}",
}


class Answer(Struct, frozen=True):
    """What became of one test push. Only a test to the testers names its language."""

    id: Cell
    platform: str | None
    outcome: Outcome
    reason: str | None
    explanation: str
    variant: str | None = None
    language: str | None = None

    @property
    def is_unreachable(self) -> bool:
        return self.reason == UNREACHABLE


def send_to_user(workspace: Workspace, campaign: Campaign, folder: Path, user: str) -> list[Answer]:
    settings = workspace.settings
    planned = planning.plan_campaign(settings, campaign, folder)
    if planned.plan.columns and "user_id" not in planned.plan.columns:
        raise InputError("--to-user needs a `user_id` column in the audience. Add it.")
    if not (page := rows_of_users(settings, planned, [user.strip()], MAX_DEVICES)):
        raise InputError(
            f"The audience has no device whose `user_id` is {user!r}. Choose a user in it."
        )
    if len(page) > MAX_DEVICES:
        raise InputError(
            f"User {user!r} has over {MAX_DEVICES} devices, too many for a test. Choose another."
        )
    if user_name(user) in map(user_name, settings.users.testers):
        planned = without_limits(planned)
    plans = planned.plan.unshared()
    answers = send_tests(workspace, planned, [(plan, page) for plan in plans.values()])
    return [
        replace(answer, variant=name)
        for name, own in zip(plans, answers, strict=True)
        for answer in own
    ]


def without_limits(planned: Planned) -> Planned:
    """The campaign with no caps or quiet hours, as testers get it."""
    unbound = Categories({name: Category(name) for name in planned.categories})
    return dataclasses.replace(planned, categories=unbound)


def send_tests(
    workspace: Workspace, planned: Planned, tests: list[tuple[Plan, Page]]
) -> list[list[Answer]]:
    """Send each plan's message to its rows now, and return the answers of each."""
    shard = workspace.shard(planned.app)
    clock.set(now_ms := shard.now_ms())  # The daemons may reuse a credential signed here.
    look_ups, fed = ReadOnlyLookUps(shard, TEST_RUN), []
    for own, page in tests:
        # The campaign's own collapse id would make the real push replace this one unnoticed.
        plan = replace(own, timing=None, default_collapse_id=secrets.token_hex(8))
        if len(tests) > 1:  # With one collapse id, each test would replace the one before it.
            plan = replace(plan, message=replace(plan.message, collapse_id=None))
        fed.append((plan, feed_page(page, plan, planned.cleaners, look_ups, now_ms, PAGE_ROWS)))
    answers: list[list[Answer]] = []
    with ExitStack() as stack:
        # All are opened first, so that a bad key stops it before anything is sent.
        providers = {}
        for name in {queued.provider for _, fed_page in fed for queued in fed_page.jobs}:
            kind, share = provider_type(name), shard.share_credential
            opened = open_provider(kind, workspace.settings, shard.app, share)
            providers[name] = stack.enter_context(closing(opened))
        for plan, fed_page in fed:
            answers.append([])
            for each in fed_page.endings:
                answers[-1] += _not_sent(each.platform, each.outcome, each.reason, each.devices)
            for queued in fed_page.jobs:
                context = planned.send_context(TEST_RUN, plan, queued, look_ups, now_ms)
                provider = providers[queued.provider]
                prepared = prepare(dataclasses.replace(context, provider=provider))
                answers[-1] += _send(provider, prepared)
    return answers


def rows_of_users(settings: Settings, planned: Planned, users: list[str], most: int) -> Page:
    """Return those users' rows of the audience. It stops at one more than `most`."""
    plan, page = planned.plan, Page({"id": []})
    if plan.query:
        with closing(open_database(settings, plan.query.database)) as database:
            page = SqlAudience(database, plan.query, plan.default_platform).of_users(
                users, most + 1
            )
    wanted = {spelling for user in users for spelling in spellings_of(user)}
    for whole in planned.rows:
        found = [at for at, cell in enumerate(whole.columns["user_id"]) if cell in wanted]
        for at in found[: most + 1 - len(page)]:
            if at in whole.faults:
                page.faults[len(page)] = whole.faults[at]
            for name, cells in whole.columns.items():
                page.columns.setdefault(name, []).append(cells[at])
    return page


def _send(provider: Provider, prepared: Prepared) -> Iterator[Answer]:
    for each in prepared.ended:
        yield from _not_sent(provider.name, *each)
    for until_ms, devices, reason in prepared.deferred:
        words = f"Not sent now: {reason}. A campaign would wait until {iso(until_ms)}. {_TESTERS}"
        yield from (
            Answer(row, provider.name, Outcome.SKIPPED, reason, words) for row in devices.ids
        )
    verdicts = provider.send(prepared.batch, lambda: True) if prepared.devices else {}
    for at, row in enumerate(prepared.devices.ids):
        if (verdict := verdicts.get(at)) is None:
            words = f"{provider.title} accepted it."
            yield Answer(row, provider.name, Outcome.ACCEPTED, None, words)
        else:
            outcome, words = _explain(provider, verdict)
            yield Answer(row, provider.name, outcome, verdict.reason, words)


def _not_sent(
    platform: str | None, outcome: Outcome, reason: str | None, devices: Devices
) -> list[Answer]:
    words = _SKIPPED.get(reason or "", f"Not sent: {reason}.")
    if outcome is Outcome.FAILED:
        words = f"Not sent: the message does not work for this row ({reason})."
    return [Answer(row, platform, outcome, reason, words) for row in devices.ids]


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
