"""The settings' sections about people: [users] and [categories.NAME]."""

from typing import Annotated

from msgspec import Meta, Struct

MAX_TESTERS = 1000


class UsersSettings(Struct, frozen=True):
    sql: str | None = None
    """Selects the devices of the users in `:user_ids`."""
    database: str | None = None
    testers: Annotated[list[int | str], Meta(max_length=MAX_TESTERS)] = []
    """The users to whom `--to-user` may send despite caps and quiet hours."""


class CategorySettings(Struct, frozen=True):
    """As it is written. `model/categories.py` reads the values."""

    default: bool = False
    cap: str | list[str] = []
    quiet_hours: str | None = None
    timezone: str | None = None
