"""One sending of a campaign: its name and its stored plan."""

import hashlib
from typing import Any

from msgspec import Struct

from geventpush.model.campaign import OnDoubt, digest_of
from geventpush.model.message import Message, is_collapse_id
from geventpush.model.schedule import Timing

RETRY_MARK = "@retry"
"""In the name of a run that `retry` started."""


class Query(Struct, frozen=True, omit_defaults=True):
    database: str
    sql: str
    params: dict[str, Any] = {}


class Recheck(Struct, frozen=True):
    """A row that was read more than `after_ms` ago must still come from `query` to be sent."""

    query: Query
    after_ms: int


class Plan(Struct, frozen=True, omit_defaults=True):
    """All that a daemon needs to feed and send a run. Stored as JSON."""

    message: Message
    default_collapse_id: str
    providers: list[str]
    expires_after_ms: int
    rate: float | None = None
    on_doubt: OnDoubt = OnDoubt.RESEND
    query: Query | None = None
    """Absent when the rows were staged in Redis."""
    default_platform: str | None = None
    timing: Timing | None = None
    canary: int | None = None
    revision: int = 1
    columns: list[str] = []
    """Those that templates may name. Empty for a file or list with no rows."""
    staged_by: str | None = None
    """The cron campaign whose staged rows this run reads."""
    fixed_parts: dict[str, str] = {}
    rows_digest: str = ""
    origin: str | None = None
    """The back office's row, so that a copy of it is not taken for the same campaign."""
    category: str | None = None
    """Its caps and quiet hours are those of the sending daemon's settings, so they can change."""
    recheck: Recheck | None = None
    """It has a copy of `query`, since the run that `retry` starts reads no query of its own."""
    needs: list[str] = []
    """The features that a daemon must have to run it. `store.gate.admit` fills this in."""

    @property
    def fingerprint(self) -> str:
        """The same for the same content. Stored for a year, so its recipe must never change."""
        content = [self.fixed_parts, self.rows_digest, self.message, self.rate]
        return digest_of([*content, self.origin] if self.origin else content)


def default_collapse_id(run: str) -> str:
    """Makes a repeat replace the first copy on the phone."""
    usable = run.isascii() and is_collapse_id(run)
    return run if usable else hashlib.sha256(run.encode()).hexdigest()[:32]


def campaign_of(run: str) -> str:
    return run.partition("@")[0] or run
