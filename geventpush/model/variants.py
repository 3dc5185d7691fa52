"""A campaign's `variants`, `control`, `winner` and percentage `canary`, as they are written."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from geventpush.documents import Table, convert, suggest
from geventpush.errors import InputError
from geventpush.model.experiment import CONTROL, TREATMENT, Experiment, Measure, Variant, WinnerRule
from geventpush.model.message import Message, merged
from geventpush.model.message_input import check_limits, with_normal_message
from geventpush.model.sections import read_sections, with_empty_tables
from geventpush.settings.checks import NAME, NAME_RULE
from geventpush.units import Duration, Share

MAX_VARIANTS = 20
MAX_WEIGHT = 10**6
_MAX_WAIT_S = 30 * 86400


class SharedMessage(Message, frozen=True):
    """The `message` of a campaign with variants. Only they need to be complete."""

    def __post_init__(self) -> None:
        pass


class WrittenVariant(Struct, frozen=True):
    """`message` is laid over the campaign's. Users are shared out in proportion to `weight`."""

    message: Table = {}
    weight: float = 1


class VariantChanges(Struct, frozen=True):
    message: Table


class Winner(Struct, frozen=True):
    """Send the variants to a `test` share of users, and `after` a wait the best one to the rest."""

    test: Share
    after: Duration
    by: Measure = Measure.GOAL

    def __post_init__(self) -> None:
        if not self.test:
            raise ValueError('`test` must be above 0%, like "20%"')
        if not 1 <= self.after <= _MAX_WAIT_S:
            raise ValueError('`after` must be between "1s" and "30d"')

    def rule(self) -> WinnerRule:
        return WinnerRule(float(self.test), self.after.ms, self.by)


def check_variants(variants: Mapping[str, WrittenVariant]) -> None:
    """Raise ValueError, for a struct's `__post_init__`, if a name or a weight is unusable."""
    if len(variants) > MAX_VARIANTS:
        raise ValueError(f"`variants` has {len(variants):,}, and the limit is {MAX_VARIANTS}")
    names = [name.lower() for name in variants]
    for name, variant in variants.items():
        if not NAME.fullmatch(name):
            raise ValueError(f"`variants` has the name {name[:100]!r}; a name must be {NAME_RULE}")
        if name.lower() == CONTROL:
            raise ValueError(
                f"`variants.{name}` has the control group's name; rename it, and for a group that"
                ' gets nothing write `control = "10%"` at the top'
            )
        if names.count(name.lower()) > 1:
            raise ValueError(f"`variants.{name}` differs from another only in case; rename it")
        if not 0 < variant.weight <= MAX_WEIGHT:
            raise ValueError(
                f"`variants.{name}.weight` must be a number above 0 and at most {MAX_WEIGHT:,};"
                " to leave a variant out, remove it"
            )


def check_shares(control: float, winner: Winner | None, canary: float) -> None:
    """Raise ValueError if the shares, each of which is of the whole audience, do not fit in it."""
    if control >= 1:
        raise ValueError("`control` must be below 100%, or nobody gets the message")
    if winner and round(control + winner.test, 9) >= 1:
        named = f"`winner.test` {'and `control` take' if control else 'takes'}"
        total = Share(control + winner.test).text
        raise ValueError(
            f"{named} {total} of the users, which leaves none for the winner; lower it"
        )
    if canary >= (room := Share(round(winner.test if winner else 1 - control, 9))):
        part = "the test" if winner else "those who get the message"
        raise ValueError(f"`canary` must be below {room.text}, since it is a part of {part}")


def read_canary(given: str | float, source: object) -> int | str | None:
    """A count as a number, even if it came in quotes, and a percentage as text."""
    try:
        if isinstance(given, str) and "%" in given and (share := Share.parse(given)):
            return share.text
        return msgspec.convert(given, int | None, strict=False)
    except ValueError:
        raise InputError(
            f"{source}: `canary` cannot be {given!r:.100}. Write a whole number of devices, or a"
            ' percentage of users between 0 and 100, like "1%".',
            "canary",
        ) from None


def with_normal_variants(raw: Table, source: object) -> Table:
    """Give each variant's message the checks and the one spelling of `with_normal_message`."""
    if not isinstance(variants := raw.get("variants"), dict):
        # PHP writes an empty table as [].
        return {**raw, "variants": {}} if variants == [] else raw
    check_limits(variants, source, "variants")
    normal = {}
    for name, variant in variants.items():
        at = f"variants.{name[:100]}"
        table = convert({} if variant == [] else variant, Table, source, at)
        for key in sorted(table.keys() & Message.__struct_fields__):
            words = f"{source}: `{at}.{key}` is a key of a message. Put it under [{at}.message]."
            raise InputError(words, f"{at}.{key}")
        with blaming_variant(name):
            normal[name] = with_normal_message(table, source)
        convert(normal[name], WrittenVariant, source, at)  # Here, an error can name the variant.
    return {**raw, "variants": normal}


@contextmanager
def blaming_variant(name: str | None) -> Iterator[None]:
    """Add the variant to an error about a message, if the campaign names its variants."""
    try:
        yield
    except InputError as error:
        if name is None or name == TREATMENT:
            raise
        name = name[:100]
        field = f"variants.{name}.{error.field or 'message'}"
        raise InputError(f"In the variant `{name}`: {error}", field) from None


def laid_over(base: Table, changes: Table, source: object) -> Message:
    """The message that has `changes`, and at any depth each key of `base` that they do not name."""
    written = _merged(base, changes)
    check_limits(written, source)
    stored = read_sections({"message": written}, source)["message"]
    return convert(stored, Message, source, "message")


def make_variant(name: str, weight: float, shared: Table, own: Table, source: object) -> Variant:
    with blaming_variant(name):
        return Variant(name, weight, laid_over(shared, own, source), own)


def edited_experiment(
    old: Experiment, message: Table, variants: Mapping[str, VariantChanges], source: object
) -> Experiment:
    """Apply changes to the shared message and to some variants' own keys."""
    owns = {each.name: each.own for each in old.variants}
    for name, changes in variants.items():
        if name not in owns:
            raise InputError(
                f"The campaign has no variant `{name[:100]}`, and an edit cannot add one."
                f" {suggest(name, owns)}",
                "variants",
            )
        owns[name] = _merged(owns[name], changes.message)
    shared = _merged(old.shared, message)
    check_limits({"message": shared, "variants": owns}, source, "variants")
    new = [make_variant(v.name, v.weight, shared, owns[v.name], source) for v in old.variants]
    if shared != old.shared and new == old.variants:
        raise InputError(
            "This changes nothing, since every variant has its own value for those keys of"
            " `message`. Change them under [variants.NAME.message].",
            "message",
        )
    return replace(old, variants=new, shared=shared)


def _merged(base: Table, changes: Table) -> Table:
    return merged(base, with_empty_tables(changes), keep_nulls=True)
