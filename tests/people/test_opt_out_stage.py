"""Opt-outs, as the daemon honours them."""

import time
import weakref

from geventpush.model.devices import Devices
from geventpush.model.users import digest_user
from geventpush.pipeline.look_ups import LiveLookUps
from geventpush.store import opt_outs
from geventpush.store.shard import Shard
from tests.support.audiences import devices
from tests.support.site import once_each

CATEGORIES = "[categories.marketing]\n[categories.orders]\n"
UUID = "A0000000-0000-4000-8000-00000000000B"


def opt_out(site, *users, category=None, until_ms=None, app="shop"):
    opt_outs.add(Shard(site.link, app), list(map(digest_user, users)), category, until_ms)


def test_each_kind_of_opt_out_stops_what_it_names_and_the_dry_run_knows(site, sandbox):
    site.configure(CATEGORIES, apps=sandbox.settings() + "\n" + sandbox.settings("news"))
    users = [1, "1", 2, 3, 4, UUID.lower(), None, None, 9]
    rows = [row | {"user_id": user} for row, user in zip(devices(9), users, strict=True)]
    opt_out(site, "1", UUID, rows[6]["token"])
    opt_out(site, 2, category="marketing")
    opt_out(site, 3, until_ms=1000)
    opt_out(site, 4, until_ms=10**13)
    opt_out(site, 9, app="news")
    site.start()
    for name, category, reached in [("a", "marketing", [3, 7, 8]), ("b", "orders", [2, 3, 7, 8])]:
        sandbox.pushes.clear()
        campaign = {"id": name, "app": "shop", "category": category}
        foretold = site.try_send(rows, "--dry-run", "--json", **campaign).json["reasons"]
        site.send(rows, **campaign)
        site.finish(name)
        assert site.status(name)["reasons"] == foretold == {"opted out": 9 - len(reached)}
        assert sandbox.accepted == once_each([rows[at] for at in reached])
    site.send(rows, app="shop", message={"silent": True})
    assert site.finish() == {"accepted": 4, "skipped": 5}
    assert "has opted out" in site.try_send(rows, "--to-user", 4, app="shop").out


def test_the_first_opt_out_of_an_app_stops_a_slice_that_is_already_leaving(site, sandbox):
    sandbox.limit_streams(1)
    sandbox.latency_s = 0.02
    site.configure(apps=sandbox.settings(providers=["apns"]) + "\nmax_connections = 1")
    rows = [row | {"user_id": 7 if row["id"] > 2 else 1} for row in devices(1000, ["apns"])]
    site.start()
    site.send(rows, canary=1)
    site.wait_paused()
    site.cli("resume", "sale")
    sandbox.wait_for(5)
    opt_out(site, 7)
    returned_at = time.monotonic()
    outcomes = site.finish()
    assert outcomes["accepted"] == len(sandbox.pushes)
    assert outcomes["skipped"] > 800
    assert max(sandbox.times) < returned_at + 1


def test_only_an_opt_out_of_one_of_its_own_users_stops_a_slice(site):
    look_ups = LiveLookUps(Shard(site.link, "shop"), "sale")
    opt_out(site, 1)
    assert look_ups.opted_out(Devices([1, 2], user_ids=[1, 2]), "orders", 0) == [0]
    opt_out(site, 1, "somebody else")
    opt_out(site, 2, category="marketing")
    assert look_ups.still_hold()
    opt_out(site, 2, category="orders")
    assert not look_ups.still_hold()


def test_a_slice_is_freed_without_the_garbage_collector(site):
    """The daemon collects seldom, so a reference cycle here would double its memory."""
    look_ups = LiveLookUps(Shard(site.link, "shop"), "sale")
    look_ups.opted_out(Devices([1], user_ids=[1]), None, 0)
    watcher = weakref.ref(look_ups)
    del look_ups
    assert watcher() is None


def test_a_uuid_is_one_user_however_a_table_spells_it(site, sandbox):
    site.configure(apps=sandbox.settings(providers=["webhook"]))
    bare = UUID.replace("-", "")  # A binary column reads so, in lower case.
    rows = sandbox.devices(4, ["webhook"])
    users = [bare, bare.lower(), 1, None]
    named = [row | {"user_id": user} for row, user in zip(rows, users, strict=True)]
    nameless = [rows[0] | {"token": UUID}]
    assert site.cli("users", "opt-out", UUID).code == 0
    site.start()
    site.send(named)
    assert site.finish() == {"accepted": 2, "skipped": 2}
    site.send(nameless, id="tokens")
    assert site.finish("tokens") == {"skipped": 1}
