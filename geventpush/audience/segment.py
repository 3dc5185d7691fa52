"""Reads all of a segment's devices in one query, for an urgent push."""

from geventpush.audience.columns import locate, plain_column
from geventpush.audience.users import COLUMNS
from geventpush.errors import InputError
from geventpush.model.devices import Page
from geventpush.sql.database import Database
from geventpush.sql.parameters import Params, check_parameters
from geventpush.sql.text import as_subquery, escape_percent, placeholder, quote

MAX_SEGMENT_DEVICES = 10_000


class UnfitPushError(InputError):
    """The push is at fault, and not the settings, so a later try would fail too."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def read_segment(database: Database, name: str, sql: str, params: Params) -> Page:
    """Return the rows, with those of `users.COLUMNS` that the query has, and always `id`."""
    dialect = database.dialect
    try:
        check_parameters(database, sql, params)
    except InputError as error:
        if error.field:
            raise UnfitPushError("BadParams", in_a_push(error)) from None
        raise InputError(in_a_push(error)) from None
    source = as_subquery(dialect, sql, params)
    rest = f"FROM {source.text} LIMIT {placeholder(dialect)}"
    names = database.execute(f"SELECT * {rest}", (*source.values, 0)).names
    found = locate(names, "any", f"The segment `{name}`")
    if "platform" not in found:
        raise UnfitPushError(
            "NoPlatform", f"The segment `{name}` has no `platform` column. Add it to the SQL."
        )
    wanted = {each: quote(dialect, names[at]) for each, at in found.items() if each in COLUMNS}
    selected = [escape_percent(dialect, column) for column in wanted.values()]
    columns = database.read(selected, rest, (*source.values, MAX_SEGMENT_DEVICES + 1))
    if len(columns[0]) > MAX_SEGMENT_DEVICES:
        raise UnfitPushError(
            "SegmentTooLarge",
            f"The segment `{name}` has over {MAX_SEGMENT_DEVICES:,} devices, which is the limit of"
            " a push. Send a campaign.",
        )
    plain = dict(zip(wanted, map(plain_column, wanted, columns), strict=True))
    return Page({"id": [None] * len(columns[0])} | plain)


def in_a_push(error: InputError) -> str:
    """Reword an error about a campaign's parameters for a push, which has no [audience]."""
    return str(error).replace("`audience.params", "`params")
