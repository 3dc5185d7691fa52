"""One browser maker's push service: its connections, and whether it is down.

The engine backs a whole provider off. Here, one service's bad day must not stop the others.
"""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from geventpush.logs import Outage, alert
from geventpush.model.outcome import UNSENT, Action, Verdict, Verdicts
from geventpush.providers.base import ProviderContext
from geventpush.providers.credential import Credential
from geventpush.providers.resend import send_in_rounds
from geventpush.providers.webpush import replies
from geventpush.transport.exchange import BuildRequests, Reply
from geventpush.transport.http1 import Http1Pool
from geventpush.transport.pool import ConnectionPool
from geventpush.transport.tls import Dialer, Endpoint

_TROUBLE = (Action.UNREACHABLE, Action.RETRY, Action.DELAY, Action.DOUBT)
_NOT_SENT = (Action.UNREACHABLE, Action.UNSENT)
_SILENT = (Action.UNREACHABLE, Action.DOUBT)
_ENOUGH_TO_TELL = 10
_MAX_BACKOFF_S = 30


class Service:
    def __init__(
        self,
        origin: str,
        authorization: Credential,
        dialer: Dialer,
        provider_context: ProviderContext,
        max_connections: int,
    ) -> None:
        self._origin, self._app = origin, provider_context.app
        self._has_answered = False
        self._subscribers: set[str] = set()
        self._blamed: set[str] = set()
        """The paths whose trouble began its last outage."""
        self.trouble: Verdict | None = None
        """Why it is down."""
        self._authorization = authorization
        self._outage = Outage("webpush", app=provider_context.app, origin=origin)
        self._failures = 0
        self._probe_at = 0.0
        self._probing_until = 0.0
        self._timeout = timeout = provider_context.request_timeout
        endpoint, traffic = Endpoint.parse(f"https://{origin}"), provider_context.traffic
        # By urgency, so that urgent pushes never queue behind a campaign.
        self._http2 = [
            ConnectionPool(endpoint, dialer, timeout, max_connections, traffic) for _ in range(2)
        ]
        self._http1 = [
            Http1Pool(endpoint, dialer, timeout, max_connections, traffic) for _ in range(2)
        ]

    @property
    def is_up(self) -> bool:
        return self._has_answered and self.trouble is None

    @property
    def seems_real(self) -> bool:
        """And no name that a stranger made up under an allowed domain."""
        return self._has_answered or len(self._subscribers) >= _ENOUGH_TO_TELL

    def count_subscribers(self, paths: Iterable[str]) -> None:
        if not self.seems_real:
            self._subscribers.update(paths)

    def admit(self, positions: list[int]) -> list[int]:
        """Those to send to now. While it is down, that is one probe when its time has come."""
        if self.trouble is None:
            return positions
        if time.monotonic() < max(self._probe_at, self._probing_until):
            return []
        self._probing_until = time.monotonic() + self._timeout
        return [random.choice(positions)]  # or one that always fails might be every probe

    def send(
        self,
        paths: Mapping[int, str],
        builder: Callable[[str | None], BuildRequests],
        body_bytes: int,
        may_send: Callable[[], bool],
        *,
        is_urgent: bool,
        is_retry: bool,
    ) -> Verdicts:
        """`paths` are by position."""

        def through(pool: ConnectionPool | Http1Pool, some: list[int]) -> Verdicts:
            return send_in_rounds(
                pool, self._authorization, some, builder, body_bytes, self._judge, may_send
            )

        positions, failures, http2 = list(paths), self._failures, self._http2[is_urgent]
        verdicts = (
            dict.fromkeys(positions, UNSENT) if http2.lacks_http2 else through(http2, positions)
        )
        if http2.lacks_http2:
            left = [at for at in verdicts if verdicts[at].action in _NOT_SENT]
            verdicts = {at: verdicts[at] for at in verdicts.keys() - left}
            verdicts |= through(self._http1[is_urgent], left)
        if failures == self._failures:  # of all the slices that meet one outage, the first counts
            self._learn(verdicts, paths, is_retry=is_retry)
        return verdicts

    def waiting(self) -> Verdict:
        """For a device that must wait until it is back."""
        wait_s = max(self._probe_at - time.monotonic(), 0.25)
        return replace(
            self.trouble or Verdict(Action.WAIT), action=Action.WAIT, retry_after_s=wait_s
        )

    def close(self) -> None:
        for pool in self._http2:
            pool.close()
        for other in self._http1:
            other.close()

    def _learn(self, verdicts: Verdicts, paths: Mapping[int, str], *, is_retry: bool) -> None:
        tried = len(paths) - sum(each.action is Action.UNSENT for each in verdicts.values())
        troubled = {at: each for at, each in verdicts.items() if each.action in _TROUBLE}
        self._has_answered |= tried > sum(each.action in _SILENT for each in troubled.values())
        self._probing_until = 0
        self._alert_if_all_refused(verdicts, tried)
        for at, each in list(troubled.items()):
            # It failed before while others passed, or Apple says outright that it is about one.
            is_own = is_retry or paths[at] in self._blamed or each.reason == "TooManyRequests"
            if is_own and not self.trouble and each.action is not Action.UNREACHABLE:
                del troubled[at]
                tried -= 1
        cause = next(
            (each for each in troubled.values() if each.action is Action.UNREACHABLE), None
        )
        if 2 * len(troubled) > tried and (self.trouble or tried >= _ENOUGH_TO_TELL):
            cause = cause or Counter(troubled.values()).most_common(1)[0][0]
        if cause:
            if not self.trouble:
                self._blamed = {paths[at] for at in troubled}
            self._back_off(cause)
        elif tried:
            self.trouble, self._failures = None, 0
            self._outage.end()

    def _back_off(self, cause: Verdict) -> None:
        wait_s = cause.retry_after_s or 2.0 ** min(self._failures, 10)
        self._probe_at = time.monotonic() + min(wait_s, _MAX_BACKOFF_S)
        self.trouble = replace(cause, detail=cause.detail or f"The push service is {self._origin}")
        self._failures += 1
        self._outage.begin(f"{cause.reason}: {self.trouble.detail}")

    def _alert_if_all_refused(self, verdicts: Verdicts, tried: int) -> None:
        """The other services' acceptances hide it from the engine."""
        refusals = [each for each in verdicts.values() if each.action is Action.SUSPECT]
        if len(refusals) == tried >= _ENOUGH_TO_TELL:
            advice = replies.ADVICE.get(refusals[0].code, "")
            why = f"{refusals[0].reason}: {self._origin} refuses all. {advice}"
            alert("provider.refuses", app=self._app, provider="webpush", reason=why.strip())

    def _judge(self, reply: Reply) -> Verdict | None:
        verdict = replies.judge(reply)
        if verdict and verdict.action is Action.SUSPECT:
            return replace(verdict, detail=f"The push service is {self._origin}")
        return verdict
