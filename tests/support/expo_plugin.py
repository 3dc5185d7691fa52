"""A plug-in that people installed before Expo was built in. It must keep working."""

import json
from typing import Literal

import msgspec

from geventpush.plugin import Action, InvalidTokenError, Options, Provider, Request, Verdict

BY_STATUS = {400: Action.FAIL, 401: Action.HOLD, 429: Action.THROTTLE}
BY_ERROR = {"DeviceNotRegistered": Action.DEAD, "MessageRateExceeded": Action.DELAY}


class ExpoOptions(Options, frozen=True, kw_only=True):
    access_token: str
    url: str = "https://exp.host/--/api/v2/push/send"


class ExpoSection(msgspec.Struct):
    subtitle: str | None = None
    channelId: str | None = None  # noqa: N815
    interruptionLevel: Literal["active", "critical", "passive", "time-sensitive"] = "active"  # noqa: N815


class Expo(Provider, section=ExpoSection):
    name = "expo"
    title = "Expo"
    options_type = ExpoOptions
    devices_per_request = 100
    advice = {"HTTP_401": "Check `access_token`."}  # noqa: RUF012

    @staticmethod
    def clean_token(cell):
        token = Provider.clean_token(cell)
        if not token.startswith(("ExponentPushToken[", "ExpoPushToken[")):
            raise InvalidTokenError("not an Expo token")
        return token

    def request(self, pushes, bearer):
        keys = ("title", "body", "data", "ttl", "priority", *ExpoSection.__struct_fields__)
        messages = [
            {"to": push.token} | {key: value for key, value in push.message.items() if key in keys}
            for push in pushes
        ]
        headers = {"Authorization": f"Bearer {self.options.access_token}"}
        return Request(self.options.url, json.dumps(messages).encode(), headers)

    def judge(self, reply, pushes):
        if reply.status != 200:
            return Verdict(BY_STATUS.get(reply.status, Action.RETRY))
        verdicts = {}
        for position, ticket in enumerate(json.loads(reply.body)["data"]):
            if ticket["status"] != "ok":
                error = ticket.get("details", {}).get("error", "Refused")
                verdicts[position] = Verdict(BY_ERROR.get(error, Action.FAIL), error)
        return verdicts
