"""The loop that sends a request again at once, where the reply shows that this is safe.

Any retry that must wait is the engine's business, and waits in Redis.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from geventpush.model.outcome import UNSENT, Action, Verdict, Verdicts
from geventpush.providers.credential import Credential, VerdictError
from geventpush.providers.replies import unreachable, without_reply
from geventpush.transport.exchange import (
    BuildRequests,
    Exchange,
    MaySend,
    NoReply,
    RefusedError,
    Reply,
)

if TYPE_CHECKING:  # Every command loads this file, and few of them send.
    from geventpush.transport.pool import ConnectionPool

_RESENDS = {
    Action.UNSENT: (math.inf, Action.UNSENT),
    Action.RESEND: (3, Action.RETRY),
    Action.RESEND_THEN_HOLD: (1, Action.HOLD),
    Action.REAUTH: (1, Action.HOLD),
}
"""By action: how often a device is sent again, and the action that it gets after that."""


def send_with_resends(
    attempt: Callable[[list[int], str | None], Verdicts],
    positions: list[int],
    credential: Credential | None,
    may_send: MaySend,
) -> Verdicts:
    """Call `attempt` with the positions and the bearer token, and again with those to resend."""
    verdicts: Verdicts = {}
    resends: Counter[tuple[int, Action]] = Counter()
    waiting = positions
    while waiting and may_send():
        try:
            bearer = credential.current() if credential else None
        except VerdictError as error:
            return verdicts | dict.fromkeys(waiting, error.verdict)
        attempted, waiting = attempt(waiting, bearer), []
        for position, verdict in attempted.items():
            if (action := verdict.action) not in _RESENDS:
                verdicts[position] = verdict
                continue
            limit, afterwards = _RESENDS[action]
            if resends[position, action] >= limit or (action is Action.REAUTH and not bearer):
                verdicts[position] = replace(verdict, action=afterwards)
                continue
            if action is Action.REAUTH and credential and bearer:
                credential.reject(bearer)
            resends[position, action] += 1
            waiting.append(position)
    return verdicts | dict.fromkeys(waiting, UNSENT)


def send_through_pool(
    pool: "ConnectionPool",
    credential: Credential | None,
    positions: list[int],
    builder: Callable[[str | None], BuildRequests],
    body_bytes: int,
    judge: Callable[[Reply], Verdict | None],
    may_send: MaySend,
) -> Verdicts:
    """Send one request for each position, with resends.

    `builder` is given the bearer token. `judge` is given every reply but a 200, and returns None
    to accept it. `body_bytes` is an upper bound on the size of one body.
    """

    def attempt(waiting: list[int], bearer: str | None) -> Verdicts:
        def may_use_bearer() -> bool:
            """A token that goes stale ends the attempt, and the next attempt takes a new one."""
            return may_send() and not (bearer and credential and not credential.is_current(bearer))

        pool.send(exchange := Exchange(waiting, builder(bearer), body_bytes, may_use_bearer))
        verdicts: Verdicts = {}
        if isinstance(failure := exchange.failure, RefusedError):
            exchange.problems |= dict.fromkeys(exchange.waiting, failure.reply)
        else:
            unsent = unreachable(pool.endpoint.authority, failure) if failure else UNSENT
            verdicts = dict.fromkeys(exchange.waiting, unsent)
        for position, problem in exchange.problems.items():
            if isinstance(problem, NoReply):
                verdicts[position] = without_reply(problem)
            elif verdict := judge(problem):
                verdicts[position] = verdict
                if verdict.action in (Action.RESEND, Action.RESEND_THEN_HOLD):
                    problem.retire_connection()
        return verdicts

    return send_with_resends(
        attempt, positions, credential, lambda: may_send() and not pool.is_closed
    )
