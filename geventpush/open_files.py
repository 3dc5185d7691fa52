"""Raises the process's limit on open files, and keeps HTTP callers from using it up."""

import resource
from contextlib import suppress

_WANTED_LIMIT = 65_536
_KEPT_FOR_SENDING = 512


def raise_limit() -> None:
    """Raise the soft limit as the hard one allows. The usual 1,024 is too low for many apps."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_LIMIT if hard == resource.RLIM_INFINITY else min(hard, _WANTED_LIMIT)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def spare() -> int:
    """How many files the HTTP server may have: all but 512, or a quarter of a low limit."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    limit = _WANTED_LIMIT if limit == resource.RLIM_INFINITY else limit
    return max(limit - _KEPT_FOR_SENDING, limit // 4)
