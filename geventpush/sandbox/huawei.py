"""The stand-in for Huawei Push Kit and its token service. It shares no code with the sender."""

import json
import re
import secrets
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl

from geventpush.sandbox.keyring import HUAWEI_CLIENT_ID, Keyring
from geventpush.sandbox.oauth import TARGETS, TokenService, message_of
from geventpush.sandbox.wire import Answer, ReceivedPush

_FIELDS = {
    "message": "data notification android token topic condition",
    "android": """collapse_key urgency category ttl bi_tag receipt_id fast_app_target data
        notification target_user_type""",
}


def huawei_answer(code: str, said: str = "Refused by the sandbox", status: int = 200) -> Answer:
    return Answer(status, json.dumps({"code": code, "msg": said, "requestId": "1"}).encode())


class FakeHuawei(TokenService):
    """A token that starts with `dead` or `bad` is illegal. Huawei does not tell the two apart."""

    def __init__(self, keyring: Keyring) -> None:
        super().__init__()
        self.secret = keyring.huawei_secret

    def grant(self, form: bytes) -> Answer:
        client = {"client_id": HUAWEI_CLIENT_ID, "client_secret": self.secret}
        if dict(parse_qsl(form.decode("latin-1"))) != {"grant_type": "client_credentials"} | client:
            return Answer(400, b'{"error": 1101, "error_description": "invalid client_secret"}')
        return self._issue(f"DQEB{secrets.token_urlsafe(60)}/+==")

    def split_by_device(self, push: ReceivedPush) -> list[ReceivedPush] | Answer:
        if not self._is_authorised(push):
            return huawei_answer("80200003", "OAuth token expired", 401)
        if push.headers[":path"] != f"/v1/{HUAWEI_CLIENT_ID}/messages:send":
            return huawei_answer("80300002")
        if (message := message_of(push)) is None:
            return huawei_answer("80100003", status=400)
        targets = [message.pop(key) for key in TARGETS if key in message]
        tokens = targets if len(targets) != 1 or isinstance(targets[0], str) else targets[0]
        if len(targets) != 1 or not isinstance(tokens, list) or not 1 <= len(tokens) <= 1000:
            return huawei_answer("80300010")
        body = json.dumps({"message": message}, separators=(",", ":"), ensure_ascii=False).encode()
        if code := "80300008" if len(body) > 4096 else _fault(message):
            return huawei_answer(code)
        return [replace(push, token=str(token), body=body) for token in tokens]

    @staticmethod
    def answer(devices: list[ReceivedPush]) -> tuple[Answer, list[ReceivedPush]]:
        """Return the reply, and the devices that were accepted."""
        sent = [each for each in devices if not each.token.startswith(("dead", "bad"))]
        illegal = [each.token for each in devices if each.token.startswith(("dead", "bad"))]
        if not illegal:
            return huawei_answer("80000000", "Success"), sent
        if not sent:
            return huawei_answer("80300007", "All the tokens are invalid"), sent
        said = {"success": len(sent), "failure": len(illegal), "illegal_tokens": illegal}
        return huawei_answer("80100000", json.dumps(said)), sent


def _fault(message: dict[str, Any]) -> str | None:
    android = message.get("android", {})
    for name, table in (("message", message), ("android", android)):
        if not isinstance(table, dict) or table.keys() - _FIELDS[name].split():
            return "80100003"
        if not isinstance(table.get("data", ""), str):
            return "80100003"
    ttl = re.fullmatch(r"(\d+)s?", str(android.get("ttl", "1s")))
    if not ttl or int(ttl[1]) > 1_296_000:
        return "80100004"
    if android.get("collapse_key", -1) not in range(-1, 101):
        return "80100013"
    if "notification" not in android:
        return None if "data" in message or "data" in android else "80100003"
    shown = {**message.get("notification", {}), **android["notification"]}
    return None if all(shown.get(key) for key in ("title", "body", "click_action")) else "80100003"
