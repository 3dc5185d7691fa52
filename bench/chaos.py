"""Campaigns through three daemons under a seeded storm, judged by the referee's own list.

The large campaign rechecks its rows. Beside it, two rivals compete with it for FCM's rate, a fourth
has a canary, three more go to the same users under a cap of two, and the last tests two variants
beside a control group and then sends the winner.
"""

from gevent import monkey

monkey.patch_all()

import argparse
import csv
import json
import random
import signal
import subprocess
import time
from bisect import bisect
from collections import Counter, defaultdict
from contextlib import ExitStack

import gevent

from bench.rig import Referee, run_main, sandbox_for_oauth
from geventpush.model.status import State
from geventpush.store import progress
from geventpush.store.shard import Shard
from tests.support import audiences
from tests.support.daemons import GEVENTPUSH, Daemon
from tests.support.experiments import with_winner
from tests.support.proxy import Proxy
from tests.support.servers import MariaDb, RedisServer
from tests.support.tracking import TRACKING
from tests.support.waiting import eventually

DAEMONS, POOL, STREAMS, LEASE_S = 3, 16, 100, 4
MODES = ("resend", "skip")
RIVALS = ("rival-a", "rival-b")
CAPPED, CAP = ("capped-a", "capped-b", "capped-c"), 2
TESTED = "tested"


class Storm:
    """Each fault returns the most devices that the promise allows it to leave in doubt."""

    def __init__(self, stack, devices, seed, seconds, on_doubt):
        self.chance = random.Random(seed)
        self.devices, self.on_doubt = devices, on_doubt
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
            f'[categories.capped]\ncap = "{CAP}/24h"\n{TRACKING}'
            f'{self.database.settings(self.to_database.port)}query_timeout = "3s"\n'
            + self.referee.settings(self.to_provider.port).replace(
                '"unlimited"', f'"{rate}/s"\nramp = "0s"'
            )
        )
        self.tokens = {"storm": {row["id"]: row["token"] for row in audiences.devices(devices)}}
        self.submit("storm", {"sql": audiences.SELECT_ALL, "recheck_after": "5s"}, rate=f"{rate}/s")
        for name in RIVALS:
            self.submit(name, self.audience_in_csv(name, devices // 10, ["fcm"]))
        # Slowly, so that faults strike while the canary is out.
        self.canary = devices // 100
        audience = self.audience_in_csv("canary", 2 * self.canary, ["apns", "fcm"])
        self.submit("canary", audience, canary=self.canary, rate=f"{rate // 50}/s")
        self.users = {}
        for name in CAPPED:
            audience = self.audience_in_csv(name, devices // 50, ["apns", "fcm"], same_users=True)
            self.submit(name, audience, category="capped", rate=f"{rate // 50}/s")
        audience = self.audience_in_csv(TESTED, devices // 50, ["apns", "fcm"], same_users=True)
        self.submit(TESTED, audience, **with_winner("2s"), rate=f"{rate // 30}/s")
        self.daemons = [Daemon(self.config, POOL) for _ in range(DAEMONS)]
        self.all_daemons = list(self.daemons)
        stack.callback(lambda: [daemon.kill() for daemon in self.daemons])
        self.shard = Shard(self.redis.link(), "shop")

    def command(self, *arguments):
        command = [*GEVENTPUSH, *arguments, "--config", self.config]
        return subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)

    def audience_in_csv(self, name, count, platforms, *, same_users=False):
        start = 1 + sum(map(len, self.tokens.values()))
        rows = list(audiences.devices(count, platforms, start))
        if same_users:  # Each campaign has its own tokens, since the referee lists nothing else.
            rows = [row | {"user_id": number // 2} for number, row in enumerate(rows)]
            self.users |= {row["token"]: row["user_id"] for row in rows}
        self.tokens[name] = {row["id"]: row["token"] for row in rows}
        with self.config.with_name(f"{name}.csv").open("w") as file:
            writer = csv.DictWriter(file, rows[0].keys())
            writer.writeheader()
            writer.writerows(rows)
        return {"csv": f"{name}.csv"}

    def submit(self, name, audience, **more):
        campaign = {"id": name, "audience": audience, "message": {"title": "Weekend sale"}, **more}
        file = self.config.with_name(f"{name}.json")
        file.write_text(json.dumps({**campaign, "on_doubt": self.on_doubt}))
        submitted = self.command("send", file)
        assert submitted.returncode == 0, submitted.stderr

    def status(self, name="storm"):
        return progress.status_of(self.shard, name)

    def wait_until(self, name, condition):
        eventually(lambda: condition(self.status(name)), 120, lambda: self.status(name))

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

        self.wait_until("canary", lambda status: status.state is State.PAUSED)
        accepted = self.referee.accepted()
        canary_reached = sum(accepted[token] for token in self.tokens["canary"].values())
        self.command("resume", "canary")
        self.config.with_name("faster.json").write_text('{"rate": "unlimited"}')
        self.command("edit", "canary", self.config.with_name("faster.json"))
        for name in self.tokens:
            self.wait_until(name, lambda status: status.is_over)

        events = [event for daemon in self.all_daemons for event in daemon.events()]
        return {
            "on_doubt": self.on_doubt,
            **self.audit(),
            **self.audit_arms(),
            "bound": bound,
            "canary": self.canary,
            "canary_reached": canary_reached,
            "unforeseen_errors": [event for event in events if event["event"] == "task.failed"][:3]
            + [text for daemon in self.all_daemons if (text := daemon.errors_file.read_text())],
            "faults": dict(struck),
            "seconds": round(time.monotonic() - began),
        }

    def audit(self):
        """Compares each device's recorded outcome with what the referee got."""
        accepted, outcomes, times = self.referee.accepted(), Counter(), {}
        lost = misbooked = 0
        tried, reached = defaultdict(set), defaultdict(set)
        for name, tokens in self.tokens.items():
            ledger = csv.DictReader(self.command("results", name).stdout.splitlines())
            rows = [(int(row["id"]), row["outcome"], row["time"]) for row in ledger]
            recorded = {row: outcome for row, outcome, _ in rows}
            counts = Counter(outcome for _, outcome, _ in rows)
            misbooked += len(rows) - len(recorded) + len(recorded.keys() ^ tokens.keys())
            misbooked += counts != Counter(self.status(name).counts)
            excused = ("unknown", "skipped") if name in (*CAPPED, TESTED) else ("unknown",)
            lost += sum(
                token not in accepted and recorded.get(row) not in excused
                for row, token in tokens.items()
            )
            for row, token in tokens.items() if name in CAPPED else ():
                if token in accepted or recorded.get(row) == "unknown":
                    tried[self.users[token]].add(name)
                if token in accepted:
                    reached[self.users[token]].add(name)
            outcomes += counts
            times[name] = sorted(at for *_, at in rows)
        capped_users = {self.users[token] for token in self.tokens[CAPPED[0]].values()}
        goal = len(times[RIVALS[0]]) * 3 // 4
        leader_at = min(times[name][goal] for name in RIVALS)
        return {
            "devices": sum(map(len, self.tokens.values())),
            "outcomes": dict(outcomes),
            "lost": lost,
            "misbooked": misbooked,
            "users_over_cap": sum(len(names) > CAP for names in reached.values()),
            "users_under_cap": sum(len(tried[user]) < CAP for user in capped_users),
            "repeats": accepted.total() - len(accepted),
            # How far the slower rival had come when the faster had done three quarters.
            "share_of_slower_rival": round(
                min(bisect(times[name], leader_at) for name in RIVALS) / goal, 2
            ),
        }

    def audit_arms(self):
        """The referee lists only tokens, so each device's variant is taken from the results."""
        accepted, arms, misplaced = self.referee.accepted(), defaultdict(set), 0
        for row in csv.DictReader(self.command("results", TESTED).stdout.splitlines()):
            arms[row["user_id"]].add(row["variant"])
            is_control = row["variant"] == "control"
            misplaced += is_control and self.tokens[TESTED][int(row["id"])] in accepted
            misplaced += is_control != (row["outcome"] == "skipped") or not row["variant"]
        return {
            "devices_in_the_wrong_arm": misplaced,
            "users_with_two_variants": sum(len(names) > 1 for names in arms.values()),
        }


def is_kept(report):
    """The bound is on repeats or, where the campaigns skip, on `unknown`."""
    repeats, unknown = report["repeats"], report["outcomes"].get("unknown", 0)
    allowed, barred = (unknown, repeats) if report["on_doubt"] == "skip" else (repeats, unknown)
    return (
        report["lost"] == report["misbooked"] == barred == 0
        and report["users_over_cap"] == report["users_under_cap"] == 0
        and report["devices_in_the_wrong_arm"] == report["users_with_two_variants"] == 0
        and allowed <= report["bound"]
        and report["canary_reached"] <= report["canary"]
        and report["share_of_slower_rival"] >= 0.5
        and not report["unforeseen_errors"]
    )


def storm(devices, seed, seconds, on_doubt):
    with ExitStack() as stack:
        return Storm(stack, devices, seed, seconds, on_doubt).run()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=80, help="how long it would take in calm")
    parser.add_argument("--on-doubt", choices=MODES, help="by default, one storm for each")
    args, are_kept = parser.parse_args(), []
    for on_doubt in [args.on_doubt] if args.on_doubt else MODES:
        report = storm(args.devices, args.seed, args.seconds, on_doubt)
        are_kept.append(is_kept(report))
        print(json.dumps(report, indent=2), flush=True)
    print("The promise held." if all(are_kept) else "THE PROMISE WAS BROKEN.")
    return 0 if all(are_kept) else 1


if __name__ == "__main__":
    run_main(main)
