import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support.api import Api, push_to
from tests.support.audiences import devices
from tests.support.docs import ROOT, examples
from tests.support.servers import find_program, free_port
from tests.support.site import once_each
from tests.support.waiting import eventually

CONF = (ROOT / "supervisord.conf").read_text()


class Supervisor:
    def __init__(self, folder, config, text):
        self.folder = folder
        self.conf = folder / "supervisord.conf"
        self.conf.write_text(text)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.env = {**os.environ, "PATH": path, "GEVENTPUSH_CONFIG": str(config)}
        self.process = subprocess.Popen(
            [
                sys.executable,
                "-m",
                "supervisor.supervisord",
                "--nodaemon",
                "--silent",
                "-c",
                self.conf,
            ],
            env=self.env,
        )

    def control(self, *arguments):
        command = [sys.executable, "-m", "supervisor.supervisorctl", "-c", self.conf, *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=90, check=False
        ).stdout

    def events(self, name="geventpush"):
        log = self.folder / f"{name}.log"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [json.loads(line)["event"] for line in lines]


@contextmanager
def supervising(site, text):
    with tempfile.TemporaryDirectory() as folder:  # short enough for a socket
        running = Supervisor(Path(folder), site.config, text)
        try:
            yield running
        finally:
            running.process.terminate()
            running.process.wait(90)


@pytest.fixture
def supervisor(site):
    with supervising(site, CONF) as running:
        eventually(lambda: "daemon.started" in running.events())
        yield running


def test_one_daemon_a_core_shares_the_port_and_one_may_leave(site, sandbox):
    port = free_port(following=2)
    site.configure(f"[http]\nlisten = {port}")
    shared, *own = (Api(None, url=f"http://127.0.0.1:{port + n}") for n in range(3))
    shared.session.headers["Connection"] = "close"
    tokens = [f"{number:064x}" for number in range(90)]

    def push(some):
        for token in some:
            shared.post("/v1/pushes", push_to(token), 202)

    with supervising(site, re.sub(r"^;(?=\w+=)", "", CONF, flags=re.MULTILINE)) as supervisor:
        for name in ("geventpush-1", "geventpush-2"):
            eventually(lambda name=name: "daemon.started" in supervisor.events(name))
        push(tokens[:60])
        assert all('route="/v1/pushes"' in api.ask("GET", "/metrics").text for api in own)
        assert "stopped" in supervisor.control("stop", "geventpush:1")
        push(tokens[60:])
        assert len(shared.get("/v1/daemons")["items"]) == 1
        restarts = examples("backups.md", "sh")[-1]
        subprocess.run(
            ["sh", "-c", restarts], cwd=supervisor.folder, env=supervisor.env, check=False
        )
        for name in ("geventpush-1", "geventpush-2"):
            eventually(lambda name=name: supervisor.events(name).count("daemon.started") == 2)
        eventually(lambda: len(shared.get("/v1/daemons")["items"]) == 2)
        site.wait_until(lambda status: status["accepted"] == 90, "@urgent")
    assert sandbox.accepted == dict.fromkeys(tokens, 1)


def test_start_restart_and_stop_in_mid_campaign(site, sandbox, supervisor):
    site.send(rows := list(devices(3000)), rate="500/s")
    sandbox.wait_for(200)
    assert "started" in supervisor.control("restart", "geventpush")
    assert site.finish() == {"accepted": 3000}
    assert sandbox.accepted == once_each(rows)

    psutil.Process(int(supervisor.control("pid", "geventpush"))).kill()
    eventually(lambda: supervisor.events().count("daemon.started") == 3)
    assert "stopped" in supervisor.control("stop", "geventpush")
    assert eventually(lambda: supervisor.events().count("daemon.stopped") == 2)
    assert (supervisor.folder / "supervisord.log").read_text().count("(exit status 0)") == 2
    assert not (supervisor.folder / "geventpush.log.err").read_text()


def test_the_log_goes_on_after_logrotate(supervisor):
    rules = supervisor.folder / "logrotate.conf"
    rules.write_text(
        (ROOT / "deploy/logrotate.conf")
        .read_text()
        .replace("/opt/geventpush", str(supervisor.folder))
    )
    rules.chmod(0o644)
    subprocess.run(
        [find_program("logrotate"), "--force", "--state", supervisor.folder / "state", rules],
        check=True,
    )
    eventually((supervisor.folder / "geventpush.log").exists)
    supervisor.control("signal", "HUP", "geventpush")
    assert eventually(lambda: "settings.reloaded" in supervisor.events())
    assert "daemon.started" in (supervisor.folder / "geventpush.log.1").read_text()
