"""VAPID (RFC 8292): the key that browsers subscribe with, and the tokens that it signs."""

import os
import re
from contextlib import suppress
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from geventpush.clock import clock
from geventpush.errors import InputError
from geventpush.providers.credential import Credential
from geventpush.providers.keys import KeyMaterial, plain_text, private_pem
from geventpush.providers.webpush.encryption import CURVE, public_point
from geventpush.providers.webpush.subscriptions import from_base64, to_base64

BARE_KEY = re.compile(r"[\w+/-]{43}=?")
_LIFE_S = 12 * 3600  # Half the 24 hours allowed, so a clock may be hours off either way.
_RENEW_AFTER_S = 6 * 3600


def write_key(path: Path) -> None:
    """Write a new key. It never overwrites a file, since subscriptions die with their key."""
    pem = private_pem(ec.generate_private_key(CURVE))
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(pem)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another file.") from None


def load_key(path: Path) -> ec.EllipticCurvePrivateKey:
    return read_key(KeyMaterial.from_file(path, "vapid_key_file"))


def read_key(material: KeyMaterial) -> ec.EllipticCurvePrivateKey:
    """Read PEM, or the 43 characters that other Web Push libraries call the private key."""
    key = material.private_key()
    if isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name == CURVE.name:
        return key
    for layer in material.layers():
        with suppress(ValueError):
            if BARE_KEY.fullmatch(text := plain_text(layer)):
                return ec.derive_private_key(int.from_bytes(from_base64(text)), CURVE)
    raise InputError(
        f"{material.name} is not a private VAPID key. It must hold a P-256 key as PEM, or its 43"
        " characters of base64; a path goes in `vapid_key_file`. If no browser has subscribed yet,"
        " make one with `geventpush vapid`."
    )


def public_key(key: ec.EllipticCurvePrivateKey) -> str:
    """The public key, as a browser takes it for `applicationServerKey`."""
    return to_base64(public_point(key))


class Authorization(Credential):
    """The value of the Authorization header for one origin."""

    def __init__(self, key: ec.EllipticCurvePrivateKey, subject: str, origin: str) -> None:
        super().__init__()
        self._key, self._claims = key, {"aud": f"https://{origin}", "sub": subject}

    def _obtain(self, rejected: str | None) -> tuple[str, float]:
        now = clock.now()
        token = jwt.encode({**self._claims, "exp": int(now) + _LIFE_S}, self._key, "ES256")
        return f"vapid t={token}, k={public_key(self._key)}", now + _RENEW_AFTER_S
