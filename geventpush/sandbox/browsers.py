"""The stand-in for a push service and its browsers. It shares no code with the sender."""

import base64
import hashlib
import hmac
import json
import re
import time
from functools import lru_cache

import jwt
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from geventpush.sandbox.apple import apns_error
from geventpush.sandbox.keyring import Keyring
from geventpush.sandbox.wire import Answer, ReceivedPush

PATH = "/push/"
_HEADERS = {
    "ttl": ("BadTtl", r"[1-9][0-9]*"),
    "urgency": ("BadUrgency", r"|very-low|low|normal|high"),
    "topic": ("BadWebPushTopic", r"([\w-]{4}){0,8}"),
    "content-encoding": ("BadWebPushRequest", "aes128gcm"),
}


def _point(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)


def _text(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def _auth_of(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()[:16]


class FakePushService:
    """A subscription whose name starts with `dead` is gone, and one with `bad` has another key.

    It gives Apple's reasons. Unlike a real service, it also refuses what it cannot decrypt.
    """

    def __init__(self, keyring: Keyring) -> None:
        self.vapid_key = keyring.vapid_key
        self._key, self._point = keyring.browser_key, _point(keyring.browser_key)
        self._ends_at = lru_cache(16)(self._verify)

    def subscription(self, url: str, name: str) -> str:
        keys = {"p256dh": _text(self._point), "auth": _text(_auth_of(name))}
        return json.dumps({"endpoint": f"{url}{PATH}{name}", "keys": keys}, separators=(",", ":"))

    def validate(self, push: ReceivedPush) -> Answer | None:
        headers, name = push.headers, push.headers[":path"].removeprefix(PATH)
        origin = f"https://{headers[':authority']}"
        push.token = self.subscription(origin, name)
        if headers[":method"] != "POST":
            return apns_error(405, "MethodNotAllowed")
        ends_at = self._ends_at(headers.get("authorization", ""), origin, self.vapid_key)
        if not time.time() < ends_at <= time.time() + 86400:
            return apns_error(403, "BadJwtToken")
        for header, (reason, pattern) in _HEADERS.items():
            if not re.fullmatch(pattern, headers.get(header, ""), re.ASCII):
                return apns_error(400, reason)
        if len(push.body) > 4096:
            return apns_error(413, "PayloadTooLarge")
        try:
            push.raw_body, push.body = push.body, self._decrypt(push.body, _auth_of(name))
        except (ValueError, InvalidTag):
            return apns_error(400, "BadWebPushRequest")
        return None

    @staticmethod
    def answer(push: ReceivedPush) -> Answer:
        name = push.headers[":path"].removeprefix(PATH)
        if name.startswith("bad"):
            return apns_error(400, "VapidPkHashMismatch")
        return Answer(410) if name.startswith("dead") else Answer(201)

    @staticmethod
    def _verify(authorization: str, origin: str, key: ec.EllipticCurvePrivateKey) -> float:
        given = re.fullmatch(r"vapid t=([\w.-]+), ?k=([\w-]+)", authorization)
        if not given or given[2] != _text(_point(key)):
            return 0
        try:
            claims = jwt.decode(given[1], key.public_key(), ["ES256"], audience=origin)
        except jwt.InvalidTokenError:
            return 0
        has_contact = str(claims.get("sub")).startswith(("mailto:", "https://"))
        return float(claims.get("exp", 0)) if has_contact else 0

    def _decrypt(self, body: bytes, auth: bytes) -> bytes:
        salt, record_size, sender, record = body[:16], body[16:20], body[21:86], body[86:]
        if body[20:21] != b"\x41" or len(record) > int.from_bytes(record_size):
            raise ValueError

        def mac(key: bytes, data: bytes) -> bytes:
            return hmac.digest(key, data, "sha256")

        theirs = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), sender)
        shared = mac(auth, self._key.exchange(ec.ECDH(), theirs))
        root = mac(salt, mac(shared, b"WebPush: info\0" + self._point + sender + b"\1"))
        key = mac(root, b"Content-Encoding: aes128gcm\0\1")[:16]
        nonce = mac(root, b"Content-Encoding: nonce\0\1")[:12]
        padded = AESGCM(key).decrypt(nonce, record, None).rstrip(b"\0")
        if not padded.endswith(b"\2"):
            raise ValueError
        return padded[:-1]
