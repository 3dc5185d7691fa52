"""The stand-in for Expo's push service. It shares no code with the sender."""

import gzip
import json
import re
import uuid
import zlib
from typing import Any

from geventpush.sandbox.keyring import Keyring
from geventpush.sandbox.wire import Answer, ReceivedPush

SEND_PATH = "/--/api/v2/push/send"
RECEIPTS_PATH = "/--/api/v2/push/getReceipts"
_MAX_RECEIPTS = 500_000
_TOKEN = re.compile(r"Expo(nent)?PushToken\[.+\]|\w{8}(-\w{4}){3}-\w{12}")
_NUMBER = (int, float)
_FIELDS: dict[str, Any] = {
    **dict.fromkeys(["title", "subtitle", "body", "channelId", "categoryId", "icon", "tag"], str),
    **dict.fromkeys(["collapseId", "threadId", "targetContentId", "filterCriteria"], str),
    **dict.fromkeys(["priority", "interruptionLevel"], str),
    **dict.fromkeys(["ttl", "expiration", "badge", "relevanceScore"], _NUMBER),
    **dict.fromkeys(["mutableContent", "contentAvailable", "_contentAvailable"], bool),
    **dict.fromkeys(["data", "richContent"], dict),
    "sound": (str, dict, type(None)),
}
_TICKET_ERRORS = {"dead": "DeviceNotRegistered", "bad": "DeveloperError"}


def expo_error(status: int, code: str, details: object = None) -> Answer:
    error = {"code": code, "message": "Refused by the sandbox", "details": details}
    return Answer(status, json.dumps({"errors": [error]}).encode())


class FakeExpo:
    """It goes by the start of what a token has in its brackets.

    `dead` is unregistered, and `bad` is refused. `gone` is accepted, and its receipt says that it
    is unregistered. `other` is of another project, to which the access token gives no right.
    """

    def __init__(self, keyring: Keyring) -> None:
        self.access_token = keyring.expo_access_token
        self.needs_access_token = True
        self.receipts: dict[str, str | None] = {}
        """Each ticket's error, if it has one. Remove a ticket to leave it without a receipt."""
        self.asked_for = 0

    def split_by_device(self, push: ReceivedPush) -> list[ReceivedPush] | Answer:
        if isinstance(given := self._read(push), Answer):
            return given
        devices = []
        for message in given if isinstance(given, list) else [given]:
            if not _is_well_formed(message):
                return expo_error(400, "VALIDATION_ERROR")
            to = message.pop("to")
            body = json.dumps(message, separators=(",", ":"), ensure_ascii=False).encode()
            devices += push.for_devices(to if isinstance(to, list) else [to], body)
        if not 1 <= len(devices) <= 100:
            return expo_error(400, "PUSH_TOO_MANY_NOTIFICATIONS" if devices else "VALIDATION_ERROR")
        projects: dict[str, list[str]] = {}
        for device in devices:
            project = "@other/app" if _name(device.token).startswith("other") else "@example/shop"
            projects.setdefault(project, []).append(device.token)
        if len(projects) > 1:
            return expo_error(400, "PUSH_TOO_MANY_EXPERIENCE_IDS", projects)
        has_right = "authorization" in push.headers and "@example/shop" in projects
        is_allowed = has_right or not self.needs_access_token
        return devices if is_allowed else expo_error(403, "UNAUTHORIZED")

    def answer(self, devices: list[ReceivedPush]) -> tuple[Answer, list[ReceivedPush]]:
        """Return the reply, and the devices that were accepted."""
        if len(self.receipts) > _MAX_RECEIPTS:
            self.receipts.clear()
        tickets, sent, stem = [], [], str(uuid.uuid4())[:-2]
        for number, device in enumerate(devices):
            name = _name(device.token)
            if error := _TICKET_ERRORS.get(name[:4]) or _TICKET_ERRORS.get(name[:3]):
                tickets.append(_result(error))
                continue
            tickets.append({"status": "ok", "id": (ticket := f"{stem}{number:02x}")})
            too_big = "MessageTooBig" if len(device.body) > 4096 else None
            self.receipts[ticket] = "DeviceNotRegistered" if name.startswith("gone") else too_big
            sent.append(device)
        return Answer(200, json.dumps({"data": tickets}).encode()), sent

    def give_receipts(self, push: ReceivedPush) -> Answer:
        if isinstance(given := self._read(push), Answer):
            return given
        ids = given.get("ids") if isinstance(given, dict) else None
        if not (isinstance(ids, list) and ids and all(isinstance(each, str) for each in ids)):
            return expo_error(400, "VALIDATION_ERROR")
        if len(ids) > 1000:
            return expo_error(400, "PUSH_TOO_MANY_RECEIPTS")
        self.asked_for += len(ids)
        found = {each: _result(self.receipts[each]) for each in ids if each in self.receipts}
        return Answer(200, json.dumps({"data": found}).encode())

    def _read(self, push: ReceivedPush) -> Any:
        """The request's JSON, or the answer that refuses it."""
        headers = push.headers
        if headers.get("authorization") not in (None, f"Bearer {self.access_token}"):
            return expo_error(401, "AUTHENTICATION_ERROR")
        try:
            is_zipped = headers.get("content-encoding") == "gzip"
            given = json.loads(gzip.decompress(push.body) if is_zipped else push.body)
        except (ValueError, OSError, EOFError, RecursionError, zlib.error):
            given = None
        is_json = headers.get("content-type", "").startswith("application/json")
        return given if given is not None and is_json else expo_error(400, "VALIDATION_ERROR")


def _is_well_formed(message: Any) -> bool:
    if not isinstance(message, dict):
        return False
    to = message.get("to")
    return (
        all(_TOKEN.fullmatch(str(token)) for token in (to if isinstance(to, list) else [to]))
        and all(isinstance(message[key], _FIELDS.get(key, ())) for key in message.keys() - {"to"})
        and message.get("priority", "default") in ("default", "normal", "high")
    )


def _name(token: str) -> str:
    return token.rpartition("[")[2]


def _result(error: str | None) -> dict[str, Any]:
    if error is None:
        return {"status": "ok"}
    return {"status": "error", "message": "Refused by the sandbox", "details": {"error": error}}
