"""An installation as a user has it: a folder with settings, commands to type, and daemons."""

import json
import sys
import time
from collections import Counter
from dataclasses import dataclass
from itertools import cycle, islice

import pytest

from geventpush import cli
from geventpush.sandbox.server import Sandbox
from geventpush.settings import Settings
from geventpush.store import progress
from geventpush.store.link import Link
from geventpush.store.shard import Shard
from tests.support.api import Api
from tests.support.audiences import token_of
from tests.support.daemons import Daemon
from tests.support.waiting import eventually

OUTCOMES = ("accepted", "dead", "failed", "skipped", "expired", "cancelled", "unknown")
MESSAGE = {"title": "Weekend sale", "body": "Everything is 20% off."}


class RecordingSandbox(Sandbox):
    def __init__(self, keys):
        super().__init__(keys)
        self.pushes, self.times = [], []
        self.on_accept = self._record
        self.connections = 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def _serve(self, *arguments):
        self.connections += 1
        super()._serve(*arguments)

    def _record(self, push):
        self.pushes.append(push)
        self.times.append(time.monotonic())

    @property
    def accepted(self):
        return Counter(push.token for push in self.pushes)

    def token(self, number, platform, start=""):
        """One that starts with `dead` is gone, and one with `bad` is refused."""
        name = token_of(number, platform, start)
        return self.subscription(name) if platform == "webpush" else name

    def devices(self, count, platforms):
        rows = enumerate(islice(cycle(platforms), count), 1)
        return [{"id": at, "platform": name, "token": self.token(at, name)} for at, name in rows]

    def wait_for(self, count):
        eventually(
            lambda: len(self.pushes) >= count, explain=lambda: f"only {len(self.pushes)} came"
        )


def once_each(rows):
    return Counter(row["token"] for row in rows)


@dataclass
class Output:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


class Site:
    def __init__(self, folder, sandbox, redis_server, capsys, monkeypatch):
        self.folder, self.sandbox, self.redis = folder, sandbox, redis_server
        self.config = folder / "geventpush.toml"
        self.daemons = []
        self.link = redis_server.link()
        self._redis_section = f'url = "{redis_server.url}"\n'
        self._capsys, self._monkeypatch = capsys, monkeypatch
        self.configure()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for daemon in self.daemons:
            daemon.kill()
        self.link.close()
        for daemon in self.daemons:
            print(daemon.tail())
            assert not daemon.errors_file.read_text()
            assert not [event for event in daemon.events() if "exception" in event]

    def configure(self, more="", *, apps=None, redis_url=None, **sender):
        """`redis_url=""` leaves [redis] out."""
        redis = self._redis_section if redis_url is None else redis_url and f'url = "{redis_url}"\n'
        sender = {"retry_delay": "50ms", **sender}
        self.config.write_text(
            (f"[redis]\n{redis}" if redis else "")
            + "[sender]\n"
            + "".join(f"{key} = {json.dumps(value)}\n" for key, value in sender.items())
            + f"{more}\n{self.sandbox.settings() if apps is None else apps}"
        )

    def use_redis(self, section, *, is_sound=True):
        """The keys of [redis] from now on."""
        self._redis_section = section
        self.configure()
        if is_sound:
            self.link.close()
            self.link = Link(Settings(self.config).redis)

    def start(self, pool=16, **options):
        self.daemons.append(daemon := Daemon(self.config, pool, **options))
        daemon.wait_for("daemon.started")
        return daemon

    def serve(self, http="", more="", *, key=None, pool=16, **settings):
        """A daemon with [http] on a free port, and a client of it."""
        keys = f'api_keys = ["{key}"]\n' if key else ""
        self.configure(f"[http]\nlisten = 0\n{keys}{http}\n{more}", **settings)
        return Api(self.start(pool), key)

    def cli(self, *arguments):
        """The real command line, in this process to spare its start-up."""
        self._monkeypatch.setattr(
            sys, "argv", ["geventpush", "--config", *map(str, [self.config, *arguments])]
        )
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            cli.run()
        return Output(ending.value.code or 0, *self._capsys.readouterr())

    def try_send(self, audience, *flags, **campaign):
        """`audience` is its table, or rows to list inline."""
        audience = audience if isinstance(audience, dict) else {"devices": list(audience)}
        file = self.folder / "campaign.json"
        file.write_text(
            json.dumps({"id": "sale", "audience": audience, "message": MESSAGE, **campaign})
        )
        return self.cli("send", file, *flags)

    def send(self, audience, **campaign):
        output = self.try_send(audience, **campaign)
        assert output.code == 0, output.err
        return output

    def edit(self, **content):
        file = self.folder / "edit.json"
        file.write_text(json.dumps(content))
        return self.cli("edit", "sale", file)

    def status(self, run="sale", app="shop"):
        status = progress.status_of(Shard(self.link, app), run).public()
        assert status["total"] == status["pending"] + sum(status[name] for name in OUTCOMES)
        return status

    def wait_until(self, condition, run="sale", app="shop"):
        def met():
            # `@urgent` exists only once a daemon has taken a push.
            status = progress.status_of(Shard(self.link, app), run) and self.status(run, app)
            return status and condition(status) and status

        return eventually(met, explain=lambda: self.status(run, app))

    def finish(self, run="sale", app="shop"):
        """The outcomes that are not zero."""
        status = self.wait_until(lambda status: status["ended_at"], run, app)
        return {name: status[name] for name in OUTCOMES if status[name]}

    def wait_paused(self, run="sale"):
        return self.wait_until(lambda status: status["state"] == "paused", run)

    def results(self, *arguments):
        return self.cli("results", "--format", "jsonl", *arguments).rows

    def report(self, run="sale", *flags):
        output = self.cli("report", run, *flags, "--json")
        assert output.code == 0, output.err
        return output.json

    def stored_keys(self):
        return sorted(
            key.decode().removeprefix("geventpush:{shop}:") for key in self.redis.client.keys("*")
        )
