"""The HTTP API under wrk, alone and beside a campaign. See docs/performance.md."""

from gevent import monkey

monkey.patch_all()

import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import gevent

from bench.campaigns import PLAIN, urgent_token
from bench.rig import Target, installed, read_sizes, run_main, sandbox_for_oauth, show_targets
from tests.support import audiences
from tests.support.servers import SqliteFile, find_program
from tests.support.waiting import eventually

KEY = "a-key-for-the-benchmark"
SETTINGS = f'[http]\nlisten = 0\napi_keys = ["{KEY}"]\n'
CONNECTIONS = 64
BARE_SERVER = """
import socket
from gevent.pywsgi import WSGIServer
def answer(environ, start_response):
    environ["wsgi.input"].read()
    start_response("202 Accepted", [])
    return [b"{}"]
server = WSGIServer(("127.0.0.1", 0), answer, log=None)
server.start()
server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(server.server_port, flush=True)
server.serve_forever()
"""


@contextmanager
def wrk_with(script, url, seconds, connections, arguments):
    options = [f"-c{connections}", "-t1", f"-d{seconds}s", "--timeout", "30s"]
    options += ["-s", Path(__file__).with_name(script), url, "--", *arguments]
    process = subprocess.Popen([find_program("wrk"), *options], stdout=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(30)


@contextmanager
def wrk(url, folder, seconds, most="", connections=CONNECTIONS):
    """Yields its process, and a function for its answers as a status and an id or a wait."""
    answers = folder / "answers.txt"
    with wrk_with("pushes.lua", url, seconds, connections, [KEY, answers, str(most)]) as process:
        yield process, lambda: [line.split() for line in answers.read_text().splitlines()]


def load(url, folder, seconds, most=""):
    with wrk(url, folder, seconds, most) as (process, answers):
        process.wait(seconds + 30)
        return answers()


def url_of(site):
    return site.daemon.wait_for("daemon.started")["http"]


def check_arrivals(site, answers):
    """Every push that got a 2xx must reach the referee, once. Returns how many did."""
    stored = [word for status, word in answers if status.startswith("2")]
    named = {urgent_token(int(word)) for word in stored if word != "-"}  # gorush's names none

    def all_came():
        gevent.sleep(0.2)
        came = Counter({t: n for t, n in site.referee.accepted().items() if t.startswith("ffff")})
        return len(came) >= len(stored) and came.keys() >= named and came

    if max(eventually(all_came, timeout=300).values()) > 1:
        sys.exit("A push reached the referee twice.")
    return len(stored)


def stored_per_s(sandbox, database, path, seconds):
    with installed(sandbox, database, settings=SETTINGS) as site:
        return (
            check_arrivals(site, load(url_of(site) + path, site.config.parent, seconds)) / seconds
        )


def bare_per_s(folder, seconds):
    """gevent's server with nothing behind it."""
    with subprocess.Popen([sys.executable, "-c", BARE_SERVER], stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/"
            return len(load(url, folder, seconds)) / seconds
        finally:
            server.terminate()


def beside_a_campaign(sandbox, database):
    """The campaign's rate under a flood over its rate alone; and the flood's pushes a second."""
    with installed(sandbox, database, settings=SETTINGS) as site:
        alone = site.send("alone", audiences.SELECT_ALL, PLAIN)
        url, began = f"{url_of(site)}/v1/pushes", time.monotonic()
        with wrk(url, site.config.parent, 600, connections=250) as (_, answers):
            flooded = site.send("flooded", audiences.SELECT_ALL, PLAIN)
        took = time.monotonic() - began
        if site.daemon.events("slice.lost") or site.daemon.events("slice.rescued"):
            sys.exit("A lease ran out under the flood.")
        return flooded / alone, check_arrivals(site, answers()) / took


def overload(sandbox, database, pushes):
    """With replies that take 2 s, and room for few."""
    settings = f"{SETTINGS}max_backlog = 2000\n"
    with installed(sandbox, database, ("-d", 2000), settings=settings) as site:
        answers = load(f"{url_of(site)}/v1/pushes", site.config.parent, 600, pushes)
        if odd := [each for each in answers if each[0] not in ("202", "429") or each[1] == "-"]:
            sys.exit(f"Neither stored, nor refused with a wait: {odd[:5]}")
        stored = check_arrivals(site, answers)
        return stored, len(answers) - stored


def main():
    args, runs = read_sizes(__doc__, devices=1_000_000, seconds=10, runs=3), []
    with sandbox_for_oauth() as sandbox, SqliteFile() as database:
        audiences.fill_table(database, audiences.devices(args.devices, ["apns"]))
        for number in range(1, args.runs + 1):
            print(f"Run {number}", file=sys.stderr)
            runs.append(
                (
                    bare_per_s(sandbox.keys.folder, args.seconds),
                    stored_per_s(sandbox, database, "/v1/pushes", args.seconds),
                    stored_per_s(sandbox, database, "/api/push", args.seconds),
                    *beside_a_campaign(sandbox, database),
                )
            )
        stored, refused = overload(sandbox, database, args.devices // 5)
    bare, ours, gorush, share, beside = map(statistics.median, zip(*runs, strict=True))
    print(f"\ngevent's bare server: {bare:,.0f} requests a second")
    print(f"Times that: /v1/pushes {ours / bare:.2f}, /api/push {gorush / bare:.2f}")
    print(f"Beside a campaign at full speed: {beside:,.0f} pushes a second")
    print(f"With 2 s replies: {stored:,} stored and sent, {refused:,} refused with a wait")
    return show_targets(
        [
            Target("/v1/pushes, stored a second", ours, at_least=1500),
            Target("/api/push, stored a second", gorush, at_least=1500),
            Target("a campaign's rate under a flood, over its rate alone", share, at_least=0.5),
        ]
    )


if __name__ == "__main__":
    run_main(main)
