"""The phones' port under wrk, alone and beside a campaign."""

from gevent import monkey

monkey.patch_all()

import json
import os
import statistics
import sys
import time

from bench.api import wrk_with
from bench.campaigns import PLAIN
from bench.measuring import cpu_s
from bench.rig import Target, installed, read_sizes, run_main, sandbox_for_oauth, show_targets
from geventpush.model.devices import DIGEST_BYTES
from geventpush.model.references import Signer
from tests.support import audiences
from tests.support.servers import SqliteFile
from tests.support.tracking import SECRET, TRACKING

SETTINGS = f'{TRACKING}listen = 0\nmax_rate = "unlimited"\n'
REFERENCES = 1_000_000


def flood(site, seconds, connections, secret=SECRET):
    """The referee keeps no payloads, so these references are for made-up devices of a real run."""
    folder, devices = site.config.parent, os.urandom(REFERENCES * DIGEST_BYTES)
    references = Signer([secret]).sign("shop", "tracked", round(time.time() * 1000), devices)
    (folder / "references.txt").write_bytes(b"\n".join(references))
    url = site.daemon.wait_for("daemon.started")["tracking_http"] + "/e"
    arguments = [folder / "references.txt", folder / "answers.txt"]
    return wrk_with("events.lua", url, seconds, connections, arguments)


def opened(site):
    return json.loads(site.command("status", "tracked", "--json"))["opened"]


def alone(site, seconds):
    """Events a second, and for each the daemon's and Redis's CPU in µs and Redis's bytes."""
    pids = site.daemon.process.pid, site.store.info("server")["process_id"]

    def meters():
        return *(cpu_s(pid) * 1e6 for pid in pids), site.store.info("memory")["used_memory"]

    before = meters()
    with flood(site, seconds, 64) as process:
        process.wait(seconds + 30)
    answers = (site.config.parent / "answers.txt").read_text().split()
    if set(answers) != {"204"} or (stored := opened(site)) < len(answers):
        sys.exit("Not every event was answered with 204 and stored.")
    return stored / seconds, *((b - a) / stored for a, b in zip(before, meters(), strict=True))


def share_under_flood(site, name, secret):
    """A campaign's rate under a flood, over its rate alone."""
    unhindered = site.send(f"{name}-alone", audiences.SELECT_ALL, PLAIN)
    with flood(site, 600, 1000, secret):
        return site.send(name, audiences.SELECT_ALL, PLAIN) / unhindered


def main():
    args, runs = read_sizes(__doc__, devices=1_000_000, seconds=10, runs=3), []
    with sandbox_for_oauth() as sandbox, SqliteFile() as database:
        audiences.fill_table(database, audiences.devices(args.devices, ["apns"]))
        for number in range(1, args.runs + 1):
            print(f"Run {number}", file=sys.stderr)
            with installed(sandbox, database, settings=SETTINGS) as site:
                site.send("tracked", f"{audiences.SELECT_ALL} WHERE id <= 100", PLAIN, track=True)
                runs.append(
                    (
                        *alone(site, args.seconds),
                        share_under_flood(site, "signed", SECRET),
                        share_under_flood(site, "forged", SECRET[::-1]),
                    )
                )
    per_s, daemon_us, redis_us, kept, *shares = map(statistics.median, zip(*runs, strict=True))
    print(
        f"\nAn event: {daemon_us:.0f} µs in the daemon, {redis_us:.0f} µs and {kept:.0f} B in Redis"
    )
    return show_targets(
        [
            Target("/e, stored a second", per_s, at_least=3000),
            *(
                Target(f"a campaign's rate under a flood of {kind} events", share, at_least=0.5)
                for kind, share in zip(("signed", "forged"), shares, strict=True)
            ),
        ]
    )


if __name__ == "__main__":
    run_main(main)
