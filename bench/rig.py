"""What the benchmarks and the chaos run share: the referee, a sandbox for OAuth, a daemon."""

import argparse
import json
import math
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from ctypes.util import find_library
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import redis

from geventpush.sandbox.keyring import Keyring
from geventpush.sandbox.server import Sandbox
from geventpush.store.shard import _load_script
from tests.support.daemons import GEVENTPUSH, Daemon
from tests.support.docs import ROOT
from tests.support.servers import MissingServerError, find_program

SOURCES = Path(__file__).parent / "referee"
LUA = ROOT / "geventpush/store/lua"
DOCKERFILE = ROOT / "deploy/Dockerfile"
BUILD = Path(__file__).parent / "build"


def build(name, source, command):
    """Compile it if it is missing or stale. `command` is given the target's path."""
    target = BUILD / name
    if not target.exists() or target.stat().st_mtime < source.stat().st_mtime:
        BUILD.mkdir(exist_ok=True)
        subprocess.run(command(str(target)), check=True)
    return str(target)


def build_referee():
    source, libraries = SOURCES / "referee.c", ["-lnghttp2", "-lssl", "-lcrypto"]
    return build(
        "referee", source, lambda out: [find_program("cc"), "-O2", "-o", out, source, *libraries]
    )


def python_of_peers():
    wanted = SOURCES / "peers/requirements.txt"

    def install(target):
        subprocess.run([sys.executable, "-m", "venv", "--clear", target], check=True)
        return [f"{target}/bin/pip", "install", "-q", "-r", wanted]

    return f"{build('peers', wanted, install)}/bin/python"


def node_modules_of_peers():
    wanted = SOURCES / "peers/package.json"

    def install(target):
        Path(target).mkdir(exist_ok=True)
        shutil.copy(wanted, target)
        return ["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--prefix", target]

    return f"{build('node', wanted, install)}/node_modules"


class Runtime(NamedTuple):
    """A way to run geventpush. By default it is this Python."""

    command: list = GEVENTPUSH
    env: dict | None = None


THIS_PYTHON = Runtime()


def recommended_runtime():
    """The Python and the allocator of the Docker image, with this checkout installed."""
    python = find_program("python" + re.search(r"FROM python:([\d.]+)", DOCKERFILE.read_text())[1])
    if not (jemalloc := find_library("jemalloc")):
        raise MissingServerError("libjemalloc is not installed")
    pins = ROOT / "requirements.txt"

    def install(target):
        subprocess.run([python, "-m", "venv", "--clear", target], check=True)
        return [f"{target}/bin/pip", "install", "-q", "-c", pins, "-e", f"{ROOT}[mysql,postgresql]"]

    return Runtime([f"{build('runtime', pins, install)}/bin/geventpush"], {"LD_PRELOAD": jemalloc})


@contextmanager
def sandbox_for_oauth():
    """The referee has no token service, and borrows the sandbox's certificate too."""
    with tempfile.TemporaryDirectory(prefix="geventpush-bench-") as folder:
        sandbox = Sandbox(Keyring(Path(folder)))
        sandbox.start()
        try:
            yield sandbox
        finally:
            sandbox.stop()


def peak_mb(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


class Referee:
    def __init__(self, sandbox, *options):
        self._sandbox = sandbox
        self._list = sandbox.keys.folder / "accepted.txt"
        command = [
            build_referee(),
            "-k",
            sandbox.keys.server_file,
            "-l",
            self._list,
            *map(str, options),
        ]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE)
        self.port = json.loads(self._process.stdout.readline())["port"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self.counts = json.loads(self._process.communicate(timeout=30)[0])

    def settings(self, port=None):
        return self._sandbox.settings().replace(
            self._sandbox.url, f"https://127.0.0.1:{port or self.port}"
        )

    def accepted(self):
        with self._list.open() as tokens:
            return Counter(line.rstrip("\n") for line in tokens)

    @contextmanager
    def follow(self):
        """Yields a function for the tokens accepted since its last call, each after a newline."""
        with self._list.open("rb") as tokens:

            def read_new():
                lines, _, unfinished = tokens.read().rpartition(b"\n")
                tokens.seek(-len(unfinished), 1)
                return b"\n" + lines

            yield read_new


@dataclass
class Installation:
    config: Path
    daemon: Daemon
    store: redis.Redis
    referee: Referee
    runtime: Runtime = THIS_PYTHON

    def command(self, *arguments):
        line = [*self.runtime.command, *map(str, arguments), "--config", self.config]
        return subprocess.run(line, capture_output=True, check=True).stdout

    def send(self, name, sql, message, **more):
        """Devices a second, from the start of `send --wait` to its exit.

        A control group does not count.
        """
        file = self.config.with_name(f"{name}.json")
        file.write_text(
            json.dumps({"id": name, "audience": {"sql": sql}, "message": message, **more})
        )
        began = time.monotonic()
        status = json.loads(self.command("send", file, "--wait", "--json"))
        if status["accepted"] != status["total"] - status["reasons"].get("control", 0):
            sys.exit(f"Not all were accepted: {status}")
        return status["accepted"] / (time.monotonic() - began)

    def longest_scripts(self):
        """In ms by Redis's slow log, which counts time that the server spent waiting for a core."""
        scripts = (file.name.removesuffix(".lua") for file in LUA.iterdir())
        names = {_load_script(name).sha.encode(): name for name in scripts}
        entries = self.store.execute_command("SLOWLOG", "GET", -1)
        self.store.slowlog_reset()
        slowest_last = sorted(entries, key=lambda entry: entry[2])
        return {
            names.get(words[1], "a first use"): round(took_us / 1000, 1)
            for _, _, took_us, words, *_ in slowest_last
            if words[0] in (b"EVALSHA", b"EVAL")
        }


@contextmanager
def installed(sandbox, database, options=("-d", 50), pool=16, settings="", runtime=THIS_PYTHON):
    """One daemon on its private Redis, sending to a referee with those options."""
    with tempfile.TemporaryDirectory() as folder, Referee(sandbox, *options) as referee:
        config = Path(folder, "geventpush.toml")
        config.write_text(settings + database.settings() + referee.settings())
        daemon = Daemon(config, pool, **runtime._asdict())
        try:
            store = redis.Redis(
                unix_socket_path=daemon.wait_for("daemon.started")["redis"], protocol=2
            )
            store.config_set("slowlog-log-slower-than", 2000, "slowlog-max-len", 100_000)
            yield Installation(config, daemon, store, referee, runtime)
        finally:
            daemon.stop()


@dataclass
class Target:
    name: str
    value: float
    at_least: float = -math.inf
    at_most: float = math.inf

    @property
    def is_met(self):
        return self.at_least <= self.value <= self.at_most


def read_sizes(description, **defaults):
    """Read the command line, which has a flag that takes a number for each of `defaults`."""
    parser = argparse.ArgumentParser(description=description)
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    return parser.parse_args()


def run_main(main):
    try:
        sys.exit(main())
    except MissingServerError as error:
        sys.exit(f"{error}. docs/performance.md lists what the benchmarks need.")


def show_targets(targets):
    """Returns the exit code."""
    for target in targets:
        goal = (
            f"at least {target.at_least:,}"
            if math.isinf(target.at_most)
            else f"at most {target.at_most:,}"
        )
        print(
            f"{'met' if target.is_met else 'MISSED':7}{target.name}: {target.value:,.2f} ({goal})"
        )
    return 0 if all(target.is_met for target in targets) else 1
