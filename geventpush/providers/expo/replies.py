"""Expo's tickets, receipts and errors: their verdicts, and the advice for each reason."""

from typing import Any

from msgspec import Struct

from geventpush.model.outcome import Action, Verdict
from geventpush.providers.batch_provider import Judgement
from geventpush.providers.credential import VerdictError
from geventpush.providers.replies import action_by_status, is_code, parse_json, reason_or_status
from geventpush.transport.exchange import Reply

UNAUTHORIZED = "UNAUTHORIZED"
MIXED_PROJECTS = "PUSH_TOO_MANY_EXPERIENCE_IDS"
_MAX_TICKET_LENGTH = 100
_BAD_TICKETS = Verdict(Action.UNCLEAR, "BadTickets", "Expo did not give one ticket for each device")
_DEVICE_ERRORS = {
    "DeviceNotRegistered": Action.DEAD,
    "MessageRateExceeded": Action.DELAY,
    "ExpoError": Action.RETRY,
    "ProviderError": Action.RETRY,
}
_PROJECT_KEY_ERRORS = ("InvalidCredentials", "MismatchSenderId")
"""These blame Expo's own key for Apple or for Google, and the other one may be fine."""
_REQUEST_ERRORS = {
    **dict.fromkeys([UNAUTHORIZED, "AUTHENTICATION_ERROR"], Action.HOLD),
    "TOO_MANY_REQUESTS": Action.THROTTLE,
}
_STATUSES = {**dict.fromkeys([401, 403, 404], Action.HOLD), 429: Action.THROTTLE}

_WRONG_TOKEN = "Make a new `access_token` at expo.dev, under Account settings > Access tokens."
ADVICE = {
    **dict.fromkeys(["AUTHENTICATION_ERROR", "HTTP_401", "HTTP_403"], _WRONG_TOKEN),
    UNAUTHORIZED: (
        "The Expo project of these devices asks for an access token. Set `access_token` to one of"
        " the account that owns it. If only a few devices get this, they are another project's."
    ),
    "InvalidCredentials": (
        "Expo lacks a working key for Apple or for Google. Upload one with `eas credentials`."
    ),
    "MismatchSenderId": (
        "The FCM key that Expo has is not of the Firebase project in the app's"
        " google-services.json. Upload the right one with `eas credentials`."
    ),
    "MessageTooBig": "With what Expo adds, the push is over 4,096 bytes. Shorten it.",
    "HTTP_404": "Check `endpoint`, which takes only a scheme, a host and a port.",
    _BAD_TICKETS.reason: "Look at any proxy in front of Expo.",
}


class _Details(Struct):
    error: object = None


class _Result(Struct):
    """A ticket or a receipt."""

    status: str = ""
    id: str = ""
    details: _Details | None = None


class _Tickets(Struct):
    data: list[_Result] | _Result | None = None


class _Receipts(Struct):
    data: dict[str, _Result] | None = None


class _Error(Struct):
    code: object = None
    details: Any = None


class _Errors(Struct):
    errors: list[_Error] = []


def judge(reply: Reply, tokens: list[str]) -> Verdict | Judgement:
    data = parse_json(reply.body, _Tickets).data if reply.status == 200 else None
    if not data:
        return _judge_refusal(reply, tokens)
    results = data if isinstance(data, list) else [data]
    if len(results) != len(tokens):
        return _BAD_TICKETS
    said = Judgement()
    for at, result in enumerate(results):
        if verdict := _judge_result(result):
            said.verdicts[at] = verdict
        elif 0 < len(result.id) <= _MAX_TICKET_LENGTH:
            said.tickets[at] = result.id
    return said


def read_receipts(reply: Reply) -> dict[str, Verdict | None]:
    """The verdict of each ticket that has a receipt. Raises VerdictError if Expo gives none."""
    if reply.status != 200 or (data := parse_json(reply.body, _Receipts).data) is None:
        verdict = _judge_error(_first_error(reply), reply)
        detail = f"Expo answers {verdict.reason} when asked for receipts"
        raise VerdictError(Verdict(verdict.action, verdict.reason, detail))
    return {ticket: _judge_result(result) for ticket, result in data.items()}


def _judge_result(result: _Result) -> Verdict | None:
    if result.status != "error":
        return None if result.status == "ok" else _BAD_TICKETS
    error = result.details.error if result.details else None
    code = str(error) if is_code(error) else "Refused"
    if code in _PROJECT_KEY_ERRORS:
        return Verdict(Action.FAIL, code, if_common=Action.HOLD)
    return Verdict(_DEVICE_ERRORS.get(code, Action.FAIL), code)


def _judge_refusal(reply: Reply, tokens: list[str]) -> Verdict | Judgement:
    error = _first_error(reply)
    if error.code == MIXED_PROJECTS and len(tokens) > 1:
        return Judgement(regrouped=_by_project(error.details, tokens))
    if reply.status == 200 and not error.code:
        return _BAD_TICKETS
    return _judge_error(error, reply)


def _first_error(reply: Reply) -> _Error:
    return next(iter(parse_json(reply.body, _Errors).errors), _Error())


def _judge_error(error: _Error, reply: Reply) -> Verdict:
    code = reason_or_status(error.code, reply)
    usual = _STATUSES.get(reply.status) or action_by_status(reply.status)
    return Verdict(_REQUEST_ERRORS.get(code, usual), code)


def _by_project(details: object, tokens: list[str]) -> list[list[int]]:
    """The positions of each project's tokens. If Expo does not tell them apart, the two halves."""
    project_of = {
        str(token): project
        for project, listed in (details.items() if isinstance(details, dict) else ())
        for token in (listed if isinstance(listed, list) else ())
    }
    groups: dict[str | None, list[int]] = {}
    for at, token in enumerate(tokens):
        groups.setdefault(project_of.get(token), []).append(at)
    if len(groups) > 1:
        return list(groups.values())
    return [list(range(len(tokens) // 2)), list(range(len(tokens) // 2, len(tokens)))]
