"""Recognises one user's rows, in every form in which they are stored."""

import json
import re
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple

import msgspec

from geventpush.audience.users import open_users, read_users_query
from geventpush.errors import GeventpushError
from geventpush.model.cooperative import give_way
from geventpush.model.devices import PUSH_COLUMN, Cell, Devices, Page, are_all, picked
from geventpush.model.urgent import Device
from geventpush.model.users import digest_user, spellings_of_user, user_name
from geventpush.operations.user_names import token_spellings
from geventpush.pipeline.feed import feed_page
from geventpush.pipeline.look_ups import LookUps
from geventpush.providers import token_cleaners, working_types
from geventpush.settings import Settings

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_NAMES_A_USER = re.compile(r"(?i)user|customer|member|account|person|^uid$")
_SHORTEST_UNCHECKED_TOKEN = 32
"""A shorter cell that no provider has checked may be a word like "undefined", which many share."""


class Row(NamedTuple):
    """One of the user's rows in a page. `device` has its token as the pipeline spells it."""

    position: int
    platform: str | None
    device: Devices


class Person:
    """A user of one app. A row is theirs if it has their id, or their token and no `user_id`."""

    def __init__(self, settings: Settings, app: str, name: str) -> None:
        self.name, self.digest = name, digest_user(name)
        self.tokens: set[str] = set()
        self.token_digests: set[bytes] = set()
        self._settings, self._app = settings, app
        providers = [kind.name for kind in working_types() if kind.name in settings.apps[app]]
        self._cleaners = token_cleaners(settings, app, providers)
        for digest, token in token_spellings(name, providers):
            self.token_digests.add(digest)
            self.tokens.add(token)
        self._number = int(name) if _INTEGER.fullmatch(name) and abs(int(name)) < 2**63 else None
        self._spellings = spellings_of_user(name)
        # JSON may escape a quote or a slash, and write any other letter by its number.
        self._words = {_plain(form) for each in self._spellings for form in (each, _escaped(each))}

    def read_devices(self) -> list[Row] | GeventpushError | None:
        """Ask the settings' [users] query. None if there is none, and its error if it fails."""
        try:
            if read_users_query(self._settings) is None:
                return None
            with closing(open_users(self._settings)) as users:
                return self.rows_in(users.read(self._app, [self.name]))
        except GeventpushError as error:
            return error

    def may_be_in(self, packed: bytes) -> bool:
        """A quick test of a packed job or ledger entry, which spares decoding most of them."""
        give_way()
        text = packed.lower() if len(self._spellings) > 1 else packed  # A UUID may be in any case.
        return (
            any(each.encode(errors="replace") in text for each in self._spellings)
            or (self._number is not None and msgspec.msgpack.encode(self._number) in packed)
            or any(digest in packed for digest in self.token_digests)
            or any(token.encode(errors="replace") in packed for token in self.tokens)
        )

    def is_mentioned_in(self, entry: bytes) -> bool:
        """Whether their id or a token stands in a push's JSON as a whole word, sound or not."""
        give_way()
        text = _plain(entry.decode(errors="replace"))
        return any(
            word in text and re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", text)
            for word in (*self._words, *map(_plain, self.tokens))
        )

    def positions_in(self, devices: Devices) -> list[int]:
        """Find the user's rows, and learn their tokens from them."""
        found = self._named_in(devices.user_ids)
        if devices.digests:
            has_token = any(digest in devices.digests for digest in self.token_digests)
        else:
            has_token = not self.tokens.isdisjoint(devices.tokens)
        for at in _nameless(devices.user_ids, len(devices)) if has_token else ():
            token = devices.tokens[at] if devices.tokens else None
            if devices.digest(at) in self.token_digests or token in self.tokens:
                found.append(at)
        for at in found:
            token = devices.tokens[at] if devices.tokens else ""
            if devices.digests:
                self.token_digests.add(devices.digest(at))
            if token and (devices.digests or len(token) >= _SHORTEST_UNCHECKED_TOKEN):
                self.tokens.add(token)
        return sorted(found)

    def rows_in(self, page: Page, default_platform: str | None = None) -> list[Row]:
        """Find the user's rows among those of an audience, whose tokens may have any spelling."""
        give_way()
        users = page.columns.get("user_id", [])
        may_match = self._named_in(users)
        if self.tokens or self.token_digests:
            may_match += _nameless(users, len(page))
        if not may_match:
            return []
        platforms = picked(page.columns.get("platform", []), may_match) or [None] * len(may_match)
        columns = {
            "id": may_match,
            PUSH_COLUMN: may_match,  # As pushes of their own, no two rows are duplicates.
            "user_id": picked(users, may_match),
            "token": picked(page.columns["token"], may_match),
            "platform": [default_platform if each in (None, "") else each for each in platforms],
        }
        fed = feed_page(Page(columns), None, self._cleaners, LookUps(), 0, len(may_match))
        parts = [
            *((each.provider, each.job.devices) for each in fed.jobs),
            *((each.platform, each.devices) for each in fed.endings),
        ]
        rows = []
        for platform, devices in parts:
            for at in self.positions_in(devices):
                device, position = devices.pick([at]), devices.push_numbers[at]
                device.ids = [page.columns["id"][position]]
                rows.append(Row(position, platform, device))
        return sorted(rows, key=lambda row: row.position)

    def among_devices(self, devices: Sequence[Device]) -> list[int]:
        """Find the user's devices among those that urgent pushes name."""
        names = ("id", "user_id", "token", "platform")
        page = Page({name: [getattr(each, name) for each in devices] for name in names})
        return [row.position for row in self.rows_in(page)]

    def is_named_by(self, cell: object) -> bool:
        return isinstance(cell, str | int) and digest_user(cell) == self.digest

    def params_about(self, params: dict[str, Any]) -> list[str]:
        """The names of a query's parameters that hold the user's id or one of their tokens.

        A number may as well be a limit or a price, so it counts only under a name like `user`.
        """
        return [
            name
            for name, value in params.items()
            if (self.is_named_by(value) and (self._number is None or _NAMES_A_USER.search(name)))
            or (isinstance(value, str) and value != self.name and value in self.tokens)
        ]

    def _named_in(self, cells: list[Cell]) -> list[int]:
        if are_all(cells, list[int | None]):
            is_there = self._number is not None and self._number in cells
        else:
            text = "\n".join(map(str, cells)).lower()
            is_there = any(each.lower() in text for each in self._spellings)
        return [at for at, cell in enumerate(cells) if self.is_named_by(cell)] if is_there else []


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]


def _plain(text: str) -> str:
    return text.replace("\\", "").lower()


def _nameless(user_ids: list[Cell], count: int) -> Sequence[int]:
    if not user_ids:
        return range(count)
    if are_all(user_ids, list[int]):
        return ()
    return [at for at, cell in enumerate(user_ids) if not user_name(cell)]
