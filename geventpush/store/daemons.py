"""Each daemon's sign of life, which renews its leases and brings it news."""

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from geventpush.model.slices import Lease
from geventpush.model.status import DaemonFacts
from geventpush.store.keys import FORMAT
from geventpush.store.shard import Shard, new_token

DAEMON_ALIVE_MS = 3000
_MOST_DAEMONS = 5000


class Notice(msgspec.Struct, frozen=True):
    """A change of state that some daemon should log, once."""

    event: str
    run: str
    provider: str | None = None
    reason: str | None = None
    down_ms: int | None = None
    late_ms: int | None = None
    revision: int | None = None


@dataclass(frozen=True, slots=True)
class Pulse:
    epoch: bytes
    may_send: list[bool]
    notices: list[Notice]
    now_ms: int


def own_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def pulse(
    shard: Shard, daemon: DaemonFacts, leases: Sequence[Lease], lease_ms: int, slack_ms: int = 0
) -> Pulse:
    """`slack_ms` is how much longer than usual this app may wait for its next pulse."""
    args = {
        "token": new_token(),
        "format": FORMAT,
        "daemon": daemon.name,
        "facts": msgspec.json.encode(daemon).decode(),
        "alive_ms": DAEMON_ALIVE_MS + slack_ms,
        "lease_ms": lease_ms,
        "leases": leases,
    }
    keys = [shard.keys_of(lease.run, lease.provider) for lease in leases]
    more_keys = [name for key in keys for name in (key.run, key.provider)]
    epoch, may_send, packed, now_ms = shard.script("pulse", args, more_keys=more_keys)
    notices = msgspec.json.decode(packed, type=list[Notice])
    return Pulse(epoch, list(map(bool, may_send)), notices, now_ms)


def sign_out(shard: Shard, daemon: str) -> None:
    shard.pipeline(
        [("zrem", shard.keys.daemons, daemon), ("hdel", shard.keys.daemon_facts, daemon)]
    )


def alive(shard: Shard) -> list[DaemonFacts]:
    found = shard.script("daemons", {"most": _MOST_DAEMONS})
    return [msgspec.json.decode(facts, type=DaemonFacts) for facts in found if facts]
