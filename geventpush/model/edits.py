"""An edit of a campaign, as its author writes it."""

from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from geventpush.documents import Table, convert
from geventpush.errors import InputError
from geventpush.model.campaign import Campaign, parse_campaign
from geventpush.model.campaign_input import in_normal_form
from geventpush.model.experiment import Experiment
from geventpush.model.message import Message, merged
from geventpush.model.run import Plan
from geventpush.model.schedule import Schedule, has_offset
from geventpush.model.sections import to_written
from geventpush.model.variants import (
    SharedMessage,
    VariantChanges,
    edited_experiment,
    laid_over,
)
from geventpush.units import Rate

_EDITED = "the edited campaign"


class Changes(Struct, frozen=True):
    """An edit that holds only what is to change."""

    id: str | None = None
    app: str | None = None
    message: Table | None = None
    rate: Rate | None = None
    variants: dict[str, VariantChanges] = {}
    schedule: Table = {}

    def __post_init__(self) -> None:
        if self.message is None and self.rate is None and not (self.variants or self.schedule):
            raise ValueError(
                "it changes nothing; give a `message`, a `rate`, `variants` or a `schedule`"
            )

    def applied_to(self, message: Message) -> Message:
        """Return the message with these changes. Keys that are not named stay, at any depth."""
        if self.variants:
            raise InputError(
                "The campaign has no variants, and an edit cannot add any.", "variants"
            )
        return laid_over(to_written(message), self.message or {}, _EDITED)

    def applied_to_variants(self, experiment: Experiment) -> Experiment:
        return edited_experiment(experiment, self.message or {}, self.variants, _EDITED)

    def applied_to_schedule(self, plan: Plan) -> Schedule:
        """Return the plan's schedule with these changes. Keys that are not named stay."""
        kept, given = plan.timing.written() if plan.timing else {}, self.schedule
        if plan.at_may_have_offset and given.keys() & {"at", "cron", "timezone", "local"}:
            if not given.keys() & {"at", "cron"}:
                words = "The campaign's own zone is not known, so give `at` again with the new one."
                raise InputError(words, "schedule.at")
            del kept["timezone"]
        if given.keys() & {"at", "cron"}:
            kept = {key: value for key, value in kept.items() if key not in ("at", "cron")}
        with suppress(ValueError):  # The conversion below reports an `at` that is no time.
            if has_offset(given.get("at")):
                kept.pop("timezone", None)
        if plan.at_may_have_offset and "at" in kept:
            kept["at"] += "Z"
        return _read_schedule(merged(kept, given))


class Replacement(Changes, frozen=True):
    """A draft's edit. Its messages and its schedule are whole: a key left out is removed."""

    def applied_to_schedule(self, _plan: Plan) -> Schedule:
        return _read_schedule(self.schedule)

    def applied_to(self, message: Message) -> Message:
        return super().applied_to(message if self.message is None else SharedMessage())

    def applied_to_variants(self, experiment: Experiment) -> Experiment:
        shared = experiment.shared if self.message is None else self.message
        variants = [
            replace(v, own={}) if v.name in self.variants else v for v in experiment.variants
        ]
        emptied = replace(experiment, shared=shared, variants=variants)
        return edited_experiment(emptied, {}, self.variants, _EDITED)


def _read_schedule(written: Table) -> Schedule:
    return convert(written, Schedule, _EDITED, "schedule")


def parse_edit(raw: Table, source: object) -> Campaign | Changes:
    return parse_campaign(raw, source) if "audience" in raw else parse_changes(raw, source)


def parse_changes(raw: Table, source: object) -> Changes:
    return convert(in_normal_form(raw, source), Changes, source)


def parse_replacement(raw: Table, source: object) -> Replacement:
    return convert(in_normal_form(raw, source), Replacement, source)
