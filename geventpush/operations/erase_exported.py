"""The part of an erasure that reaches the export's tables."""

from collections.abc import Collection
from contextlib import closing

from geventpush.errors import GeventpushError, InputError
from geventpush.export.tables import open_tables
from geventpush.model.devices import Devices
from geventpush.model.users import spellings_of_user, user_name
from geventpush.operations.person import Person
from geventpush.settings import Settings
from geventpush.store import exports
from geventpush.store.exports import Erasure
from geventpush.store.shard import Shard


class ExportedRows:
    """One user's rows in one app's export. Without an export, its methods do nothing."""

    def __init__(self, settings: Settings, shard: Shard, person: Person) -> None:
        self._settings, self._shard, self._person = settings, shard, person
        self.is_on = settings.has("export") or exports.is_on(shard)
        self._user_ids = set(spellings_of_user(person.name))
        self._rows: set[tuple[str, str]] = set()
        self._queued: list[str] = []

    def note(self, run: str, devices: Devices, positions: Collection[int]) -> None:
        """Learn how the tables name these results of theirs, before Redis forgets it."""
        for at in positions if self.is_on else ():
            if devices.user_ids and user_name(devices.user_ids[at]):
                self._user_ids.add(str(devices.user_ids[at]))
            elif devices.ids[at] is not None:
                row = (run, str(devices.ids[at]))
                self._rows.add(row)
                # If this erasure is interrupted, a second one could not find the row.
                self._queued.append(exports.add_erasure(self._shard, Erasure(rows=[row])))

    def erase(self) -> int:
        """Erase the rows and return how many, once Redis has none left that could follow them.

        If this raises, the erasure waits in Redis, and a daemon applies it.
        """
        if not self.is_on:
            return 0
        tokens = sorted(each for each in self._person.tokens if each.isprintable())
        erasure = Erasure(sorted(self._user_ids), sorted(self._rows), tokens)
        try:
            if (tables := open_tables(self._settings)) is None:
                raise InputError(f"A daemon exports, and {self._settings.path} has no [export].")
            with closing(tables):
                count = tables.erase(self._shard.app, erasure)
        except GeventpushError:
            exports.add_erasure(self._shard, erasure)
            raise
        exports.drop_erasures(self._shard, self._queued)
        return count
