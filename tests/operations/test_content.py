"""A campaign that is written out again, to copy it."""

from geventpush.model.message import Message
from geventpush.model.run import Plan, Query
from geventpush.operations.content import _audience
from geventpush.settings import Settings

SETTINGS = """
apps.shop.apns = {}
databases.east.url = "sqlite:///east.db"
databases.west.url = "sqlite:///west.db"
databases.north.url = "sqlite:///north.db"
segments.anywhere = { sql = "SELECT 1" }
segments.eastern = { sql = "SELECT 1", database = "east" }
segments.western = { sql = "SELECT 1", database = "west" }
"""


def test_a_copy_gets_the_segment_of_its_own_database(tmp_path):
    (path := tmp_path / "geventpush.toml").write_text(SETTINGS)
    for database, audience in (("west", {"segment": "western"}), ("north", None)):
        plan = Plan(Message(title="Sale"), "sale", [], 1000, query=Query(database, "SELECT 1"))
        assert _audience(Settings(path), plan) == audience
