"""A campaign's `[audience]`, as its author writes it."""

from msgspec import Struct

from geventpush.documents import Table
from geventpush.errors import InputError
from geventpush.units import DurationOrNever

_SOURCES = ("sql", "csv", "segment", "devices", "channel")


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
