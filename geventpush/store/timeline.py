"""A run's sends over time, as lua/lib_timeline.lua counts them."""

from msgspec import Struct

from geventpush.model.status import RunStatus
from geventpush.model.timestamps import iso
from geventpush.store.shard import Shard

FINEST_STEP_MS = 250
MOST_STEPS = 128
URGENT_STEP_MS = 30_000


class Timeline(Struct, frozen=True):
    """How many devices ended in each step. Until the run ends, the last step is incomplete."""

    start: str | None
    step_ms: int
    accepted: list[int]
    refused: list[int]


def timeline(shard: Shard, status: RunStatus) -> Timeline:
    marks = shard.command("hgetall", shard.keys_of(status.id).timeline)
    end_ms = status.ended_ms or shard.now_ms()
    if status.is_urgent:
        step_ms = URGENT_STEP_MS
        start_ms = (end_ms // step_ms - MOST_STEPS + 1) * step_ms
    elif status.started_ms:
        start_ms, step_ms = status.started_ms, FINEST_STEP_MS
        while end_ms - start_ms >= step_ms * MOST_STEPS:
            step_ms *= 2
    else:
        return Timeline(None, FINEST_STEP_MS, [], [])
    steps = max(end_ms - start_ms, 0) // step_ms + 1
    series = {b"accepted": [0] * steps, b"refused": [0] * steps}
    for mark, count in marks.items():
        at_ms, _, name = mark.partition(b":")
        if 0 <= (step := (int(at_ms) - start_ms) // step_ms) < steps:
            series[name][step] += int(count)
    return Timeline(iso(start_ms), step_ms, series[b"accepted"], series[b"refused"])
