"""What caps, quiet hours, opt-outs and rechecks cost, beside the plain campaign."""

from gevent import monkey

monkey.patch_all()

import json
import statistics
import sys
import time
from datetime import UTC, datetime

from bench.measuring import MESSAGE
from bench.rig import Target, installed, read_sizes, run_main, sandbox_for_oauth, show_targets
from tests.support import audiences
from tests.support.servers import PostgreSql, SqliteFile

ZONES = range(-5, 7)
"""Hours east of a zone in which it is now about noon, so that nobody is asleep."""
RULES = '[categories.marketing]\ncap = ["2/24h", "5/7d"]\nquiet_hours = "22:00-06:00"\n'


def zone_column():
    """A SQL expression that puts each row into one of twelve time zones."""
    hour = datetime.now(UTC).hour
    offsets = [(12 - hour + east + 11) % 24 - 11 for east in ZONES]
    cases = " ".join(f"WHEN {n} THEN '{hours:+03}:00'" for n, hours in enumerate(offsets))
    return f"CASE id % {len(offsets)} {cases} END AS timezone"


def audience():
    """Each device is a user of its own."""
    return f"SELECT id, token, platform, id AS user_id, {zone_column()} FROM devices"


def seconds_for(site, name, source, skipped=0, **more):
    file = site.config.with_name(f"{name}.json")
    file.write_text(json.dumps({"id": name, "audience": source, "message": MESSAGE, **more}))
    began = time.monotonic()
    status = json.loads(site.command("send", file, "--wait", "--json"))
    if (status["accepted"], status["skipped"]) != (status["total"] - skipped, skipped):
        sys.exit(f"Expected {skipped} skipped and the rest accepted: {status}")
    return time.monotonic() - began


def with_rules(sandbox, database, devices):
    """The rate over the plain one, Redis's bytes for each user charged, and the longest script."""
    with installed(sandbox, database, settings=RULES) as site:
        plain_s = seconds_for(site, "plain", {"sql": audiences.SELECT_ALL})
        file = site.config.with_name("opted-out.txt")
        file.write_text("\n".join(map(str, range(10, devices + 1, 10))))
        site.command("users", "opt-out", "--file", file)
        sent = devices - devices // 10
        source = {"sql": audience()}
        ruled_s = seconds_for(site, "ruled", source, devices - sent, category="marketing")
        longest_ms = max(site.longest_scripts().values(), default=0)
        size = site.store.memory_usage("geventpush:{shop}:charges:marketing", samples=0)
    # Only the devices that were sent to count towards the rate.
    return sent / ruled_s / (devices / plain_s), size / sent, longest_ms


def with_rechecks(sandbox, database):
    with installed(sandbox, database) as site:
        source = {"sql": audiences.SELECT_ALL}
        plain_s = seconds_for(site, "plain", source)
        return plain_s / seconds_for(site, "rechecked", source | {"recheck_after": "0s"})


def main():
    args = read_sizes(__doc__, devices=1_000_000, runs=3)
    runs = []
    with sandbox_for_oauth() as sandbox, SqliteFile() as sqlite, PostgreSql() as postgresql:
        for database in (sqlite, postgresql):
            audiences.fill_table(database, audiences.devices(args.devices, ["apns"]))
        postgresql.execute("VACUUM ANALYZE devices")
        for number in range(1, args.runs + 1):
            ruled = with_rules(sandbox, sqlite, args.devices)
            runs.append((*ruled, with_rechecks(sandbox, postgresql)))
            print(f"Run {number}: {[round(each, 2) for each in runs[-1]]}", file=sys.stderr)
    ruled, size, longest_ms, rechecked = map(statistics.median, zip(*runs, strict=True))
    return show_targets(
        [
            Target("rate with a cap, quiet hours and opt-outs over the plain one", ruled, 0.75),
            Target("bytes of Redis for each user under a cap", size, at_most=100),
            Target("longest script meanwhile, ms", longest_ms, at_most=20),
            Target("rate with all rechecked on PostgreSQL over the plain one", rechecked, 0.6),
        ]
    )


if __name__ == "__main__":
    run_main(main)
