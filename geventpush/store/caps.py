"""What each user has been sent lately, for the caps of each category.

One hash for each category maps a user's digest to their charges. A charge is 12 bytes: its time in
milliseconds, and a `charge_id`. A user has one charge at most for each id, so asking again is free.
"""

from collections.abc import Sequence

from xxhash import xxh3_64_digest

from geventpush.model.categories import Category
from geventpush.model.run import RETRY_MARK, campaign_of
from geventpush.store.shard import Shard

MAX_CRON_SLACK_MS = 7_200_000
CRON_SLACK_SHARE = 1 / 12
"""A cron campaign's own earlier occurrences leave a window this much sooner. Otherwise a daily one
would be capped whenever it reached a user earlier than the day before, or after a clock change."""
_KEPT_BEYOND_MS = 86_400_000
"""The key's expiry is a last resort. `sweep` should empty it first, in short steps."""
_SWEEP_STEPS = 20
_CHARGE_BYTES, _TIME_BYTES = 12, 6


def charge_id(run: str) -> bytes:
    """Three bytes for the campaign and three for its run. A `retry` counts as the same run."""
    names = campaign_of(run), run.partition(RETRY_MARK)[0]
    return b"".join(xxh3_64_digest(name.encode(), seed)[:3] for seed, name in enumerate(names))


def charge(
    shard: Shard, category: Category, users: bytes, ids: bytes, only_at_ms: int | None = None
) -> list[int]:
    """Charge each user who has room, and return the positions of those who have none.

    `users` are packed digests, and `ids` one `charge_id` for all or one for each. With
    `only_at_ms`, this says who would have no room then, and charges nobody.
    """
    caps = [
        {"most": most, "window": window, "slack": min(window * CRON_SLACK_SHARE, MAX_CRON_SLACK_MS)}
        for most, window, _ in category.caps
    ]
    longest = _longest_ms(category)
    args = {"caps": caps, "longest": longest, "life": longest + _KEPT_BEYOND_MS, "at": only_at_ms}
    key = shard.keys.charges(category.name)
    return list(shard.script("charge", args, blobs=[users, ids], more_keys=[key]))


def charges_of(shard: Shard, category: str, user: bytes) -> list[int]:
    """When the user was charged, in milliseconds. Some may be older than every window."""
    packed = shard.command("hget", shard.keys.charges(category), user) or b""
    starts = range(0, len(packed), _CHARGE_BYTES)
    return [int.from_bytes(packed[at : at + _TIME_BYTES]) for at in starts]


def forget(shard: Shard, category: str, users: Sequence[bytes]) -> None:
    shard.command("hdel", shard.keys.charges(category), *users)


def sweep(shard: Shard, category: Category) -> None:
    """Drop some of the users whose charges have aged out. Each call goes on from the last."""
    args = {"longest": _longest_ms(category), "category": category.name}
    for _ in range(_SWEEP_STEPS):
        if not shard.script("sweep_charges", args, more_keys=[shard.keys.charges(category.name)]):
            return


def _longest_ms(category: Category) -> int:
    return max((cap.window_ms for cap in category.caps), default=0)
