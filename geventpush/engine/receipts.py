"""Fetches the receipts of accepted pushes, and retires the tokens that they call dead.

Some providers accept a push at once, and say only later what became of it. The tickets wait in
Redis, so any daemon may fetch their receipts, also after a restart. A receipt changes no outcome.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping

from geventpush.engine.proving import is_nearly_all
from geventpush.engine.runtime import App
from geventpush.logs import alert, log
from geventpush.model.outcome import Action, Verdict
from geventpush.model.tickets import KEPT_MS
from geventpush.providers.base import Provider
from geventpush.providers.credential import VerdictError
from geventpush.store import runs, tickets

POLL_S = 1
_TURN_S = 5
"""How long one provider's backlog may keep other apps' receipts waiting."""
_LEASE_MS = 60_000
_MIN_WAIT_MS = 1000
_NO_RECEIPT = "NoReceipt"

_Receipts = Mapping[str, Verdict | None]


def providers_of(app: App) -> list[Provider]:
    """The app's providers that have receipts."""
    return [each for each in app.providers.values() if each.receipts_after_ms is not None]


def fetch(app: App) -> None:
    for provider in providers_of(app):
        turn_ends = time.monotonic() + _TURN_S
        while _fetch_some(app, provider) and time.monotonic() < turn_ends:
            pass


def _fetch_some(app: App, provider: Provider) -> bool:
    """Return whether more may be due."""
    # Tickets whose receipts cannot be fetched are due again when this lease ends. If it ends too
    # soon, two daemons ask for the same receipts, and only the first to settle them counts.
    lease_ms = min(max(provider.receipts_after_ms or 0, _MIN_WAIT_MS), _LEASE_MS)
    now_ms, claimed = tickets.claim(app.shard, provider.name, lease_ms)
    ids = [
        each
        for stored in claimed
        if now_ms < stored.tickets.sent_ms + KEPT_MS
        for each in stored.tickets.ids
    ]
    receipts: dict[str, Verdict | None] = {}
    try:
        for start in range(0, len(ids), most := provider.receipts_per_request):
            receipts |= provider.receipts(ids[start : start + most])
    except VerdictError as error:
        reason = _explain(provider, error.verdict)
        alert("receipts.waiting", app=app.name, provider=provider.name, reason=reason)
        return False
    counted: dict[tuple[str, int], Counter[Verdict | None]] = defaultdict(Counter)
    for stored in claimed:
        counted[stored.tickets.run, stored.tickets.round] += _settle(app, stored, receipts, now_ms)
    for (run, round), verdicts in counted.items():
        _log(app, provider, run, verdicts)
        _hold_if_blamed(app, provider, run, round, verdicts)
    return bool(claimed)


def _settle(
    app: App, stored: tickets.Stored, receipts: _Receipts, now_ms: int
) -> Counter[Verdict | None]:
    """Record and count one slice's receipts. A missing one is asked for less and less often."""
    slice_, provider = stored.tickets, stored.provider
    age_ms = now_ms - slice_.sent_ms
    found = {at: receipts[each] for at, each in enumerate(slice_.ids) if each in receipts}
    if age_ms >= KEPT_MS:
        found = dict.fromkeys(range(len(slice_.ids)), Verdict(Action.UNCLEAR, _NO_RECEIPT))
    # The token counts as dead from the push on, so a row that was registered later is sent to.
    retired = {
        slice_.devices.digest(at): slice_.devices.dead_token(
            at, provider, verdict.reason, slice_.run, slice_.sent_ms
        )
        for at, verdict in found.items()
        if verdict and verdict.action is Action.DEAD
    }
    due_ms = min(now_ms + max(age_ms, _MIN_WAIT_MS), slice_.sent_ms + KEPT_MS)
    is_settled = tickets.settle(app.shard, stored, slice_.without(found), due_ms, retired)
    return Counter(found.values() if is_settled else ())


def _log(app: App, provider: Provider, run: str, verdicts: Counter[Verdict | None]) -> None:
    about = {"app": app.name, "run": run, "provider": provider.name}
    reasons: Counter[str] = Counter()
    for verdict, count in verdicts.items():
        if verdict:
            reasons[verdict.reason] += count
            if verdict.reason in provider.advice:
                alert("provider.refuses", **about, reason=_explain(provider, verdict))
    if verdicts:
        log.info("receipts.read", **about, ok=verdicts[None], reasons=dict(reasons))


def _hold_if_blamed(
    app: App, provider: Provider, run: str, round: int, verdicts: Counter[Verdict | None]
) -> None:
    """Hold what is left of the run's lane, if nearly all of these receipts blame the settings."""
    blaming = Counter({v: n for v, n in verdicts.items() if v and v.if_common is Action.HOLD})
    if is_nearly_all(blaming.total(), verdicts[None]):
        reason = _explain(provider, blaming.most_common(1)[0][0])
        runs.control(app.shard, run, "hold", provider=provider.name, round=round, reason=reason)


def _explain(provider: Provider, verdict: Verdict) -> str:
    words = (verdict.detail and f"{verdict.detail}.", provider.advice.get(verdict.code))
    return " ".join([f"{verdict.reason}:", *filter(None, words)])
