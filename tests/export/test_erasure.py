"""After `users erase`, neither the tables nor Redis have anything of the user."""

import signal

import pytest

from geventpush.export.schema import COLUMNS
from geventpush.store.shard import Shard
from tests.support.audiences import SELECT_ALL, devices, fill_table, token_of
from tests.support.exporting import Warehouse, ids_of
from tests.support.pushing import ended, rpush, to_device
from tests.support.scanning import keys_holding
from tests.support.tracking import TRACKING, events_of

USER, TOKEN = 770_077_001, token_of(9001, "apns")
THEIRS = {"id": 880_088_001, "user_id": USER, "platform": "apns", "token": TOKEN}
NAMELESS = THEIRS | {"id": 880_088_009, "user_id": None}
OTHERS = list(devices(6))
SETTINGS = f"""
{TRACKING}
[users]
sql = "{SELECT_ALL} WHERE user_id IN :user_ids"
testers = [{USER}]
[segments.all]
sql = "{SELECT_ALL}"
[segments.one]
sql = "{SELECT_ALL} WHERE user_id = :user"
"""


@pytest.fixture
def warehouse(site, databases):
    return Warehouse(site, databases("sqlite"))


def places_with(site, warehouse, rows):
    secrets = [row[name] for row in rows for name in ("id", "user_id", "token") if row[name]]
    dumps = {name: str(warehouse.select("*", name)) for name in COLUMNS}
    tables = {name for name, dump in dumps.items() if any(str(each) in dump for each in secrets)}
    return tables | keys_holding(site, secrets)


def test_nothing_is_left_beside_events_drafts_history_and_tickets(site, sandbox, warehouse):
    theirs = [
        THEIRS,
        THEIRS | {"token": token_of(9002, "apns")},  # A count warns of the shared id.
        THEIRS | {"id": 880_088_003, "token": sandbox.token(9003, "apns", "dead")},
        THEIRS | {"id": 880_088_004, "platform": "expo", "token": sandbox.token(9004, "expo")},
    ]
    fill_table(warehouse.database, [*OTHERS, *theirs], id_type="INTEGER")
    apps = sandbox.settings(providers=["apns", "fcm", "expo"])
    api = site.serve(more=warehouse.settings + SETTINGS, apps=apps)
    site.send({"segment": "all"}, track=True)
    site.send([NAMELESS], id="nameless", track=True)
    site.finish(), site.finish("nameless")
    api.post("/v1/events", {"events": events_of(sandbox.pushes)})
    audiences = {
        "segment": {"segment": "all"},
        "listed": {"devices": [*OTHERS, *theirs]},
        "approved": {"segment": "one", "params": {"user": USER}},
    }
    for name, audience in audiences.items():
        api.ask("PUT", f"/v1/drafts/{name}", {"audience": audience, "message": {"body": "Hi"}})
        assert "share an `id`" in str(api.post(f"/v1/drafts/{name}/preview", {})["count"])
        api.post(f"/v1/drafts/{name}/test", {})
    api.post("/v1/drafts/approved/approve", {"revision": 1})
    rpush(site, {"users": [USER], "message": {"body": "Hi"}})
    site.finish("approved"), ended(site, 4), warehouse.catch_up()
    assert places_with(site, warehouse, [*theirs, NAMELESS]) >= {
        *("results", "events", "dead_tokens", "provider:expo:tickets"),
        *("draft:listed", "draft:approved", "run:approved"),
    }
    counts = [warehouse.select("run", name) for name in ("results", "events")]

    assert api.ask("DELETE", f"/v1/users/{USER}").json()["is_complete"]
    assert places_with(site, warehouse, [*theirs, NAMELESS]) == set()
    assert [warehouse.select("run", name) for name in ("results", "events")] == counts

    api.post("/v1/events", {"events": events_of(sandbox.pushes[:1], "received")})
    api.post("/v1/drafts/segment/preview", {})
    site.send({"segment": "all"}, id="later")
    site.finish("later"), warehouse.catch_up()
    assert warehouse.select("id", where="run = 'later'") == {**ids_of(OTHERS), None: 4}
    assert places_with(site, warehouse, [*theirs, NAMELESS]) == set()


def test_a_second_erasure_takes_over_one_that_waits_also_once_the_export_is_off(
    site, sandbox, warehouse
):
    def erase_in_outage(user):
        warehouse.database.execute("ALTER TABLE push_events RENAME TO away")
        codes = [site.cli("users", "erase", user).code for _ in range(2)]
        warehouse.database.execute("ALTER TABLE away RENAME TO push_events")
        assert (codes, warehouse.lag().erasures) == ([1, 1], 1)

    # A stranger's dead token has the id of a push that the user got too.
    stranger = {"platform": "apns", "token": sandbox.token(5, "apns", "dead")}
    shared = [stranger, {"platform": "apns", "token": TOKEN}]
    leaver = {"id": 660_066_001, "user_id": 660_066_002, "platform": "fcm", "token": "leaver"}
    daemon = site.start()
    site.send([*OTHERS, THEIRS, leaver])
    site.send([NAMELESS], id="nameless")
    rpush(site, to_device(1, id="shared") | {"devices": shared})
    site.finish(), site.finish("nameless"), ended(site, 2), warehouse.catch_up()
    daemon.stop()

    erase_in_outage(USER)
    assert places_with(site, warehouse, [THEIRS, NAMELESS]) == {"results", "export:erasures"}
    assert site.cli("users", "erase", USER).code == 0
    assert places_with(site, warehouse, [THEIRS, NAMELESS]) == set()
    assert warehouse.select("token", "dead_tokens") == {stranger["token"]: 1}

    erase_in_outage(leaver["user_id"])
    site.configure()
    keys = Shard(site.link, "shop").keys
    site.redis.client.hset(keys.export, "used_at", 0)  # A minute passes.
    site.redis.client.delete(keys.export_lease)
    daemon = site.start()
    site.wait_until(lambda status: status["unexported"] is None)
    assert "is off. Erasures that wait for it: 1." in site.cli("status").out
    erased = site.cli("users", "erase", leaver["user_id"])
    assert (erased.code, "the export is turned off" in erased.out) == (0, True)
    assert places_with(site, warehouse, [leaver]) == {"results"}

    site.send(OTHERS, id="meanwhile")
    site.finish("meanwhile"), warehouse.configure()
    daemon.signal(signal.SIGHUP)
    site.wait_until(lambda status: status["unexported"] == 0, "meanwhile"), warehouse.catch_up()
    assert warehouse.select("run") == {"sale": 8, "nameless": 1, "@urgent": 2, "meanwhile": 6}
    assert warehouse.select("run", "dead_tokens") == {"@urgent": 1}
