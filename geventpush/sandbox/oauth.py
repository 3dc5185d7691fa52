"""What the stand-ins for Google and Huawei share: OAuth access tokens, and a JSON `message`."""

import json
import time
from typing import Any

from geventpush.sandbox.wire import Answer, ReceivedPush, json_object

TARGETS = ("token", "topic", "condition")
_MAX_TOKENS = 1000


class TokenService:
    def __init__(self) -> None:
        self.token_life_s = 3600
        self.grants = 0
        self.access_tokens: dict[str, float] = {}
        """When each granted token expires. Clear it to revoke them."""

    def _issue(self, token: str) -> Answer:
        self.grants += 1
        self.access_tokens[token] = time.time() + self.token_life_s
        if len(self.access_tokens) > _MAX_TOKENS:
            del self.access_tokens[next(iter(self.access_tokens))]
        granted = {"access_token": token, "expires_in": self.token_life_s, "token_type": "Bearer"}
        return Answer(200, json.dumps(granted).encode())

    def _is_authorised(self, push: ReceivedPush) -> bool:
        bearer = push.headers.get("authorization", "").removeprefix("Bearer ")
        return self.access_tokens.get(bearer, 0) >= time.time()


def message_of(push: ReceivedPush) -> dict[str, Any] | None:
    """The `message` object of a JSON request, if it has one."""
    is_json = push.headers.get("content-type", "").startswith("application/json")
    message = (json_object(push.body) or {}).get("message") if is_json else None
    return message if isinstance(message, dict) else None
