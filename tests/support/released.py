"""Released versions, taken from this repository's history and run beside today's code."""

import ast
import compileall
import json
import os
import subprocess
import sys
from functools import cached_property

import gevent

from tests.support.docs import ROOT
from tests.support.servers import MissingServerError, find_program
from tests.support.site import Output, Site
from tests.support.waiting import PATIENCE_S

RELEASES = {"0.2.0": "184ed459b4082d4bcada8c67d60dfa1038db6fb1"}
"""The commit of each release. Every test in tests/upgrade runs against each of them."""

# With -P, the working directory cannot put today's package before PYTHONPATH.
_PYTHON = [sys.executable, "-P"]
_SCRIPTS = ROOT / "tests/upgrade/scripts"


class Version:
    """The package in `folder`, run in other processes on this environment's libraries."""

    command = (*_PYTHON, "-m", "geventpush")

    def __init__(self, folder):
        self.folder = folder
        self.env = {"PYTHONPATH": str(folder)}

    def __enter__(self):
        self._commands = self._start("commands.py", stdin=subprocess.PIPE)
        return self

    def __exit__(self, *_):
        with self._commands:
            self._commands.kill()

    def cli(self, *arguments):
        """Runs a command. They all share one process, which spares its start-up."""
        with gevent.Timeout(PATIENCE_S, AssertionError(f"{arguments} did not end")):
            print(json.dumps(list(map(str, arguments))), file=self._commands.stdin, flush=True)
            answer = self._commands.stdout.readline()
        assert answer, f"{arguments} ended the process"
        return Output(*json.loads(answer))

    @cached_property
    def surface(self):
        """What scripts/surface.py finds in this version."""
        with self._start("surface.py") as process:
            try:
                return json.loads(process.communicate(timeout=PATIENCE_S)[0])
            finally:
                process.kill()

    def _start(self, script, **options):
        return subprocess.Popen(
            [*_PYTHON, _SCRIPTS / script],
            env=os.environ | self.env,
            stdout=subprocess.PIPE,
            text=True,
            **options,
        )


def unpack(commit, folder):
    """Puts that commit into `folder`, with package metadata that hides today's entry points."""
    git = [find_program("git"), "-C", ROOT]
    archive = subprocess.run(
        [*git, "archive", commit], capture_output=True, timeout=PATIENCE_S, check=False
    )
    if archive.returncode:
        raise MissingServerError(
            f"git cannot read the released commit {commit[:7]}, which needs a clone with its whole"
            f" history: {archive.stderr.decode().strip()}"
        )
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, timeout=PATIENCE_S, check=True)
    compileall.compile_dir(folder / "geventpush", quiet=1)  # once, instead of at every start
    (entry_points,) = (
        ast.literal_eval(node.value)
        for node in ast.walk(ast.parse((folder / "setup.py").read_text()))
        if isinstance(node, ast.keyword) and node.arg == "entry_points"
    )
    (metadata := folder / "geventpush.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: geventpush\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(
        "".join("\n".join([f"[{group}]", *lines, ""]) for group, lines in entry_points.items())
    )
    return Version(folder)


class VersionedSite(Site):
    """An installation whose commands and new daemons are those of `version`, which may change."""

    def __init__(self, folder, sandbox, redis_server, version):
        super().__init__(folder, sandbox, redis_server, capsys=None, monkeypatch=None)
        self.version = version

    def cli(self, *arguments):
        return self.version.cli("--config", self.config, *arguments)

    def do(self, *arguments):
        """Runs a command that must succeed."""
        output = self.cli(*arguments)
        assert output.code == 0, output.err
        return output

    def start(self, pool=16):
        if self.version.folder == ROOT:
            return super().start(pool)
        return super().start(pool, command=self.version.command, env=self.version.env)

    def records(self, *command):
        return self.do(*command, "--format", "jsonl").rows

    def received(self, rows):
        """The pushes that the sandbox has accepted for these rows."""
        tokens = {row["token"] for row in rows}
        return [push for push in self.sandbox.pushes if push.token in tokens]

    def assert_once_each(self, rows):
        tokens = [push.token for push in self.received(rows)]
        assert sorted(tokens) == sorted(row["token"] for row in rows)


def by_token(records):
    """For `tokens dead`, whose order was left to Redis in 0.2."""
    return sorted(records, key=lambda record: record["token"])


def assert_extends(new, old):
    """Each record in `new` has all the fields of its twin in `old`, with the same values."""
    assert old
    kept = [{key: now[key] for key in then} for now, then in zip(new, old, strict=True)]
    assert kept == old
