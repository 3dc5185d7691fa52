"""Whether the daemon grows with the audience, or with use. See docs/performance.md."""

from gevent import monkey

monkey.patch_all()

import argparse

import psutil

from bench.rig import (
    Target,
    installed,
    peak_mb,
    run_main,
    sandbox_for_oauth,
    show_targets,
)
from tests.support import audiences
from tests.support.servers import SqliteFile

SMALL = 100_000
MESSAGE = {"title": "Weekend sale", "body": "Everything is 20% off until Sunday night."}
SLOW_PROVIDER = ("-d", 300)
"""Slower than the database, so that unsent devices pile up."""


def first(count):
    return f"{audiences.SELECT_ALL} WHERE id <= {count}"


def one_campaign(sandbox, database, count):
    """The daemon's peak MB, and KB of log for a million devices."""
    with installed(sandbox, database, SLOW_PROVIDER) as site:
        site.send("large", first(count), MESSAGE)
        return peak_mb(site.daemon.process.pid), site.daemon.log_file.stat().st_size * 1000 / count


def ten_campaigns(sandbox, database):
    """The daemon's MB and open files after each, while every tenth request gets a 503."""
    settings = '[sender]\nmax_attempts = 20\nretry_delay = "50ms"\n'
    with installed(sandbox, database, ("-d", 50, "-t", 10), settings=settings) as site:
        daemon = psutil.Process(site.daemon.process.pid)
        for number in range(10):
            site.send(f"sale{number}", first(SMALL), MESSAGE)
            yield daemon.memory_info().rss / 2**20, daemon.num_fds()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=3_000_000)
    count = parser.parse_args().devices
    with sandbox_for_oauth() as sandbox, SqliteFile() as database:
        audiences.fill_table(database, audiences.devices(count, ["apns"]))
        small_mb, _ = one_campaign(sandbox, database, SMALL)
        large_mb, log_kb = one_campaign(sandbox, database, count)
        memory, files = zip(*ten_campaigns(sandbox, database), strict=True)
    print(f"\nPeak MB: {small_mb:.0f} for {SMALL:,} devices, {large_mb:.0f} for {count:,}")
    print(f"KB of log for a million devices: {log_kb:.0f}")
    print("MB after each of ten campaigns:", *map(round, memory))
    print("Open files after each:", *files)
    return show_targets(
        [
            Target("peak memory over the small campaign's", large_mb / small_mb, at_most=1.2),
            Target("memory after the tenth over the second", memory[-1] / memory[1], at_most=1.1),
            Target("open files after the tenth over the second", files[-1] / files[1], at_most=1.2),
        ]
    )


if __name__ == "__main__":
    run_main(main)
