"""Pushes by user id, and a million that wait for their time. See docs/performance.md."""

from gevent import monkey

monkey.patch_all()

import argparse
import json
import statistics
import sys
import time

import gevent

from bench.campaigns import PUSH_LIST, drain_per_s, urgent_token
from bench.rig import Target, installed, run_main, sandbox_for_oauth, show_targets
from geventpush import Client
from geventpush.audience.users import EXAMPLE
from tests.support import audiences
from tests.support.servers import PostgreSql
from tests.support.waiting import eventually

SETTINGS = f'[users]\nsql = "{EXAMPLE}"\n'
TIMED_PUSHES, TIMED_OVER_S = 1000, 5


def fill(database, users):
    """One device for each user, with an index on `user_id`."""
    rows = (
        {"id": n, "token": urgent_token(n), "platform": "apns", "user_id": n} for n in range(users)
    )
    audiences.fill_table(database, rows)
    database.execute("CREATE INDEX by_user ON devices (user_id)", "ANALYZE devices")


def to_user(number, **more):
    return json.dumps({"users": [number], "message": {"body": f"Order {number} has left."}, **more})


def by_user_per_s(sandbox, database, pushes):
    """From the first RPUSH until the referee has them all."""
    entries = list(map(to_user, range(pushes)))
    with installed(sandbox, database, settings=SETTINGS) as site, site.referee.follow() as read_new:
        began, missing = time.monotonic(), pushes
        for start in range(0, pushes, 1000):
            site.store.rpush(PUSH_LIST, *entries[start : start + 1000])
        with gevent.Timeout(600):
            while (missing := missing - read_new().count(b"\nffff")) > 0:
                gevent.sleep(0.01)
        per_s = pushes / (time.monotonic() - began)
    if len(accepted := site.referee.accepted()) != pushes or accepted.total() != pushes:
        sys.exit("The pushes did not reach the referee once each.")
    return per_s


def lateness_ms(site, users):
    """Move some waiting pushes, by their keys, to the next seconds. How late does each arrive?"""
    first = time.time() + 2
    due = {n: first + TIMED_OVER_S * n / users for n in range(users)}
    late = []
    with site.referee.follow() as read_new, gevent.Timeout(120):
        site.store.rpush(PUSH_LIST, *(to_user(n, key=f"cart-{n}", send_at=due[n]) for n in due))
        while len(late) < users:
            gevent.sleep(0.005)
            tokens = read_new().split(b"\nffff")[1:]
            late += [(time.time() - due[int(rest[:60], 16)]) * 1000 for rest in tokens]
    return late


def many_waiting(sandbox, database, pushes):
    """Returns the bytes of Redis for each, the longest scripts, and how late the due ones were."""
    with installed(sandbox, database, settings=SETTINGS) as site:
        store, timed = site.store, min(TIMED_PUSHES, pushes // 10)
        before = store.info("memory")["used_memory"]
        for start in range(0, pushes, 1000):
            numbers = range(start, min(start + 1000, pushes))
            store.rpush(PUSH_LIST, *(to_user(n, key=f"cart-{n}", delay="1d") for n in numbers))
            eventually(lambda: store.llen(PUSH_LIST) < 20_000)
        eventually(lambda: store.hlen("geventpush:{shop}:waiting") == pushes)
        size = (store.info("memory")["used_memory"] - before) / pushes
        late = lateness_ms(site, timed)
        with Client(site.config) as client:
            answers = [client.cancel_push(f"cart-{n}") for n in range(timed - 10, timed + 10)]
        if answers != ["too_late"] * 10 + ["cancelled"] * 10 or min(late) < 0:
            sys.exit(f"A cancel gave a wrong answer, or a push came early: {answers}, {min(late)}")
        return size, site.longest_scripts(), late


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pushes", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    tenth, plain, by_user = args.pushes // 10, [], []
    with sandbox_for_oauth() as sandbox, PostgreSql() as database:
        fill(database, tenth)
        for number in range(1, args.runs + 1):
            print(f"Run {number}", file=sys.stderr)
            plain.append(drain_per_s(sandbox, database, tenth))
            by_user.append(by_user_per_s(sandbox, database, tenth))
        size, scripts, late = many_waiting(sandbox, database, args.pushes)
    print(f"\nPushes that list their device: {statistics.median(plain):,.0f} a second")
    print(f"{args.pushes:,} waiting: {size:,.0f} bytes of Redis each; longest scripts: {scripts}")
    print(f"From the due time to the referee: median {statistics.median(late):.0f} ms")
    return show_targets(
        [
            Target("pushes a second by user id", statistics.median(by_user), at_least=5000),
            Target("longest script, ms", max(scripts.values(), default=0), at_most=20),
            Target("the latest delayed push, ms after its time", max(late), at_most=1000),
        ]
    )


if __name__ == "__main__":
    run_main(main)
