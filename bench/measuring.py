"""One timed run against the referee, of geventpush or of a peer."""

import re
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from bench.rig import THIS_PYTHON, Referee, installed, peak_mb
from tests.support.audiences import SELECT_ALL
from tests.support.waiting import eventually

APNS = ("-s", 1000)
FCM = ("-s", 100)
MESSAGE = {
    "title": "Weekend sale",
    "body": "Everything in the store is 20% off until Sunday night.",
    "sound": "default",
    "data": {"url": "app://sale"},
}


class Work(NamedTuple):
    """A campaign's query and its other keys, with the settings that they need."""

    sql: str
    keys: dict
    settings: str = ""


PLAIN = Work(SELECT_ALL, {"message": MESSAGE})


@dataclass
class Result:
    """CPU and bytes are for one device."""

    devices: int
    per_s: float
    cpu_us: float
    peak_mb: float
    connections: int = 0
    redis_cpu_us: float | None = None
    redis_bytes: float | None = None
    loopback_bytes: float | None = None
    longest_script_ms: float | None = None


def cpu_s(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


class Bench:
    def __init__(self, sandbox):
        self.sandbox = sandbox

    def geventpush(
        self, database, count, options, *, latency_ms=50, pool=16, runtime=THIS_PYTHON, work=PLAIN
    ):
        """One daemon on its private Redis, timed from the start of `send --wait` to its exit."""
        options = ("-d", latency_ms, *options)
        with installed(self.sandbox, database, options, pool, work.settings, runtime) as site:
            store = site.store
            pids = site.daemon.process.pid, store.info("server")["process_id"]

            def meters():
                eventually(lambda: not store.info("memory")["lazyfree_pending_objects"])
                loopback = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
                return *map(cpu_s, pids), store.info("memory")["used_memory"], loopback

            before = meters()
            per_s = site.send("bench", f"{work.sql} WHERE id <= {count}", **work.keys)
            longest_ms = max(site.longest_scripts().values(), default=0)
            daemon_s, redis_s, kept, loopback = (
                (now - then) / count for now, then in zip(meters(), before, strict=True)
            )
            peak, done = peak_mb(pids[0]), site.daemon.wait_for("run.done")
        accepted, booked = site.referee.accepted(), done["accepted"]
        if not booked == len(accepted) == accepted.total() == count - done["skipped"]:
            sys.exit(
                f"Not once each: {len(accepted)} tokens, {accepted.total()} sent, {booked} booked"
            )
        connections = site.referee.counts["connections"]
        return Result(
            count,
            per_s,
            daemon_s * 1e6,
            peak,
            connections,
            redis_s * 1e6,
            kept,
            loopback,
            longest_ms,
        )

    def peer(self, command, count, options):
        """By its own clock, which leaves out its start-up. `{port}` stands for the referee's."""
        with Referee(self.sandbox, "-d", 50, *options) as referee:
            arguments = [str(part).format(port=referee.port) for part in command]
            before, peak = sum(psutil.Process().cpu_times()[2:4]), 0
            process = subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True)
            while process.poll() is None:
                try:
                    peak = peak_mb(process.pid)
                except (OSError, TypeError):
                    break  # it has just exited
                time.sleep(0.05)
            output = process.communicate(timeout=600)[0]
            cpu = sum(psutil.Process().cpu_times()[2:4]) - before
        if referee.counts["accepted"] != count:
            sys.exit(f"{arguments[0]} sent {referee.counts['accepted']} of {count}: {output}")
        rate = re.search(r'"per_s": (\d+)|([\d.]+) req/s', output)
        return Result(
            count, float(rate[1] or rate[2]), cpu * 1e6 / count, peak, referee.counts["connections"]
        )


def medians(cases, rounds):
    return medians_of(in_rounds(cases, rounds))


def in_rounds(cases, rounds):
    """Each case's results. They take turns, so that a noisy minute hits all alike."""
    runs = {name: [] for name in cases}
    for number in range(1, rounds + 1):
        for name, case in cases.items():
            runs[name].append(case())
            print(f"Run {number}, {name}: {runs[name][-1].per_s:,.0f} a second", file=sys.stderr)
    return runs


def medians_of(runs):
    return {name: _median_of(results) for name, results in runs.items()}


def _median_of(runs):
    columns = zip(*(vars(run).values() for run in runs), strict=True)
    return Result(
        *(None if None in column else statistics.median_low(column) for column in columns)
    )


def show(results):
    columns = ["devices", "a second", "CPU us", "peak MB", "conns"]
    columns += ["Redis us", "Redis B", "wire B", "script ms"]
    print(f"\n{'':32}{''.join(f'{column:>11}' for column in columns)}")
    for name, result in results.items():
        values = [value for value in vars(result).values() if value is not None]
        cells = (f"{value:>11,.{0 if value > 99 or value % 1 == 0 else 1}f}" for value in values)
        print(f"{name:32}{''.join(cells)}")
    print()
