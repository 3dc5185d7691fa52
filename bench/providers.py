"""Every provider but APNs and FCM, against the sandbox. See docs/performance.md."""

from gevent import monkey

monkey.patch_all()

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager

import gevent

from bench.campaigns import PLAIN, urgent_delays_ms
from bench.rig import (
    SOURCES,
    Target,
    installed,
    node_modules_of_peers,
    python_of_peers,
    run_main,
    sandbox_for_oauth,
    show_targets,
)
from tests.support import audiences
from tests.support.servers import SqliteFile

HUAWEI_REPLY_S = 1.8
PEER_DEVICES = 2000


@contextmanager
def expecting(sandbox, count):
    """Yields the times at which the pushes arrive."""
    tokens, times = [], []

    def note(push):
        tokens.append(push.token)
        times.append(time.monotonic())

    sandbox.on_accept = note
    yield times
    accepted = Counter(tokens)
    if not len(accepted) == accepted.total() == count:
        sys.exit(f"Not exactly once: {len(accepted)} tokens, {accepted.total()} times, of {count}")


@contextmanager
def sending_to(sandbox, name, count):
    rows = audiences.devices(count, [name])
    if name == "webpush":
        rows = (row | {"token": sandbox.subscription(row["token"][:22])} for row in rows)
    with SqliteFile() as database:
        audiences.fill_table(database, rows)
        with installed(sandbox, database, settings=sandbox.settings(providers=[name])) as site:
            yield site


def per_s(name, count, latency_s=0.05, *, only_http1=False):
    with sandbox_for_oauth() as sandbox, sending_to(sandbox, name, count) as site:
        sandbox.latency_s = latency_s
        if only_http1:
            sandbox.offer_only_http1()
        with expecting(sandbox, count):
            return site.send("bench", audiences.SELECT_ALL, PLAIN)


def urgent_beside_browsers_ms(count):
    """The sandbox gets a process of its own, or its decrypting would delay the measuring."""
    with sandbox_for_oauth() as sandbox:
        sandbox.latency_s = 0.05
        if not (child := os.fork()):
            gevent.sleep(600)
            os._exit(0)
        sandbox.stop()
        try:
            with sending_to(sandbox, "webpush", count) as site:
                return urgent_delays_ms(site)
        finally:
            os.kill(child, signal.SIGKILL)


def pywebpush_per_s():
    with sandbox_for_oauth() as sandbox, expecting(sandbox, PEER_DEVICES):
        sandbox.latency_s, keys = 0.05, sandbox.keys
        peer = [python_of_peers(), SOURCES / "peers/pywebpush_peer.py"]
        said = subprocess.run(
            [*peer, keys.ca_file, keys.vapid_key_file],
            input="\n".join(sandbox.subscription(f"n{n}") for n in range(PEER_DEVICES)),
            text=True,
            stdout=subprocess.PIPE,
            check=True,
        )
        return json.loads(said.stdout)["per_s"]


def expo_per_s(count, *, by_sdk):
    """From the first arrival to the last, since both senders spend nearly all of it waiting."""
    with sandbox_for_oauth() as sandbox, expecting(sandbox, count) as times:
        sandbox.latency_s = 0.05
        if by_sdk:
            send_by_expos_sdk(sandbox, count)
        else:
            with sending_to(sandbox, "expo", count) as site:
                site.send("bench", audiences.SELECT_ALL, PLAIN)
    return count / (times[-1] - times[0])


def send_by_expos_sdk(sandbox, count):
    keys, peer = sandbox.keys, ["node", SOURCES / "peers/expo_peer.mjs", node_modules_of_peers()]
    subprocess.run(
        [*peer, keys.expo_access_token, json.dumps(PLAIN)],
        input="\n".join(row["token"] for row in audiences.devices(count, ["expo"])),
        env=os.environ | {"EXPO_BASE_URL": sandbox.url, "NODE_EXTRA_CA_CERTS": str(keys.ca_file)},
        text=True,
        check=True,
    )


def measure_newer(devices, runs):
    """Expo beside its own SDK, with six requests at once for both; Xiaomi; and HarmonyOS NEXT."""
    figures = [
        (
            expo_per_s(devices // 5, by_sdk=True),
            expo_per_s(devices // 5, by_sdk=False),
            per_s("xiaomi", devices),
            per_s("harmony", devices),
        )
        for _ in range(runs)
    ]
    sdk, expo, xiaomi, harmony = map(statistics.median, zip(*figures, strict=True))
    print(f"\nA second: Expo's SDK {sdk:,.0f}, Expo {expo:,.0f}")
    return [
        Target("Expo, over its own SDK", expo / sdk, at_least=1),
        Target("Xiaomi, devices a second", xiaomi, at_least=20_000),
        Target("HarmonyOS NEXT, devices a second", harmony, at_least=20_000),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--newer", action="store_true", help="only Expo, Xiaomi and HarmonyOS")
    args = parser.parse_args()
    newer = measure_newer(args.devices, args.runs)
    if args.newer:
        return show_targets(newer)
    runs, delays, browsers = [], [], args.devices // 50
    for number in range(1, args.runs + 1):
        print(f"Run {number}", file=sys.stderr)
        runs.append(
            (
                pywebpush_per_s(),
                per_s("webpush", browsers),
                per_s("webpush", browsers, only_http1=True),
                per_s("webhook", args.devices // 5),
            )
        )
        delays += urgent_beside_browsers_ms(browsers)
    peer, http2, http1, webhook = map(statistics.median, zip(*runs, strict=True))
    huawei_s = 1_000_000 / per_s("huawei", args.devices, HUAWEI_REPLY_S)
    print(f"\nA second: pywebpush {peer:,.0f}, Web Push on HTTP/2 {http2:,.0f},", end="")
    print(f" on HTTP/1.1 {http1:,.0f}, webhook {webhook:,.0f}")
    print(f"{len(delays):,} urgent pushes: median {statistics.median(delays):.0f} ms")
    p99 = statistics.quantiles(delays, n=100)[98]
    return show_targets(
        [
            Target("Web Push on HTTP/2, over pywebpush", http2 / peer, at_least=4),
            Target("Web Push on HTTP/1.1, over pywebpush", http1 / peer, at_least=4),
            Target("urgent push beside Web Push, 99th percentile, ms", p99, at_most=250),
            Target("a million Huawei devices, s", huawei_s, at_most=150),
            *newer,
        ]
    )


if __name__ == "__main__":
    run_main(main)
