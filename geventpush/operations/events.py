"""Checks the references that apps send back, and records their events."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from geventpush.clock import clock
from geventpush.errors import InputError
from geventpush.model.cooperative import give_way
from geventpush.model.events import Event, EventKind
from geventpush.model.references import Signer, digest_app, digest_run
from geventpush.operations.workspace import Workspace
from geventpush.settings import Settings
from geventpush.settings.tracking import NO_SECRET
from geventpush.store import events, runs
from geventpush.store.shard import Shard

MAX_EVENTS = 10_000


class ReportedEvent(Struct, frozen=True):
    """`ref` is the `gp_ref` in the push's data."""

    ref: str
    event: EventKind


class ReportedEvents(Struct, frozen=True):
    events: Annotated[list[ReportedEvent], Meta(max_length=MAX_EVENTS)]


class Recorded(Struct):
    """How many events were new, and how many changed nothing, by the reason."""

    recorded: int = 0
    repeated: int = 0
    expired: int = 0
    invalid: int = 0


class Verified(NamedTuple):
    """An event whose reference is ours, and has not expired."""

    app: str
    run: bytes
    sent_s: int
    event: Event


class Verifier:
    """Checks references by the settings alone, so that a stranger's request never reaches Redis."""

    def __init__(self, settings: Settings) -> None:
        tracking = settings.tracking
        self._signer = Signer(tracking.secrets if tracking else ())
        self._lifetime_s = tracking.expires_after if tracking else 0
        self._apps = {digest_app(app): app for app in settings.apps}

    def verify(self, reported: ReportedEvent) -> Verified | Literal["invalid", "expired"]:
        reference, now = self._signer.verify(reported.ref), clock.now()
        if reference is None or reference.app not in self._apps:
            return "invalid"
        if math.floor(now) > reference.sent_s + self._lifetime_s:
            return "expired"
        event = Event(reported.event, reference.device, round(now * 1000))
        return Verified(self._apps[reference.app], reference.run, reference.sent_s, event)


class Recorder:
    """Stores verified events, and counts what becomes of them."""

    def __init__(self) -> None:
        self.recorded: Counter[tuple[str, str]] = Counter()
        """New events, by app and kind."""
        self.ignored: Counter[str] = Counter()
        """All others, by the reason."""
        self._listings: dict[str, tuple[int, dict[bytes, str]]] = {}
        """For each app: when its runs were last listed, and their names by their digests."""

    def record_reported(self, workspace: Workspace, reported: ReportedEvents) -> Recorded:
        """Verify and store a backend's events. Repeating the call is safe."""
        if not workspace.settings.tracking:
            raise InputError(f"Events cannot be checked without a secret. {NO_SECRET}")
        verifier, by_app, tally = Verifier(workspace.settings), defaultdict(list), Counter[str]()
        for each in reported.events:
            give_way()
            if isinstance(verdict := verifier.verify(each), str):
                tally[verdict] += 1
            else:
                by_app[verdict.app].append(verdict)
        self.ignored += tally
        for app, verified in by_app.items():
            tally += self.record(workspace.shard(app), verified)
        return Recorded(**tally)

    def record(self, shard: Shard, verified: Sequence[Verified]) -> Counter[str]:
        """Store one app's events. Return the counts of `Recorded`."""
        names, by_run = self._run_names(shard, verified), defaultdict(list)
        for each in verified:
            by_run[names.get(each.run, "")].append(each.event)
        ignored, recorded = Counter[str](), 0
        for run, theirs in by_run.items():
            if not run or (new := events.record(shard, run, theirs)) is None:
                ignored["expired"] += len(theirs)
                continue
            self.recorded.update({(shard.app, kind.value): count for kind, count in new.items()})
            ignored["repeated"] += len(theirs) - new.total()
            recorded += new.total()
        self.ignored += ignored
        return ignored + Counter(recorded=recorded)

    def _run_names(self, shard: Shard, verified: Sequence[Verified]) -> dict[bytes, str]:
        """List the app's runs again only for a reference that is newer than the last listing.

        A run exists before its references do, so any other that is missing has been swept.
        """
        listed_s, names = self._listings.get(shard.app, (0, {}))
        if any(each.run not in names and each.sent_s >= listed_s for each in verified):
            listed_s = shard.now_ms() // 1000
            names = {digest_run(run): run for run in runs.all_ids(shard)}
            self._listings[shard.app] = listed_s, names
        return names
