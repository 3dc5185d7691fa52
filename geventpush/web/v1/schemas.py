"""The query strings, bodies and replies of /v1 that are not types of the model.

Their docstrings, and the names of the bodies and replies, appear in the OpenAPI document.
"""

from datetime import datetime
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

from geventpush.model.experiment import Measure
from geventpush.model.outcome import Outcome
from geventpush.model.status import Kind, State, Status

T = TypeVar("T")

_Text = Annotated[str, Meta(max_length=4096)]


class NoQuery(Struct, frozen=True):
    """The query of a route that takes no parameter."""


class AppQuery(Struct, frozen=True):
    app: Annotated[str, Meta(description="Needed where several apps could be meant.")] | None = None


class AppsQuery(Struct, frozen=True):
    app: Annotated[str, Meta(description="Only this app. By default, all.")] | None = None


class ResumeQuery(AppQuery, frozen=True):
    force: Annotated[bool, Meta(description="Override a hold: what is refused will fail.")] = False


class ReportQuery(AppQuery, frozen=True):
    by: Annotated[Measure, Meta(description="By default, the goal if there is one.")] | None = None


class MessageQuery(AppQuery, frozen=True):
    variant: Annotated[str, Meta(description="By default the winner, or the first.")] | None = None


class PageQuery(AppQuery, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: Annotated[str, Meta(description="The `next` of the page before.")] | None = None


class RunQuery(PageQuery, frozen=True):
    q: Annotated[str, Meta(max_length=200, description="Words of the id or the message.")] = ""
    campaign: Annotated[_Text, Meta(description="Only this campaign's runs.")] | None = None
    state: State | None = None
    kind: Kind | None = None
    since: Annotated[datetime, Meta(tz=True, description="Due then or later.")] | None = None
    until: Annotated[datetime, Meta(tz=True, description="Due before then.")] | None = None
    held: Annotated[bool, Meta(description="Only the runs that have a hold.")] = False
    upcoming: Annotated[bool, Meta(description="Only those yet to start, soonest first.")] = False


class ResultQuery(PageQuery, frozen=True):
    campaign: Annotated[str, Meta(description="A run, a campaign, or `@urgent`.")] | None = None
    user: _Text | None = None
    token: _Text | None = None
    id: Annotated[_Text, Meta(description="Of an audience's row, or an urgent push.")] | None = None
    outcome: Outcome | None = None
    since: Annotated[datetime, Meta(tz=True, description="Ended then or later.")] | None = None


class DeadTokenQuery(PageQuery, frozen=True):
    since: Annotated[datetime, Meta(tz=True, description="Retired then or later.")] | None = None


class Tokens(Struct, frozen=True):
    tokens: Annotated[list[_Text], Meta(min_length=1, max_length=1000)]


class WinnerChoice(Struct, frozen=True):
    variant: _Text


class Listing(Struct, Generic[T]):
    """One page of a list. Go on until `next` is null: an earlier page may be short or empty."""

    items: list[T]
    next: str | None = None


class RunListing(Struct):
    """One page of the runs. `total` is how many match, on all pages."""

    items: list[Status]
    next: str | None
    total: int


class Submitted(Status):
    """The run, with warnings about what looks wrong in its first rows."""

    warnings: list[str]


class Revived(Struct):
    revived: int
