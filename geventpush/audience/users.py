"""Reads the devices of given users, through the `sql` of the settings' [users] section.

    with closing(open_users(settings)) as users:
        page = users.read("shop", [42, "43"])

Callers choose the ids, so any of them may be of the wrong type for the column. Such an id has no
devices. It never fails the query, and never matches another user's rows.
"""

import re
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from geventpush.audience.columns import KNOWN, locate, normal_name, plain_column
from geventpush.errors import InputError
from geventpush.model.devices import Cell, Page
from geventpush.model.users import UUID, digest_user, spellings_of_user, user_name
from geventpush.settings import Settings
from geventpush.sql.connecting import dialect_of, open_database
from geventpush.sql.database import Database
from geventpush.sql.text import (
    Expression,
    ValueList,
    as_subquery,
    escape_percent,
    parameter_names,
    placeholder,
    quote,
)

COLUMNS = (*KNOWN, "language", "timezone")
MAX_DEVICES_OF_A_USER = 100
"""Of a user who has more, those with the highest `id` are read."""
EXAMPLE = "SELECT id, token, platform, user_id FROM devices WHERE user_id IN :user_ids"

_USERS_A_QUERY = 1000
_ROWS_A_QUERY = 10_000
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_ANY_UUID = "00000000-0000-0000-0000-000000000000"
_IN_BRACKETS = re.compile(r"(?i)\bIN\s*\(\s*:user_ids\s*\)")
_FROM_LAST_FROM = re.compile(r"(?is)\bFROM\b(?!.*\bFROM\b).*")

_Row = tuple[Any, ...]


class UsersQuery(NamedTuple):
    database: str
    sql: str


class _Shape(NamedTuple):
    """What the database has told us about the query."""

    columns: dict[str, str]
    """The quoted spelling of each of COLUMNS that the query has."""
    id_pattern: re.Pattern[str] | None
    """What an id must look like, if PostgreSQL compares it with an integer or a UUID."""
    is_binary: bool = False


def read_users_query(settings: Settings) -> UsersQuery | None:
    """Check [users] as far as that needs no connection. Returns None if it has no `sql`."""
    if (sql := settings.users.sql) is None:
        return None
    at = f"{settings.path}: `users.sql`"
    try:
        database = settings.choose_database(settings.users.database)
    except InputError as error:
        raise InputError(f"{at} needs a database, which `users.database` names. {error}") from None
    names = parameter_names(dialect_of(settings, database), sql)
    if "user_ids" not in names:
        raise InputError(f"{at} has no `:user_ids`. Write it like: {EXAMPLE}")
    if spare := names - {"user_ids", "app"}:
        raise InputError(f"{at} uses `:{min(spare)}`. It may use only `:user_ids` and `:app`.")
    if not re.search(r"(?i)\*|user[\s_-]id\b", _FROM_LAST_FROM.sub("", sql)):
        raise InputError(f"{at} selects no `user_id` column. Write it like: {EXAMPLE}")
    return UsersQuery(database, _IN_BRACKETS.sub("IN :user_ids", sql))


def no_users_query(field: str | None = None) -> InputError:
    return InputError(
        "The settings do not say how to find a user's devices. Add a [users] section with:"
        f' sql = "{EXAMPLE}"',
        field,
    )


def open_users(settings: Settings) -> "UserDevices":
    """A reader with a database of its own, for a command. Raises InputError without `users.sql`."""
    if (query := read_users_query(settings)) is None:
        raise no_users_query()
    return UserDevices(open_database(settings, query.database), query.sql)


class UserDevices:
    """Methods raise UnreachableError while the database is away, and InputError for bad SQL."""

    def __init__(self, database: Database, sql: str) -> None:
        self.database = database
        self._sql = sql
        self._has_app = "app" in parameter_names(database.dialect, sql)
        self._shape: _Shape | None = None

    def close(self) -> None:
        self.database.close()

    def check(self, app: str) -> list[str]:
        """Try the query, and return which of COLUMNS it has."""
        return list(self._learn_shape(app).columns)

    def read(self, app: str, users: Iterable[Cell]) -> Page:
        """Return these users' devices, with those of COLUMNS that the query has, and always `id`.

        Each row's `user_id` is one of `users`, perhaps in another spelling of a UUID.
        """
        shape = self._shape = self._shape or self._learn_shape(app)
        names = list({digest_user(user): user_name(user) for user in users}.values())
        names = [name for name in names if _can_match(name, shape)]
        rows: list[_Row] = []
        try:
            for start in range(0, len(names), _USERS_A_QUERY):
                rows += self._read_despite_odd_ids(app, shape, names[start:][:_USERS_A_QUERY])
        except InputError:
            self._shape = None  # The table may have changed.
            raise
        columns = {name: [row[at] for row in rows] for at, name in enumerate(shape.columns)}
        return Page({"id": [None] * len(rows)} | columns)

    def _learn_shape(self, app: str) -> _Shape:
        dialect = self.database.dialect
        names = self._try(app, Expression("(NULL)"))
        for name in ("user_id", "token", "platform"):
            if name not in map(normal_name, names):
                raise InputError(
                    f"`users.sql` has no `{name}` column; it has: {', '.join(names)[:500]}."
                    f" Add it, or rename a column to `{name}`."
                )
        columns = {
            name: escape_percent(dialect, quote(dialect, names[at]))
            for name, at in locate(names, None, "`users.sql`").items()
            if name in COLUMNS
        }
        if dialect != "postgresql" or self._accepts(app, ["word"]):
            return _Shape(columns, None)
        return _Shape(columns, UUID if self._accepts(app, [_ANY_UUID]) else _INTEGER)

    def _read_despite_odd_ids(self, app: str, shape: _Shape, users: list[str]) -> list[_Row]:
        """MySQL refuses a whole query for one id that the column's character set cannot hold."""
        try:
            rows = self._read(app, shape, users)
        except InputError:
            if self._learn_shape(app) != shape or shape.id_pattern:
                raise
            rows = self._read(app, shape, self._accepted(app, users))
        # A column's type is not told, so UUIDs that match no text are tried again as binary.
        uuids = [] if rows or shape.id_pattern else list(filter(_is_uuid, users))
        with suppress(InputError):
            rows += self._read(app, shape._replace(is_binary=True), uuids)
        return rows

    def _accepted(self, app: str, users: list[str]) -> list[str]:
        if self._accepts(app, users):
            return users
        half = len(users) // 2
        return self._accepted(app, users[:half]) + self._accepted(app, users[half:]) if half else []

    def _read(self, app: str, shape: _Shape, users: list[str]) -> list[_Row]:
        if not users:
            return []
        is_alone = len(users) == 1
        order = f"ORDER BY {shape.columns['id']} DESC" if is_alone and "id" in shape.columns else ""
        rest, values = self._from_clause(app, self._listed(users, shape), order, _ROWS_A_QUERY)
        columns = self.database.read(list(shape.columns.values()), rest, values)
        if len(columns[0]) == _ROWS_A_QUERY and not is_alone:  # One user must not crowd out others.
            half = len(users) // 2
            return self._read(app, shape, users[:half]) + self._read(app, shape, users[half:])
        plain = dict(zip(shape.columns, map(plain_column, shape.columns, columns), strict=True))
        found: dict[bytes, list[_Row]] = defaultdict(list)
        for user, row in zip(plain["user_id"], zip(*plain.values(), strict=True), strict=True):
            found[digest_user(user)].append(row)
        # Only exact matches count, since MySQL reads "abc" as 0 and "42abc" as 42.
        return [row for user in users for row in _newest(found.get(digest_user(user), []))]

    def _listed(self, users: Sequence[str], shape: _Shape) -> object:
        """The value of `:user_ids`."""
        if shape.id_pattern is _INTEGER:  # As text, a large one would overflow a 32-bit column.
            return Expression(f"({', '.join(users)})")
        if shape.is_binary:
            return ValueList([uuid.UUID(user).bytes for user in users])
        values: list[object] = [each for user in users for each in spellings_of_user(user)]
        if self.database.dialect == "sqlite":  # In a column without a type, 42 is not "42".
            numbers = map(int, filter(_INTEGER.fullmatch, users))
            values += [number for number in numbers if abs(number) < 2**63]
        return ValueList(values)

    def _accepts(self, app: str, users: Sequence[str]) -> bool:
        with suppress(InputError):
            return bool(self._try(app, ValueList(users)))
        return False

    def _try(self, app: str, user_ids: object) -> list[str]:
        """Run the query for no rows, and return the names of its columns."""
        rest, values = self._from_clause(app, user_ids, "", 0)
        return self.database.execute(f"SELECT * {rest}", values).names

    def _from_clause(
        self, app: str, user_ids: object, order: str, limit: int
    ) -> tuple[str, Sequence[object]]:
        dialect = self.database.dialect
        params = {"user_ids": user_ids} | ({"app": app} if self._has_app else {})
        source = as_subquery(dialect, self._sql, params)
        return f"FROM {source.text} {order} LIMIT {placeholder(dialect)}", (*source.values, limit)


def _is_uuid(name: str) -> bool:
    return len(spellings_of_user(name)) > 1


def _can_match(name: str, shape: _Shape) -> bool:
    if shape.id_pattern:
        return _is_uuid(name) if shape.id_pattern is UUID else bool(_INTEGER.fullmatch(name))
    return bool(name) and "\0" not in name and name.encode(errors="replace").decode() == name


def _newest(rows: list[_Row]) -> list[_Row]:
    if len(rows) > MAX_DEVICES_OF_A_USER and all(type(row[0]) is int for row in rows):
        rows.sort(key=lambda row: row[0], reverse=True)
    return rows[:MAX_DEVICES_OF_A_USER]
