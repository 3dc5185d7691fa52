"""The part of an erasure that reaches the export's tables."""

from collections.abc import Collection
from contextlib import closing
from functools import reduce
from operator import or_

from geventpush.errors import GeventpushError, InputError
from geventpush.export.tables import open_tables
from geventpush.model.devices import Devices
from geventpush.model.users import spellings_of_user, user_name
from geventpush.operations.person import Person
from geventpush.settings import Settings
from geventpush.store import export_erasures, exports
from geventpush.store.export_erasures import Erasure
from geventpush.store.shard import Shard


class ExportedRows:
    """One user's rows in one app's export."""

    def __init__(self, settings: Settings, shard: Shard, person: Person) -> None:
        self._settings, self._shard, self._person = settings, shard, person
        self.is_on = settings.has("export") or exports.is_on(shard)
        self._user_ids = set(spellings_of_user(person.name))
        self._rows: set[tuple[str, str]] = set()

    def note(self, run: str, devices: Devices, positions: Collection[int]) -> None:
        """Learn how the tables name these results of theirs, before Redis forgets it."""
        for at in positions if self.is_on else ():
            if devices.user_ids and user_name(devices.user_ids[at]):
                self._user_ids.add(str(devices.user_ids[at]))
            elif devices.ids[at] is not None:
                row = (run, str(devices.ids[at]))
                self._rows.add(row)
                # If this erasure is interrupted, a second one could not find the row.
                self._leave(Erasure(rows=frozenset([row])))

    def erase(self) -> int:
        """Erase the rows and return how many. Call it once their results in Redis are blank.

        This takes over what earlier erasures of the user have left waiting, or drops that if the
        export is off. If it raises, the whole erasure waits in Redis, and a daemon applies it.
        """
        earlier = export_erasures.of_user(self._shard, self._person.digest)
        tokens = frozenset(filter(str.isprintable, self._person.tokens))
        own = Erasure(frozenset(self._user_ids), frozenset(self._rows), tokens)
        erasure = reduce(or_, earlier.values(), own)
        try:
            count = self._apply(erasure) if self.is_on else 0
        except GeventpushError:
            self._leave(erasure)
            export_erasures.drop(self._shard, earlier)
            raise
        export_erasures.drop(self._shard, earlier)
        return count

    def _apply(self, erasure: Erasure) -> int:
        if (tables := open_tables(self._settings)) is None:
            raise InputError(
                f"A daemon exports, or did until lately, and {self._settings.path} has no [export]."
            )
        with closing(tables):
            return tables.erase(self._shard.app, erasure)

    def _leave(self, erasure: Erasure) -> None:
        export_erasures.add(self._shard, self._person.digest, erasure)
