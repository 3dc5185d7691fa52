"""Reads a few fields of many runs, so that a list can be filtered without reading whole runs."""

from collections.abc import Iterator, Sequence

import msgspec

from geventpush.model.status import State
from geventpush.store.shard import Shard

_RUNS_AT_ONCE = 1000


class Summary(msgspec.Struct, frozen=True, array_like=True, gc=False):
    state: State
    pending: int
    due_ms: int = 0
    is_cron: bool = False
    has_started: bool = False
    is_held: bool = False


_decode = msgspec.json.Decoder(list[Summary | None]).decode


def summaries(
    shard: Shard, runs: Sequence[str], text: str = "", *, is_brief: bool = False
) -> Iterator[tuple[str, Summary]]:
    """Yield the runs that have every word of `text` in their name or message, in any case.

    With `is_brief`, only `state` and `pending` are read, which takes half the time.
    """
    words, prefix = text.casefold().split(), shard.keys_of("").run.encode()
    for start in range(0, len(runs), _RUNS_AT_ONCE):
        chunk = runs[start : start + _RUNS_AT_ONCE]
        names = list(map(str.casefold, chunk)) if words else None
        args = {"words": words, "names": names, "is_brief": is_brief}
        keys = [prefix + run.encode() for run in chunk]
        found = shard.script("search_runs", args, more_keys=keys)
        yield from ((run, each) for run, each in zip(chunk, _decode(found), strict=True) if each)
