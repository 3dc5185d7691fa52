"""How an id finds its runs."""

from geventpush.model.message import Message
from geventpush.model.run import Plan
from geventpush.operations.workspace import Workspace
from geventpush.settings import Settings
from geventpush.store import runs, uploads
from geventpush.store.shard import Shard


def test_a_campaign_and_its_retries_are_found_without_reading_other_ids(site):
    shard = Shard(site.link, "shop")
    for run in ["sale", "sale@retry1", "sale@retry2", "sale2", "sale2@retry1"]:
        plan = Plan(Message(title="Hi"), "x", ["apns"], 1000)
        runs.create(shard, run, plan, uploads.upload(shard, []))
    site.redis.client.config_resetstat()
    workspace = Workspace(Settings(site.config), site.link)

    def found(wanted):
        return [status.id for status in workspace.find(wanted, None)]

    assert found("sale") == ["sale", "sale@retry1", "sale@retry2"]
    assert found("sale@retry1") == ["sale@retry1"]
    assert not {"cmdstat_zrange", "cmdstat_zscan"} & site.redis.client.info("commandstats").keys()

    site.redis.client.delete("geventpush:{shop}:run:sale")  # as sweeping does
    assert found("sale") == ["sale@retry1", "sale@retry2"]
    assert "Did you mean `sale2`?" in site.cli("status", "sale22").err
    site.redis.client.rpush("geventpush:{shop}:run:sale2@retry1:ledger", "no run")
    assert "There is no campaign" in site.cli("status", "sale2@retry1:ledger").err
