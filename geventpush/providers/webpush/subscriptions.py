"""A browser's subscription. It comes from a stranger, so nothing in it is taken on trust."""

import base64
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from geventpush.providers.base import InvalidTokenError

USUAL_HOSTS = (
    "fcm.googleapis.com",
    "jmt17.google.com",  # where some builds of Chromium subscribe
    "updates.push.services.mozilla.com",
    "*.push.services.mozilla.com",
    "web.push.apple.com",
    "*.push.apple.com",
    "*.notify.windows.com",
)
_HOST = r"(?:[a-z0-9-]{1,63}\.){0,8}[a-z0-9-]{1,63}(?::[1-9][0-9]{0,4})?"
HOST_PATTERN = re.compile(rf"(\*\.)?{_HOST}", re.IGNORECASE | re.ASCII)
# Only what every parser reads alike: no user, backslash, fragment, space or other script.
_URL = re.compile(rf"https://({_HOST})(/[!$-\[\]-~]{{0,2048}})", re.IGNORECASE | re.ASCII)
_NOT_A_SUBSCRIPTION = "not a subscription, which is JSON with `endpoint` and `keys`"
_P = 2**256 - 2**224 + 2**192 + 2**96 - 1
_B = 0x5AC635D8AA3A93E7B3EBBD55769886BC651D06B0CC53B0F63BCE3C3E27D2604B


class Keys(Struct):
    p256dh: str
    auth: str


class Subscription(Struct):
    endpoint: str
    keys: Keys

    @property
    def origin(self) -> str:
        """The host and the port. This and `path` need a subscription from `read_subscription`."""
        return self.endpoint.split("/", 3)[2]

    @property
    def path(self) -> str:
        return f"/{self.endpoint.split('/', 3)[3]}"

    @property
    def token(self) -> str:
        return msgspec.json.encode(self).decode()


from_token = msgspec.json.Decoder(Subscription).decode


def to_base64(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def from_base64(text: str) -> bytes:
    """Decode either base64 alphabet, padded or not."""
    return base64.b64decode(text.replace("-", "+").replace("_", "/") + "==")


def read_subscription(cell: str | bytes) -> Subscription:
    """Parse a cell into its canonical form, or raise InvalidTokenError.

    `p256dh` and `auth` may also stand beside `endpoint`, as tables often have them.
    """
    try:
        raw: Any = msgspec.json.decode(cell)
        raw = msgspec.json.decode(raw) if isinstance(raw, str) else raw  # encoded twice
        given = msgspec.convert({"keys": raw, **raw}, Subscription)
        point, secret = from_base64(given.keys.p256dh), from_base64(given.keys.auth)
    except (ValueError, TypeError, RecursionError, msgspec.MsgspecError):
        raise InvalidTokenError(_NOT_A_SUBSCRIPTION) from None
    url = _URL.fullmatch(given.endpoint.strip())
    if not url or int(url[1].partition(":")[2] or 443) > 65535:
        raise InvalidTokenError("the subscription's endpoint is no plain https URL")
    if len(secret) != 16 or not _is_on_curve(point):
        raise InvalidTokenError("the subscription's keys are damaged")
    endpoint = f"https://{url[1].lower().removesuffix(':443')}{url[2]}"
    return Subscription(endpoint, Keys(to_base64(point), to_base64(secret)))


def _is_on_curve(point: bytes) -> bool:
    """Lets us skip a damaged row early. cryptography checks at send, 10 times slower."""
    x, y = int.from_bytes(point[1:33]), int.from_bytes(point[33:])
    is_whole = len(point) == 65 and point[0] == 4 and max(x, y) < _P
    return is_whole and (y * y - x * x * x + 3 * x - _B) % _P == 0


class AllowedHosts:
    """The `allowed_hosts` setting. `*.` stands for any subdomain, and no port means only 443."""

    def __init__(self, patterns: Sequence[str]) -> None:
        lower = [pattern.lower().removesuffix(":443") for pattern in patterns]
        self.named = {pattern for pattern in lower if not pattern.startswith("*")}
        self._endings = tuple(pattern[1:] for pattern in lower if pattern.startswith("*."))

    def __contains__(self, origin: str) -> bool:
        return origin in self.named or origin.endswith(self._endings)
