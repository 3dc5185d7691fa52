"""How long the console's requests take beside many runs, and what a preview costs urgent pushes.

See docs/performance.md.
"""

from gevent import monkey

monkey.patch_all()

import argparse
import statistics
import sys
import time

import gevent

from bench.campaigns import PERSONAL, SELECT, urgent_delays_during
from bench.rig import Target, installed, run_main, sandbox_for_oauth, show_targets
from geventpush.documents import convert
from geventpush.model.message import Message
from geventpush.model.run import Plan
from geventpush.model.schedule import Schedule
from geventpush.operations.workspace import Workspace
from geventpush.settings import Settings
from geventpush.store import runs, uploads
from geventpush.store.opening import open_redis
from tests.support.api import Api
from tests.support.audiences import devices, fill_table
from tests.support.servers import SqliteFile
from tests.support.waiting import eventually

KEY = "a-key-for-the-benchmark"
SETTINGS = f'[http]\nlisten = 0\n[http.keys.bench]\nkey = "{KEY}"\nrole = "approver"\n'
LIST_MS = 300
URGENT_MS = 250
ROUNDS = 20


def add_runs(site, count):
    """Half are scheduled for later. The daemon ends the rest at once, since they have no rows."""
    settings = Settings(site.config)
    later = convert({"at": "2100-01-01T00:00:00Z"}, Schedule, "the benchmark").timing()
    with open_redis(settings) as (link, _):
        shard = Workspace(settings, link).shard(None)
        for number in range(count):
            message = Message(title=f"Offer {number}", body="Everything is 20% off until Sunday.")
            plan = Plan(message, "x", ["apns"], 86_400_000, timing=later if number % 2 else None)
            runs.create(shard, f"offer-{number}", plan, uploads.upload(shard, []))
        eventually(lambda: shard.command("zcard", shard.keys.open_runs) == count // 2, timeout=600)


def list_targets(sandbox, count):
    cases = {
        "the list": ({}, count),
        "a search for the oldest run's id": ({"q": "offer-0"}, 1),
        "a search that matches every run": ({"q": "SUNDAY"}, count),
        "what is coming up": ({"upcoming": True}, count // 2),
    }
    with SqliteFile() as database, installed(sandbox, database, settings=SETTINGS) as site:
        api = Api(site.daemon, KEY)
        add_runs(site, count)
        for name, (query, matches) in cases.items():
            took_ms = []
            for _ in range(ROUNDS):
                began = time.monotonic()
                total = api.get("/v1/campaigns", **query)["total"]
                took_ms.append((time.monotonic() - began) * 1000)
                if total != matches:
                    sys.exit(f"With {query}, {total} runs were found and not {matches}.")
            print(f"{name}: median {statistics.median(took_ms):.0f} ms", file=sys.stderr)
            yield Target(f"{name} among {count:,} runs, worst ms", max(took_ms), at_most=LIST_MS)


def count_draft(api):
    """As the console does it: one preview, and then a look at the progress each second."""
    count = api.post("/v1/drafts/sale/preview", {"wait_s": 0})["count"]
    while count["state"] == "counting":
        gevent.sleep(1)
        count = api.get("/v1/drafts/sale")["count"]
    return count


def preview_target(sandbox, rows):
    settings = f'{SETTINGS}[segments.all]\nsql = "{SELECT}"\n[categories.news]\ncap = "2/24h"\n'
    draft = {"audience": {"segment": "all"}, "message": PERSONAL, "category": "news"}
    with SqliteFile() as database:
        fill_table(database, devices(rows))
        with installed(sandbox, database, settings=settings) as site:
            api = Api(site.daemon, KEY)
            api.ask("PUT", "/v1/drafts/sale", draft).raise_for_status()
            delays_ms = urgent_delays_during(site, counting := gevent.spawn(count_draft, api))
    if (count := counting.get())["devices"] != rows:
        sys.exit(f"The count is not {rows:,}: {count}")
    median_ms = statistics.median(delays_ms)
    print(f"counted in {count['took_s']} s; urgent median {median_ms:.0f} ms", file=sys.stderr)
    name = f"urgent pushes during a preview of {rows:,} rows, worst ms"
    return Target(name, max(delays_ms), at_most=URGENT_MS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    with sandbox_for_oauth() as sandbox:
        return show_targets(
            [*list_targets(sandbox, options.runs), preview_target(sandbox, options.rows)]
        )


if __name__ == "__main__":
    run_main(main)
