"""geventpush and its peers, one after another, against the referee. See docs/performance.md."""

from gevent import monkey

monkey.patch_all()

import argparse
import statistics
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.campaigns import PERSONAL, SELECT
from bench.chart import draw
from bench.measuring import APNS, FCM, Bench, Work, in_rounds, medians_of, show
from bench.people import RULES, zone_column
from bench.rig import (
    SOURCES,
    THIS_PYTHON,
    Target,
    build,
    python_of_peers,
    recommended_runtime,
    run_main,
    sandbox_for_oauth,
    show_targets,
)
from tests.support import audiences
from tests.support.servers import MariaDb, PostgreSql, SqliteFile, find_program
from tests.support.tracking import TRACKING

PAYLOAD = SOURCES / "peers/payload.json"
GO = "Go HTTP/2 client"
FIREBASE = "firebase-admin (FCM)"
ON_THIS_PYTHON = "geventpush APNs, Python {}.{}".format(*sys.version_info)
REAL = "geventpush, a real campaign"
BESIDE_GO = [
    {"geventpush APNs": 2.0, ON_THIS_PYTHON: 1.5},
    {"geventpush FCM": 1.5, "geventpush APNs, MariaDB": 1.5},
    {"geventpush APNs, PostgreSQL": 1.5, REAL: 1.0},
]
"""Targets, as multiples of Go's rate. Go is measured between the two cases of each pair, since the
machine's speed drifts within a round."""


def peers(bench, count, *, with_python_peers):
    keys, source = bench.sandbox.keys, SOURCES / "peers/go_peer.go"
    go = build("go_peer", source, lambda out: [find_program("go"), "build", "-o", out, source])
    h2load = [find_program("h2load"), "-n", count, "-c", 16, "-m", 1000, "-d", PAYLOAD]
    h2load += ["-H", "authorization: bearer x", "-H", "apns-topic: t"]
    url = "https://localhost:{port}/3/device/" + audiences.token_of(1, "apns")
    cases = {
        GO: lambda: bench.peer([go, count, "{port}", keys.ca_file, PAYLOAD], count, APNS),
        "h2load (the limit)": lambda: bench.peer([*h2load, url], count, APNS),
    }
    if with_python_peers:
        python = python_of_peers()
        aioapns = [
            python,
            SOURCES / "peers/aioapns_peer.py",
            20_000,
            "{port}",
            keys.ca_file,
            keys.apns_key_file,
        ]
        firebase = [python, SOURCES / "peers/firebase_peer.py", 3000, "{port}", keys.ca_file]
        cases["aioapns"] = lambda: bench.peer(aioapns, 20_000, APNS)
        cases[FIREBASE] = lambda: bench.peer(firebase, 3000, FCM)
    return cases


def ngh2_alone(bench, count, runtime):
    """The HTTP/2 library with nothing around it, on the same runtime as geventpush."""
    python = Path(runtime.command[0]).with_name("python")
    command = ["env", *map("=".join, runtime.env.items()), python, SOURCES / "peers/ngh2_peer.py"]
    command += [count, "{port}", bench.sandbox.keys.ca_file, PAYLOAD]
    return {
        "ngh2 alone, APNs": partial(bench.peer, [*command, "apns"], count, APNS),
        "ngh2 alone, FCM": partial(bench.peer, [*command, "fcm"], count, FCM),
    }


def real_campaign():
    """Personal text in three languages, a cap, quiet hours, two variants, a control and `track`."""
    variants = {name: {"message": {"data": {"layout": name}}} for name in "ab"}
    keys = {"message": PERSONAL, "category": "marketing", "variants": variants, "control": "10%"}
    sql = SELECT.replace(" FROM ", f", {zone_column()} FROM ")
    return Work(sql, keys | {"track": True}, RULES + TRACKING)


def with_go_between(cases):
    """The cases in the order in which they run."""
    cases = dict(cases)
    go = cases.pop(GO)
    for number, (first, second) in enumerate(BESIDE_GO):
        if first in cases:
            cases |= {first: cases.pop(first), f"{GO} {number}": go}
        if second in cases:
            cases[second] = cases.pop(second)
    return cases


def targets_beside_go(runs):
    """The median of each case's ratios to the measurement of Go that was next to it."""
    for number, pair in enumerate(BESIDE_GO):
        for name in filter(runs.__contains__, pair):
            neighbours = zip(runs[name], runs[f"{GO} {number}"], strict=True)
            ratios = [ours.per_s / go.per_s for ours, go in neighbours]
            print(f"{name} over Go: {min(ratios):.2f} to {max(ratios):.2f}")
            yield Target(f"{name} over {GO}", statistics.median(ratios), pair[name])


def targets(results):
    apns, fcm, tenth = (results[f"geventpush {name}"] for name in ("APNs", "FCM", "APNs, a tenth"))
    ratios = [
        ("geventpush FCM", FIREBASE, 80),
        ("geventpush APNs, 250 ms", "geventpush APNs", 0.7),
    ]
    plain = [each for name, each in results.items() if "geventpush" in name and name != REAL]
    longest_ms = max(each.longest_script_ms or 0 for each in results.values())
    return [
        *(
            Target(f"{ours} over {other}", results[ours].per_s / results[other].per_s, least)
            for ours, other, least in ratios
            if {ours, other} <= results.keys()
        ),
        Target("peak memory, MB", max(each.peak_mb for each in plain), at_most=150),
        Target("peak memory over a tenth's", apns.peak_mb / tenth.peak_mb, at_most=1.2),
        Target("bytes a device left in Redis", max(apns.redis_bytes, fcm.redis_bytes), at_most=48),
        Target("longest script, ms", longest_ms, at_most=20),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="no Python peers, no database servers")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the rates in")
    args = parser.parse_args()
    count, runtime = args.devices, recommended_runtime()
    with ExitStack() as stack:
        bench = Bench(stack.enter_context(sandbox_for_oauth()))

        def from_table(kind, platform):
            print(f"Filling a table for {platform} in {kind.__name__}", file=sys.stderr)
            database = stack.enter_context(kind())
            audiences.fill_table(database, audiences.devices(count, [platform]))
            if (
                kind is PostgreSql
            ):  # Without statistics it sorts the rest of the table for each page.
                database.execute("ANALYZE devices")
            options = APNS if platform == "apns" else FCM
            return partial(
                bench.geventpush, database, count=count, options=options, runtime=runtime
            )

        cases = peers(bench, count, with_python_peers=not args.quick)
        cases |= ngh2_alone(bench, count, runtime)
        cases["geventpush APNs"] = sqlite = from_table(SqliteFile, "apns")
        cases[ON_THIS_PYTHON] = partial(sqlite, runtime=THIS_PYTHON)
        cases["geventpush APNs, 250 ms"] = partial(sqlite, latency_ms=250)
        cases["geventpush APNs, a tenth"] = partial(sqlite, count=count // 10)
        cases["geventpush FCM"] = from_table(SqliteFile, "fcm")
        if not args.quick:
            cases["geventpush APNs, MariaDB"] = from_table(MariaDb, "apns")
            cases["geventpush APNs, PostgreSQL"] = postgresql = from_table(PostgreSql, "apns")
            cases[REAL] = partial(postgresql, work=real_campaign())
        runs = in_rounds(with_go_between(cases), args.runs)
    beside_go = list(targets_beside_go(runs))
    runs[GO] = [run for name in list(runs) if name.startswith(GO) for run in runs.pop(name)]
    results = medians_of(runs)
    show(results)
    if args.chart:
        left_out = ("h2load", "ngh2", "geventpush APNs, a tenth")
        rates = {
            name: each.per_s for name, each in results.items() if not name.startswith(left_out)
        }
        args.chart.write_text(draw(rates))
    return show_targets([*beside_go, *targets(results)])


if __name__ == "__main__":
    run_main(main)
