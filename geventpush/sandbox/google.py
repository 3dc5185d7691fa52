"""The stand-in for FCM and its token service. It shares no code with the sender."""

import json
import re
import secrets
from typing import Any
from urllib.parse import parse_qs

import jwt

from geventpush.sandbox.keyring import CLIENT_EMAIL, PROJECT, Keyring
from geventpush.sandbox.oauth import TARGETS, TokenService, message_of
from geventpush.sandbox.wire import Answer, ReceivedPush

_JSON = {"content-type": "application/json; charset=UTF-8"}
_ACCEPTED = Answer(200, json.dumps({"name": f"projects/{PROJECT}/messages/1"}).encode(), _JSON)
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}
_FIELDS = {
    "": "token topic condition notification data android apns webpush fcm_options",
    "notification": "title body image",
    "android": """collapse_key priority ttl restricted_package_name data notification fcm_options
        direct_boot_ok bandwidth_constrained_ok restricted_satellite_ok""",
    "apns": "headers payload fcm_options live_activity_token",
    "webpush": "headers data notification fcm_options",
}
_SCOPE = "https://www.googleapis.com/auth/firebase.messaging"
_RESERVED_DATA_KEY = re.compile(r"(from|message_type)\Z|google\.|gcm\.notification\.")
_STRING_MAPS = ("data", "android.data", "apns.headers", "webpush.headers", "webpush.data")


def fcm_error(
    status: int,
    code: str | None = None,
    message: str = "Refused by the sandbox",
    *,
    field: str | None = None,
    quota: str | None = None,
    retry_after: str | None = None,
    apple: tuple[int, str] | None = None,
    info: str | None = None,
) -> Answer:
    """Build an error reply as FCM does.

    `apple` is the status and the reason that APNs gave FCM, and `info` is an ErrorInfo's reason.
    """
    kind = "type.googleapis.com/google."
    details: list[dict[str, Any]] = []
    if code:
        details.append({"@type": f"{kind}firebase.fcm.v1.FcmError", "errorCode": code})
    if apple:
        passed_on = {"statusCode": apple[0], "reason": apple[1]}
        details.append({"@type": f"{kind}firebase.fcm.v1.ApnsError", **passed_on})
    if info:
        details.append({"@type": f"{kind}rpc.ErrorInfo", "reason": info})
    if field:
        details.append({"@type": f"{kind}rpc.BadRequest", "fieldViolations": [{"field": field}]})
    if quota:
        details.append({"@type": f"{kind}rpc.QuotaFailure", "violations": [{"subject": quota}]})
    error = {
        "code": status,
        "message": message,
        "status": _STATUSES.get(status, "UNKNOWN"),
        "details": details,
    }
    headers = _JSON | ({"retry-after": retry_after} if retry_after else {})
    return Answer(status, json.dumps({"error": error}).encode(), headers)


class FakeFcm(TokenService):
    """A token that starts with `dead` is unregistered, and one with `bad` is refused."""

    def __init__(self, keyring: Keyring) -> None:
        super().__init__()
        self.grant_fault: Answer | None = None
        """Set it to answer every request for an access token with this."""
        self._key = keyring.google_key.public_key()

    def grant(self, form: bytes) -> Answer:
        if self.grant_fault:
            return self.grant_fault
        fields = {name: values[0] for name, values in parse_qs(form.decode("latin-1")).items()}
        try:
            claims = jwt.decode(
                fields.get("assertion", ""),
                self._key,
                ["RS256"],
                audience="https://oauth2.googleapis.com/token",
                issuer=CLIENT_EMAIL,
                leeway=60,
            )
        except jwt.InvalidTokenError:
            claims = {}
        is_bearer_grant = fields.get("grant_type") == "urn:ietf:params:oauth:grant-type:jwt-bearer"
        if not is_bearer_grant or claims.get("scope") != _SCOPE:
            return Answer(400, b'{"error": "invalid_grant", "error_description": "Invalid JWT."}')
        return self._issue(f"ya29.{secrets.token_urlsafe(150)}")

    def validate(self, push: ReceivedPush) -> Answer | None:
        if not self._is_authorised(push):
            return fcm_error(401)
        if push.headers[":path"] != f"/v1/projects/{PROJECT}/messages:send":
            return fcm_error(403)
        message = message_of(push) or {}
        targets = [message[key] for key in TARGETS if key in message]
        if len(targets) != 1 or not isinstance(targets[0], str):
            words = "Recipient of the message is not set"
            return fcm_error(400, "INVALID_ARGUMENT", words, field="message")
        push.token = targets[0]
        if field := _faulty_field(message):
            path = f"message.{field}"
            return fcm_error(400, None, f"Invalid value at '{path}'", field=path)
        carried = [*message.get("notification", {}).items(), *message.get("data", {}).items()]
        size = sum(len(f"{key}{value}".encode(errors="replace")) for key, value in carried)
        if size > (4096 if "token" in message else 2048):
            return fcm_error(400, "INVALID_ARGUMENT", "Android message is too big")
        if _is_silent_at_priority_10(message):  # The sandbox treats every device as an iPhone.
            return fcm_error(400, "INVALID_ARGUMENT", apple=(400, "BadPriority"))
        return None

    @staticmethod
    def answer(push: ReceivedPush) -> Answer:
        if push.token.startswith("bad"):
            return fcm_error(400, "INVALID_ARGUMENT", "The registration token is not valid")
        if push.token.startswith("dead"):
            return fcm_error(404, "UNREGISTERED", "Requested entity was not found")
        return _ACCEPTED


_KNOWN = {name: frozenset(fields.split()) for name, fields in _FIELDS.items()}


def _is_silent_at_priority_10(message: dict[str, Any]) -> bool:
    """Whether it asks APNs for priority 10 with nothing that an iPhone would show or play."""
    iphone = message.get("apns", {})
    headers, payload = iphone.get("headers", {}), iphone.get("payload")
    aps = payload.get("aps") if isinstance(payload, dict) else None
    is_seen = "notification" in message or (
        isinstance(aps, dict) and aps.keys() & {"alert", "sound", "badge"}
    )
    push_type = headers.get("apns-push-type", "alert")
    needs_5 = push_type == "background" or (push_type == "alert" and not is_seen)
    return needs_5 and headers.get("apns-priority") == "10"


def _faulty_field(message: dict[str, Any]) -> str | None:
    for name, known in _KNOWN.items():
        table = message.get(name, {}) if name else message
        if not isinstance(table, dict):
            return name
        for key in table.keys() - known:
            if re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key) not in known:
                return f"{name}.{key}".lstrip(".")
    if not re.fullmatch(r"[a-zA-Z0-9_.~%-]+", message.get("topic", "none")):
        return "topic"
    android = message.get("android", {})
    for name in _STRING_MAPS:
        section, _, key = name.rpartition(".")
        table = (message.get(section, {}) if section else message).get(key, {})
        if not isinstance(table, dict) or set(map(type, table.values())) - {str}:
            return name
    if any(map(_RESERVED_DATA_KEY.match, message.get("data", {}))):
        return "data"
    if str(android.get("priority", "high")).lower() not in ("high", "normal"):
        return "android.priority"
    return None if re.fullmatch(r"\d+(\.\d+)?s", str(android.get("ttl", "0s"))) else "android.ttl"
