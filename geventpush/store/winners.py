"""The runs whose winner is due, and its declaration. See "Reserves" in docs/run-state.md."""

from msgspec.structs import replace

from geventpush.model.history import Entry
from geventpush.store import runs
from geventpush.store.shard import Shard

_MOST_DUE = 100


def due(shard: Shard) -> list[str]:
    """Return the runs whose wait after the test is over. Each stays until it has a winner."""
    names = shard.script("due", {"most": _MOST_DUE}, more_keys=[shard.keys.winners_due])
    return [name.decode() for name in names]


def postpone(shard: Shard, run: str, delay_ms: int, reason: str | None = None) -> None:
    """Keep the run out of `due` for a while. Its status shows `reason` as why the choice waits."""
    runs.control(shard, run, "postpone_winner", delay_ms=delay_ms, reason=reason)


def declare_winner(
    shard: Shard, run: str, name: str, is_proven: bool, asked: Entry | None = None
) -> bool:
    """Give the variant `name` to those who wait for the winner. `asked` is a person's request.

    Return False, having changed nothing, if the run has a winner or no longer waits for one.
    """
    basis = "person" if asked else "proven" if is_proven else "unproven"
    entry = asked or Entry(who="geventpush", via="daemon", action="winner")
    entry = replace(entry, note=f"The winner is `{name}`{'' if asked else f', {basis}'}.")
    return runs.control(shard, run, "declare_winner", winner=name, basis=basis, history=entry)
