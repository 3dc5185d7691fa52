"""The promises that are about time: how closely rates are kept, and how soon a pause holds."""

from gevent import monkey

monkey.patch_all()

import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import gevent

from bench.rig import Target, run_main, sandbox_for_oauth, show_targets
from geventpush.store import runs
from geventpush.store.shard import Shard
from tests.support import audiences
from tests.support.daemons import GEVENTPUSH, Daemon
from tests.support.servers import RedisServer, SqliteFile
from tests.support.waiting import eventually

DAEMONS, DEVICES = 3, 200_000


@contextmanager
def sending(database, *, provider_rate="unlimited", campaign_rate="unlimited", streams=1000):
    """Yields the arrival time of each push so far, and the store."""
    with ExitStack() as stack:
        sandbox = stack.enter_context(sandbox_for_oauth())
        redis = stack.enter_context(RedisServer())
        sandbox.latency_s, arrivals = 0.05, []
        sandbox.limit_streams(streams)
        sandbox.on_accept = lambda _: arrivals.append(time.monotonic())
        config = sandbox.keys.folder / "geventpush.toml"
        providers = sandbox.settings().replace('"unlimited"', f'"{provider_rate}"\nramp = "0s"')
        config.write_text(f'[redis]\nurl = "{redis.url}"\n{database.settings()}{providers}')
        campaign = config.with_name("campaign.toml")
        campaign.write_text(
            f'id = "timed"\nrate = "{campaign_rate}"\nmessage.title = "Hi"\n'
            f'audience.sql = "{audiences.SELECT_ALL}"'
        )
        for daemon in [Daemon(config) for _ in range(DAEMONS)]:
            stack.callback(daemon.kill)
            daemon.wait_for("daemon.started")
        subprocess.run(
            [*GEVENTPUSH, "send", campaign, "--config", config], check=True, capture_output=True
        )
        eventually(lambda: arrivals)
        yield arrivals, Shard(redis.link(), "shop")


def rate_targets(database, whose, per_s, seconds=10):
    with sending(database, **{f"{whose}_rate": f"{per_s}/s"}) as (arrivals, _):
        start = arrivals[0] + 2  # past the opening of connections
        gevent.sleep(seconds + 2.1)
    quarters = Counter(int((at - start) * 4) for at in arrivals if start <= at < start + seconds)
    error = abs(quarters.total() / seconds / per_s - 1) * 100
    busiest = max(quarters.values()) / per_s
    return [
        Target(f"{whose} rate of {per_s}/s, % off", error, at_most=5),
        Target("  share of a second's worth in its busiest quarter", busiest, at_most=0.5),
    ]


def stop_target(database, action, streams):
    with sending(database, streams=streams) as (arrivals, shard):
        gevent.sleep(2)
        asked = time.monotonic()
        runs.control(shard, "timed", action, cause="person", reason="Timed.")
        gevent.sleep(3)
    name = f"last arrival after a {action}, {streams} streams a connection, s"
    return Target(name, max(arrivals[-1] - asked, 0), at_most=1)


def main():
    with SqliteFile() as database:
        audiences.fill_table(database, audiences.devices(DEVICES, ["fcm"]))
        targets = [
            *rate_targets(database, "provider", 5000),
            *rate_targets(database, "campaign", 2000),
            *rate_targets(database, "campaign", 50),
            stop_target(database, "pause", 5),
            stop_target(database, "cancel", 5),
        ]
    print(f"\nAcross {DAEMONS} daemons, as the sandbox saw it:")
    return show_targets(targets)


if __name__ == "__main__":
    run_main(main)
