"""Defines the export's tables."""

from geventpush.sql.tables import Column, create_index, create_table

RESULTS, EVENTS, DEAD_TOKENS, CURSORS = "results", "events", "dead_tokens", "export_cursors"
"""The tables' names, without their prefix."""

_RUN = (
    Column("app", "label"),
    Column("campaign", "label"),
    Column("run", "label", "the campaign, or its retry or cron run"),
)
_DEVICE = (
    Column("id", "label", "the audience's row, or the urgent push"),
    Column("user_id", "label"),
    Column("platform", "label"),
)
COLUMNS = {
    RESULTS: (
        *_RUN,
        *_DEVICE,
        Column("outcome", "label"),
        Column("reason", "label"),
        Column("attempts", "count"),
        Column("revision", "count"),
        Column("time", "instant", "UTC"),
        Column("variant", "label"),
    ),
    EVENTS: (
        *_RUN,
        *_DEVICE,
        Column("event", "label", "opened or received"),
        Column("time", "instant", "UTC"),
        Column("variant", "label"),
    ),
    DEAD_TOKENS: (
        Column("app", "label"),
        *_DEVICE,
        Column("token", "text"),
        Column("reason", "label"),
        Column("dead_since", "instant", "UTC"),
        Column("run", "label"),
        Column("stored_token", "text", "as the audience spelled it"),
    ),
    CURSORS: (
        Column("app", "label", "how far the export has come, so leave it alone"),
        Column("source", "label"),
        Column("next_item", "count"),
        Column("row_count", "count"),
        Column("latest_ms", "count"),
        Column("mark", "label"),
    ),
}
_BY_USER = ("user_id", "campaign")
"""An audience asks what one user got of one campaign. Given an index for each of the two columns,
a database may choose the campaign's, and read the whole campaign again for each user."""
_INDEXES: dict[str, list[tuple[str, ...]]] = {
    RESULTS: [_BY_USER, ("campaign",)],
    EVENTS: [_BY_USER, ("campaign",)],
    DEAD_TOKENS: [("user_id",)],
}
_MYSQL_OPTIONS = "ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin"
"""InnoDB has transactions. A binary collation tells `Ab` from `ab`, and joins with any other."""


def schema(dialect: str, prefix: str) -> str:
    parts = []
    for name, columns in COLUMNS.items():
        table, key = prefix + name, ("app", "source") if name == CURSORS else ()
        create = create_table(dialect, table, columns, key=key, mysql_options=_MYSQL_OPTIONS)
        indexes = (create_index(dialect, table, each) for each in _INDEXES.get(name, ()))
        parts.append("\n".join([create, *indexes]))
    return "\n\n".join(parts)
