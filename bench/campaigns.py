"""Urgent pushes, personal text and look-ups, at the scale of a million. See docs/performance.md."""

from gevent import monkey

monkey.patch_all()

import json
import statistics
import sys
import time
from itertools import count

import gevent

from bench.rig import Target, installed, read_sizes, run_main, sandbox_for_oauth, show_targets
from tests.support import audiences
from tests.support.servers import SqliteFile
from tests.support.waiting import eventually

PUSH_LIST = "geventpush:{shop}:push_list"
URGENT_EVERY_S = 0.02
SELECT = (
    "SELECT id, token, platform, user_id, 'Customer ' || user_id AS first_name,"
    " CASE id % 3 WHEN 0 THEN 'de' WHEN 1 THEN 'pt_BR' ELSE 'en' END AS language FROM devices"
)
PLAIN = {"title": "Weekend sale", "body": "Everything in the store is 20% off until Sunday night."}
PERSONAL = {
    "title": "Weekend sale",
    "body": "{{ first_name | default('Hello', true) }}, everything is 20% off until Sunday night.",
    "data": {"url": "app://sale?user={{ user_id }}"},
    "languages": {
        "de": {"title": "Wochenendangebot", "body": "{{ first_name }}, alles ist 20 % günstiger."},
        "pt": {"title": "Promoção", "body": "{{ first_name }}, tudo com 20% de desconto."},
    },
}


def urgent_token(number):
    """No token of an audience starts so."""
    return f"ffff{number:060x}"


def urgent_push(number):
    device = {"platform": "apns", "token": urgent_token(number)}
    return json.dumps({"devices": [device], "message": {"body": f"Your code is {number:06}."}})


def personal_and_lookup(sandbox, database, devices):
    with installed(sandbox, database) as site:
        plain = site.send("plain", audiences.SELECT_ALL, PLAIN)
        began = time.monotonic()
        rows = site.command("results", "--user", devices // 2 - 1, "--format", "jsonl")
        lookup_s = time.monotonic() - began
        if len(rows.splitlines()) != 2:
            sys.exit(f"Expected the user's two devices: {rows}")
        return site.send("personal", SELECT, PERSONAL) / plain, lookup_s


def urgent_delays_ms(site):
    """For as long as a campaign runs flat out."""
    campaign = gevent.spawn(site.send, "busy", audiences.SELECT_ALL, PLAIN)
    site.daemon.wait_for("slice.settled", run="busy")
    return urgent_delays_during(site, campaign)


def urgent_delays_during(site, work):
    """In ms from RPUSH to the referee, until the greenlet `work` has ended."""
    pushed, arrived = {}, {}
    with site.referee.follow() as read_new:

        def watch():
            while True:
                now, lines = time.monotonic(), read_new()
                arrived.update((b"ffff" + rest[:60], now) for rest in lines.split(b"\nffff")[1:])
                gevent.sleep(0.002)

        watcher = gevent.spawn(watch)
        for number in count():
            if work.ready():
                break
            pushed[urgent_token(number).encode()] = time.monotonic()
            site.store.rpush(PUSH_LIST, urgent_push(number))
            gevent.sleep(URGENT_EVERY_S)
        work.get()
        eventually(lambda: arrived.keys() >= pushed.keys())
        watcher.kill()
    return [(arrived[token] - at) * 1000 for token, at in pushed.items()]


def drain_per_s(sandbox, database, pushes):
    """From the first RPUSH until the referee has them all."""
    entries = list(map(urgent_push, range(pushes)))
    with installed(sandbox, database) as site, site.referee.follow() as read_new:
        began, missing = time.monotonic(), pushes
        for start in range(0, pushes, 1000):
            site.store.rpush(PUSH_LIST, *entries[start : start + 1000])
        with gevent.Timeout(600):
            while missing := missing - read_new().count(b"\nffff"):
                gevent.sleep(0.01)
        return pushes / (time.monotonic() - began)


def main():
    args = read_sizes(__doc__, devices=1_000_000, runs=3)
    delays, drains, ratios, lookups = [], [], [], []
    with sandbox_for_oauth() as sandbox, SqliteFile() as database:
        audiences.fill_table(database, audiences.devices(args.devices, ["apns"]))
        for number in range(1, args.runs + 1):
            print(f"Run {number}", file=sys.stderr)
            with installed(sandbox, database) as site:
                delays += urgent_delays_ms(site)
            drains.append(drain_per_s(sandbox, database, args.devices // 10))
            ratio, lookup_s = personal_and_lookup(sandbox, database, args.devices)
            ratios.append(ratio)
            lookups.append(lookup_s)
    middle = statistics.median
    print(
        f"\n{len(delays):,} urgent pushes: median {middle(delays):.0f} ms, most {max(delays):.0f}"
    )
    p99 = statistics.quantiles(delays, n=100)[98]
    return show_targets(
        [
            Target("urgent push beside a campaign, 99th percentile, ms", p99, at_most=250),
            Target("single pushes a second from push_list", middle(drains), at_least=5000),
            Target("personal rate over the plain one", middle(ratios), at_least=0.5),
            Target("results --user, s", middle(lookups), at_most=2),
        ]
    )


if __name__ == "__main__":
    run_main(main)
