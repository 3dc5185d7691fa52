"""The console's sessions, which are in Redis so that every daemon knows them."""

import hmac
import secrets

from geventpush.clock import clock
from geventpush.store.link import Link
from geventpush.store.shard import Shard

LIFE_S = 12 * 3600
MAX_PER_KEY = 100
_NO_APP = "@http"
"""Takes the place of an app's name in the Redis keys, since a session belongs to no app."""


class Sessions:
    """The sessions that were opened with one key."""

    def __init__(self, link: Link, name: str, key: str) -> None:
        self._shard = Shard(link, _NO_APP)
        self._set = self._shard.keys.sessions(name)
        self._key = key.encode()

    def open(self) -> str:
        """Return a new session's secret. Past `MAX_PER_KEY` sessions, the oldest ends."""
        secret = secrets.token_hex(24)
        self._shard.pipeline(
            [
                ("zadd", self._set, {self._member(secret): clock.now() + LIFE_S}),
                ("zremrangebyrank", self._set, 0, -MAX_PER_KEY - 1),
                ("expire", self._set, LIFE_S),
            ]
        )
        return secret

    def is_open(self, secret: str) -> bool:
        ends = self._shard.command("zscore", self._set, self._member(secret))
        return bool(ends and ends > clock.now())

    def close(self, secret: str) -> None:
        self._shard.command("zrem", self._set, self._member(secret))

    def close_all(self) -> None:
        self._shard.command("unlink", self._set)

    def _member(self, secret: str) -> bytes:
        """Redis holds neither the secret nor the key, and a changed key matches no session."""
        return hmac.digest(self._key, secret.encode(), "sha256")
