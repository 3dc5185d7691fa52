"""How campaigns share one rate, and what idle apps cost. See docs/performance.md."""

from gevent import monkey

monkey.patch_all()

import json
import statistics
import time
from collections import Counter
from contextlib import ExitStack

import gevent
import psutil

from bench.measuring import MESSAGE
from bench.rig import (
    Installation,
    Referee,
    Target,
    run_main,
    sandbox_for_oauth,
    show_targets,
)
from tests.support import audiences
from tests.support.daemons import Daemon
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer, SqliteFile

APPS, DEVICES, ROUNDS, SECONDS = 200, 50_000, 3, 10


def install(stack, sandbox, database, apps_of, *, redis_delay_s=0):
    """One daemon. `apps_of` turns the sections of the one usual app into those to use."""
    redis = stack.enter_context(RedisServer())
    to_redis = stack.enter_context(Proxy(redis.port))
    to_redis.delay_s = redis_delay_s / 2
    referee = stack.enter_context(Referee(sandbox, "-d", 50))
    config = sandbox.keys.folder / "geventpush.toml"
    config.write_text(
        f'[redis]\nurl = "redis://127.0.0.1:{to_redis.port}"\n'
        + database.settings()
        + apps_of(referee.settings())
    )
    stack.callback((daemon := Daemon(config)).stop)
    daemon.wait_for("daemon.started")
    return Installation(config, daemon, redis.client, referee)


def share_target(sandbox, database):
    """Three campaigns whose jobs differ in size, since all, a half and a tenth are FCM's."""
    with ExitStack() as stack:
        site = install(
            stack,
            sandbox,
            database,
            lambda apps: apps.replace('"unlimited"', '"2000/s"\nramp = "0s"'),
        )
        for name, every in {"all": 1, "half": 2, "tenth": 10}.items():
            sql = (
                f"SELECT id, '{name}-' || token AS token, iif(id % {every}, 'none', 'fcm')"
                " AS platform FROM devices"
            )
            file = site.config.with_name(f"{name}.json")
            file.write_text(json.dumps({"id": name, "audience": {"sql": sql}, "message": MESSAGE}))
            site.command("send", file)
        site.daemon.wait_for("slice.settled", 2, run=name)
        with site.referee.follow() as read_new:
            read_new()
            gevent.sleep(SECONDS)
            got = Counter(token.partition(b"-")[0] for token in read_new().split())
    off = max(abs(got[name] * 3 / got.total() - 1) for name in (b"all", b"half", b"tenth"))
    return Target("three campaigns at one rate: furthest from even, %", 100 * off, at_most=20)


def with_apps(sandbox, database, count):
    """The daemon's CPU at rest in percent, and the seconds that a campaign takes."""

    def apps_of(shop):
        return "\n".join(
            [*(shop.replace("apps.shop", f"apps.idle{n}") for n in range(count - 1)), shop]
        )

    with ExitStack() as stack:
        site = install(stack, sandbox, database, apps_of, redis_delay_s=0.002)
        gevent.sleep(3)
        process = psutil.Process(site.daemon.process.pid)
        process.cpu_percent()
        gevent.sleep(SECONDS)
        at_rest, began = process.cpu_percent(), time.monotonic()
        site.send("bench", f"{audiences.SELECT_ALL} WHERE id <= {DEVICES}", MESSAGE, app="shop")
        return at_rest, time.monotonic() - began


def main():
    with sandbox_for_oauth() as sandbox, SqliteFile() as database:
        audiences.fill_table(database, audiences.devices(4 * DEVICES, ["apns"]))
        targets = [share_target(sandbox, database)]
        runs = [[with_apps(sandbox, database, n) for n in (1, APPS)] for _ in range(ROUNDS)]
    (one_cpu, one_s), (many_cpu, many_s) = (
        map(statistics.median, zip(*column, strict=True)) for column in zip(*runs, strict=True)
    )
    print(f"\nOne app: {one_cpu:.1f}% CPU at rest, and {one_s:.1f} s for {DEVICES:,} devices.")
    targets += [
        Target(f"{APPS} apps: CPU at rest, %", many_cpu, at_most=10),
        Target(f"{APPS} apps: a campaign's time over that with one", many_s / one_s, at_most=1.5),
    ]
    return show_targets(targets)


if __name__ == "__main__":
    run_main(main)
