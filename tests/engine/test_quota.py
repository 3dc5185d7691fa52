"""A provider's daily quota, as Xiaomi has one."""

import json

from geventpush.sandbox.xiaomi import TEMPLATE
from geventpush.store.shard import Shard
from tests.support.api import push_to
from tests.support.site import MESSAGE, once_each
from tests.support.waiting import eventually

SQL = "SELECT id, token, platform, user_id FROM devices WHERE user_id IN :user_ids"


def test_campaigns_wait_for_the_next_day_at_no_cost_while_others_go_on(site, sandbox):
    apps = sandbox.settings(providers=["xiaomi", "apns"])
    api = site.serve(apps=apps, max_attempts=1, batch_size=100)
    daemon, rows = site.daemons[0], sandbox.devices(800, ["xiaomi", "apns"])
    sandbox.xiaomi.quota = 200
    site.send(rows, expires_after="3d")
    logged = daemon.wait_for("quota.used_up")
    status = site.wait_until(lambda status: status["accepted"] == 600 and status["waiting_until"])
    assert (status["state"], status["pending"], status["holds"]) == ("sending", 200, {})
    assert status["outages"] == {"xiaomi": logged["reason"]}
    assert "The daily quota is used up" in site.cli("status", "sale").out
    assert status["waiting_until"][11:15] == "16:0"  # just after midnight in Beijing

    # Another campaign makes no request. An urgent push does, since a template is not limited.
    site.send(more := sandbox.devices(1, ["xiaomi"]), id="next", expires_after="3d")
    site.wait_until(lambda status: status["outages"], "next")
    own = {"xiaomi": {"template_id": TEMPLATE, "template_param": {"keywords1": "8123"}}}
    api.post("/v1/pushes", push_to("code", platform="xiaomi") | {"message": MESSAGE | own}, 202)
    site.wait_until(lambda status: status["accepted"], "@urgent")
    late = push_to("news", platform="xiaomi") | {"message": MESSAGE}
    site.redis.client.rpush("geventpush:{shop}:push_list", json.dumps(late))
    site.wait_until(lambda status: status["waiting_until"] and status["pending"], "@urgent")
    assert "next" not in [each["run"] for each in daemon.events("slice.settled")]

    sandbox.xiaomi.quota = 100
    assert site.cli("resume", "sale", "--force").code == 0
    eventually(lambda: len(daemon.events("quota.used_up")) == 2)
    sandbox.xiaomi.quota = 1000

    def finish_the_day():
        site.redis.client.hset(
            Shard(site.link, "shop").keys_of("", "xiaomi").provider, "quota_until", 1
        )
        return site.status()["ended_at"] and site.status("next")["ended_at"]

    eventually(finish_the_day)
    assert (site.finish(), site.finish("next")) == ({"accepted": 800}, {"accepted": 1})
    assert sandbox.accepted == once_each([*rows, *more, {"token": "code"}])
    assert {row["attempts"] for row in site.results("sale")} == {1}


def test_a_push_to_users_is_not_refused_for_one_providers_limit_on_its_text(site, sandbox):
    users = f'[databases.main]\nurl = "sqlite:///none.db"\n[users]\nsql = "{SQL}"'
    api = site.serve(more=users, apps=sandbox.settings(providers=["xiaomi", "apns"]))
    push = {"users": [1], "delay": "1h", "message": MESSAGE | {"body": "x" * 200}}
    (warning,) = api.post("/v1/pushes", push, 202)["warnings"]
    assert warning.startswith("Any `xiaomi` devices will get nothing: Xiaomi takes a")
