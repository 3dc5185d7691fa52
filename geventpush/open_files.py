"""The process's limit on open files, which HTTP callers must never use up."""

import resource
from contextlib import suppress

_ENOUGH = 65_536
_KEPT_FOR_SENDING = 512


def raise_limit() -> None:
    """As far as the hard limit allows. The usual soft limit of 1,024 is too low for many apps."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _ENOUGH if hard == resource.RLIM_INFINITY else min(hard, _ENOUGH)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def spare() -> int:
    """How many files the HTTP server may have: all but 512, or a quarter of a low limit."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    limit = _ENOUGH if limit == resource.RLIM_INFINITY else limit
    return max(limit - _KEPT_FOR_SENDING, limit // 4)
