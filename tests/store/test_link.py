"""Which of Redis's errors a call waits out."""

import gevent
import pytest

from geventpush.logs import Outage
from geventpush.store.shard import Shard
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    "write",
    [
        lambda shard: shard.command("hset", shard.keys.meta, "field", 1),
        lambda shard: shard.pipeline([("hset", shard.keys.meta, "field", 1)]),
    ],
    ids=["alone", "in a pipeline"],
)
def test_a_daemons_write_waits_while_the_primary_lacks_its_replicas(store_server, write):
    shard, client = Shard(store_server.link(), "shop"), store_server.client
    shard.link.outage = Outage("redis")
    client.config_set("min-replicas-to-write", 1)
    writing = gevent.spawn(write, shard)
    eventually(lambda: "errorstat_NOREPLICAS" in client.info("errorstats"))
    client.config_set("min-replicas-to-write", 0)
    writing.get(timeout=10)
    assert client.hget(shard.keys.meta, "field") == b"1"
