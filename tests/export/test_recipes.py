"""The recipes of docs/recipes.md that use the export, run as they stand."""

import tomllib

import pytest

from tests.support.audiences import SELECT_ALL, devices, fill_table
from tests.support.clocks import TravellingRedis
from tests.support.exporting import Warehouse
from tests.support.site import once_each
from tests.support.tracking import reference_in
from tests.support.waiting import eventually
from tests.test_recipes import examples

FOLLOW_UP = "Follow up those who did not open"
ONCE_EACH = "A cron campaign that reaches each user once"


@pytest.fixture
def redis_server():
    with TravellingRedis() as server:
        yield server


def test_following_up_and_reaching_each_user_once(site, sandbox, database):
    def send_recipe(heading):
        (text,) = examples(heading, "toml")
        is_mysql = database.dialect == "mysql"
        campaign = tomllib.loads(text.replace("AS TEXT", "AS CHAR") if is_mysql else text)
        sandbox.pushes.clear()
        assert site.send(campaign.pop("audience"), **campaign).err == ""

    def welcome_on(day):
        site.redis.go_to(f"2031-01-{day}T09:00Z")
        site.finish(f"welcome@203101{day}T0900Z")
        warehouse.catch_up()

    sandbox.apple.authorize = lambda _push: None  # It takes tokens that are signed at any time.
    site.redis.go_to("2031-01-10T08:00Z")
    rows = list(devices(40, ["apns"], start=2))  # The users 1 to 20, with two devices each.
    fill_table(database, rows)
    warehouse = Warehouse(site, database, f'[tracking]\nsecret = "{"s3" * 20}"')
    api = site.serve(more=warehouse.settings)

    site.send({"sql": SELECT_ALL}, track=True, control="20%")
    site.finish()
    reached = [row for row in rows if row["token"] in sandbox.accepted]
    (push,) = (each for each in sandbox.pushes if each.token == reached[0]["token"])
    api.ask("POST", "/e", {"ref": reference_in(push), "event": "opened"})
    eventually(lambda: warehouse.select("user_id", "events"))
    warehouse.catch_up()
    assert warehouse.select("variant")["control"] == len(rows) - len(reached) > 0
    send_recipe(FOLLOW_UP)
    site.finish("sale-reminder")
    assert sandbox.accepted == once_each(reached[2:])

    send_recipe(ONCE_EACH)
    welcome_on(10)
    assert sandbox.accepted == once_each(rows)
    rows += devices(4, ["apns"], start=100)
    fill_table(database, rows)
    welcome_on(11)
    assert sandbox.accepted == once_each(rows)


@pytest.mark.parametrize("heading", [FOLLOW_UP, ONCE_EACH])
def test_a_recipe_looks_each_user_up_by_an_index(site, databases, heading):
    database = databases("sqlite")
    fill_table(database, devices(1))
    Warehouse(site, database)
    (text,) = examples(heading, "toml")
    plan = database.execute(f"EXPLAIN QUERY PLAN {tomllib.loads(text)['audience']['sql']}")
    searches = [step[-1] for step in plan if "push_" in step[-1]]
    assert searches
    assert all("(user_id=? AND campaign=?)" in each for each in searches)
