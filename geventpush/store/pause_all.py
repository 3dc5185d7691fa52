"""An app's flag that every campaign is paused. While it is set, scripts let no campaign start."""

from contextlib import suppress

from msgspec import Struct

from geventpush.model.features import PAUSE_ALL
from geventpush.model.timestamps import iso
from geventpush.store import gate
from geventpush.store.link import RedisFullError
from geventpush.store.shard import Shard


class PausedApp(Struct, frozen=True):
    """An app whose campaigns are all paused."""

    app: str
    who: str
    since: str
    urgent_too: bool
    """Whether its urgent pushes wait as well, as they do after a restore."""


def read(shard: Shard) -> PausedApp | None:
    who, since, urgent = shard.command("hmget", shard.keys.paused_all, "who", "since", "urgent")
    return PausedApp(shard.app, who.decode(), iso(int(since)), bool(urgent)) if who else None


def begin(shard: Shard, who: str, *, urgent_too: bool) -> None:
    """Set the flag. An older daemon would not heed it, so none may run while it is set."""
    with suppress(RedisFullError):  # A pause must work then too, and `needs` stops later daemons.
        gate.require(shard, [PAUSE_ALL])
    shard.script("begin_pause_all", {"who": who, "feature": PAUSE_ALL, "urgent": urgent_too})


def end(shard: Shard) -> None:
    shard.pipeline([("unlink", shard.keys.paused_all), ("srem", shard.keys.needs, PAUSE_ALL)])
