"""Keeps one task that fails or hangs from stopping the daemon."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import gevent
from gevent.util import wrap_errors

from geventpush.errors import GeventpushError
from geventpush.logs import log
from geventpush.store.shard import Shard

T = TypeVar("T")

PAUSE_AFTER_ERROR_S = 1
"""The wait after a task fails, without which a lasting fault would flood the log."""
_LOOK_AGAIN_S = 0.1


def at_most(seconds: float) -> gevent.Timeout:
    """Return a context manager that leaves its block, without an error, when the time is up."""
    return gevent.Timeout(seconds, False)  # type: ignore[arg-type]


@contextmanager
def surviving(task: str, **fields: str) -> Iterator[None]:
    """Log an error from the block and pause, instead of raising it."""
    try:
        yield
    except Exception as error:  # noqa: BLE001
        log_failure(error, task, **fields)
        gevent.sleep(PAUSE_AFTER_ERROR_S)


def log_failure(error: Exception, task: str, **fields: str) -> None:
    is_a_bug = not isinstance(error, GeventpushError)
    log.error("task.failed", task=task, **fields, reason=str(error), exc_info=is_a_bug and error)


def unless_down(shard: Shard, work: Callable[[], T]) -> T | None:
    """Return `work()`, or None if the app's shard of a Cluster does not answer.

    A loop over the apps can then go on to the others. Work that has begun goes on in the
    background, and no more of that app's begins until its shard answers.
    """
    link = shard.link
    if not link.is_sharded:
        return work()
    if link.is_stuck:
        return None
    returning_errors: Any = wrap_errors((Exception,), work)
    attempt = gevent.spawn(returning_errors)
    try:
        while not (attempt.ready() or link.is_stuck):
            attempt.join(_LOOK_AGAIN_S)
    except BaseException:
        attempt.kill(block=False)
        raise
    if isinstance(attempt.value, Exception):
        raise attempt.value
    result: T | None = attempt.value
    return result
