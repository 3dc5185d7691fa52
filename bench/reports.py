"""How long a report takes, and what it costs a daemon that builds reports while it sends."""

from gevent import monkey

monkey.patch_all()

import argparse
import json
import sys
import time

import gevent
import psutil

from bench.measuring import MESSAGE
from bench.rig import (
    Target,
    installed,
    peak_mb,
    run_main,
    sandbox_for_oauth,
    show_targets,
)
from geventpush.model.devices import digest_tokens
from geventpush.model.events import Event, EventKind
from geventpush.settings import Settings
from geventpush.store import events
from geventpush.store.opening import open_redis
from geventpush.store.shard import Shard
from tests.support import audiences
from tests.support.api import Api
from tests.support.servers import PostgreSql, SqliteFile

AUDIENCE = "SELECT id, token, platform, id AS user_id FROM devices"
SETTINGS = """
[http]
listen = 0
[tracking]
secret = "the-tracking-secret-of-the-benchmark"
[goals.order]
sql = "SELECT user_id, created_at AS time, total AS value FROM orders WHERE created_at >= :since"
"""
EXPERIMENT = {
    "variants": {"a": {}, "b": {"message": {"body": "Save a fifth until Sunday night."}}},
    "control": "10%",
    "track": True,
    "goal": "order",
}
ONE_IN = 10
"""One user in so many orders, and one in so many opens the push."""


def send_experiment(site, database, devices):
    kind = "TIMESTAMPTZ" if database.dialect == "postgresql" else "TEXT"
    database.execute(f"CREATE TABLE orders (user_id INTEGER, created_at {kind}, total NUMERIC)")
    file = site.config.with_name("sale.json")
    campaign = {"id": "sale", "audience": {"sql": AUDIENCE}, "message": MESSAGE}
    file.write_text(json.dumps(campaign | EXPERIMENT))
    site.command("send", file, "--wait")
    orders = f"SELECT id, CURRENT_TIMESTAMP, 19.99 FROM devices WHERE id % {ONE_IN} = 0"
    database.execute(f"INSERT INTO orders {orders}")
    tokens = (audiences.token_of(number, "apns") for number in range(1, devices, ONE_IN))
    opens = [Event(EventKind.OPENED, device, 0) for device in digest_tokens("apns", tokens)]
    with open_redis(Settings(site.config)) as (link, _):
        events.record(Shard(link, "shop"), "sale", opens)


def checked(report, devices):
    totals = [sum(arm[key] for arm in report["arms"]) for key in ("users", "converted")]
    if totals != [devices, devices // ONE_IN] or not report["arms"][0]["opened"]:
        sys.exit(f"The report is wrong: {report}")


def measure(sandbox, database, devices):
    with installed(sandbox, database, settings=SETTINGS) as site:
        send_experiment(site, database, devices)
        began, cpu_s = time.monotonic(), sum(psutil.Process().cpu_times()[2:4])
        checked(json.loads(site.command("report", "sale", "--json")), devices)
        seconds, cpu_s = time.monotonic() - began, sum(psutil.Process().cpu_times()[2:4]) - cpu_s

        alone = site.send("alone", AUDIENCE, MESSAGE)
        api, reports = Api(site.daemon), 0
        sending = gevent.spawn(site.send, "beside", AUDIENCE, MESSAGE)
        while not sending.ready():
            checked(api.get("/v1/campaigns/sale/report"), devices)
            reports += 1
        peak = peak_mb(site.daemon.process.pid)
    name = database.dialect
    print(f"{name}: the command took {cpu_s:.1f} s of CPU; {reports} reports beside a campaign")
    return [
        Target(f"`report` on {name}, s", seconds, at_most=10),
        Target(
            f"rate beside ceaseless reports on {name} over the plain one",
            sending.get() / alone,
            0.7,
        ),
        Target(f"the daemon's peak meanwhile on {name}, MB", peak, at_most=200),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=1_000_000)
    devices, targets = parser.parse_args().devices, []
    with sandbox_for_oauth() as sandbox:
        for kind in (SqliteFile, PostgreSql):
            with kind() as database:
                audiences.fill_table(database, audiences.devices(devices, ["apns"]))
                database.execute("ANALYZE devices")
                targets += measure(sandbox, database, devices)
    return show_targets(targets)


if __name__ == "__main__":
    run_main(main)
