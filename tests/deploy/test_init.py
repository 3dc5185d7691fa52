"""What `init --deploy` writes. No container engine runs here, so its part is played by hand."""

import base64
import configparser
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import requests
import yaml

from geventpush.sandbox import keyring
from geventpush.settings import SenderSettings
from tests.support.audiences import devices
from tests.support.daemons import Daemon
from tests.support.docs import ROOT
from tests.support.servers import RedisServer, find_program
from tests.support.waiting import eventually

DRAIN_S = SenderSettings().request_timeout + 15


@pytest.fixture
def init(site):
    """Runs it in an empty folder whose name has a space."""
    site.config = site.folder / "my shop/geventpush.toml"

    def run(kind):
        output = site.cli("init", "--deploy", kind)
        assert output.code == 0, output.err
        return site.config.parent

    return run


def read_variables(folder):
    lines = (folder / ".env").read_text().splitlines()
    return dict(line.split("=", 1) for line in lines if line[:1].isupper())


def test_it_keeps_settings_that_exist_and_overwrites_nothing(site):
    before = site.config.read_text()
    assert site.cli("init", "--deploy", "SystemD").code == 0
    (unit := site.folder / "geventpush.service").write_text("mine")
    again = site.cli("init", "--deploy", "systemd")
    assert (again.code, unit.read_text(), site.config.read_text()) == (2, "mine", before)
    assert "geventpush.service exists" in again.err


def test_a_path_that_the_files_cannot_hold_is_refused(site):
    site.config = site.folder / "100%/geventpush.toml"
    assert "has a '%'" in site.cli("init", "--deploy", "supervisord").err
    assert not site.config.parent.exists()


def test_supervisord_finds_the_daemon_without_a_path(site, init):
    folder = init("supervisord")
    site.configure()
    # The socket's path must be short, so supervisord is given the folder under another name.
    (short := site.redis.folder / "here").symlink_to(folder)
    command = [sys.executable, "-m", "supervisor.supervisord", "-n", "-s"]
    process = subprocess.Popen([*command, "-c", short / "supervisord.conf"], env={"PATH": "/none"})
    try:
        log = folder / "geventpush.log"
        eventually(lambda: log.exists() and "daemon.started" in log.read_text())
    finally:
        process.terminate()
        process.wait(60)
        short.unlink()
    rotation = [find_program("logrotate"), "--debug", "--state", folder / "state"]
    (folder / "logrotate.conf").chmod(0o644)
    said = subprocess.run([*rotation, folder / "logrotate.conf"], capture_output=True, check=True)
    assert f"considering log {log}".encode() in said.stdout + said.stderr


def test_the_unit_passes_systemds_check_and_its_command_runs(site, init):
    folder = init("systemd")
    site.configure()
    verify = [find_program("systemd-analyze"), "verify", folder / "geventpush.service"]
    said = subprocess.run(verify, capture_output=True, text=True, check=True, timeout=60)
    assert "geventpush" not in said.stdout + said.stderr
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(folder / "geventpush.service")
    service = unit["Service"]
    assert int(service["TimeoutStopSec"]) > DRAIN_S
    command, where = shlex.split(service["ExecStart"]), service["WorkingDirectory"]
    with subprocess.Popen(command, cwd=where, stdout=subprocess.PIPE, text=True) as daemon:
        assert any("daemon.started" in line for line in daemon.stdout)
        daemon.send_signal(signal.SIGTERM)
    assert daemon.returncode == 0
    site.config.write_text("[nonsense]")
    refused = subprocess.run(command, cwd=where, capture_output=True, check=False, timeout=60)
    assert refused.returncode == int(service["RestartPreventExitStatus"])


def test_the_containers_settings_work_with_secrets_in_variables_alone(site, sandbox, init):
    folder = init("docker")
    variables = read_variables(folder)
    assert (folder / ".env").stat().st_mode & 0o077 == 0
    assert variables["REDIS_PASSWORD"] != variables["PUSH_API_KEY"]
    assert Path(variables["GEVENTPUSH_SOURCE"]) == ROOT
    services = yaml.safe_load((folder / "compose.yaml").read_text())["services"]
    assert Path(services["geventpush"]["build"]["dockerfile"]) == folder / "Dockerfile"
    assert int(services["geventpush"]["stop_grace_period"].removesuffix("s")) > DRAIN_S

    class ComposedRedis(RedisServer):
        def command(self):
            _, *words = services["geventpush-redis"]["command"]
            given = [variables["REDIS_PASSWORD"] if "$" in word else word for word in words]
            port = ["--bind", "127.0.0.1", "--port", str(self.port)]
            return [find_program("redis-server", "valkey-server"), *given, *port]

        def is_ready(self):
            return "Ready to accept" in self.log()

    keys = {
        "APNS_KEY": sandbox.keys.apns_key_file,
        "FIREBASE_JSON": sandbox.keys.service_account_file,
    }
    variables |= {name: base64.b64encode(file.read_bytes()).decode() for name, file in keys.items()}
    with ComposedRedis() as server:
        stand_in = f'\nendpoint = "{sandbox.url}"\nca_file = "{sandbox.keys.ca_file}"'
        text = (folder / "container.toml").read_text()
        for theirs, ours in {
            "geventpush-redis:6379": f"127.0.0.1:{server.port}",
            "0.0.0.0:8088": "127.0.0.1:0",
            "ABC123DEFG": keyring.KEY_ID,
            "DEF123GHIJ": keyring.TEAM_ID,
            "com.example.shop": keyring.TOPIC,
            "[apps.shop.apns]": f"[apps.shop.apns]{stand_in}",
            "[apps.shop.fcm]": f"[apps.shop.fcm]{stand_in}",
        }.items():
            assert theirs in text
            text = text.replace(theirs, ours)
        site.config.write_text(text)
        site.daemons.append(daemon := Daemon(site.config, env=variables))
        url = daemon.wait_for("daemon.started")["http"]
        campaign = {"id": "a", "audience": {"devices": list(devices(4))}, "message": {"body": "Hi"}}
        key = {"Authorization": f"Bearer {variables['PUSH_API_KEY']}"}
        assert requests.post(f"{url}/v1/campaigns", json=campaign, headers=key, timeout=30).ok
        sandbox.wait_for(4)
        assert not daemon.events("redis.unsafe")
        check = yaml.safe_load(
            (folder / "Dockerfile").read_text().split("HEALTHCHECK CMD")[1].split("\n")[0]
        )
        health = [sys.executable, "-c", check[2].replace("8088", url.rpartition(":")[2])]
        assert subprocess.run(health, check=False, timeout=60).returncode == 0
        assert daemon.stop() == 0
        assert subprocess.run(health, check=False, capture_output=True, timeout=60).returncode


def test_the_manifests_probe_real_routes_and_outwait_the_drain(site, init):
    folder = init("kubernetes")
    api = site.serve(key="k" * 16)
    kustomization = yaml.safe_load((folder / "kustomization.yaml").read_text())
    objects = {
        (each["kind"], each["metadata"]["name"]): each["spec"]
        for file in kustomization["resources"]
        for each in yaml.safe_load_all((folder / file).read_text())
    }
    pod = objects["Deployment", "geventpush"]["template"]["spec"]
    (container,) = pod["containers"]
    wait_s = int(container["lifecycle"]["preStop"]["exec"]["command"][1])
    assert pod["terminationGracePeriodSeconds"] > wait_s + DRAIN_S
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        path = container[probe]["httpGet"]["path"]
        assert requests.get(f"http://127.0.0.1:{api.port}{path}", timeout=30).ok
    assert ("Service", "geventpush-redis") in objects
    assert "redis://geventpush-redis:" in (folder / "container.toml").read_text()


def test_the_files_in_the_checkout_are_the_templates():
    templates = {*(ROOT / "geventpush/cli/templates/deploy").iterdir()}
    linked = {file.resolve() for file in [ROOT / "supervisord.conf", *(ROOT / "deploy").iterdir()]}
    assert {file.name for file in templates - linked} == {"env"}
