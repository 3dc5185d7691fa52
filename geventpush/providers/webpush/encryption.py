"""RFC 8291: a message that only the subscribed browser can read."""

import os

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

RECORD_BYTES = 4096
OVERHEAD_BYTES = 86 + 1 + 16
"""The header, the delimiter and the tag."""
MAX_PLAINTEXT_BYTES = RECORD_BYTES - OVERHEAD_BYTES
CURVE = ec.SECP256R1()


def public_point(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)


def encrypt(plaintext: bytes, browser_point: bytes, auth: bytes) -> bytes:
    """Encrypt for one browser, with a new key pair and a new salt."""
    return seal(plaintext, browser_point, auth, ec.generate_private_key(CURVE), os.urandom(16))


def seal(
    plaintext: bytes,
    browser_point: bytes,
    auth: bytes,
    key: ec.EllipticCurvePrivateKey,
    salt: bytes,
) -> bytes:
    browser = ec.EllipticCurvePublicKey.from_encoded_point(CURVE, browser_point)
    point = public_point(key)
    shared = key.exchange(ec.ECDH(), browser)
    material = _derive(shared, auth, b"WebPush: info\0" + browser_point + point, 32)
    content_key = _derive(material, salt, b"Content-Encoding: aes128gcm\0", 16)
    nonce = _derive(material, salt, b"Content-Encoding: nonce\0", 12)
    header = salt + RECORD_BYTES.to_bytes(4) + len(point).to_bytes(1) + point
    return header + AESGCM(content_key).encrypt(nonce, plaintext + b"\2", None)


def _derive(secret: bytes, salt: bytes, info: bytes, length: int) -> bytes:
    return HKDF(hashes.SHA256(), length, salt, info).derive(secret)
