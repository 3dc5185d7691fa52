"""Sends one request for each device to one server, again where that is safe at once."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from geventpush.model.outcome import UNSENT, Action, Verdict, Verdicts
from geventpush.providers.credential import Credential, CredentialError
from geventpush.providers.replies import unreachable, without_reply
from geventpush.transport.exchange import BuildRequests, NoReply, RefusedError, Reply

if TYPE_CHECKING:  # every command loads this file, and few of them send
    from geventpush.transport.http1 import Http1Pool
    from geventpush.transport.pool import ConnectionPool

_MAX_RESENDS = 3


def send_in_rounds(
    pool: "ConnectionPool | Http1Pool",
    credential: Credential | None,
    positions: list[int],
    builder: Callable[[str | None], BuildRequests],
    body_bytes: int,
    judge: Callable[[Reply], Verdict | None],
    may_send: Callable[[], bool],
) -> Verdicts:
    """`builder` is given the bearer token, and `judge` every reply but 200. None accepts it."""

    def may_use(bearer: str | None) -> bool:
        """A token that goes stale ends the round, and the next round takes the new one."""
        return may_send() and not (bearer and credential and not credential.is_current(bearer))

    verdicts: Verdicts = {}
    repeats: Counter[tuple[int, Action]] = Counter()
    waiting, rest = positions, UNSENT
    while waiting and rest is UNSENT and may_send() and not pool.is_closed:
        try:
            bearer = credential.current() if credential else None
        except CredentialError as error:
            rest = error.verdict
            break
        exchange = pool.exchange(waiting, builder(bearer), body_bytes, partial(may_use, bearer))
        waiting = exchange.waiting
        if isinstance(exchange.failure, RefusedError):
            exchange.problems |= dict.fromkeys(waiting, exchange.failure.reply)
            waiting = []
        elif exchange.failure:
            rest = unreachable(pool.endpoint.authority, exchange.failure)
        for position, problem in exchange.problems.items():
            if isinstance(problem, NoReply):
                verdicts[position] = without_reply(problem)
            elif said := judge(problem):
                tries = repeats[position, said.action]
                if verdict := final_verdict(problem, said, credential, bearer, tries):
                    verdicts[position] = verdict
                else:
                    repeats[position, said.action] += 1
                    waiting.append(position)
    verdicts.update(dict.fromkeys(waiting, rest))
    return verdicts


def final_verdict(
    reply: Reply, verdict: Verdict, credential: Credential | None, bearer: str | None, repeats: int
) -> Verdict | None:
    """None means: send it again now."""
    if verdict.action is Action.REAUTH:
        if repeats or not (credential and bearer):
            return replace(verdict, action=Action.HOLD)
        credential.reject(bearer)
        return None
    if verdict.action is Action.RESEND:
        reply.retire_connection()
        return None if repeats < _MAX_RESENDS else replace(verdict, action=Action.RETRY)
    if verdict.action is Action.RESEND_THEN_HOLD:
        reply.retire_connection()
        return replace(verdict, action=Action.HOLD) if repeats else None
    return verdict
