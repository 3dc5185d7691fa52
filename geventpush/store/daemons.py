"""The list of live daemons, and the pulse by which each stays on it and renews its leases."""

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
    """A change of state that a script has queued, so that exactly one daemon logs it."""

    event: str
    run: str
    provider: str | None = None
    reason: str | None = None
    down_ms: int = 0
    late_ms: int = 0
    revision: int | None = None
    who: str | None = None
    variant: str | None = None
    basis: str | None = None


@dataclass(frozen=True, slots=True)
class Pulse:
    """Redis's answer to a pulse."""

    epoch: bytes
    """See `Shard.epoch`."""
    may_send: list[bool]
    """For each lease, whether its slice may go on starting requests."""
    notices: list[Notice]
    now_ms: int


def own_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def pulse(
    shard: Shard, daemon: DaemonFacts, leases: Sequence[Lease], lease_ms: int, slack_ms: int = 0
) -> Pulse:
    """Publish the daemon's facts and renew its leases.

    It then counts as alive for 3 s plus `slack_ms`, which allows for the longer wait between pulses
    when a daemon has many apps.
    """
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
