"""What variants, a control group and tracking cost, beside the plain campaign."""

from gevent import monkey

monkey.patch_all()

import json
import statistics
import sys
import time

import psutil

from bench.measuring import MESSAGE
from bench.rig import Target, installed, read_sizes, run_main, sandbox_for_oauth, show_targets
from tests.support import audiences
from tests.support.servers import SqliteFile
from tests.support.tracking import TRACKING

AUDIENCE = {"sql": "SELECT id, token, platform, id AS user_id FROM devices"}
"""Each device is a user of its own."""
VARIANTS = {name: {"message": {"body": f"{MESSAGE['body']} {name}"}} for name in "ab"}
CAMPAIGNS = {
    "plain": {},
    "split": {"variants": VARIANTS, "control": "10%"},
    "tracked": {"variants": VARIANTS, "control": "10%", "track": True},
}


def measure(site, name):
    """Devices sent a second, and the daemon's microseconds of CPU for each.

    The control group is read too, but does not count towards either figure.
    """
    file, process = site.config.with_name(f"{name}.json"), psutil.Process(site.daemon.process.pid)
    campaign = {"id": name, "audience": AUDIENCE, "message": MESSAGE, **CAMPAIGNS[name]}
    file.write_text(json.dumps(campaign))
    began, cpu_s = time.monotonic(), sum(process.cpu_times()[:2])
    status = json.loads(site.command("send", file, "--wait", "--json"))
    took_s, cpu_s = time.monotonic() - began, sum(process.cpu_times()[:2]) - cpu_s
    if (sent := status["accepted"]) != status["total"] - status["reasons"].get("control", 0):
        sys.exit(f"Expected all but the control group to be accepted: {status}")
    return sent / took_s, cpu_s * 1e6 / sent


def main():
    args = read_sizes(__doc__, devices=1_000_000, runs=3)
    runs = []
    with sandbox_for_oauth() as sandbox, SqliteFile() as database:
        audiences.fill_table(database, audiences.devices(args.devices, ["apns"]))
        for number in range(1, args.runs + 1):
            with installed(sandbox, database, settings=TRACKING) as site:
                figures = {name: measure(site, name) for name in CAMPAIGNS}
            plain, split, tracked = (rate for rate, _ in figures.values())
            runs.append((split / plain, tracked / plain))
            shown = (f"{name} {rate:,.0f}/s, {us:.1f} us" for name, (rate, us) in figures.items())
            print(f"Run {number}: {'; '.join(shown)}", file=sys.stderr)
    split, tracked = map(statistics.median, zip(*runs, strict=True))
    return show_targets(
        [
            Target("rate with two variants and a control over the plain one", split, 0.85),
            Target("the same with `track`", tracked, 0.7),
        ]
    )


if __name__ == "__main__":
    run_main(main)
