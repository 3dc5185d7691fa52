"""How fast the export writes to PostgreSQL, beside a campaign and by itself."""

from gevent import monkey

monkey.patch_all()

import json
import signal
import statistics
import sys
import time

import psutil

from bench.measuring import MESSAGE
from bench.rig import (
    Target,
    installed,
    peak_mb,
    read_sizes,
    run_main,
    sandbox_for_oauth,
    show_targets,
)
from geventpush.export.schema import COLUMNS, schema
from tests.support import audiences
from tests.support.servers import PostgreSql, SqliteFile
from tests.support.waiting import eventually

EXPORT = '[export]\ndatabase = "warehouse"\n'


def wait_for_rows(warehouse, count):
    """Asks the cursors, since counting the rows again and again would slow the server."""
    exported = "SELECT sum(row_count) FROM push_export_cursors"
    eventually(lambda: warehouse.execute(exported)[0][0] == count or time.sleep(0.05), timeout=600)


def measure(sandbox, source, warehouse, devices):
    """Rows a second from a backlog, the lag at a campaign's end, memory, send rates and CPU."""
    warehouse.execute(*(f"DROP TABLE IF EXISTS push_{name}" for name in COLUMNS))
    warehouse.execute(schema(warehouse.dialect, "push_"))
    with installed(sandbox, source) as site:
        daemon = psutil.Process(site.daemon.process.pid)

        def send(name):
            file = site.config.with_name(f"{name}.json")
            audience = {"sql": audiences.SELECT_ALL, "database": "main"}
            file.write_text(json.dumps({"id": name, "audience": audience, "message": MESSAGE}))
            began = time.monotonic()
            site.command("send", file, "--wait")
            return time.monotonic() - began

        plain_s = send("plain")
        more = warehouse.settings().replace("databases.main", "databases.warehouse") + EXPORT
        site.config.write_text(site.config.read_text() + more)
        daemon.send_signal(signal.SIGHUP)
        site.daemon.wait_for("settings.reloaded")
        began, cpu_before = time.monotonic(), sum(daemon.cpu_times()[:2])
        wait_for_rows(warehouse, devices)
        backlog_s, cpu_s = time.monotonic() - began, sum(daemon.cpu_times()[:2]) - cpu_before

        sent_s, ended = send("exported"), time.monotonic()
        wait_for_rows(warehouse, 2 * devices)
        lag_s, peak = time.monotonic() - ended, peak_mb(daemon.pid)
    found = warehouse.execute("SELECT count(*), count(DISTINCT (run, id)) FROM push_results")[0]
    if tuple(found) != (2 * devices,) * 2:
        sys.exit(f"Not once each: {found[0]} rows, of which {found[1]} are distinct")
    return (
        devices / backlog_s,
        lag_s,
        peak,
        devices / plain_s,
        devices / sent_s,
        cpu_s / devices * 1e6,
    )


def main():
    args = read_sizes(__doc__, devices=1_000_000, runs=3)
    runs = []
    with sandbox_for_oauth() as sandbox, SqliteFile() as source, PostgreSql() as warehouse:
        audiences.fill_table(source, audiences.devices(args.devices, ["apns"]))
        for number in range(1, args.runs + 1):
            runs.append(measure(sandbox, source, warehouse, args.devices))
            print(f"Run {number}: {[round(each, 2) for each in runs[-1]]}", file=sys.stderr)
    backlog, lag_s, peak, plain, sent, cpu_us = map(statistics.median, zip(*runs, strict=True))
    print(f"The daemon spent {cpu_us:.1f} us of CPU on each row.")
    print(f"It sent {sent:,.0f} devices a second with the export, and {plain:,.0f} without.")
    return show_targets(
        [
            Target("rows exported a second from a backlog", backlog, 30_000),
            Target("seconds from a full-speed campaign's end to its last row", lag_s, at_most=2),
            Target("the daemon's peak MB", peak, at_most=200),
        ]
    )


if __name__ == "__main__":
    run_main(main)
