"""Providers that take several devices in one POST. Plug-ins are wrapped in one.

A subclass only writes requests and reads replies. All waiting happens here.
"""

import hashlib
import os
import traceback
from abc import abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlsplit

import msgspec

from geventpush.clock import clock
from geventpush.documents import Table
from geventpush.model.devices import Cell, Target
from geventpush.model.message import MAX_COLLAPSE_ID_BYTES, Message, merged, pruned
from geventpush.model.outcome import UNSENT, Action, Verdict, Verdicts
from geventpush.providers.base import (
    MAX_TOKEN_LENGTH,
    Batch,
    Envelope,
    InvalidTokenError,
    Provider,
    ProviderContext,
)
from geventpush.providers.credential import Credential, CredentialError, usable_for
from geventpush.providers.replies import (
    MAX_RETRY_AFTER_S,
    reason_or_status,
    retry_after,
    unreachable,
    without_reply,
)
from geventpush.providers.resend import final_verdict
from geventpush.transport.exchange import NoReply, Reply
from geventpush.transport.workers import Workers

PROVIDER_FAULT = "ProviderFault"
CUT_SHORT = "ReplyCutShort"
_CUT_SHORT = Verdict(
    Action.UNCLEAR, CUT_SHORT, "A 2xx reply ended early or is over 8 MB, so its verdicts are lost"
)
_OURS_ALONE = (Action.UNSENT, Action.WAIT)
_ENDS_THE_SLICE = (Action.UNREACHABLE, Action.THROTTLE, Action.HOLD)
_FINAL = (Action.DEAD, Action.FAIL, Action.SUSPECT, Action.UNCLEAR)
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
    """The same whenever this push to this device is tried again, and unlike any other's."""
    payload: bytes
    target: Target = "token"

    @property
    def message(self) -> Table:
        message: Table = msgspec.json.decode(self.payload)
        return message


@dataclass(frozen=True, slots=True)
class Request:
    url: str
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)


class BatchProvider(Provider):
    signs_in: ClassVar[bool] = False
    groups_alike: ClassVar[bool] = False
    """All the devices of a request must get the same message."""
    max_message_bytes: ClassVar[int] = 4096

    def __init__(self, options: Any, provider_context: ProviderContext) -> None:
        from geventpush.transport.poster import Poster  # noqa: PLC0415 (requests is slow to load)

        super().__init__(options, provider_context)
        self.options, self.app = options, provider_context.app
        self._timeout, connections = provider_context.request_timeout, options.max_connections
        self._poster = Poster(
            self.dialer, self._timeout, 2 * connections + 1, provider_context.traffic
        )
        self._workers = Workers(connections, self._timeout)
        self._credential = _SignIn(self) if self.signs_in else None
        self._is_closed = False

    @abstractmethod
    def request(self, pushes: list[Push], bearer: str | None) -> Request: ...

    @abstractmethod
    def judge(self, reply: Reply, pushes: list[Push]) -> Verdict | Verdicts | None:
        """One verdict for all, or some by position. Those without one are accepted."""

    def sign_in(self) -> tuple[str, float] | Verdict:
        """A bearer token and its life in seconds, or why there is none."""
        raise NotImplementedError

    def post(self, request: Request) -> Reply:
        """For `sign_in` and `check`, which need not handle a missing reply."""
        reply = self._post(request, lambda: True)
        if isinstance(reply, Reply):
            return reply
        if reply.action is Action.DOUBT:
            reply = unreachable(_host_of(request), ConnectionError("no reply came"))
        raise CredentialError(reply)

    @staticmethod
    def clean_token(cell: str | bytes) -> str:
        token = (cell.decode(errors="replace") if isinstance(cell, bytes) else cell).strip()
        if not (token.isprintable() and 0 < len(token) <= MAX_TOKEN_LENGTH) or "\ufffd" in token:
            raise InvalidTokenError("not a token, which is one line of text")
        return token

    @classmethod
    def payload(cls, envelope: Envelope) -> bytes:
        return msgspec.json.encode(
            merged(plain_message(envelope), envelope.message.section(cls.name))
        )

    @classmethod
    def measure(cls, message: Message) -> tuple[bytes, int]:
        return cls.payload(Envelope(message, "x" * MAX_COLLAPSE_ID_BYTES)), cls.max_message_bytes

    def send(self, batch: Batch, may_send: Callable[[], bool]) -> Verdicts:
        pushes = self._pushes(batch)
        waiting = deque(self._requests(pushes, batch.attempts))
        verdicts: Verdicts = {}
        rest = UNSENT

        def goes_on() -> bool:
            return rest is UNSENT and not self._is_closed and may_send()

        def send_next() -> None:
            nonlocal rest
            positions = waiting.popleft()
            said = self._send_one([pushes[at] for at in positions], goes_on)
            if isinstance(said, Verdict):
                rest = said if said.action in _ENDS_THE_SLICE else rest
                said = dict.fromkeys(range(len(positions)), said)
            verdicts.update({positions[at]: verdict for at, verdict in said.items()})

        def give_up(error: TimeoutError) -> None:
            nonlocal rest
            rest = unreachable(self.title, error)

        def has_more() -> bool:
            return bool(waiting) and goes_on()

        self._workers.run(len(waiting), has_more, send_next, give_up, is_urgent=batch.is_urgent)
        unsent = {at: rest for positions in waiting for at in positions}
        return _with_few_reasons(verdicts) | unsent

    def check(self) -> str:
        if not self._credential:
            return "its settings are well-formed; send a push to try them"
        try:
            self._credential.current()
        except CredentialError as error:
            raise self.as_error(error.verdict) from None
        return f"{self.title} grants a token"

    def close(self) -> None:
        self._is_closed = True
        self._poster.close()

    def _pushes(self, batch: Batch) -> list[Push]:
        nobody = [None] * len(batch.tokens)
        columns = (batch.tokens, batch.ids or nobody, batch.user_ids or nobody)
        rows = zip(*columns, batch.for_each(lambda each: each), self.payloads(batch), strict=True)
        return [
            # Each run and urgent push has its own collapse id, which a retry keeps.
            Push(
                token,
                row,
                user,
                batch.run,
                digest(self.app, envelope.collapse_id, token),
                payload,
                envelope.target,
            )
            for token, row, user, envelope, payload in rows
        ]

    def _requests(self, pushes: list[Push], attempts: int) -> list[list[int]]:
        groups: dict[object, list[int]] = defaultdict(list)
        for at, push in enumerate(pushes):
            alike = push.payload if self.groups_alike else None
            groups[alike if push.target == "token" else at].append(at)
        # A request that keeps failing is cut up, so that one bad device ends alone.
        most = max(1, self.devices_per_request // 10 ** min(max(attempts - 1, 0), 3))
        return [
            group[start : start + most]
            for group in groups.values()
            for start in range(0, len(group), most)
        ]

    def _send_one(self, pushes: list[Push], may_send: Callable[[], bool]) -> Verdict | Verdicts:
        repeats = 0
        while True:
            try:
                bearer = self._credential.current() if self._credential else None
                reply = self._post(self.request(pushes, bearer), may_send)
            except CredentialError as error:
                return error.verdict
            except Exception as error:  # noqa: BLE001 (a plug-in's fault, before anything left)
                return _fault(Action.HOLD, "Writing a request", error)
            if isinstance(reply, Verdict):
                return reply
            if not reply.is_whole and 200 <= reply.status < 300:
                return _CUT_SHORT
            try:
                said = self.judge(reply, pushes)
                if not isinstance(said, Verdict):
                    return _checked_each(said or {}, reply, len(pushes))
                verdict = _checked(said, reply)
            except Exception as error:  # noqa: BLE001 (sending again might notify twice)
                return _fault(Action.UNCLEAR, "Reading a reply", error)
            if final := final_verdict(reply, verdict, self._credential, bearer, repeats):
                return final
            repeats += 1

    def _post(self, request: Request, may_send: Callable[[], bool]) -> Reply | Verdict:
        given = {name: str(value) for name, value in request.headers.items()}
        headers = {"Content-Type": "application/json", **given}
        try:
            reply = self._poster.post(request.url, request.body, headers, may_send)
        except OSError as error:
            return unreachable(_host_of(request), error)
        if reply is None:
            return UNSENT
        if isinstance(reply, NoReply):
            return without_reply(reply)
        self._workers.note_answer()
        return reply


class _SignIn(Credential):
    def __init__(self, provider: BatchProvider) -> None:
        super().__init__()
        self._provider = provider

    def _obtain(self, rejected: str | None) -> tuple[str, float]:
        try:
            granted = self._provider.sign_in()
            if isinstance(granted, Verdict):
                raise CredentialError(granted)
            token, life = granted
            return token, clock.now() + max(1, usable_for(life))
        except CredentialError:
            raise
        except Exception as error:  # noqa: BLE001
            raise CredentialError(_fault(Action.UNREACHABLE, "Signing in", error)) from None


def plain_message(envelope: Envelope) -> Table:
    """In no provider's format: the keys of [message]."""
    message = envelope.message
    names = ("title", "body", "data", "image", "sound", "badge", "ttl")
    return pruned({name: getattr(message, name) for name in names}) | {
        "priority": "high" if message.is_high_priority else "normal",
        "collapse_id": message.collapse_id or envelope.collapse_id,
        "silent": message.silent,
    }


def digest(*parts: str) -> str:
    return hashlib.blake2b("\n".join(parts).encode(), digest_size=16).hexdigest()


def _host_of(request: Request) -> str:
    parts = urlsplit(request.url)
    # An unescaped /, ? or # in a password makes its start look like the host and the port.
    if request.url.count("@") > parts.netloc.count("@") and ":" in parts.netloc:
        return "the host of its URL"
    return parts.netloc.rpartition("@")[2]


def _fault(action: Action, what: str, error: Exception) -> Verdict:
    return Verdict(action, PROVIDER_FAULT, f"{what} {what_raised(error)}")


def what_raised(error: Exception) -> str:
    """Without the error's words, which may quote a key."""
    frames = traceback.extract_tb(error.__traceback__)
    own = str(Path(__file__).parents[1])
    frame = next(
        (each for each in frames if not each.filename.startswith(own + os.sep)), frames[-1]
    )
    return f"raised {type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}"


def _checked(verdict: Verdict, reply: Reply) -> Verdict:
    wait = retry_after(reply) if verdict.retry_after_s is None else verdict.retry_after_s
    if verdict.action in _OURS_ALONE:
        raise ValueError
    return replace(
        verdict,
        action=Action(verdict.action),
        reason=reason_or_status(verdict.reason, reply),
        retry_after_s=None if wait is None else max(0, min(MAX_RETRY_AFTER_S, wait)),
    )


def _checked_each(verdicts: Verdicts, reply: Reply, count: int) -> Verdicts:
    if any(at not in range(count) or each.action is Action.REAUTH for at, each in verdicts.items()):
        raise ValueError
    checked = {each: _checked(each, reply) for each in set(verdicts.values())}
    return {at: checked[each] for at, each in verdicts.items()}


def _with_few_reasons(verdicts: Verdicts) -> Verdicts:
    """Keep each action's commonest reasons, since devices that wait make one job for each."""
    counts: dict[Action, Counter[str]] = defaultdict(Counter)
    for verdict in verdicts.values():
        counts[verdict.action][verdict.reason] += 1
    kept = {
        (action, reason)
        for action, reasons in counts.items()
        for reason, _ in reasons.most_common(
            _MAX_FINAL_REASONS if action in _FINAL else _MAX_RETRY_REASONS
        )
    }
    return {
        at: each if (each.action, each.reason) in kept else replace(each, reason="OtherReason")
        for at, each in verdicts.items()
    }
