"""The `demo` command: sends to a made-up audience, through the real daemon, to the sandbox."""

import re
import secrets
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click
import gevent

from geventpush.cli import demo_data, demo_team
from geventpush.cli.common import notice, say
from geventpush.cli.display import show_run
from geventpush.cli.report import show_report
from geventpush.cli.sandbox import running_sandbox
from geventpush.cli.wait import exit_code, wait_for
from geventpush.errors import UnreachableError
from geventpush.model.campaign import parse_campaign
from geventpush.operations.report import build_report
from geventpush.operations.submit import submit
from geventpush.operations.workspace import Workspace
from geventpush.settings import Settings
from geventpush.store.embedded import find_server
from geventpush.store.opening import open_redis

_LATENCY_MS = 50
_DAEMON_WAIT_S = 30
_CAMPAIGN = {
    "id": "weekend-sale",
    "audience": {"segment": "everyone"},
    "message": {
        "title": "Weekend sale",
        "body": "Everything is 20% off.",
        "data": {"url": "app://sale"},
    },
}
_EXPERIMENT = {
    "variants": demo_data.VARIANTS,
    "control": "10%",
    "track": True,
    "goal": {"name": "order", "within": "48h"},
}
_MADE_UP = """
It tried two wordings, and held back a control group. The opens and the orders below are made up.
`geventpush report weekend-sale` prints:
"""
_WHAT_NEXT = """
That was the real daemon, Redis, TLS and HTTP/2, with stand-ins for Apple and Google.
All of it has stopped, and its files are gone. Next:
  {command} demo --serve    write, approve and watch campaigns in the console
  {command} init            write settings and a campaign for your own phone
  {command} sandbox         keep the stand-ins running, to try your own audience
  {command} --help"""


@click.command()
@click.option("--devices", type=click.IntRange(1, 10_000_000), default=100_000, show_default=True)
@click.option(
    "--serve", is_flag=True, help="Stay up afterwards, with the console and the HTTP API."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8088, show_default=True, help="For --serve."
)
def demo(devices: int, port: int, *, serve: bool) -> int:
    """Send a campaign to made-up devices, with nothing to configure."""
    find_server()
    team = demo_team.Team(port) if serve else None
    with running_sandbox(0, _LATENCY_MS / 1000) as sandbox:
        folder = sandbox.keys.folder
        notice(
            f"Making {devices:,} devices in SQLite, among them some dead, repeated and broken ones."
        )
        demo_data.make_database(folder / "devices.db", devices)
        if team:
            demo_team.add_columns(folder / "devices.db")
        users = demo_data.MadeUpUsers(folder / "devices.db")
        sandbox.on_accept = users.receive
        sections = [
            demo_data.SETTINGS,
            f'[tracking]\nsecret = "{secrets.token_hex(24)}"\n',
            team.settings() if team else demo_data.SEGMENT,
            sandbox.settings(),
        ]
        (folder / "geventpush.toml").write_text("\n".join(sections), encoding="utf-8")
        settings = Settings(folder / "geventpush.toml")
        notice(
            f"Starting `geventpush --pool 16`, and fake providers with {_LATENCY_MS} ms replies."
        )
        log_file = folder / "daemon.log"
        daemon = _running_daemon(settings.path, log_file)
        with open_redis(settings) as (link, _), daemon as check_daemon:
            workspace = Workspace(settings, link)
            _wait_for_daemon(workspace, check_daemon)
            status = submit(
                workspace, parse_campaign(_CAMPAIGN | _EXPERIMENT, "demo"), folder
            ).status
            status = wait_for(workspace, status, check_daemon)
            users.react(workspace, status)
            report = build_report(workspace, status)
            if team:
                show_run(status)
                say(_MADE_UP)
                show_report(report)
                with suppress(click.Abort):
                    demo_team.start_work(workspace, devices)
                    url = re.findall(r'"http":"(.+?)"', log_file.read_text())[0]
                    say(team.what_to_try(url, settings.path))
                    _stay_up(check_daemon)
                return 0
            shard = workspace.shard(None)
            results_key = shard.keys.results
            newest = shard.command("zrange", results_key, -1, -1)
        show_run(status)
        say(f"The stand-ins counted {sandbox.statuses[200]:,} accepted.")
        for member in newest:
            say(f"\nThe newest member of the Redis sorted set {results_key}:\n  {member.decode()}")
        for line in log_file.read_text().splitlines():
            if '"run.done"' in line:
                say(f"The daemon's log line for the end of the run:\n  {line}")
    say(_MADE_UP)
    show_report(report)
    say(_WHAT_NEXT.format(command=_how_to_run()))
    return exit_code(status)


def _stay_up(check_daemon: Callable[[], None]) -> None:
    while True:
        gevent.sleep(0.5)
        check_daemon()


def _wait_for_daemon(workspace: Workspace, check_daemon: Callable[[], None]) -> None:
    too_late = UnreachableError("The daemon did not start in time. Try again.")
    with gevent.Timeout(_DAEMON_WAIT_S, too_late):
        while not workspace.has_daemon("shop"):
            check_daemon()
            gevent.sleep(0.05)


def _how_to_run() -> str:
    """Return the command that starts geventpush here, where it may not be on the PATH."""
    script = Path(sys.argv[0])
    if script.name != "geventpush":
        return f"{sys.executable} -m geventpush"
    return "geventpush" if shutil.which("geventpush") == str(script) else str(script)


@contextmanager
def _running_daemon(config: Path, log_file: Path) -> Iterator[Callable[[], None]]:
    """Run a daemon for the block. The function that it yields raises if the daemon has died."""
    with log_file.open("wb") as output:
        daemon = subprocess.Popen(
            [sys.executable, "-m", "geventpush", "--pool", "16", "--config", str(config)],
            cwd=config.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )

    def check_daemon() -> None:
        if daemon.poll() is not None:
            raise UnreachableError(f"The daemon stopped. It said:\n{log_file.read_text()[-2000:]}")

    try:
        yield check_daemon
    finally:
        daemon.terminate()
        try:
            daemon.wait(_DAEMON_WAIT_S)
        except subprocess.TimeoutExpired:
            daemon.kill()
