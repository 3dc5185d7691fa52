"""What users install, and the files that they copy."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from geventpush.providers import provider_types
from geventpush.settings import Settings
from geventpush.store import server_checks
from geventpush.store.shard import Shard
from tests.support.servers import RedisServer, find_program

ROOT = Path(__file__).parents[2]


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    find_program("redis-server", "valkey-server")
    source, target, scratch = tmp_path / "source", tmp_path / "installed", tmp_path / "tmp"
    shutil.copytree(ROOT / "geventpush", source / "geventpush")
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", target, source], check=True
    )
    shutil.rmtree(source)
    scratch.mkdir()

    def run(*command):
        env = {**os.environ, "PYTHONPATH": str(target), "TMPDIR": str(scratch)}
        return subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, check=True, timeout=120
        ).stdout

    assert run(sys.executable, "-c", "import geventpush; print(geventpush.__file__)").startswith(
        str(target)
    )
    for page in (ROOT / "geventpush/web/static").iterdir():
        assert (target / page.relative_to(ROOT)).exists()
    assert "Wrote" in run(target / "bin/geventpush", "init")
    shown = run(target / "bin/geventpush", "demo", "--devices", "3000")
    assert ["accepted", "2,651"] in [line.split() for line in shown.splitlines()]
    assert "The stand-ins counted 2,651 accepted" in shown
    assert "are made up" in shown
    assert "b against control" in shown
    assert '"event":"run.done"' in shown
    assert not list(scratch.iterdir())
    assert not [
        p for p in psutil.process_iter(["cwd"]) if (p.info["cwd"] or "").startswith(str(scratch))
    ]


def test_importing_the_package_patches_nothing():
    code = "import sys, geventpush; sys.exit('gevent.monkey' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_production_settings_decode(monkeypatch):
    monkeypatch.setenv("REDIS_PASSWORD", "a")
    monkeypatch.setenv("DB_PASSWORD", "b")
    settings = Settings(ROOT / "deploy/geventpush.toml")
    assert (settings.redis.password, settings.database("main").password) == ("a", "b")
    assert settings.sender.max_queued == 2**31
    sections = [
        settings.section(kind.options_type, "apps", "shop", kind.name)
        for kind in provider_types(settings, "shop")
    ]
    assert len(sections) == 2


def test_the_redis_configuration_starts_and_draws_no_warning():
    class Configured(RedisServer):
        def command(self):
            # Redis changes to `dir` as it reads the line, and that folder may not exist here.
            conf = self.folder / "redis.conf"
            conf.write_text((ROOT / "deploy/redis.conf").read_text().replace("/var/lib/redis", "."))
            return [find_program("redis-server", "valkey-server"), conf, "--port", str(self.port)]

    with Configured() as server:
        assert server_checks.risks(Shard(server.link(), "shop")) == []


@pytest.mark.parametrize("has_server", [False, True])
def test_make_installs_redis_only_if_it_is_missing_and_says_so_first(tmp_path, has_server):
    fakes = {
        "id": "echo 0",
        "apt-get": 'echo "ran $*"',
        **({"redis-server": ""} if has_server else {}),
    }
    for name, body in fakes.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    script = ["/bin/sh", ROOT / "deploy/install-redis.sh"]
    lines = subprocess.run(
        script, env={"PATH": str(tmp_path)}, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    announced = ["There is no redis-server", "ran update", "ran install -y redis-server"]
    assert [line.partition(",")[0] for line in lines] == ([] if has_server else announced)
