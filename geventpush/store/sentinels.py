"""Asks the Sentinels where the primary is.

This replaces redis-py's look-up, which learns of a failover only when that is over, and forgets the
primary while no Sentinel answers.
"""

import math
import time
from typing import Any

import redis

from geventpush.errors import first_line
from geventpush.settings.redis import RedisSettings
from geventpush.store.connecting import no_retry, uses_tls

Address = tuple[str, int]

_TIMEOUT_S = 1
_ASK_EVERY_S = 0.25
_ASK_THE_SILENT_EVERY_S = 5


class SentinelRefusesError(redis.ConnectionError):
    """The Sentinels answer with a refusal, so the settings are wrong.

    The message has the remedy.
    """


class Sentinels:
    def __init__(self, settings: RedisSettings, options: dict[str, Any]) -> None:
        self.is_in_doubt = True
        """While true, all Sentinels are asked, since one that is cut off may name a dead
        primary."""
        self._clients: list[Any] = [
            redis.Redis(
                *address,
                username=settings.sentinel_username,
                password=settings.sentinel_password,
                socket_timeout=_TIMEOUT_S,
                socket_connect_timeout=_TIMEOUT_S,
                retry=no_retry(),
                protocol=2,
                ssl=uses_tls(options),
                **{name: value for name, value in options.items() if name.startswith("ssl_")},
            )
            for address in settings.sentinel_addresses
        ]
        self._primary: Address | None = None
        self._ask_at = -math.inf

    def discover_master(self, name: str) -> Address:
        """Return the primary's address, or the last known one. redis-py's pool calls this."""
        if self._primary is None or time.monotonic() >= self._ask_at:
            # Other greenlets use the known primary meanwhile, instead of asking too.
            self._ask_at = time.monotonic() + _ASK_THE_SILENT_EVERY_S
            try:
                self._primary = self._ask(name)
                self._ask_at = time.monotonic() + _ASK_EVERY_S
            except redis.ConnectionError:
                if self._primary is None:
                    raise
                self._ask_at = time.monotonic() + _ASK_THE_SILENT_EVERY_S
        return self._primary

    def disconnect(self) -> None:
        for client in self._clients:
            client.connection_pool.disconnect()

    def _ask(self, name: str) -> Address:
        answers: list[tuple[int, Address, Any]] = []
        refusal, silences = None, []
        for client in self._clients:
            try:
                if answer := self._ask_one(client, name):
                    answers.append((*answer, client))
                else:
                    refusal = f"It watches no `{name}`. Set `redis.master` to one that it monitors"
            except (redis.AuthenticationError, redis.ResponseError) as error:
                advice = "Check `redis.sentinels`, `sentinel_username` and `sentinel_password`"
                refusal = f"{first_line(error, 150)}. {advice}"
            except redis.RedisError as error:
                silences.append(first_line(error, 180))
            if answers and not self.is_in_doubt:
                break
        if not answers:
            silence = redis.ConnectionError(f"no Sentinel answers: {'; '.join(silences)}")
            raise SentinelRefusesError(refusal) if refusal else silence
        _, primary, best = max(answers, key=lambda answer: answer[0])
        # Ask this one first from now on, so that two that disagree cannot make us alternate.
        self._clients = sorted(self._clients, key=lambda client: client is not best)
        self.is_in_doubt = False
        return primary

    def _ask_one(self, client: Any, name: str) -> tuple[int, Address] | None:
        """Return the number of this Sentinel's latest failover (0 unless in doubt), and its
        primary.
        """
        if not (found := client.execute_command("SENTINEL GET-MASTER-ADDR-BY-NAME", name)):
            return None
        host = found[0].decode() if isinstance(found[0], bytes) else found[0]
        about = client.execute_command("SENTINEL MASTER", name) if self.is_in_doubt else {}
        return about.get("config-epoch", 0), (host, found[1])
