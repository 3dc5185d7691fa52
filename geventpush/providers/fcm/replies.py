"""Google's replies: their verdicts, and the advice for each reason."""

import re

import msgspec
from msgspec import Struct

from geventpush.errors import first_line
from geventpush.model.outcome import Action, Verdict
from geventpush.providers.apns import replies as apple
from geventpush.providers.replies import (
    action_by_status,
    is_code,
    parse_json,
    reason_or_status,
    retry_after,
)
from geventpush.transport.exchange import Reply

QUOTA_WAIT_S = 60

# These look like wrong settings, but a single token can cause them too: for example, that of a
# debug build in a project that has only a production key.
_OTHER_PLATFORMS_CODES = ("THIRD_PARTY_AUTH_ERROR", "APNS_AUTH_ERROR")
_BY_ERROR_CODE = {
    "UNREGISTERED": Action.DEAD,
    "SENDER_ID_MISMATCH": Action.SUSPECT,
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
    "The Firebase project's APNs or web push key is missing or wrong for these devices, which may"
    " be debug builds. Mend it in the Firebase console, under Project settings > Cloud Messaging."
)
_APPLES_REFUSAL = (
    "FCM passes this answer on from Apple. It is about the iOS app's bundle id, APNs key or"
    " environment in the Firebase console, or about [message.fcm.apns]"
)
ADVICE = {
    "SENDER_ID_MISMATCH": (
        "The tokens belong to another Firebase project. Use that project's `service_account_file`"
        " or `service_account`."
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
    **dict.fromkeys(_OTHER_PLATFORMS_CODES, _OTHER_PLATFORMS_KEY),
    **dict.fromkeys(
        ["NOT_FOUND", "HTTP_404"], "Check `endpoint`, and `project_id` in the service account."
    ),
}


class _Violation(Struct):
    field: str = ""
    subject: str = ""
    description: str = ""


class _Detail(Struct, rename="camel"):
    kind: str = msgspec.field(default="", name="@type")
    error_code: str = ""
    reason: str = ""
    status_code: int = 0
    field_violations: list[_Violation] = []
    violations: list[_Violation] = []


class _Error(Struct):
    message: str = ""
    status: str = ""
    details: list[_Detail] = []


class _Body(Struct):
    error: _Error = msgspec.field(default_factory=_Error)


def judge(reply: Reply) -> Verdict:
    error = parse_json(reply.body, _Body).error
    codes = (detail.error_code for detail in error.details)
    code = next((code for code in codes if code not in ("", "UNSPECIFIED_ERROR")), None)
    reason = reason_or_status(code or error.status, reply)
    detail = first_line(error.message) if error.message else ""
    apns_error = next(
        (each for each in error.details if each.kind.endswith(".ApnsError")), _Detail()
    )
    if code in _OTHER_PLATFORMS_CODES:
        detail = f"Apple answers {apns_error.reason}" if is_code(apns_error.reason) else detail
        return Verdict(Action.FAIL, reason, detail, if_common=Action.HOLD)
    if code != "UNREGISTERED" and (verdict := _judge_apns_error(apns_error, reply)):
        return verdict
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
    if action is Action.THROTTLE:
        return _judge_quota(error, reason, detail, retry_after(reply))
    return Verdict(action, reason, detail, retry_after(reply))


def _judge_apns_error(said: _Detail, reply: Reply) -> Verdict | None:
    """Judge the answer that FCM got from APNs for an iPhone, if it passes one on."""
    reason = said.reason or ("Unregistered" if said.status_code == 410 else "")
    if not is_code(reason):
        return None
    status = said.status_code or (410 if reason == "Unregistered" else reply.status)
    action = apple.action_for(status, reason)
    # The credential and the connection are Google's here, so we have nothing to renew.
    if action in apple.ABOUT_THE_CREDENTIAL:
        return Verdict(Action.FAIL, reason, _APPLES_REFUSAL, if_common=Action.HOLD)
    action = Action.RETRY if action is Action.RESEND else action
    detail = _APPLES_REFUSAL if action in (Action.FAIL, Action.SUSPECT) else ""
    return Verdict(action, reason, detail, retry_after(reply))


def _blames_token(error: _Error, code: str | None) -> bool:
    fields = {fault.field for detail in error.details for fault in detail.field_violations}
    if fields:
        return fields <= {"message.token", "message.fid"}
    return code is not None and "registration token" in error.message.lower()


def _judge_quota(error: _Error, reason: str, detail: str, asked_s: float | None) -> Verdict:
    """A 429 is about the project, a device or a topic, and does not always say which."""
    wait_s = QUOTA_WAIT_S if asked_s is None else asked_s
    quotas = [f"{q.subject} {q.description}" for each in error.details for q in each.violations]
    words = " ".join([error.message, *quotas]).lower()
    is_rate_limit = any(each.reason == "RATE_LIMIT_EXCEEDED" for each in error.details)
    if not is_rate_limit and re.search("device|topic", words):
        return Verdict(Action.DELAY, reason, detail, wait_s)
    if is_rate_limit or "project" in words:
        return Verdict(Action.THROTTLE, reason, detail, wait_s)
    return Verdict(Action.DELAY, reason, detail, wait_s, if_common=Action.THROTTLE)
