"""A feed that cannot go on says why, and never leaves its run hanging."""

from contextlib import closing

import gevent
import msgspec
import pytest

from geventpush.engine.feeder import Feeder
from geventpush.engine.runtime import Runtime
from geventpush.sandbox.apple import apns_error
from geventpush.settings import Settings
from geventpush.store.shard import Shard
from tests.support.audiences import SELECT_ALL, devices, fill_table
from tests.support.proxy import Proxy
from tests.support.site import once_each
from tests.support.waiting import PATIENCE_S


def feed(site):
    """What a daemon does for a due run, in this process."""
    with closing(Runtime(site.link, Settings(site.config))) as runtime, gevent.Timeout(PATIENCE_S):
        Feeder(runtime, "shop", "sale", on_new_run=lambda: None).run()


def test_a_held_lane_that_fills_the_queue_pauses_the_run(site, sandbox):
    site.configure(max_queued="100KB")
    refusal = apns_error(403, "InvalidProviderToken")
    sandbox.script = lambda push: refusal if push.provider == "apns" else None
    site.start()
    site.send(rows := list(devices(5010)))  # a page, and ten rows for which there is no room
    status = site.wait_paused()
    assert status.items() >= {"accepted": 2500, "pending": 2500, "total_final": False}.items()
    assert status["reason"].startswith("apns: InvalidProviderToken")

    sandbox.script = None
    site.cli("resume", "sale")
    assert site.finish() == {"accepted": 5010}
    assert sandbox.accepted == once_each(rows)


def test_status_names_an_absent_database_until_it_is_back(site, databases):
    fill_table(database := databases("postgresql"), devices(10))
    with Proxy(database.port) as proxy:
        site.configure(database.settings(proxy.port))
        site.send({"sql": SELECT_ALL})
        proxy.is_refusing = True
        feeder = gevent.spawn(feed, site)
        try:
            site.wait_until(lambda status: status["outages"])
            status = site.cli("status", "sale", "--json").json
            assert (status["state"], list(status["outages"])) == ("sending", ["database"])
            assert "`main`" in status["outages"]["database"]
            proxy.is_refusing = False
            feeder.get()
        finally:
            feeder.kill()
    # Nothing is sending, so it is not the end of the run that clears it.
    assert site.status().items() >= {"state": "sending", "pending": 10, "outages": {}}.items()


@pytest.mark.parametrize("remedy", ["resume", "cancel"])
def test_an_unforeseen_error_pauses_the_run_and_leaves_a_way_out(site, remedy):
    site.send(devices(10))
    staged = Shard(site.link, "shop").keys_of("sale").staged
    page = site.redis.client.hget(staged, 0)
    site.redis.client.hset(staged, 0, page[:20])
    with pytest.raises(msgspec.DecodeError):  # for the daemon to log
        feed(site)
    status = site.status()
    assert status["state"] == "paused"
    assert status["reason"] == "The audience cannot be read. DecodeError; see the daemon's log."

    assert site.cli(remedy, "sale").code == 0
    if remedy == "resume":
        site.redis.client.hset(staged, 0, page)
        feed(site)
        assert site.status().items() >= {"state": "sending", "pending": 10}.items()
    else:
        with pytest.raises(msgspec.DecodeError):
            feed(site)
        assert site.status()["ended_at"]


@pytest.mark.parametrize("column", ["name", "language"])
def test_a_run_pauses_for_as_long_as_a_column_that_it_needs_is_gone(site, databases, column):
    fill_table(database := databases("sqlite"), devices(10))
    database.execute(
        "ALTER TABLE devices ADD COLUMN name TEXT", "ALTER TABLE devices ADD COLUMN language TEXT"
    )
    site.configure(database.settings())
    message = {"body": "Hi {{ name }}", "languages": {"de": {"body": "Hallo"}}}
    site.send({"sql": "SELECT * FROM devices"}, message=message)
    database.execute(f"ALTER TABLE devices DROP COLUMN {column}")
    for _ in range(2):
        feed(site)
        status = site.status()
        assert (status["state"], status["total"]) == ("paused", 0)
        assert f"lost the column `{column}`" in status["reason"]
        site.cli("resume", "sale")
    database.execute(f"ALTER TABLE devices ADD COLUMN {column} TEXT")
    feed(site)
    assert site.status().items() >= {"state": "sending", "pending": 10}.items()
