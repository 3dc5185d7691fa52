"""A campaign, or an edit of one, as its author writes it: the structs and their parsers."""

import hashlib
import re
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from geventpush.documents import Table, convert, parse_document, read_bytes
from geventpush.errors import InputError
from geventpush.model.experiment import TREATMENT, Experiment, Variant
from geventpush.model.goal import Goal
from geventpush.model.message import Message
from geventpush.model.message_input import (
    KeyPath,
    check_number,
    dotted,
    walk,
    with_channel,
    with_normal_message,
)
from geventpush.model.schedule import Schedule
from geventpush.model.sections import read_sections, to_written
from geventpush.model.variants import (
    SharedMessage,
    VariantChanges,
    Winner,
    WrittenVariant,
    check_shares,
    check_variants,
    edited_experiment,
    laid_over,
    make_variant,
    read_canary,
    with_normal_variants,
)
from geventpush.settings.checks import NAME, NAME_RULE
from geventpush.units import UNLIMITED, Choice, Duration, DurationOrNever, Rate, Share

_SOURCES = ("sql", "csv", "segment", "devices", "channel")
_CAMPAIGN_WIDE_KEYS = ("canary", "expires_after", "on_doubt")
_EXPERIMENT_LINES = {
    "control": rb""".*%""",
    "winner": rb""".*\btest[ \t]*=""",
    "goal": rb"""[ \t]*\{.*\bwithin[ \t]*=""",
}
"""Campaign-wide keys that a message's data may have too, each with what tells ours apart."""
_EDITED = "the edited campaign"
_TOML_HEADER = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*\[", re.MULTILINE)
_DEFAULT_EXPIRY = Duration(86400)


class OnDoubt(Choice):
    """What to do for a device when it is unclear whether its push went out."""

    RESEND = "resend"
    SKIP = "skip"


class NamedAudience(Struct, frozen=True, omit_defaults=True):
    """Who gets a campaign: a settings' `segment` with its `params`, `devices`, or a `channel`."""

    segment: str | None = None
    params: dict[str, str | int | float | bool | None] = {}
    devices: list[Table] | None = None
    platform: str | None = None
    recheck_after: DurationOrNever | None = None
    channel: str | None = None


class Audience(NamedAudience, frozen=True):
    """An audience that may also be raw SQL or a file. Callers over HTTP cannot give those."""

    sql: str | None = None
    csv: str | None = None
    database: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        given = [key for key in _SOURCES if getattr(self, key) is not None]
        if len(given) != 1:
            raise ValueError(
                "give exactly one of `sql`, `csv`, `segment` and `devices`, or a `channel`"
            )
        for key in ("params", "recheck_after"):
            if getattr(self, key) not in ({}, None) and given[0] not in ("sql", "segment"):
                raise ValueError(f"`{key}` goes with `sql` or `segment`; remove it")
        if self.csv is not None and not self.csv.isprintable():
            raise ValueError("`csv` is not a path; write a backslash as \\\\ or /")
        if self.encoding and given != ["csv"]:
            raise ValueError("`encoding` goes with `csv`; remove it")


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
        """Return a digest of each key that `edit` cannot change, however the file spells it.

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
        return {key: digest_of(value)[:16] for key, value in parts.items() if value}


class _CampaignWithVariants(Campaign, frozen=True):
    message: SharedMessage


class Changes(Struct, frozen=True):
    """An edit that holds only what is to change."""

    id: str | None = None
    app: str | None = None
    message: Table | None = None
    rate: Rate | None = None
    variants: dict[str, VariantChanges] = {}

    def __post_init__(self) -> None:
        if self.message is None and self.rate is None and not self.variants:
            raise ValueError("it changes nothing; give a `message`, a `rate` or `variants`")

    def applied_to(self, message: Message) -> Message:
        """Return the message with these changes. Keys that are not named stay, at any depth."""
        if self.variants:
            raise InputError(
                "The campaign has no variants, and an edit cannot add any.", "variants"
            )
        return laid_over(to_written(message), self.message or {}, _EDITED)

    def applied_to_variants(self, experiment: Experiment) -> Experiment:
        return edited_experiment(experiment, self.message or {}, self.variants, _EDITED)


class Replacement(Changes, frozen=True):
    """A draft's edit. Each message that it has is whole, so a key that it leaves out is removed."""

    def applied_to(self, message: Message) -> Message:
        return super().applied_to(message if self.message is None else SharedMessage())

    def applied_to_variants(self, experiment: Experiment) -> Experiment:
        shared = experiment.shared if self.message is None else self.message
        variants = [
            replace(v, own={}) if v.name in self.variants else v for v in experiment.variants
        ]
        emptied = replace(experiment, shared=shared, variants=variants)
        return edited_experiment(emptied, {}, self.variants, _EDITED)


def digest_of(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def read_campaign_file(path: Path) -> Table:
    """Read a campaign or an edit, and refuse a line that TOML has put into the wrong table.

    A line added at the end of a file lands in the last table. If that table takes any key, as
    [message.data] does, only the file's text tells such a line from `data = { canary = 5 }`.
    """
    content = read_bytes(path, "campaign file")
    raw = parse_document(content, path, is_json=path.suffix.lower() == ".json")
    header = _TOML_HEADER.search(content)
    below = content[header.end() :] if header else b""
    suspects = [
        key
        for key, value in (dict.fromkeys(_CAMPAIGN_WIDE_KEYS, b"") | _EXPERIMENT_LINES).items()
        if re.search(rb"\n[ \t]*%b[ \t]*=%b" % (key.encode(), value), below)
    ]
    for keys, _ in walk(raw, ()) if suspects else ():
        if len(keys) > 2 and keys[-1] in suspects:
            hint = f' If it does belong there, put the key in quotes: "{keys[-1]}".'
            raise _misplaced(keys, path, hint)
    return raw


def parse_campaign(raw: Table, source: object, app: str | None = None) -> Campaign:
    """Check and convert a campaign. Errors name `source`. `app` serves if it names no app."""
    if app and raw.get("app", app) != app:
        raise InputError(
            f"{source} names another app than `{app}`. Name the app in one place.", "app"
        )
    raw = {**raw, "app": app} if app else raw
    raw = read_sections(_prepared(raw, source), source)
    if not raw.get("variants"):
        return convert(raw, Campaign, source)
    campaign = convert({"message": {}, **raw}, _CampaignWithVariants, source)
    campaign.experiment(source)
    return campaign


def check_named_audience(raw: Table, *, is_whole: bool = True) -> Table:
    """Refuse raw SQL and file paths, which a caller over HTTP must not give. Return `raw`."""
    if isinstance(audience := raw.get("audience"), dict):
        allowed = NamedAudience.__struct_fields__
        for key in sorted(audience.keys() - allowed):
            raise InputError(
                f"`audience.{key[:100]}` cannot be given over HTTP, which takes only"
                f" {', '.join(allowed)}. For a query, add a [segments.NAME] to the settings.",
                f"audience.{key[:100]}",
            )
        if is_whole and sum(audience.get(key) is not None for key in _SOURCES) != 1:
            words = "`audience` needs either a `segment` or `devices`, or else a `channel`."
            raise InputError(words, "audience")
    return raw


def parse_edit(raw: Table, source: object) -> Campaign | Changes:
    return parse_campaign(raw, source) if "audience" in raw else parse_changes(raw, source)


def parse_changes(raw: Table, source: object) -> Changes:
    return convert(_prepared(raw, source), Changes, source)


def parse_replacement(raw: Table, source: object) -> Replacement:
    return convert(_prepared(raw, source), Replacement, source)


def _prepared(raw: Table, source: object) -> Table:
    for section in ("message", "audience", "schedule"):
        for key in (*_CAMPAIGN_WIDE_KEYS, *_EXPERIMENT_LINES, "rate", "category", "track"):
            if isinstance(raw.get(section), dict) and key in raw[section]:
                raise _misplaced((section, key), source)
    raw = dict(with_normal_variants(with_normal_message(raw, source), source))
    if isinstance(raw.get("canary"), str | float):
        raw["canary"] = read_canary(raw["canary"], source)
    if isinstance(audience := raw.get("audience"), dict):
        raw = with_channel(raw, audience.get("channel"))
    if type(raw.get("id")) is int:
        raw["id"] = str(raw["id"])
    if isinstance(raw.get("goal"), str):
        raw["goal"] = {"name": raw["goal"]}
    # PHP writes an empty table as [].
    if raw.get("schedule") == []:
        del raw["schedule"]
    params = raw["audience"].get("params") if isinstance(raw.get("audience"), dict) else None
    if params == []:
        raw["audience"] = raw["audience"] | {"params": {}}
    for name, value in params.items() if isinstance(params, dict) else ():
        check_number(value, path := ("audience", "params", name), source)
        if isinstance(value, list | dict):
            raise InputError(
                f"{source}: `{dotted(path)}` must be one value. For a list, give each item a"
                " parameter, as in `IN (:a, :b)`.",
                dotted(path),
            )
    return raw


def _misplaced(path: KeyPath, source: object, hint: str = "") -> InputError:
    return InputError(
        f"{source}: `{path[-1]}` stands inside `{dotted(path[:-1])}`, where it has no effect."
        f" Move it to the top of the file, above the first [section].{hint}",
        dotted(path),
    )
