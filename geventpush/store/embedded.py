"""The private, append-only Redis under `data_dir`, for settings without [redis].

The first process that needs it starts it, whether daemon or command, and the last to leave stops
it. Each user holds a shared file lock, which the kernel drops if that process is killed.
"""

import errno
import fcntl
import hashlib
import os
import shutil
import socket
import stat
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO
from urllib.parse import quote

from geventpush.errors import InputError, UnreachableError
from geventpush.settings.redis import RedisSettings
from geventpush.store.link import Link

_WAIT_S = 30
_MAX_SOCKET_PATH = 100
_WORTH_COMPACTING_BYTES = 64 * 2**20
_MAX_LOG_BYTES = 2**20
_INSTALL_COMMANDS = {
    "apt-get": "sudo apt-get install redis-server",
    "dnf": "sudo dnf install valkey",
    "apk": "sudo apk add redis",
    "pacman": "sudo pacman -S valkey",
    "zypper": "sudo zypper install redis",
    "brew": "brew install redis",
}


def find_server() -> str:
    if found := shutil.which("redis-server") or shutil.which("valkey-server"):
        return found
    usual = _INSTALL_COMMANDS["brew" if sys.platform == "darwin" else "apt-get"]
    command = next((line for tool, line in _INSTALL_COMMANDS.items() if shutil.which(tool)), usual)
    raise InputError(
        f"There is no redis-server or valkey-server on the PATH. Install one with `{command}`,"
        " or name your own Redis under [redis] in the settings."
    )


def compact(link: Link) -> None:
    """Rewrite the append-only file if it has doubled.

    Call this between campaigns, since scripts take several times longer during a rewrite.
    """
    file = link.call(lambda client: client.info("persistence"))
    has_grown = file["aof_current_size"] > max(_WORTH_COMPACTING_BYTES, 2 * file["aof_base_size"])
    if has_grown and not (file["aof_rewrite_in_progress"] or file["aof_rewrite_scheduled"]):
        link.call(lambda client: client.bgrewriteaof())


class EmbeddedRedis:
    def __init__(self, data_dir: Path) -> None:
        self.directory = data_dir.resolve() / "redis"
        self.log = self.directory / "redis.log"
        self._child: subprocess.Popen[bytes] | None = None
        with self._explaining():
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.socket_path = self._choose_socket_path()

    @contextmanager
    def joined(self, *, as_daemon: bool) -> Iterator[None]:
        """Keep the server running for the length of the block. Only one daemon may use it."""
        with ExitStack() as stack:
            if as_daemon:
                refusal = (
                    f"Another daemon already uses {self.directory.parent}. Stop it, or give"
                    " several daemons a Redis to share, under [redis] in the settings."
                )
                stack.enter_context(self.alone("daemon.lock", refusal))
            users = stack.enter_context(self._open("users.lock"))
            with self._one_at_a_time():
                # This cannot block, since the lock is only ever exclusive within `_one_at_a_time`.
                fcntl.flock(users, fcntl.LOCK_SH)
                self._start_if_down()
            try:
                yield
            finally:
                with self._one_at_a_time():
                    if _try_lock(users):
                        self._stop()
                    users.close()

    @contextmanager
    def linked(self, connections: int = 4) -> Iterator[Link]:
        settings = RedisSettings(f"unix://{quote(str(self.socket_path))}")
        with closing(Link(settings, connections=connections)) as link:
            yield link

    @contextmanager
    def closed(self) -> Iterator[None]:
        """Keep the server stopped for the length of the block, so that its files can be changed."""
        refusal = f"A daemon or a command is using {self.directory.parent}. Stop it first."
        with self._one_at_a_time(), self.alone("users.lock", refusal):
            self._stop()  # A daemon that was killed has left it running.
            yield

    @contextmanager
    def alone(self, lock: str, refusal: str) -> Iterator[None]:
        """Hold the lock file of that name, or refuse if another process does."""
        with self._open(lock) as file:
            if not _try_lock(file):
                raise InputError(refusal)
            yield

    def revive(self) -> None:
        """Start the server again if it has died."""
        if not self._is_listening():
            with self._one_at_a_time():
                self._start_if_down()

    def _choose_socket_path(self) -> Path:
        path = self.directory / "redis.sock"
        if len(bytes(path)) <= _MAX_SOCKET_PATH:
            return path
        # This avoids $TMPDIR, which may differ between the daemon and a shell.
        owner = self.directory.stat().st_uid
        short = Path(f"/tmp/geventpush-{owner}")
        if owner == os.geteuid():
            short.mkdir(mode=0o700, exist_ok=True)
        found = short.lstat()
        if found.st_uid != owner or found.st_mode != stat.S_IFDIR | 0o700:
            raise InputError(f"{short} is not a private folder. Remove it, or shorten `data_dir`.")
        return short / f"{hashlib.sha256(bytes(path)).hexdigest()[:16]}.sock"

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            remedy = "Free some space" if is_full else "Run as the daemon's user"
            raise InputError(
                f"Cannot use {self.directory}: {error.strerror}. {remedy},"
                " or set `data_dir` to a folder that you can write."
            ) from None

    def _open(self, name: str) -> IO[str]:
        with self._explaining():
            return (self.directory / name).open("a")

    @contextmanager
    def _one_at_a_time(self) -> Iterator[None]:
        """Let only one process at a time start, join, leave or stop the server."""
        with self._open("gate.lock") as gate:
            self._wait_until(lambda: _try_lock(gate), "be started or stopped")
            yield

    def _is_listening(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(5)
            try:
                probe.connect(str(self.socket_path))
            except (FileNotFoundError, ConnectionRefusedError):
                return False
            except OSError:
                pass  # It is only busy, and a second server would ruin its files.
            return True

    def _start_if_down(self) -> None:
        if self._is_listening():
            return
        if self.directory.stat().st_uid != os.geteuid():
            raise UnreachableError(
                f"The Redis in {self.directory} is not running, and its files belong to another"
                " user. Start the daemon, or run this command as that user."
            )
        options = {
            "port": "0",
            "unixsocket": str(self.socket_path),
            "unixsocketperm": "700",
            "save": "",
            "appendonly": "yes",
            "appendfsync": "everysec",
            "auto-aof-rewrite-min-size": "2gb",  # see `compact`
            "maxmemory-policy": "noeviction",
            "loglevel": "warning",
        }
        arguments = [part for name, value in options.items() for part in (f"--{name}", value)]
        # The server inherits this lock and holds it until it has exited.
        with self._open("server.lock") as running, self._open(self.log.name) as output:
            self._wait_until(lambda: _try_lock(running), "exit")
            if output.tell() > _MAX_LOG_BYTES:
                output.truncate(0)
            self._child = child = subprocess.Popen(
                [find_server(), *arguments],
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[running.fileno()],
                start_new_session=True,  # It must outlive a Ctrl-C, while slices settle.
            )
        self._wait_until(lambda: child.poll() is not None or self._is_listening(), "start")
        if child.poll() is not None:
            raise UnreachableError(f"Redis did not start. It says why in {output.name}.")

    def _stop(self) -> None:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_WAIT_S)
            connection.connect(str(self.socket_path))
            connection.sendall(b"SHUTDOWN\r\n")
            connection.recv(1)
        with self._open("server.lock") as running:
            self._wait_until(lambda: _try_lock(running), "exit")
        if self._child:
            self._child.wait(_WAIT_S)

    def _wait_until(self, condition: Callable[[], bool], verb: str) -> None:
        deadline = time.monotonic() + _WAIT_S
        while not condition():
            if time.monotonic() > deadline:
                raise UnreachableError(
                    f"Waited {_WAIT_S} s for the Redis in {self.directory} to {verb}."
                    " See redis.log there."
                )
            time.sleep(0.01)


def _try_lock(file: IO[str]) -> bool:
    """Take the file's exclusive lock if it is free."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
