from collections import defaultdict
from datetime import UTC, datetime

import pytest

from tests.support.servers import SqliteFile

VARIANTS = {"a": {"message": {"body": "30% off"}}, "b": {"message": {"body": "Save a third"}}}
GOAL = """
[goals.order]
sql = "SELECT user_id, created_at AS time, total AS value FROM orders WHERE created_at >= :since"
[tracking]
secret = "0123456789abcdef0123456789abcdef"
"""


class Shop(SqliteFile):
    """A database with a table of orders, and the settings that make it a goal."""

    def start(self):
        super().start()
        self.execute("CREATE TABLE orders (user_id, created_at TEXT, total)")

    def settings(self, port=None):
        return super().settings(port) + GOAL

    def order(self, users, at=None, total=10):
        rows = [(user, str(at or datetime.now(UTC)), total) for user in users]
        with self.engine.connect().execution_options(isolation_level="SERIALIZABLE") as connection:
            connection.exec_driver_sql("INSERT INTO orders VALUES (?, ?, ?)", rows)
            connection.commit()


@pytest.fixture
def shop(site):
    with Shop() as database:
        site.configure(database.settings())
        yield database


@pytest.fixture
def arms_of(site):
    def read(run="sale"):
        """The sorted users of each arm, as the results have them."""
        users = defaultdict(set)
        for row in site.results(run):
            users[row["variant"]].add(row["user_id"])
        return {name: sorted(each) for name, each in users.items()}

    return read
