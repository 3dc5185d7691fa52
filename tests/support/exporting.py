"""A site that exports to a database, and the reader of its tables."""

from collections import Counter
from uuid import uuid4

from geventpush.export.schema import COLUMNS
from geventpush.model.devices import digest_tokens
from geventpush.model.events import Event, EventKind
from geventpush.store import events, exports
from geventpush.store.shard import Shard
from tests.support.servers import PASSWORD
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

    def use_plain_text(self, more=""):
        """Turn TLS off, so that a proxy sees the statements. `more` goes into [databases.main]."""
        off = "sslmode=disable" if self.database.dialect == "postgresql" else "ssl-mode=DISABLED"
        text = self.site.config.read_text().replace('/shop"', f'/shop?{off}"\n{more}')
        self.site.config.write_text(text)

    def use_least_rights(self):
        """Connect as a user who has only the rights that the manual names, and may clean up."""
        grants = [f"SELECT, INSERT, UPDATE, DELETE ON push_{name}" for name in COLUMNS]
        grants.append("SELECT, DELETE ON devices")
        if self.database.dialect == "sqlite":
            return
        user = f"export_{uuid4().hex[:8]}"
        secret = "IDENTIFIED BY" if self.database.dialect == "mysql" else "PASSWORD"
        self.database.execute(
            f"CREATE USER {user} {secret} '{PASSWORD}'", *(f"GRANT {g} TO {user}" for g in grants)
        )
        self.site.config.write_text(self.site.config.read_text().replace("//push@", f"//{user}@"))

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
