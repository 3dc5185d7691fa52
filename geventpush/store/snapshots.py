"""Snapshots of the private Redis, in Redis's own RDB format."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from geventpush.errors import InputError, UnreachableError
from geventpush.store.embedded import EmbeddedRedis
from geventpush.store.link import Link

_SAVE_WAIT_S = 3600
_DATA = "appendonlydir"
_BASE = "appendonly.aof.1.base.rdb"


def save(embedded: EmbeddedRedis, link: Link, target: Path) -> None:
    """Write a snapshot to `target`, whole or not at all. Redis goes on serving meanwhile."""
    with _explaining(target):
        if target.exists() and not _is_snapshot(target):
            raise InputError(f"{target} exists and is no backup, so it is kept. Name another file.")
        with embedded.alone("backup.lock", "Another backup is being made. Wait for it to end."):
            _wait_for(link, lambda info: not info["rdb_bgsave_in_progress"])
            before = _persistence(link)["rdb_saves"]
            link.call(lambda client: client.bgsave(schedule=True))
            _wait_for(
                link, lambda info: info["rdb_saves"] > before and not info["rdb_bgsave_in_progress"]
            )
            if _persistence(link)["rdb_last_bgsave_status"] != "ok":
                raise UnreachableError(f"Redis could not save. It says why in {embedded.log}.")
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".backup-") as folder:
                copy = Path(shutil.move(embedded.directory / "dump.rdb", folder))
                copy.chmod(0o600)
                _flush(copy)
                copy.replace(target)


@contextmanager
def restoring(data_dir: Path, source: Path) -> Iterator[Link]:
    """Open the snapshot in a Redis of its own, and after the block make that the private Redis.

    So nothing changes if the snapshot is damaged, and no daemon sees it before the block has run.
    """
    real = EmbeddedRedis(data_dir)
    with _explaining(source):
        if not _is_snapshot(source):
            raise InputError(f"{source} is no backup. Give a file that `geventpush backup` wrote.")
    with real.closed(), _explaining(real.directory):
        shutil.rmtree(scratch := real.directory / "restoring", ignore_errors=True)
        trial = EmbeddedRedis(scratch)
        try:
            # A Redis with an append-only file ignores dump.rdb, so the snapshot becomes its base.
            (data := trial.directory / _DATA).mkdir()
            _flush(shutil.copyfile(source, data / _BASE))
            (data / "appendonly.aof.manifest").write_text(f"file {_BASE} seq 1 type b\n")
            try:
                with trial.joined(as_daemon=False), trial.linked() as link:
                    yield link
            except UnreachableError:
                raise InputError(
                    f"Redis cannot load {source}, so nothing is changed. The file is damaged, or"
                    " comes from a later Redis than this host has. Try an earlier backup."
                ) from None
            if (old := real.directory / _DATA).exists():
                shutil.rmtree(kept_data(data_dir), ignore_errors=True)
                old.rename(kept_data(data_dir))
            data.rename(old)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def kept_data(data_dir: Path) -> Path:
    """Where a restore puts the data that it replaces, until the next restore."""
    return EmbeddedRedis(data_dir).directory / f"{_DATA}.before-restore"


def _is_snapshot(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(6).startswith((b"REDIS", b"VALKEY"))


def _flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def _persistence(link: Link) -> Any:
    return link.call(lambda client: client.info("persistence"))


def _wait_for(link: Link, is_ready: Callable[[Any], bool]) -> None:
    deadline = time.monotonic() + _SAVE_WAIT_S
    while not is_ready(_persistence(link)):
        if time.monotonic() > deadline:
            raise UnreachableError("Redis has not saved within an hour. Check its disk.")
        time.sleep(0.05)


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot use {path}: {error.strerror}. Check the path, its rights and the free space."
        ) from None
