"""A campaign through three daemons under a seeded storm, judged by the referee's own list."""

from gevent import monkey

monkey.patch_all()

import argparse
import json
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack

import gevent

from bench.rig import Referee, sandbox_for_oauth
from geventpush.store import progress
from geventpush.store.shard import Shard
from tests.support import audiences
from tests.support.daemons import GEVENTPUSH, Daemon
from tests.support.proxy import Proxy
from tests.support.servers import MariaDb, MissingServerError, RedisServer
from tests.support.waiting import eventually

DAEMONS, POOL, STREAMS, LEASE_S = 3, 16, 100, 4
CAMPAIGN = """
id = "storm"
rate = "{rate}/s"
[audience]
sql = "{sql}"
[message]
title = "Weekend sale"
"""


class Storm:
    """Each fault returns the most repeats that the promise allows it to cause."""

    def __init__(self, stack, devices, seed, seconds):
        self.chance = random.Random(seed)
        self.devices = devices
        sandbox = stack.enter_context(sandbox_for_oauth())
        sandbox.google.token_life_s = 20
        # With `always`, a killed Redis forgets nothing, so it has no share in the bound.
        self.redis = stack.enter_context(RedisServer("--appendfsync", "always"))
        self.database = stack.enter_context(MariaDb())
        # GOAWAY every 1,500 requests of a connection, and a 503 for one request in 50.
        self.referee = stack.enter_context(
            Referee(sandbox, "-d", 50, "-s", STREAMS, "-f", 1, "-g", 1500, "-t", 50)
        )
        self.to_redis = stack.enter_context(Proxy(self.redis.port))
        self.to_database = stack.enter_context(Proxy(self.database.port))
        self.to_provider = stack.enter_context(Proxy(self.referee.port))
        audiences.fill_table(self.database, audiences.devices(devices))

        rate = devices // seconds
        self.batch = min(1000, max(rate // 10, 1))
        self.config = sandbox.keys.folder / "geventpush.toml"
        self.config.write_text(
            f'[redis]\nurl = "redis://127.0.0.1:{self.to_redis.port}"\n'
            f'[sender]\nlease = "{LEASE_S}s"\nrequest_timeout = "3s"\nretry_delay = "100ms"\n'
            # A short queue keeps the feeder at work, and so in harm's way, to the end.
            f'max_attempts = 10\nbatch_size = {self.batch}\nmax_queued = "{devices // 100}KB"\n'
            f'{self.database.settings(self.to_database.port)}query_timeout = "3s"\n'
            + self.referee.settings(self.to_provider.port)
        )
        self.campaign = self.config.with_name("campaign.toml")
        self.campaign.write_text(CAMPAIGN.format(rate=rate, sql=audiences.SELECT_ALL))
        self.daemons = [Daemon(self.config, POOL) for _ in range(DAEMONS)]
        self.all_daemons = list(self.daemons)
        stack.callback(lambda: [daemon.kill() for daemon in self.daemons])
        self.shard = Shard(self.redis.link(), "shop")

    def command(self, *arguments):
        command = [*GEVENTPUSH, *arguments, "--config", self.config]
        return subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)

    def status(self):
        return progress.status_of(self.shard, "storm")

    def victim(self):
        daemon = self.chance.choice(self.daemons)
        daemon.wait_for("daemon.started")
        return daemon

    def replace(self, daemon):
        self.daemons[self.daemons.index(daemon)] = fresh = Daemon(self.config, POOL)
        self.all_daemons.append(fresh)

    def sigkill(self):
        (daemon := self.victim()).kill()
        self.replace(daemon)
        return POOL * self.batch

    def sigterm(self):
        daemon = self.victim()
        assert daemon.stop() == 0, daemon.tail()
        self.replace(daemon)
        return 0

    def sigstop(self):
        (daemon := self.victim()).signal(signal.SIGSTOP)
        gevent.sleep(LEASE_S + 1.5)
        daemon.signal(signal.SIGCONT)
        return POOL * self.batch

    def sighup(self):
        self.victim().signal(signal.SIGHUP)
        return 0

    def kill_redis(self):
        self.redis.stop(signal.SIGKILL)
        self.redis.start()
        return 0

    def flush_scripts(self):
        self.redis.client.script_flush()
        return 0

    def lose_redis_replies(self):
        dice = random.Random(self.chance.random())
        self.to_redis.lose_reply_to = lambda _: dice.random() < 0.05
        gevent.sleep(1)
        self.to_redis.lose_reply_to = None
        return 0

    def fill_redis(self):
        self.redis.client.config_set("maxmemory", "1")
        gevent.sleep(1)
        self.redis.client.config_set("maxmemory", "0")
        return 0

    def kill_database_sessions(self):
        self.database.kill_sessions()
        return 0

    def restart_database(self):
        self.database.stop()
        self.database.start()
        return 0

    def silence_database(self):
        self.to_database.is_silent = True
        gevent.sleep(1)
        self.to_database.is_silent = False
        return 0

    def cut_provider(self):
        return min(self.to_provider.cut() * STREAMS, DAEMONS * POOL * self.batch)

    def provider_outage(self):
        self.to_provider.is_refusing = True
        bound = self.cut_provider()
        gevent.sleep(1)
        self.to_provider.is_refusing = False
        return bound

    def silence_provider(self):
        self.to_provider.is_silent = True
        gevent.sleep(1)
        bound = self.cut_provider()
        self.to_provider.is_silent = False
        return bound

    def pause(self):
        self.command("pause", "storm")
        self.command("resume", "storm")
        return 0

    FAULTS = (
        *(sigkill, sigkill, sigterm, sigstop, sighup, pause),
        *(kill_redis, flush_scripts, lose_redis_replies, fill_redis),
        *(kill_database_sessions, restart_database, silence_database),
        *(cut_provider, provider_outage, silence_provider),
    )

    def run(self):
        submitted = self.command("send", self.campaign)
        assert submitted.returncode == 0, submitted.stderr
        began, struck, bound, deck = time.monotonic(), Counter(), 0, []
        while not (status := self.status()).is_over:
            deck = deck or self.chance.sample(self.FAULTS, len(self.FAULTS))
            # Strike only a campaign that is moving, which also proves that it recovers unaided.
            goal = status.total - status.pending + self.devices * self.chance.uniform(0.005, 0.03)
            eventually(
                lambda goal=goal: (now := self.status()).is_over or now.total - now.pending >= goal,
                timeout=120,
                explain=lambda: f"after {struck}: {self.status()}",
            )
            fault = deck.pop()
            struck[fault.__name__] += 1
            bound += fault(self)

        accepted = self.referee.accepted()
        recorded = self.command("results", "storm").stdout.splitlines()[1:]
        events = [event for daemon in self.all_daemons for event in daemon.events()]
        return {
            "devices": self.devices,
            "lost": sum(row["token"] not in accepted for row in audiences.devices(self.devices)),
            "repeats": accepted.total() - len(accepted),
            "bound_on_repeats": bound,
            "outcomes": {name.value: count for name, count in status.counts.items() if count},
            "ledger_rows": len(recorded),
            "ledger_ids": len({line.split(",")[1] for line in recorded}),
            "unforeseen_errors": [event for event in events if event["event"] == "task.failed"][:3]
            + [text for daemon in self.all_daemons if (text := daemon.errors_file.read_text())],
            "faults": dict(struck),
            "seconds": round(time.monotonic() - began),
        }


def is_kept(report):
    return (
        report["lost"] == 0
        and report["repeats"] <= report["bound_on_repeats"]
        and report["ledger_rows"]
        == report["ledger_ids"]
        == sum(report["outcomes"].values())
        == report["devices"]
        and not report["unforeseen_errors"]
    )


def storm(devices, seed, seconds):
    with ExitStack() as stack:
        return Storm(stack, devices, seed, seconds).run()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=80, help="how long it would take in calm")
    report = storm(**vars(parser.parse_args()))
    print(json.dumps(report, indent=2))
    print("The promise held." if is_kept(report) else "THE PROMISE WAS BROKEN.")
    return 0 if is_kept(report) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except MissingServerError as error:
        sys.exit(f"{error}. docs/performance.md lists what the chaos run needs.")
