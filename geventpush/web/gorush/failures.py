"""Words a failure as gorush does, for a reply's `logs` and for the feedback hook."""

from geventpush.documents import Table
from geventpush.model.gorush import Failure, Feedback
from geventpush.model.outcome import Outcome
from geventpush.providers.addresses import target_name
from geventpush.settings.http import GorushSettings

PLATFORM_NAMES = {"apns": "ios", "fcm": "android", "huawei": "huawei"}
_MASKED = 10
_GONE = "Requested entity was not found."
# Callers delete tokens when they see these words. For FCM, gorush gives Google's message and not
# its code.
_NOT_A_TOKEN = "The registration token is not a valid FCM registration token"
_ERRORS = {
    "apns": {"retired": "Unregistered", "invalid": "BadDeviceToken"},
    "fcm": {
        "retired": _GONE,
        **dict.fromkeys(["UNREGISTERED", "Unregistered", "ExpiredToken"], _GONE),
        "SENDER_ID_MISMATCH": "SenderId mismatch",
        "invalid": _NOT_A_TOKEN,
    },
}


def log_entry(feedback: Feedback, settings: GorushSettings) -> Table:
    failure = feedback.failure
    token = failure.token if failure.target == "token" else target_name(failure.token)
    return {
        **({"notif_id": feedback.notif_id} if feedback.notif_id else {}),
        "type": "failed-push",
        "platform": PLATFORM_NAMES.get(failure.platform, ""),
        "token": _masked(token) if settings.hide_token else token,
        "message": "(message redacted)" if settings.hide_messages else feedback.text,
        "error": _error(failure),
    }


def _masked(token: str) -> str:
    if len(token) < 2 * _MASKED:
        return "*" * len(token)
    return f"{'*' * _MASKED}{token[_MASKED:-_MASKED]}{'*' * _MASKED}"


def _error(failure: Failure) -> str:
    if failure.outcome is Outcome.EXPIRED:
        return f"not sent within an hour: {failure.reason}".removesuffix(": ")
    # Google gives this code for a bad message too, so the code alone does not blame the token.
    if failure.blames_token and failure.reason == "INVALID_ARGUMENT":
        return _NOT_A_TOKEN
    return _ERRORS.get(failure.platform, {}).get(failure.reason.partition(":")[0], failure.reason)
