"""The daemon as a real process, with its log read back as events."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

from tests.support.forking import Forker
from tests.support.waiting import PATIENCE_S, eventually

GEVENTPUSH = [sys.executable, "-m", "geventpush"]
_numbers = count()


def run_command(*arguments, timeout=PATIENCE_S):
    """Runs a command in a process of its own, which is forked if a Forker is open."""
    if not (forker := Forker.usable()):
        command = [*GEVENTPUSH, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False, timeout=timeout)
    with tempfile.TemporaryDirectory() as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        out.touch(), err.touch()
        process = forker.start(arguments, out, err)
        try:
            code = process.wait(timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, code, out.read_text(), err.read_text())


class Daemon:
    def __init__(self, config, pool=16, *, command=GEVENTPUSH, stdout=None, env=None):
        self.log_file = config.parent / f"daemon-{next(_numbers)}.log"
        self.errors_file = self.log_file.with_suffix(".err")
        self._events, self._read_to = [], 0
        arguments = ["--pool", str(pool), "--config", str(config)]
        with self.log_file.open("wb") as log, self.errors_file.open("wb") as errors:
            if (command, stdout, env) == (GEVENTPUSH, None, None) and (forker := Forker.usable()):
                self.process = forker.start(arguments, self.log_file, self.errors_file)
                return
            self.process = subprocess.Popen(
                [*command, *arguments],
                stdout=stdout or log,
                stderr=errors,
                env={**os.environ, **(env or {})},
            )

    def events(self, name=None, **fields):
        with self.log_file.open("rb") as log:
            log.seek(self._read_to)
            lines = log.read().rpartition(b"\n")[0]
        if lines:
            self._read_to += len(lines) + 1
            self._events += map(json.loads, lines.splitlines())
        wanted = {"event": name, **fields} if name else fields
        return [event for event in self._events if wanted.items() <= event.items()]

    def wait_for(self, name, times=1, **fields):
        def seen():
            is_alive = self.is_alive
            found = self.events(name, **fields)[times - 1 :]
            assert found or is_alive, f"it exited before {name}: {self.tail()}"
            return found

        return eventually(seen, explain=self.tail)[0]

    def tail(self):
        return f"{self.log_file.read_text()[-3000:]}\n{self.errors_file.read_text()[-3000:]}"

    @property
    def is_alive(self):
        return self.process.poll() is None

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait(PATIENCE_S)

    def stop(self):
        if self.is_alive:
            self.signal(signal.SIGCONT)
            self.process.terminate()
        try:
            return self.process.wait(PATIENCE_S)
        finally:
            self.process.kill()
