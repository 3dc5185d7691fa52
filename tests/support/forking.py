"""Daemons forked from a process that has imported everything, which saves each most of a second.

They are real processes, and run the real command line. Run as a module, this is their parent.
"""

import gc
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from tests.support.waiting import eventually

_WARM = ("cli", "daemon", "web.service", "model.languages", "transport.poster")
_WARM_LIBRARIES = ("google.oauth2.service_account", "encodings.idna", "pymysql", "psycopg")


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, pid, exit_file):
        self.pid, self._exit_file = pid, exit_file

    def poll(self):
        return int(self._exit_file.read_text()) if self._exit_file.exists() else None

    def wait(self, timeout):
        eventually(self._exit_file.exists, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


class Forker:
    """While it is open, it starts the daemons. Its parent process starts on first use."""

    _open = None

    def __enter__(self):
        self._python_path = os.environ.get("PYTHONPATH")
        self._parent = None
        Forker._open = self
        return self

    def __exit__(self, *_):
        Forker._open = None
        if self._parent:
            self._parent.communicate(timeout=60)

    @classmethod
    def usable(cls):
        """The open one, unless a test has installed a plug-in, which only a new process finds."""
        if cls._open and os.environ.get("PYTHONPATH") == cls._open._python_path:
            return cls._open
        return None

    def start(self, arguments, log_file, errors_file):
        self._parent = self._parent or subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        exit_file = log_file.with_suffix(".exit")
        request = [arguments, dict(os.environ), Path.cwd(), log_file, errors_file, exit_file]
        print(json.dumps(request, default=str), file=self._parent.stdin, flush=True)
        return Forked(int(self._parent.stdout.readline()), exit_file)


def _serve():
    """Returns only in a forked daemon. Between the two stands a process that notes how it exits."""
    from gevent import monkey  # noqa: PLC0415

    gc.disable()
    fork, waitpid = os.fork, os.waitpid  # gevent's own would start its loop here

    def reap():
        """Collects the children that have ended, so that `time` counts their CPU."""
        with suppress(ChildProcessError):
            while waitpid(-1, os.WNOHANG)[0]:
                pass

    monkey.patch_all()
    for module in _WARM:
        import_module(f"geventpush.{module}")
    for module in _WARM_LIBRARIES:
        import_module(module)
    import_module("geventpush.providers").working_types()
    import_module("geventpush.store.shard").load_scripts()
    gc.freeze()  # A collection in a daemon would copy every page that it looks at.
    gc.enable()
    for line in sys.stdin:
        arguments, env, folder, log_file, errors_file, exit_file = json.loads(line)
        if fork():
            reap()
            continue
        if pid := fork():
            print(pid, flush=True)
            unfinished = Path(f"{exit_file}.new")
            unfinished.write_text(str(os.waitstatus_to_exitcode(waitpid(pid, 0)[1])))
            unfinished.rename(exit_file)
            os._exit(0)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(env)
        for number, file in enumerate([os.devnull, log_file, errors_file]):
            os.dup2(opened := os.open(file, os.O_RDWR), number)
            os.close(opened)
        return arguments
    reap()
    sys.exit()


if __name__ == "__main__":
    sys.argv[1:] = _serve()
    from geventpush.cli import run

    run()
