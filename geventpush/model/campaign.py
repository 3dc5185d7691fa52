"""A campaign as its author writes it, and its parser."""

import hashlib
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from geventpush.documents import Table, convert
from geventpush.errors import InputError
from geventpush.model.audience import Audience
from geventpush.model.campaign_input import in_normal_form
from geventpush.model.experiment import TREATMENT, Experiment, Variant
from geventpush.model.goal import Goal
from geventpush.model.message import Message
from geventpush.model.schedule import Schedule
from geventpush.model.sections import read_sections, to_written
from geventpush.model.variants import (
    SharedMessage,
    Winner,
    WrittenVariant,
    check_shares,
    check_variants,
    make_variant,
)
from geventpush.settings.checks import NAME, NAME_RULE
from geventpush.units import UNLIMITED, Choice, Duration, Rate, Share

_DEFAULT_EXPIRY = Duration(86400)


class OnDoubt(Choice):
    """What to do for a device when it is unclear whether its push went out."""

    RESEND = "resend"
    SKIP = "skip"


class Campaign(Struct, frozen=True):
    id: str
    audience: Audience
    message: Message
    app: str | None = None
    rate: Rate = UNLIMITED.as_default()
    expires_after: Duration = _DEFAULT_EXPIRY.as_default()
    on_doubt: OnDoubt = OnDoubt.RESEND
    canary: Annotated[int, Meta(ge=1, le=10**9)] | str | None = None
    schedule: Schedule | None = None
    category: str | None = None
    variants: dict[str, WrittenVariant] = {}
    control: Share | None = None
    winner: Winner | None = None
    track: bool = False
    goal: Goal | None = None

    def __post_init__(self) -> None:
        if not NAME.fullmatch(self.id):
            raise ValueError(f"`id` must be {NAME_RULE}")
        if self.expires_after < 1:
            raise ValueError('`expires_after` must be at least "1s"')
        if self.message.channel != self.audience.channel:
            raise ValueError("`message.channel` cannot stand there; move it to [audience]")
        if self.audience.channel and (self.variants or self.control or self.canary or self.track):
            raise ValueError(
                "all of a channel get one push; drop `variants`, `control`, `canary` and `track`"
            )
        check_variants(self.variants)
        if self.winner and len(self.variants) < 2:
            raise ValueError("`winner` needs two or more [variants.NAME.message] to choose from")
        check_shares(self.control or 0, self.winner, self.canary_share)

    @property
    def canary_share(self) -> float:
        """The share of users that goes first, if the canary is a percentage; else 0."""
        return float(Share.parse(self.canary)) if isinstance(self.canary, str) else 0

    def experiment(self, source: object = "the campaign") -> Experiment | None:
        """Lay each variant over the message. Raises InputError if one makes no valid message."""
        if not (self.variants or self.control):
            return None
        shared = to_written(self.message)
        variants = [
            make_variant(name, each.weight, shared, each.message, source)
            for name, each in sorted(self.variants.items())
        ]
        return Experiment(
            variants or [Variant(TREATMENT, 1, self.message)],
            shared,
            float(self.control or 0),
            self.winner.rule() if self.winner else None,
        )

    def fixed_parts(self) -> dict[str, str]:
        """Return a digest of each key but the messages and the rate, however it is spelled.

        Defaults are left out, so that a new key never changes a stored fingerprint. The source of
        listed or CSV rows is left out too, since they count by their content.
        """
        audience = msgspec.to_builtins(self.audience, enc_hook=str)
        parts = {
            "audience": {k: audience[k] for k in audience.keys() - {"csv", "encoding", "devices"}},
            "schedule": self.schedule and self.schedule.timing(),
            "canary": self.canary_share or self.canary,
            "variants": {name: float(each.weight) for name, each in self.variants.items()},
            "control": float(self.control or 0),
            "winner": self.winner and self.winner.rule(),
            "category": self.category and self.category.strip().lower(),
            "track": self.track,
            "goal": self.goal and self.goal.planned(),
            "on_doubt": self.on_doubt is OnDoubt.SKIP,
            "expires_after": self.expires_after != _DEFAULT_EXPIRY and self.expires_after.ms,
        }
        return {key: digest_of_part(value) for key, value in parts.items() if value}


class _CampaignWithVariants(Campaign, frozen=True):
    message: SharedMessage


def digest_of(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def digest_of_part(value: object) -> str:
    return digest_of(value)[:16]


def parse_campaign(raw: Table, source: object, app: str | None = None) -> Campaign:
    """Check and convert a campaign. Errors name `source`. `app` serves if it names no app."""
    if app and raw.get("app", app) != app:
        raise InputError(
            f"{source} names another app than `{app}`. Name the app in one place.", "app"
        )
    raw = {**raw, "app": app} if app else raw
    raw = read_sections(in_normal_form(raw, source), source)
    if not raw.get("variants"):
        return convert(raw, Campaign, source)
    campaign = convert({"message": {}, **raw}, _CampaignWithVariants, source)
    campaign.experiment(source)
    return campaign
