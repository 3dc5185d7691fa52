"""Google's replies: what each calls for, and what to tell a person."""

import re
from contextlib import suppress

import msgspec
from msgspec import Struct

from geventpush.errors import first_line
from geventpush.model.outcome import Action, Verdict
from geventpush.providers.replies import action_by_status, reason_or_status, retry_after
from geventpush.transport.exchange import Reply

QUOTA_WAIT_S = 60

_BY_ERROR_CODE = {
    "UNREGISTERED": Action.DEAD,
    "SENDER_ID_MISMATCH": Action.SUSPECT,
    # It concerns iOS and web targets only, but a token does not say which kind it is.
    "THIRD_PARTY_AUTH_ERROR": Action.HOLD,
    "APNS_AUTH_ERROR": Action.HOLD,
    "QUOTA_EXCEEDED": Action.THROTTLE,
    "INTERNAL": Action.RETRY,
    "UNAVAILABLE": Action.RETRY,
}
_BY_STATUS = {
    401: Action.REAUTH,
    403: Action.HOLD,
    404: Action.RETRY_THEN_HOLD,
    429: Action.THROTTLE,
}

_OTHER_PLATFORMS_KEY = (
    "The Firebase project's APNs or web push key is missing or wrong. Mend it in the Firebase"
    " console, under Project settings > Cloud Messaging."
)
ADVICE = {
    "SENDER_ID_MISMATCH": (
        "The tokens belong to another Firebase project. Use that project's `service_account_file`."
    ),
    "INVALID_ARGUMENT": (
        "Either the message is wrong, often in [message.fcm], or the column holds no FCM tokens."
    ),
    "PERMISSION_DENIED": (
        "Enable the Firebase Cloud Messaging API for the project, and give the service account"
        " the permission cloudmessaging.messages.create."
    ),
    "UNAUTHENTICATED": "Google refuses even a new access token. Check the service account.",
    "OAuthRefused": "Check that its key is not deleted, and the clocks here and on Redis's host.",
    **dict.fromkeys(["THIRD_PARTY_AUTH_ERROR", "APNS_AUTH_ERROR"], _OTHER_PLATFORMS_KEY),
    **dict.fromkeys(
        ["NOT_FOUND", "HTTP_404"], "Check `endpoint`, and `project_id` in the service account."
    ),
}


class _Violation(Struct):
    field: str = ""
    subject: str = ""
    description: str = ""


class _Detail(Struct, rename="camel"):
    error_code: str = ""
    field_violations: list[_Violation] = []
    violations: list[_Violation] = []


class _Error(Struct):
    message: str = ""
    status: str = ""
    details: list[_Detail] = []


class _Body(Struct):
    error: _Error


_decode = msgspec.json.Decoder(_Body).decode


def judge(reply: Reply) -> Verdict:
    error = _Error()
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        error = _decode(reply.body).error
    codes = (detail.error_code for detail in error.details)
    code = next((code for code in codes if code not in ("", "UNSPECIFIED_ERROR")), None)
    reason = reason_or_status(code or error.status, reply)
    if code in _BY_ERROR_CODE:
        action = _BY_ERROR_CODE[code]
    elif reason == "INVALID_ARGUMENT":
        action = Action.SUSPECT if _blames_token(error, code) else Action.FAIL
    elif code and reply.status != 429:
        action = action_by_status(reply.status)
    else:
        action = _BY_STATUS.get(reply.status) or action_by_status(reply.status)
    if action is Action.DEAD:
        return Verdict(action, reason)
    wait = retry_after(reply)
    if action is Action.THROTTLE:
        wait = QUOTA_WAIT_S if wait is None else wait
        action = Action.DELAY if _is_quota_of_one_target(error) else action
    return Verdict(action, reason, first_line(error.message) if error.message else "", wait)


def _blames_token(error: _Error, code: str | None) -> bool:
    fields = {fault.field for detail in error.details for fault in detail.field_violations}
    if fields:
        return fields <= {"message.token", "message.fid"}
    return code is not None and "registration token" in error.message.lower()


def _is_quota_of_one_target(error: _Error) -> bool:
    quotas = [f"{q.subject} {q.description}" for detail in error.details for q in detail.violations]
    return all(re.search("device|topic", words.lower()) for words in quotas or [error.message])
