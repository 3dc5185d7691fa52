"""From a campaign to a plan: everything that can be checked before anything is queued."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import tzinfo
from itertools import chain, islice
from pathlib import Path

from msgspec.structs import replace

from geventpush.audience.csv_file import read_csv
from geventpush.audience.inline import read_inline
from geventpush.audience.query import SqlAudience
from geventpush.documents import suggest
from geventpush.errors import InputError, blaming
from geventpush.model.audience import Audience
from geventpush.model.campaign import Campaign
from geventpush.model.categories import Categories, read_categories
from geventpush.model.devices import Page
from geventpush.model.pages import Queued
from geventpush.model.personal import personal_message
from geventpush.model.references import Sign, sign_for
from geventpush.model.run import Plan, Query, Recheck, default_collapse_id, seed_of
from geventpush.model.schedule import Timing
from geventpush.model.timestamps import iso
from geventpush.model.variants import blaming_variant
from geventpush.operations.goals import check_goal
from geventpush.pipeline.feed import platform_name
from geventpush.pipeline.look_ups import LookUps
from geventpush.pipeline.render import Renderer, check_sendable
from geventpush.pipeline.stage import SendContext
from geventpush.providers import (
    TokenCleaners,
    features_of,
    provider_type,
    provider_types,
    token_cleaners,
)
from geventpush.providers.channels import broadcaster, channel_token
from geventpush.settings import Settings
from geventpush.settings.tracking import NO_SECRET
from geventpush.sql.connecting import open_database

_LATER_OR_NOW = "Set a later time, or drop [schedule] to send now."


@dataclass(frozen=True, slots=True)
class Planned:
    """A campaign that has passed its checks, and is ready to queue or to try."""

    campaign: Campaign
    app: str
    plan: Plan
    cleaners: TokenCleaners
    categories: Categories
    first: list[Page]
    """The first page or two of the audience, which were read for the checks."""
    rows: Iterator[Page]
    """All pages of a file or a list, `first` included. A query has none."""
    provider_rate: float
    """The lowest `rate` that the settings give one of the app's providers, or infinity."""
    sign: Sign | None

    @property
    def quiet_zone(self) -> tzinfo | None:
        """The zone of the quiet hours for rows without one. None if no quiet hours apply."""
        category = self.categories.get(self.plan.category or "")
        is_shown = any(message.may_disturb for message in self.plan.variants.values())
        applies = category and category.quiet_hours and is_shown
        return category.zone if category and applies else None

    def send_context(
        self, run: str, plan: Plan, queued: Queued, look_ups: LookUps, at_ms: int
    ) -> SendContext:
        """What the send's stages need to judge a job as a daemon would at `at_ms`."""
        kind, clean = provider_type(queued.provider), self.cleaners[queued.provider]
        ends_ms = queued.ends_ms or at_ms + plan.expires_after_ms
        plan = plan.for_variant(queued.job.variant)
        return SendContext(
            run,
            kind,
            plan,
            queued.job,
            look_ups,
            at_ms,
            self.categories,
            clean,
            ends_ms,
            sign=self.sign,
        )


def plan_campaign(settings: Settings, campaign: Campaign, folder: Path) -> Planned:
    """Check a campaign and try its audience. `folder` is where a relative CSV path starts."""
    app, audience = settings.choose_app(campaign.app), campaign.audience
    categories = read_categories(settings)
    plan = _make_plan(settings, app, campaign, categories)
    sign = sign_for(settings, app) if plan.track else None
    if plan.track and not sign:
        raise InputError(f"`track` needs a secret. {NO_SECRET}", "track")
    used = _columns_used(plan)  # first, so that a bad message costs no query
    rows: Iterator[Page] = iter(())
    with blaming("audience"):
        if plan.query:
            first = _try_query(settings, plan.query, plan.default_platform)
        else:
            if audience.csv is not None:
                rows = read_csv(folder / audience.csv, audience.encoding, plan.default_platform)
            elif channel := audience.channel:
                row = {"id": channel, "token": channel_token(channel)}
                rows = read_inline([row | {"platform": plan.providers[0]}], None)
            else:
                rows = read_inline(audience.devices or [], plan.default_platform)
            first = list(islice(rows, 1))
            rows = chain(first, rows)
    if first:
        plan = replace(plan, columns=list(dict.fromkeys([*first[0].columns, "platform"])))
        _check_columns(used, plan.columns)
    check_goal(settings, plan)
    cleaners = token_cleaners(settings, app, plan.providers)
    rates = [
        provider_type(name).option(settings, app, "rate")
        for name in plan.providers
        if "rate" in settings.raw("apps", app, name)
    ]
    return Planned(
        campaign, app, plan, cleaners, categories, first, rows, min(rates, default=math.inf), sign
    )


def check_message(plan: Plan) -> None:
    _check_columns(_columns_used(plan), plan.columns)


def _columns_used(plan: Plan) -> list[str]:
    """The columns that the templates name. Raises InputError if no device could get a message."""
    kinds, renderers = list(map(provider_type, plan.providers)), list[Renderer]()
    for name, message in plan.variants.items():
        with blaming_variant(name), blaming("message"):
            check_sendable(personal_message(message).blank, kinds)
            renderers += [Renderer(message, kind, plan.track) for kind in kinds]
    return sorted({column for renderer in renderers for column in renderer.columns})


def _check_columns(used: list[str], known: list[str]) -> None:
    for column in used:
        if known and column not in known:
            raise InputError(
                f"The message uses `{column}`, and the audience has no such column."
                f" {suggest(column, known)}",
                "message",
            )


def refuse_if_past(plan: Plan, now_ms: int, remedy: str = _LATER_OR_NOW) -> None:
    if plan.timing and not plan.timing.cron and plan.timing.last_ms < now_ms:
        raise already_past(plan.timing, remedy)


def already_past(timing: Timing, remedy: str = _LATER_OR_NOW) -> InputError:
    when = "is past in every time zone" if timing.local else f"is past: it was {iso(timing.at_ms)}"
    return InputError(f"`schedule.at` {when}. {remedy}", "schedule.at")


def _make_plan(settings: Settings, app: str, campaign: Campaign, categories: Categories) -> Plan:
    kinds = provider_types(settings, app)
    kinds = [broadcaster(kinds)] if campaign.audience.channel else kinds
    providers = [kind.name for kind in kinds]
    platform = None
    if (word := campaign.audience.platform) is not None:
        platform = platform_name(word, token_cleaners(settings, app, ()))
        if platform not in providers:
            raise InputError(
                f"`audience.platform` is {word!r}, which the app `{app}` has no provider for."
                f" {suggest(word, providers)}",
                "audience.platform",
            )
    query, named = _query_of(settings, campaign.audience), campaign.category
    experiment = campaign.experiment()
    return Plan(
        message=experiment.variants[0].message if experiment else campaign.message,
        experiment=experiment,
        canary_share=campaign.canary_share,
        seed=seed_of(campaign.id) if experiment or campaign.canary_share else 0,
        default_collapse_id=default_collapse_id(campaign.id),
        providers=providers,
        expires_after_ms=campaign.expires_after.ms,
        rate=campaign.rate.limit,
        on_doubt=campaign.on_doubt,
        query=query,
        default_platform=platform,
        timing=campaign.schedule.timing() if campaign.schedule else None,
        zone_is_named=bool(campaign.schedule and not campaign.schedule.has_offset),
        canary=campaign.canary if isinstance(campaign.canary, int) else None,
        track=campaign.track,
        goal=campaign.goal.planned() if campaign.goal else None,
        fixed_parts=campaign.fixed_parts(),
        needs=sorted(features_of(kinds)),
        category=categories.default if named is None else categories.choose(named),
        recheck=_recheck_of(settings, campaign.audience, query) if query else None,
    )


def _recheck_of(settings: Settings, audience: Audience, query: Query) -> Recheck | None:
    after = audience.recheck_after
    after = settings.sender.recheck_after if after is None else after
    return None if after is None or math.isinf(after) else Recheck(query, after.ms)


def _query_of(settings: Settings, audience: Audience) -> Query | None:
    """The audience's query. A segment's SQL is copied, so a change of settings alters no run."""
    if audience.segment is not None:
        try:
            segment = settings.segment(audience.segment)
        except InputError as error:
            raise InputError(str(error), "audience.segment") from None
        database = settings.choose_database(segment.database or audience.database)
        return Query(database, segment.sql, segment.read_params(audience.params, "audience.params"))
    if audience.sql is not None:
        return Query(settings.choose_database(audience.database), audience.sql, audience.params)
    return None


def _try_query(settings: Settings, query: Query, default_platform: str | None) -> list[Page]:
    """The first pages, as a feeder will read them: some faults show only when rows are read."""
    with closing(open_database(settings, query.database)) as database:
        return list(islice(SqlAudience(database, query, default_platform).pages(), 2))
