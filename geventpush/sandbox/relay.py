"""The stand-in for an operator's relay. It shares no code with the sender."""

import base64
import hmac
import json
import time
from dataclasses import replace

from geventpush.sandbox.keyring import Keyring
from geventpush.sandbox.wire import Answer, ReceivedPush, json_object

PATH = "/relay"
_TOLERANCE_S = 300
_VERDICTS = {"dead": ("dead", "Uninstalled"), "bad": ("failed", "BadToken")}


class FakeRelay:
    """A token that starts with `dead` is gone, and one with `bad` is refused."""

    def __init__(self, keyring: Keyring) -> None:
        self.secret = keyring.webhook_secret

    def split_by_device(self, push: ReceivedPush) -> list[ReceivedPush] | Answer:
        name, timestamp, given = (
            push.headers.get(f"webhook-{key}", "") for key in ("id", "timestamp", "signature")
        )
        key = base64.b64decode(self.secret.removeprefix("whsec_"))
        mac = hmac.digest(key, f"{name}.{timestamp}.".encode() + push.body, "sha256")
        is_fresh = timestamp.isdigit() and abs(int(timestamp) - time.time()) < _TOLERANCE_S
        is_signed = f"v1,{base64.b64encode(mac).decode()}" in given.split()
        if not (is_fresh and is_signed) or "." in name:
            return Answer(401)
        try:
            devices = (json_object(push.body) or {})["data"]["devices"]
            return [
                replace(
                    push, token=each["token"], body=json.dumps(each).encode(), raw_body=push.body
                )
                for each in devices
            ]
        except (KeyError, TypeError):
            return Answer(400)

    @staticmethod
    def answer(devices: list[ReceivedPush]) -> tuple[Answer, list[ReceivedPush]]:
        """Return the reply, and the devices that were accepted."""
        results = [
            {"key": each.payload["key"], "outcome": outcome, "reason": reason}
            for each in devices
            for start, (outcome, reason) in _VERDICTS.items()
            if each.token.startswith(start)
        ]
        sent = [each for each in devices if not each.token.startswith(tuple(_VERDICTS))]
        return Answer(200, json.dumps({"results": results}).encode() if results else b""), sent
