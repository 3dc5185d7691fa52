"""The stand-in for APNs. It shares no code with the sender, so it can check the sender."""

import json
import re
import time
from functools import lru_cache
from typing import Any

import jwt

from geventpush.sandbox.keyring import KEY_ID, TEAM_ID, TOPIC, Keyring
from geventpush.sandbox.wire import Answer, ReceivedPush, json_object

_ACCEPTED = Answer(200)
_TOKEN = re.compile(r"(?:[0-9a-fA-F]{2})+")
_TOPICS = {
    **dict.fromkeys(["alert", "background", "mdm"], "{}"),
    **{name: f"{{}}.{name}" for name in ("voip", "complication")},
    **{name: f"{{}}.push-type.{name}" for name in ("liveactivity", "widgets", "controls")},
    "pushtotalk": "{}.voip-ptt",
    "location": "{}.location-query",
    "fileprovider": "{}.pushkit.fileprovider",
}
"""By push type: its topic, where {} is the bundle id."""
_NEED_APS = ("alert", "background", "liveactivity", "widgets", "controls")
_ACTIVITY_NEEDS = {"timestamp": int, "content-state": dict}
_START_NEEDS = {"attributes-type": str, "attributes": dict, "alert": dict}


def apns_error(status: int, reason: str, **more: int) -> Answer:
    return Answer(status, json.dumps({"reason": reason, **more}).encode())


class FakeApns:
    """A token that starts with `dead` is unregistered, and one with `bad` is refused."""

    def __init__(self, keyring: Keyring) -> None:
        self.topic = TOPIC
        self.is_other_environment = False
        """Set it to refuse every key and certificate as one for Apple's other environment."""
        self._key = keyring.apns_key.public_key()
        self._issued_at = lru_cache(16)(self._verify)

    def goaway_data(self, *, has_client_certificate: bool) -> bytes | None:
        """The GOAWAY data, if any, with which Apple refuses a certificate before any request."""
        is_refused = has_client_certificate and self.is_other_environment
        return b'{"reason":"BadCertificateEnvironment"}' if is_refused else None

    def validate(self, push: ReceivedPush) -> Answer | None:
        push.token = push.headers[":path"].removeprefix("/3/device/")
        if push.headers[":method"] != "POST":
            return apns_error(405, "MethodNotAllowed")
        if fault := self.authorize(push):
            return fault
        reason = self._header_fault(push.headers)
        reason = reason or _payload_fault(push.body, push.headers.get("apns-push-type", ""))
        return apns_error(413 if reason == "PayloadTooLarge" else 400, reason) if reason else None

    @staticmethod
    def answer(push: ReceivedPush) -> Answer:
        if push.token.startswith("bad") or not _TOKEN.fullmatch(push.token):
            return apns_error(400, "BadDeviceToken")
        if push.token.startswith("dead"):
            return apns_error(410, "Unregistered", timestamp=int(time.time() * 1000))
        return _ACCEPTED

    def authorize(self, push: ReceivedPush) -> Answer | None:
        if push.has_client_certificate:
            return None
        scheme, _, token = push.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return apns_error(403, "MissingProviderToken")
        if (issued_at := self._issued_at(token)) is None:
            return apns_error(403, "InvalidProviderToken")
        if time.time() - issued_at > 3600:
            return apns_error(403, "ExpiredProviderToken")
        # Apple's manual spells it BadEnvironmentKeyIdInToken, and its servers do not.
        return apns_error(403, "BadEnvironmentKeyInToken") if self.is_other_environment else None

    def _verify(self, token: str) -> float | None:
        try:
            claims = jwt.decode(
                token, self._key, ["ES256"], issuer=TEAM_ID, options={"require": ["iat"]}, leeway=60
            )
            is_our_key = jwt.get_unverified_header(token).get("kid") == KEY_ID
            return float(claims["iat"]) if is_our_key else None
        except jwt.InvalidTokenError:
            return None

    def _header_fault(self, headers: dict[str, str]) -> str | None:
        push_type, priority = headers.get("apns-push-type"), headers.get("apns-priority", "10")
        topic = headers.get("apns-topic")
        if not topic:
            return "MissingTopic"
        if push_type not in _TOPICS:
            return "InvalidPushType"
        if topic != _TOPICS[push_type].format(self.topic):
            return "TopicDisallowed"
        if priority not in (("5",) if push_type == "background" else ("1", "5", "10")):
            return "BadPriority"
        if len(headers.get("apns-collapse-id", "")) > 64:  # one character for each byte
            return "BadCollapseId"
        return None if headers.get("apns-expiration", "0").isdigit() else "BadExpirationDate"


@lru_cache(16)
def _payload_fault(body: bytes, push_type: str) -> str | None:
    if len(body) > (5120 if push_type == "voip" else 4096):
        return "PayloadTooLarge"
    payload = json_object(body) or {}
    if not isinstance(aps := payload.get("aps"), dict):
        return None if payload and push_type not in _NEED_APS else "PayloadEmpty"
    if push_type == "liveactivity" and "event" in aps:
        return activity_fault(aps)
    is_silent = aps.get("content-available") == 1 and not {"alert", "badge", "sound"} & set(aps)
    return "InvalidPushType" if push_type == "background" and not is_silent else None


def activity_fault(aps: dict[str, Any]) -> str | None:
    """Refuse a Live Activity that Apple would accept and a phone would drop. The reason is ours."""
    needs = _ACTIVITY_NEEDS | (_START_NEEDS if aps.get("event") == "start" else {})
    is_sound = (
        aps.get("event") in ("start", "update", "end")
        and all(isinstance(aps.get(key), kind) for key, kind in needs.items())
        and all(isinstance(aps.get(key, 0), int) for key in ("stale-date", "dismissal-date"))
        and aps["timestamp"] < 10**11  # It is in seconds.
        and "sound" not in aps
    )
    return None if is_sound else "BadActivity"
