"""A site that exports to a database, and the reader of its tables."""

from collections import Counter

from geventpush.export.schema import COLUMNS
from geventpush.model.devices import digest_tokens
from geventpush.model.events import Event, EventKind
from geventpush.store import events, exports
from geventpush.store.shard import Shard
from tests.support.waiting import eventually


class Warehouse:
    def __init__(self, site, database, export="", *, port=None, **settings):
        self.site, self.database = site, database
        self.configure(export, port=port, **settings)
        self.create()

    def configure(self, export="", *, port=None, **settings):
        self.settings = f"{self.database.settings(port)}[export]\n{export}\n"
        self.site.configure(self.settings, **settings)

    def drop(self):
        self.database.execute(*(f"DROP TABLE IF EXISTS push_{name}" for name in COLUMNS))

    def create(self):
        self.drop()
        self.database.execute(*self.site.cli("export", "schema").out.split(";\n")[:-1])

    def select(self, columns, table="results", where="1 = 1"):
        """How often each row is there."""
        rows = self.database.execute(f"SELECT {columns} FROM push_{table} WHERE {where}")
        return Counter(row[0] if len(row) == 1 else tuple(row) for row in rows)

    def lag(self, app="shop"):
        return exports.lag(Shard(self.site.link, app))

    def catch_up(self, app="shop"):
        eventually(lambda: self.lag(app) == (0, 0, 0, []), explain=lambda: self.lag(app))

    def trouble(self):
        return eventually(lambda: self.lag().troubles)[0]

    def open(self, rows, run="sale", kind=EventKind.OPENED):
        """Stores those devices' events, as /e does."""
        shard = Shard(self.site.link, "shop")
        now = shard.now_ms()
        found = [digest_tokens(row["platform"], [row["token"]])[0] for row in rows]
        events.record(shard, run, [Event(kind, digest, now) for digest in found])


def ids_of(rows):
    return Counter(str(row["id"]) for row in rows)
