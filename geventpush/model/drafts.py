"""A draft, which is a campaign or an edit of one that waits for approval, and its count."""

from enum import StrEnum

from msgspec import Struct

from geventpush.documents import Table


class DraftState(StrEnum):
    OPEN = "open"
    REJECTED = "rejected"
    APPROVED = "approved"


class CountState(StrEnum):
    COUNTING = "counting"
    DONE = "done"
    FAILED = "failed"


class Exclusion(Struct, frozen=True):
    """Devices that would not get the campaign, with the outcome and the reason that they share."""

    outcome: str
    reason: str
    devices: int


class Count(Struct, frozen=True):
    """Who would get one revision of a draft. While it is `counting`, it has only its progress."""

    state: CountState
    revision: int
    query_digest: str
    """It changes with the segment's SQL, which makes the count useless."""
    rows: int = 0
    """The audience's rows, or those read so far."""
    expected_rows: int | None = None
    """The rows that there are to read. Only a count that takes a while asks the database."""
    devices: int = 0
    """The devices that would be sent to."""
    users: int | None = None
    """The users of those devices."""
    exclusions: list[Exclusion] = []
    deferred: dict[str, int] = {}
    """The devices that would wait first, by reason."""
    platforms: dict[str, int] = {}
    languages: dict[str, int] = {}
    next_runs: list[str] = []
    expected_s: float = 0
    warnings: list[str] = []
    error: str | None = None
    counted_at: str | None = None
    took_s: float = 0


class Draft(Struct, frozen=True):
    """A campaign that waits for approval. `campaign` is as its authors wrote it, perhaps half."""

    id: str
    app: str
    revision: int
    state: DraftState
    campaign: Table
    is_edit: bool
    """A campaign with this id had been submitted when it was saved, so approval edits that."""
    authors: list[str]
    """Everyone who has saved a revision. None of them may approve it."""
    saved_by: str
    saved_at: str
    decided_by: str | None = None
    """Who approved or rejected this revision."""
    note: str | None = None
    """Why it was last rejected."""
    count: Count | None = None
