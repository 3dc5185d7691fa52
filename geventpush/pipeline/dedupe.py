"""The stage that skips a token which the run already has, or which a provider has turned down."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from geventpush.model.devices import DeadToken, Devices, split_digests
from geventpush.model.outcome import Outcome
from geventpush.model.timestamps import registered_after
from geventpush.pipeline.stage import FeedContext, Split, end_some

DUPLICATE = "duplicate"
RETIRED = "retired"
RECENTLY_REFUSED = "recently refused"


def dedupe(devices: Devices, context: FeedContext) -> Split:
    seen, dead = context.look_ups.tokens(devices.digests)
    if not seen and not dead and len(set(devices.tokens)) == len(devices):
        return Split(devices)

    digests = split_digests(devices.digests)
    # An urgent device is a duplicate only within its own push.
    identities: Sequence[Hashable] = (
        digests if context.plan else list(zip(devices.push_numbers, digests, strict=True))
    )
    taken = {identities[at] for at in seen}
    skipped: dict[str | None, list[int]] = defaultdict(list)
    revived = []
    for at, identity in enumerate(identities):
        if identity in taken:
            skipped[DUPLICATE].append(at)
        elif at in dead and _still_holds(dead[at], devices, at, context.now_ms):
            # This row does not use its token up, since a later row may have registered it again.
            skipped[RETIRED if dead[at].until_ms is None else RECENTLY_REFUSED].append(at)
        else:
            taken.add(identity)
            if at in dead:
                revived.append(digests[at])
    context.page.revived += b"".join(revived)
    return end_some(devices, Outcome.SKIPPED, skipped)


def _still_holds(record: DeadToken, devices: Devices, at: int, now_ms: int) -> bool:
    """Whether the record has not run out, and the row was not registered after it."""
    if record.until_ms is not None and record.until_ms <= now_ms:
        return False
    registered = devices.registered_at[at] if devices.registered_at else None
    return not registered_after(registered, record.dead_since_ms, now_ms)
