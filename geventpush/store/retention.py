"""Removes what is past its retention. What is not exported yet stays longer, up to a bound."""

from collections import Counter
from dataclasses import dataclass, field

from geventpush.model.urgent import URGENT_RUN
from geventpush.settings import SenderSettings
from geventpush.store import ledger
from geventpush.store.shard import Shard

MAX_RUNS_KEPT = 10_000
URGENT_SHARE_OF_RESULTS = 0.1
"""The share of `max_results` that urgent pushes keep. Sent singly, they take more room each."""
WARNING_MS = 300_000
"""Retention waits and warns for this long, or for `max_wait` if that is shorter, before it removes
a row that is not exported. A daemon that starts after a long stop then has time to export it."""


@dataclass
class Swept:
    runs: list[str] = field(default_factory=list)
    is_waiting: bool = False
    """Whether something is kept only because it is not exported."""
    lost: Counter[str | None] = field(default_factory=Counter)
    """How many rows were removed without being exported, by run. Dead tokens are under None."""


def sweep(shard: Shard, settings: SenderSettings) -> Swept:
    """Remove all that is past its retention, in short steps."""
    swept = Swept()
    max_wait_ms, since_ms = shard.command(
        "hmget", shard.keys.export, "max_wait_ms", "waiting_since"
    )
    waited_ms = shard.now_ms() - int(since_ms) if since_ms else -1
    may_lose = waited_ms >= min(int(max_wait_ms or 0), WARNING_MS)
    _sweep_runs(shard, settings, swept, may_lose=may_lose)
    _trim_urgent(shard, settings, swept, may_lose=may_lose)
    if swept.is_waiting != bool(since_ms):
        shard.script("export_waiting", {"is_waiting": swept.is_waiting})
    swept.lost = +swept.lost
    return swept


def _sweep_runs(shard: Shard, settings: SenderSettings, swept: Swept, *, may_lose: bool) -> None:
    args = {
        "retention_ms": settings.retention.ms,
        "dead_retention_ms": settings.dead_token_retention.ms,
        "max_runs": MAX_RUNS_KEPT,
        "max_devices": settings.max_results,
        "may_lose": may_lose,
    }
    while True:
        removed, run, is_overdue, lost_tokens, kept_tokens = shard.script("trim", args)
        swept.lost[None] += lost_tokens
        swept.is_waiting |= kept_tokens > 0
        if run:
            name = run.decode()
            answer, lost = shard.script("sweep_run", {"run": name, "is_overdue": bool(is_overdue)})
            swept.lost[name] += lost
            if answer == b"swept":
                swept.runs.append(name)
            elif answer == b"waits":
                swept.is_waiting, run = True, None
        if not (removed or run):
            return


def _trim_urgent(shard: Shard, settings: SenderSettings, swept: Swept, *, may_lose: bool) -> None:
    """Drop the urgent run's oldest entries. That run never ends, so it is never swept whole."""
    counted = ("total", "pending", "trimmed_devices", "exported_entries")
    while True:
        counts, limits = shard.pipeline(
            [
                ("hmget", shard.keys_of(URGENT_RUN).run, counted),
                ("hmget", shard.keys.export, "max_wait_ms", "max_backlog"),
            ]
        )
        total, pending, trimmed, exported = (int(count or 0) for count in counts)
        max_wait_ms, max_backlog = (int(limit or 0) for limit in limits)
        excess = total - pending - trimmed - settings.max_results * URGENT_SHARE_OF_RESULTS
        overflow = excess - max_backlog * URGENT_SHARE_OF_RESULTS
        oldest_kept_ms = shard.now_ms() - settings.retention.ms
        start, blobs = ledger.read_packed(shard, URGENT_RUN, 0)
        dropped = devices = lost = 0
        for entry in map(ledger.decode, blobs):
            if entry.at_ms > oldest_kept_ms and devices >= excess:
                break
            size = sum(len(ending.devices) for ending in entry.endings)
            if max_backlog and start + dropped >= exported:
                is_overdue = entry.at_ms <= oldest_kept_ms - max_wait_ms or devices < overflow
                if not (is_overdue and may_lose):
                    swept.is_waiting = True
                    break
                lost += size
            dropped += 1
            devices += size
        args = {"run": URGENT_RUN, "start": start, "entries": dropped, "devices": devices}
        if not (dropped and shard.script("trim_ledger", args)):
            return
        swept.lost[URGENT_RUN] += lost
