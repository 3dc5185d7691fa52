"""A site with a table of devices, for pushes by user, by segment and for later."""

import json

from tests.support.audiences import token_of
from tests.support.site import OUTCOMES
from tests.support.waiting import eventually

LIST = "geventpush:{shop}:push_list"
WAITING = "geventpush:{shop}:waiting"
PEOPLE = """
[users]
sql = "SELECT * FROM people WHERE user_id IN :user_ids"
[segments.unpaid]
sql = "SELECT * FROM people WHERE user_id = :user AND paid = 0"
[segments.everyone]
sql = "SELECT * FROM people"
[categories.news]
"""


def token(number):
    return token_of(number, "apns")


def fill_people(database, users=5):
    """User N has the devices 10 N and 10 N + 1, in German and in French."""
    rows = ", ".join(
        f"({10 * user + n}, '{token(10 * user + n)}', 'ios', {user}, '{language}', NULL, 0)"
        for user in range(1, users + 1)
        for n, language in enumerate(["de_AT", "fr"])
    )
    database.execute(
        "DROP TABLE IF EXISTS people",
        "CREATE TABLE people (id INTEGER PRIMARY KEY, token TEXT, platform TEXT, user_id INTEGER,"
        " language TEXT, timezone TEXT, paid INTEGER)",
        f"INSERT INTO people VALUES {rows}",
    )


def to_device(number, body="Hi", **more):
    device = {"platform": "apns", "token": token(number), "user_id": number}
    return {"devices": [device], "message": {"body": body}, **more}


def to_users(*users, body="Hi", **more):
    return {"users": list(users), "message": {"body": body}, **more}


def to_segment(name, **more):
    return {"segment": name, "message": {"body": "Hi"}, **more}


def rpush(site, *entries):
    site.redis.client.rpush(LIST, *map(json.dumps, entries))


def taken_in(site):
    eventually(lambda: not site.redis.client.exists(LIST, "geventpush:{shop}:intake"))


def ended(site, total):
    """The urgent run's outcomes that are not zero, once `total` devices have one."""
    status = site.wait_until(lambda s: s["total"] >= total and not s["pending"], "@urgent")
    return {name: status[name] for name in OUTCOMES if status[name]}


def texts(sandbox):
    return sorted((sent.token, sent.payload["aps"]["alert"]["body"]) for sent in sandbox.pushes)


def rejected(site):
    return [
        json.loads(each)["reason"] for each in site.redis.client.lrange(f"{LIST}:rejected", 0, -1)
    ]
