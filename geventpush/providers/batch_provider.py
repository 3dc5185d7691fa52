"""The base of providers that take several devices in one HTTP/1.1 POST, plug-ins included.

A subclass only builds requests and interprets replies. All waiting happens here.
"""

import hashlib
import os
import traceback
from abc import abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlsplit

import msgspec

from geventpush.clock import clock
from geventpush.documents import Table
from geventpush.model.devices import Cell, Target
from geventpush.model.message import merged, pruned
from geventpush.model.outcome import UNSENT, Action, Verdict, Verdicts
from geventpush.providers.base import MAX_TOKEN_LENGTH, InvalidTokenError, Provider, ProviderContext
from geventpush.providers.credential import Credential, VerdictError, usable_for
from geventpush.providers.envelopes import Batch, Envelope
from geventpush.providers.replies import (
    DAY_S,
    MAX_RETRY_AFTER_S,
    reason_or_status,
    retry_after,
    unreachable,
    without_reply,
)
from geventpush.providers.resend import send_with_resends
from geventpush.transport.exchange import MaySend, NoReply, Reply

PROVIDER_FAULT = "ProviderFault"
CUT_SHORT = "ReplyCutShort"
_CUT_SHORT = Verdict(
    Action.UNCLEAR, CUT_SHORT, "A 2xx reply ended early or is over 8 MB, so its verdicts are lost"
)
_NOT_FOR_PLUGINS = (Action.UNSENT, Action.WAIT)
_STOPS_THE_BATCH = (Action.UNREACHABLE, Action.THROTTLE, Action.QUOTA, Action.HOLD)
_FINAL = (Action.DEAD, Action.FAIL, Action.SUSPECT, Action.UNCLEAR)
_ABOUT_NO_SETTING = (Action.FAIL, Action.SUSPECT, Action.QUOTA)
_MAX_FINAL_REASONS = 20
_MAX_RETRY_REASONS = 3


@dataclass(frozen=True, slots=True)
class Push:
    """One device, and its message with personal text filled in."""

    token: str
    id: Cell
    user_id: Cell
    run: str
    key: str
    """An idempotency key: unique to this push to this device, and the same on every retry."""
    payload: bytes
    target: Target = "token"
    envelope: Envelope | None = None

    @property
    def message(self) -> Table:
        message: Table = msgspec.json.decode(self.payload)
        return message


@dataclass(frozen=True, slots=True)
class Request:
    """A POST. Its Content-Type is JSON unless `headers` gives another."""

    url: str
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Judgement:
    """What a reply says of a request's devices, by their positions in it."""

    verdicts: Verdicts = field(default_factory=dict)
    tickets: dict[int, str] = field(default_factory=dict)
    regrouped: list[list[int]] = field(default_factory=list)
    """If set, nothing was sent because these devices cannot share a request. Each of the groups,
    which must be at least two, gets a request of its own."""


class BatchProvider(Provider):
    signs_in: ClassVar[bool] = False
    """Whether it has a `sign_in`, whose token `request` is given as `bearer`."""
    groups_alike: ClassVar[bool] = False
    """Whether all the devices of a request must get the same message."""
    uses_keys: ClassVar[bool] = True
    """Whether it reads `Push.key`. If not, the keys stay empty, which saves 2 ms for each slice."""

    def __init__(self, options: Any, context: ProviderContext) -> None:
        from geventpush.transport.poster import Poster  # noqa: PLC0415 (requests is slow to load)

        super().__init__(options, context)
        self._poster = Poster(self.dialer)
        self.credential = _SignIn(self) if self.signs_in else None

    @abstractmethod
    def request(self, pushes: list[Push], bearer: str | None) -> Request: ...

    @abstractmethod
    def judge(self, reply: Reply, pushes: list[Push]) -> Verdict | Verdicts | Judgement | None:
        """Return one verdict for all, or verdicts by position. A device with none is accepted."""

    def most_devices(self, first: Push) -> int:
        """How many devices may share the request that this one begins."""
        return self.devices_per_request

    def sign_in(self) -> tuple[str, float] | Verdict:
        """Return a bearer token and its life in seconds, or a verdict on why there is none."""
        raise NotImplementedError

    def post(self, request: Request) -> Reply:
        """Send a request for `sign_in` or `check`. Raises VerdictError if no reply comes."""
        reply = self._post(request, lambda: True)
        if isinstance(reply, Reply):
            return reply
        if reply.action is Action.DOUBT:
            reply = unreachable(_host_of(request), ConnectionError("no reply came"))
        raise VerdictError(reply)

    @staticmethod
    def clean_token(cell: str | bytes) -> str:
        token = (cell.decode(errors="replace") if isinstance(cell, bytes) else cell).strip()
        if not (token.isprintable() and 0 < len(token) <= MAX_TOKEN_LENGTH) or "\ufffd" in token:
            raise InvalidTokenError("not a token, which is one line of text")
        return token

    @classmethod
    def payload_table(cls, envelope: Envelope) -> Table:
        """By default, the keys of [message] as they are, with its own section merged in."""
        message = envelope.message
        names = ("title", "body", "data", "image", "sound", "badge", "ttl")
        common = pruned({name: getattr(message, name) for name in names}) | {
            "priority": "high" if message.is_high_priority else "normal",
            "collapse_id": message.collapse_id or envelope.collapse_id,
            "silent": message.silent,
        }
        return merged(common, message.section(cls.name))

    def send(self, batch: Batch, may_send: MaySend) -> Verdicts:
        pushes = self._pushes(batch)
        waiting = deque(self._group_into_requests(pushes, batch.attempts))
        verdicts: Verdicts = {}
        stopped_by = None
        """A verdict on a whole request that the requests still waiting would get too."""

        def may_go_on() -> bool:
            return not (stopped_by or self.is_closed) and may_send()

        def attempt(positions: list[int], bearer: str | None) -> Verdicts:
            said = self._send_one([pushes[at] for at in positions], bearer, may_go_on)
            if isinstance(said, Verdict):
                return dict.fromkeys(positions, said)
            batch.tickets.update({positions[at]: ticket for at, ticket in said.tickets.items()})
            waiting.extend([positions[at] for at in group] for group in said.regrouped)
            return {positions[at]: verdict for at, verdict in said.verdicts.items()}

        def send_next() -> None:
            nonlocal stopped_by
            positions = waiting.popleft()
            verdicts.update(send_with_resends(attempt, positions, self.credential, may_go_on))
            first, others = verdicts.get(positions[0], UNSENT), map(verdicts.get, positions)
            if first.action in _STOPS_THE_BATCH and all(each == first for each in others):
                stopped_by = first

        stall = self._poster.drain(waiting, send_next, may_go_on, urgent=batch.is_urgent)
        rest = stopped_by or (unreachable(self.title, stall) if stall else UNSENT)
        return _with_few_reasons(verdicts) | {at: rest for positions in waiting for at in positions}

    def close(self) -> None:
        super().close()
        self._poster.close()

    def _check_connection(self) -> str:
        if self.credential:
            return f"{self.title} grants a token"
        return "its settings are well-formed; send a push to try them"

    def _try_without_devices(self, request: Request) -> None:
        """For `check`: raise VerdictError if the reply blames more than the lack of devices."""
        reply = self.post(request)
        said = self.judge(reply, [])
        if isinstance(said, Verdict) and said.action not in _ABOUT_NO_SETTING:
            action = Action.HOLD if said.action is Action.REAUTH else said.action
            raise VerdictError(Verdict(action, said.reason, f"{self.title} answers {said.reason}"))

    def _pushes(self, batch: Batch) -> list[Push]:
        nulls = [None] * len(batch.tokens)
        columns = (batch.tokens, batch.ids or nulls, batch.user_ids or nulls)
        rows = zip(*columns, batch.each_envelope, self.payloads(batch), strict=True)
        pushes = []
        for token, row, user, envelope, payload in rows:
            # Each run and urgent push has its own collapse id, which a retry keeps.
            key = digest(self.app, envelope.collapse_id, token) if self.uses_keys else ""
            pushes.append(
                Push(token, row, user, batch.run, key, payload, envelope.target, envelope)
            )
        return pushes

    def _group_into_requests(self, pushes: list[Push], attempts: int) -> list[list[int]]:
        """Return the positions of each request. A topic or a condition gets one of its own."""
        groups: dict[object, list[int]] = defaultdict(list)
        for at, push in enumerate(pushes):
            alike = push.payload if self.groups_alike else None
            groups[alike if push.target == "token" else at].append(at)
        # A request that keeps failing is cut up, so that one bad device ends alone.
        after_failures = max(1, self.devices_per_request // 10 ** min(max(attempts - 1, 0), 3))
        requests = []
        for group in groups.values():
            most = min(after_failures, self.most_devices(pushes[group[0]]))
            requests += [group[start : start + most] for start in range(0, len(group), most)]
        return requests

    def _send_one(
        self, pushes: list[Push], bearer: str | None, may_send: MaySend
    ) -> Verdict | Judgement:
        try:
            reply = self._post(self.request(pushes, bearer), may_send)
        except VerdictError as error:
            return error.verdict
        except Exception as error:  # noqa: BLE001 (a plug-in's fault, before anything left)
            return _fault(Action.HOLD, "Writing a request", error)
        if isinstance(reply, Verdict):
            return reply
        if not reply.is_whole and 200 <= reply.status < 300:
            return _CUT_SHORT
        try:
            said = self.judge(reply, pushes)
            if isinstance(said, Verdict):
                return _checked(said, reply)
            said = said if isinstance(said, Judgement) else Judgement(said or {})
            return replace(said, verdicts=_checked_each(said.verdicts, reply, len(pushes)))
        except Exception as error:  # noqa: BLE001 (sending again might notify twice)
            return _fault(Action.UNCLEAR, "Reading a reply", error)

    def _post(self, request: Request, may_send: MaySend) -> Reply | Verdict:
        given = {name: str(value) for name, value in request.headers.items()}
        headers = {"Content-Type": "application/json", **given}
        try:
            reply = self._poster.post(request.url, request.body, headers, may_send)
        except OSError as error:
            return unreachable(_host_of(request), error)
        return without_reply(reply) if isinstance(reply, NoReply) else reply or UNSENT


class _SignIn(Credential):
    def __init__(self, provider: BatchProvider) -> None:
        super().__init__()
        self._provider = provider

    def _obtain(self, rejected: str | None) -> tuple[str, float]:
        try:
            granted = self._provider.sign_in()
            if isinstance(granted, Verdict):
                raise VerdictError(granted)
            token, life = granted
            return token, clock.now() + max(1, usable_for(life))
        except VerdictError:
            raise
        except Exception as error:  # noqa: BLE001
            raise VerdictError(_fault(Action.UNREACHABLE, "Signing in", error)) from None


def digest(*parts: str) -> str:
    return hashlib.blake2b("\n".join(parts).encode(), digest_size=16).hexdigest()


def _host_of(request: Request) -> str:
    parts = urlsplit(request.url)
    # An unescaped /, ? or # in a password makes its start look like the host and the port.
    if request.url.count("@") > parts.netloc.count("@") and ":" in parts.netloc:
        return "the host of its URL"
    return parts.netloc.rpartition("@")[2]


def _fault(action: Action, what: str, error: Exception) -> Verdict:
    return Verdict(action, PROVIDER_FAULT, f"{what} {describe_exception(error)}")


def describe_exception(error: Exception) -> str:
    """Name the exception's type and its line in the plug-in. Its text might quote a key."""
    frames = traceback.extract_tb(error.__traceback__)
    package = str(Path(__file__).parents[1]) + os.sep
    frame = next((each for each in frames if not each.filename.startswith(package)), frames[-1])
    return f"raised {type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}"


def _checked(verdict: Verdict, reply: Reply) -> Verdict:
    """Give a subclass's verdict a valid reason and wait. Raise ValueError for a wrong action."""
    wait = retry_after(reply) if verdict.retry_after_s is None else verdict.retry_after_s
    if verdict.action in _NOT_FOR_PLUGINS:
        raise ValueError
    longest = MAX_RETRY_AFTER_S
    if verdict.action is Action.QUOTA:
        longest, wait = DAY_S, max(wait or MAX_RETRY_AFTER_S, 1)
    return replace(
        verdict,
        action=Action(verdict.action),
        reason=reason_or_status(verdict.reason, reply),
        retry_after_s=None if wait is None else max(0, min(longest, wait)),
    )


def _checked_each(verdicts: Verdicts, reply: Reply, count: int) -> Verdicts:
    if any(at not in range(count) or each.action is Action.REAUTH for at, each in verdicts.items()):
        raise ValueError
    checked = {each: _checked(each, reply) for each in set(verdicts.values())}
    return {at: checked[each] for at, each in verdicts.items()}


def _with_few_reasons(verdicts: Verdicts) -> Verdicts:
    """Keep each action's commonest reasons. Devices that wait make one job for each reason."""
    counts: dict[Action, Counter[str]] = defaultdict(Counter)
    for verdict in verdicts.values():
        counts[verdict.action][verdict.reason] += 1
    kept: set[tuple[Action, str]] = set()
    for action, reasons in counts.items():
        most = _MAX_FINAL_REASONS if action in _FINAL else _MAX_RETRY_REASONS
        kept |= {(action, reason) for reason, _ in reasons.most_common(most)}
    return {
        at: each if (each.action, each.reason) in kept else replace(each, reason="OtherReason")
        for at, each in verdicts.items()
    }
