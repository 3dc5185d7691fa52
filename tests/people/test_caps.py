"""Caps: the script against a model of it, and real daemons against each other."""

import random
import signal
from collections import Counter
from datetime import UTC, datetime, timedelta

from geventpush.model.categories import Cap, Category
from geventpush.model.users import digest_user
from geventpush.store import caps
from geventpush.store.shard import Shard
from tests.support.audiences import devices
from tests.support.clocks import TravellingRedis
from tests.support.proxy import Proxy

CAPPED = '[categories.marketing]\ndefault = true\ncap = ["2/24h"]\n[categories.orders]\n'


def test_every_window_holds_and_asking_again_is_free():
    category = Category("news", (Cap.parse("2/24h"), Cap.parse("3/7d")))
    users, dice, sent = [digest_user(n) for n in range(3)], random.Random(1), {}
    with TravellingRedis() as server:
        shard, answers = Shard(server.link(), "shop"), Counter()
        moment = datetime(2031, 1, 1, tzinfo=UTC)
        for _ in range(120):
            # The odd seconds keep every age well clear of a window's exact length.
            moment += timedelta(hours=dice.choice([0, 0, 5, 19, 53]), seconds=29)
            server.go_to(moment.isoformat())
            run, user, now_s = f"run{dice.randrange(8)}", dice.choice(users), server.now()
            ages = [now_s - at for (u, r), at in sent.items() if u == user and r != run]
            has_room = sum(a < 86400 for a in ages) < 2 and sum(a < 7 * 86400 for a in ages) < 3
            for name in (run, run, f"{run}@retry1"):
                capped = caps.charge(shard, category, user * 2, caps.charge_id(name))
                assert capped == ([] if has_room else [0, 1])
            sent |= {(user, run): now_s} if has_room else {}
            answers[has_room] += 1
        assert min(answers.values()) > 15

        key = shard.keys.charges("news")
        assert server.client.ttl(key) > 0
        server.client.persist(key)
        caps.sweep(shard, category)
        assert server.client.hlen(key)
        server.go_to("2040-01-01T00:00Z")
        caps.sweep(shard, category)
        assert not server.client.exists(key)


def test_the_dry_run_foretells_the_cap_and_charges_nothing(site, sandbox):
    site.configure(CAPPED)
    rows = list(devices(40))  # Two devices for most users.
    site.start()
    for name in ("first", "second"):
        site.send(rows[:19], id=name)
        assert site.finish(name) == {"accepted": 19}
    charges = site.redis.client.hgetall("geventpush:{shop}:charges:marketing")
    dry_run = site.try_send(rows, "--dry-run", "--json").json
    assert site.redis.client.hgetall("geventpush:{shop}:charges:marketing") == charges
    assert (dry_run["users"], dry_run["sendable_users"]) == (21, 11)

    site.send(rows)
    assert site.finish() == {"accepted": 21, "skipped": 19}
    assert site.status()["reasons"] == dry_run["reasons"] == {"capped": 19}
    for name, more in {"a": {"category": "Orders"}, "b": {"message": {"silent": True}}}.items():
        site.send(rows, id=name, **more)
        assert site.finish(name) == {"accepted": 40}


def test_three_daemons_five_campaigns_a_kill_and_lost_replies_never_pass_a_cap(site, sandbox):
    rows = list(devices(1200))
    rows += [row | {"user_id": None} for row in devices(100, start=5000)]
    user_of = {row["token"]: row["user_id"] or row["token"] for row in rows}
    dice = random.Random(1)
    with Proxy(site.redis.port) as proxy:
        url = f"redis://127.0.0.1:{proxy.port}"
        site.configure(CAPPED, redis_url=url, batch_size=50, lease="1s")
        daemons = [site.start(pool=4) for _ in range(3)]
        names = [f"sale{n}" for n in range(5)]
        for name in names:
            dice.shuffle(rows)
            site.send(rows, id=name, message={"body": name}, canary=1)
            site.wait_paused(name)
        proxy.lose_reply_to = lambda data: b":charges:" in data and dice.random() < 0.1
        for name in names:
            site.cli("resume", name)
        sandbox.wait_for(500)
        daemons[0].kill()
        for name in names:
            assert site.finish(name).keys() == {"accepted", "skipped"}
        assert proxy.lost_replies
    got = {
        (user_of[p.token], name) for p in sandbox.pushes for name in names if name in str(p.body)
    }
    per_user = Counter(user for user, _ in got)
    assert (set(per_user.values()), len(per_user)) == ({2}, len(set(user_of.values())))


def test_a_daemon_that_lacks_the_category_waits_for_a_reload(site, sandbox):
    daemon = site.start()
    site.configure(CAPPED)
    site.send(sandbox.devices(3, ["apns"]))
    status = site.wait_until(lambda now: now["outages"])
    assert "no category `marketing`" in status["outages"]["settings"]
    daemon.wait_for("run.waiting", run="sale")
    assert not sandbox.pushes
    daemon.signal(signal.SIGHUP)
    assert site.finish() == {"accepted": 3}
    assert not site.status()["outages"]
