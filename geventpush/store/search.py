"""Reads a few fields of many runs, so that a list can be filtered without reading whole runs."""

from collections.abc import Iterator, Sequence

import msgspec

from geventpush.model.status import State
from geventpush.store.shard import Shard

_RUNS_AT_ONCE = 1000


class Summary(msgspec.Struct, frozen=True, array_like=True, gc=False):
    position: int
    state: State
    due_ms: int
    pending: int
    is_cron: bool
    has_started: bool
    is_held: bool


_decode = msgspec.json.Decoder(list[Summary]).decode


def summaries(shard: Shard, runs: Sequence[str], text: str = "") -> Iterator[tuple[str, Summary]]:
    """Yield the runs that have every word of `text` in their name or message, in any case."""
    words, prefix = text.casefold().split(), shard.keys_of("").run.encode()
    for start in range(0, len(runs), _RUNS_AT_ONCE):
        chunk = runs[start : start + _RUNS_AT_ONCE]
        args = {"words": words, "names": words and [run.casefold() for run in chunk]}
        keys = [prefix + run.encode() for run in chunk]
        found = shard.script("search_runs", args, more_keys=keys)
        yield from ((chunk[each.position], each) for each in _decode(found))
