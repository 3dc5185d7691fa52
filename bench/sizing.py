"""The pool's size, ten million devices, and what Redis must bear. See docs/performance.md."""

from gevent import monkey

monkey.patch_all()

import argparse
import json
import signal
import time
from functools import partial

from bench.measuring import APNS, MESSAGE, Bench, medians, show
from bench.rig import Target, installed, run_main, sandbox_for_oauth, show_targets
from geventpush.store.keys import RedisKeys
from tests.support import audiences
from tests.support.servers import SqliteFile
from tests.support.waiting import eventually

MILLION = 1_000_000
POOLS = (1, 4, 16, 64)


def mostly_alive(platform):
    for row in audiences.devices(MILLION, [platform]):
        yield {**row, "token": f"dead{row['token'][4:]}"} if row["id"] <= MILLION // 5 else row


def strain_redis(sandbox, platform):
    """Retires a fifth of a million, queues them again, cancels, reads it all, and sweeps it all."""
    with SqliteFile() as database:
        audiences.fill_table(database, mostly_alive(platform))
        with installed(sandbox, database) as site:

            def memory():
                eventually(lambda: not site.store.info("memory")["lazyfree_pending_objects"])
                return site.store.info("memory")

            def submit(name, *flags, rows=MILLION, **more):
                audience = {"sql": f"{audiences.SELECT_ALL} WHERE id <= {rows}"}
                file = site.config.with_name("campaign.json")
                file.write_text(
                    json.dumps({"id": name, "audience": audience, "message": MESSAGE, **more})
                )
                site.command("send", file, *flags)

            def queue_and_cancel(name):
                submit(name, rate="1/s")
                began = time.monotonic()
                eventually(lambda: site.store.hexists(RedisKeys("shop", name).run, "fed"))
                print(
                    f"{platform}, {name}: {MILLION / (time.monotonic() - began):,.0f} rows a second"
                )
                found = memory()
                site.command("cancel", name)
                site.daemon.wait_for("run.cancelled", run=name)
                return found

            empty, queued = memory()["used_memory"], queue_and_cancel("waiting")
            before = memory()["used_memory"]
            submit("retiring", "--wait", rows=MILLION // 5 + 1)
            retired = (memory()["used_memory"] - before) / (MILLION // 5)
            queue_and_cancel("skipping")
            site.command("results", "--user", 7)
            brief = '[sender]\nretention = "1s"\ndead_token_retention = "1s"\n'
            site.config.write_text(brief + site.config.read_text())
            site.daemon.signal(signal.SIGHUP)
            site.daemon.wait_for("run.swept", 3)
            eventually(lambda: not site.store.exists("geventpush:{shop}:dead"))
            longest = site.longest_scripts()
    waiting, peak = (
        (queued[name] - empty) / MILLION for name in ("used_memory", "used_memory_peak")
    )
    print(
        f"{platform}, bytes in Redis: {waiting:.0f} a queued device, {peak:.0f} at the peak of the"
        f" feed, {retired:.0f} a retired one. The longest scripts, in ms: {longest}"
    )
    return Target(
        f"longest script for {platform}, ms", max(longest.values(), default=0), at_most=20
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=10 * MILLION, help="of the large campaign")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with sandbox_for_oauth() as sandbox, SqliteFile() as database:
        targets = [strain_redis(sandbox, platform) for platform in ("apns", "fcm")]
        audiences.fill_table(database, audiences.devices(args.devices, ["apns"]))
        run = partial(Bench(sandbox).geventpush, database, options=APNS)
        results = medians({f"pool {n}": partial(run, MILLION, pool=n) for n in POOLS}, args.runs)
        results["pool 16, large"] = large = run(args.devices)
    show(results)
    usual = results["pool 16"]
    return show_targets(
        [
            Target("time a device, over a million's", usual.per_s / large.per_s, at_most=1.15),
            Target("peak memory, over a million's", large.peak_mb / usual.peak_mb, at_most=1.2),
            Target("longest script of the large, ms", large.longest_script_ms, at_most=20),
            *targets,
        ]
    )


if __name__ == "__main__":
    run_main(main)
