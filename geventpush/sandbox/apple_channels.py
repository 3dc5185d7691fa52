"""The stand-in for Apple's broadcast channels. It shares no code with the sender."""

import base64
import json
import re
import secrets

from geventpush.sandbox.apple import FakeApns, activity_fault, apns_error
from geventpush.sandbox.wire import Answer, ReceivedPush, json_object

MANAGING_PATH = "/1/apps/"
BROADCAST_PATH = "/4/broadcasts/apps/"
_MAX_CHANNELS = 10_000
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")


class FakeChannels:
    def __init__(self, apple: FakeApns) -> None:
        self._apple = apple
        self.is_enabled = True
        self.policies: dict[str, int] = {}
        """Each channel's storage policy, by its id."""

    def manage(self, push: ReceivedPush) -> Answer:
        bundle, _, route = push.headers[":path"].removeprefix(MANAGING_PATH).partition("/")
        method, channel = push.headers[":method"], push.headers.get("apns-channel-id", "")
        if refusal := self._refuse_app(push, bundle):
            return refusal
        if (method, route) == ("GET", "all-channels"):
            return Answer(200, json.dumps({"channels": list(self.policies)}).encode())
        if (method, route) == ("POST", "channels"):
            return self._create(json_object(push.body) or {})
        if (method, route) != ("DELETE", "channels"):
            return apns_error(404, "BadPath")
        if reason := self._channel_fault(channel):
            return apns_error(400, reason)
        del self.policies[channel]
        return Answer(204)

    def validate(self, push: ReceivedPush) -> Answer | None:
        """Check a broadcast, whose channel becomes its `token`."""
        headers = push.headers
        push.token = headers.get("apns-channel-id", "")
        if headers[":method"] != "POST":
            return apns_error(405, "MethodNotAllowed")
        if refusal := self._refuse_app(push, headers[":path"].removeprefix(BROADCAST_PATH)):
            return refusal
        if len(push.body) > 5120:
            return apns_error(413, "PayloadTooLarge")
        reason = self._channel_fault(push.token) or self._broadcast_fault(push)
        return apns_error(400, reason) if reason else None

    @staticmethod
    def answer(_push: ReceivedPush) -> Answer:
        return Answer(200)

    def _refuse_app(self, push: ReceivedPush, bundle: str) -> Answer | None:
        if refusal := self._apple.authorize(push):
            return refusal
        if bundle != self._apple.topic:
            return apns_error(403, "TopicMismatch")
        return None if self.is_enabled else apns_error(400, "FeatureNotEnabled")

    def _create(self, given: dict[str, object]) -> Answer:
        if str(given.get("push-type")).lower() != "liveactivity":
            return apns_error(400, "InvalidPushType")
        if type(policy := given.get("message-storage-policy")) is not int or policy not in (0, 1):
            return apns_error(400, "BadRequestParams")
        if len(self.policies) >= _MAX_CHANNELS:
            return apns_error(400, "CannotCreateChannelConfig")
        self.policies[channel := base64.b64encode(secrets.token_bytes(16)).decode()] = policy
        return Answer(201, headers={"apns-channel-id": channel})

    def _channel_fault(self, channel: str) -> str | None:
        if not _BASE64.fullmatch(channel):
            return "BadChannelId" if channel else "MissingChannelId"
        return None if channel in self.policies else "ChannelNotRegistered"

    def _broadcast_fault(self, push: ReceivedPush) -> str | None:
        headers, expiration = push.headers, push.headers.get("apns-expiration", "")
        if headers.get("apns-push-type", "").lower() != "liveactivity":
            return "InvalidPushType"
        if headers.get("apns-priority") not in ("1", "5", "10"):
            return "BadPriority"
        if not expiration.isdigit() or (expiration != "0" and not self.policies[push.token]):
            return "BadExpirationDate"
        aps = (json_object(push.body) or {}).get("aps")
        if not isinstance(aps, dict):
            return "PayloadEmpty"
        return "BadActivity" if aps.get("event") == "start" else activity_fault(aps)
