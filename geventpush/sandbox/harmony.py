"""The stand-in for Huawei Push Kit's version 3. It shares no code with the sender."""

import json
import re
from functools import lru_cache
from typing import Any

import jwt

from geventpush.sandbox.huawei import huawei_answer
from geventpush.sandbox.keyring import HARMONY_ACCOUNT, HARMONY_PROJECT, KEY_ID, Keyring
from geventpush.sandbox.wire import Answer, ReceivedPush, json_object

PATH = "/v3/"
TEMPLATE_PATH = f"/v1/{HARMONY_PROJECT}/service_notification/send"
APP_ID, TEMPLATE, TEMPLATE_VARIABLES = "6000000000000000972", "1000000000002", {"thing_0"}
_AUDIENCE = "https://oauth-login.cloud.huawei.com/oauth2/v3/token"
_CAUSES = {"dead": "tokenFormatError", "bad": "noRight"}
_CATEGORIES = """IM VOIP MISS_CALL SUBSCRIPTION TRAVEL HEALTH WORK ACCOUNT EXPRESS FINANCE
    DEVICE_REMINDER MAIL PLAY_VOICE MARKETING"""
_NEEDS = {"0": "notification", "1": "formData", "2": "notification", "7": "activityData"}
"""By push type: the key that its payload must have. The other types need `extraData`."""


class FakeHarmony:
    """A token that starts with `dead` is malformed, and one with `bad` is another project's."""

    def __init__(self, keyring: Keyring) -> None:
        self.push_types = {"0", "1", "6", "7"}
        """The types that the app has the right to send. Huawei grants 2 and 10 on request."""
        self._key = keyring.google_key.public_key()

    def split_by_device(self, push: ReceivedPush) -> list[ReceivedPush] | Answer:
        if code := self._token_fault(push.headers.get("authorization", "")):
            return huawei_answer(code, status=401)
        is_json = push.headers.get("content-type", "").startswith("application/json")
        request = (json_object(push.body) if is_json else None) or {}
        if push.headers[":path"] == TEMPLATE_PATH:
            if not _fits_template(request):
                return huawei_answer("80100001")
            return push.for_devices([request["toOpenId"]], push.body)
        if push.headers[":path"] != f"{PATH}{HARMONY_PROJECT}/messages:send":
            return huawei_answer("80300002")
        target = request.get("target")
        tokens = target.get("token") if isinstance(target, dict) else None
        if not isinstance(tokens, list) or not 1 <= len(tokens) <= 1000:
            return huawei_answer("80300010")
        request["target"] = {"token": []}
        body = json.dumps(request, separators=(",", ":"), ensure_ascii=False).encode()
        push_type = push.headers.get("push-type", "")
        if code := "80300008" if len(body) > 4096 else _fault(body, push_type):
            return huawei_answer(code)
        if push_type == "1" and len(tokens) > 1:
            return huawei_answer("80300010")
        if request.get("pushOptions", {}).get("testMessage") and len(tokens) > 10:
            return huawei_answer("80300030")
        if push_type not in self.push_types:
            return _refusal("80300007", {"noPushTypeRight": tokens}, 0)
        return push.for_devices(list(map(str, tokens)), body)

    @staticmethod
    def answer(devices: list[ReceivedPush]) -> tuple[Answer, list[ReceivedPush]]:
        """Return the reply, and the devices that were accepted."""
        sent = [each for each in devices if not each.token.startswith(tuple(_CAUSES))]
        if len(sent) == len(devices):
            return huawei_answer("80000000", "Success"), sent
        illegal = {
            cause: tokens
            for start, cause in _CAUSES.items()
            if (tokens := [each.token for each in devices if each.token.startswith(start)])
        }
        return _refusal("80100000" if sent else "80300007", illegal, len(sent)), sent

    def _token_fault(self, authorization: str) -> str | None:
        try:
            decoded = jwt.decode_complete(
                authorization.removeprefix("Bearer "),
                self._key,
                ["PS256"],
                options={"require": ["iat", "exp"]},
                audience=_AUDIENCE,
                issuer=HARMONY_ACCOUNT,
                leeway=60,
            )
        except jwt.InvalidTokenError as error:
            return "80200005" if isinstance(error, jwt.ExpiredSignatureError) else "80200001"
        if decoded["header"].get("kid") != KEY_ID:
            return "80200001"
        return "80300036" if decoded["payload"]["exp"] - decoded["payload"]["iat"] > 86400 else None


def _refusal(code: str, illegal: dict[str, list[str]], sent: int) -> Answer:
    failed = sum(map(len, illegal.values()))
    said = {"illegalTokens": illegal, "success": sent, "failure": failed}
    return huawei_answer(code, json.dumps(said))


@lru_cache(16)
def _fault(body: bytes, push_type: str) -> str | None:
    request = json.loads(body)
    payload, options = request.get("payload"), request.get("pushOptions", {})
    if push_type not in ("0", "1", "2", "6", "7", "10"):
        return "80100001"
    if request.keys() - {"payload", "pushOptions", "target"} or not isinstance(options, dict):
        return "80100003"
    if type(ttl := options.get("ttl", 1)) is not int or not 0 <= ttl <= 1_296_000:
        return "80100004"
    if not isinstance(payload, dict) or _NEEDS.get(push_type, "extraData") not in payload:
        return "80100003"
    is_sound = isinstance(payload.get("extraData", ""), str) and (
        "notification" not in payload or _is_notification(payload["notification"])
    )
    return None if is_sound else "80100003"


def _fits_template(request: dict[str, Any]) -> bool:
    given = request.get("templateParams")
    return (
        (request.get("appId"), request.get("templateId")) == (APP_ID, TEMPLATE)
        and isinstance(given, dict)
        and given.keys() == TEMPLATE_VARIABLES
        and all(
            each and isinstance(each, str)
            for each in (request.get("msgId"), request.get("toOpenId"), *given.values())
        )
    )


def _is_notification(shown: Any) -> bool:
    return (
        isinstance(shown, dict)
        and shown.get("category") in _CATEGORIES.split()
        and all(shown.get(key) for key in ("title", "body"))
        and isinstance(action := shown.get("clickAction"), dict)
        and type(action.get("actionType")) is int
        and isinstance(action.get("data", {}), dict)
        and type(number := shown.get("notifyId", 0)) is int
        and -1 <= number < 2**31
        and bool(re.fullmatch(r"[A-Za-z0-9+/=_ -]{1,64}", str(shown.get("appMessageId", "a"))))
    )
