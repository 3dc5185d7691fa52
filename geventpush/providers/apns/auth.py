"""The two ways to prove oneself to Apple: a signed token, or a client certificate."""

import hashlib
import secrets
import ssl
from datetime import datetime
from pathlib import Path

import jwt
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12

from geventpush.clock import clock
from geventpush.documents import read_bytes
from geventpush.errors import InputError, first_line
from geventpush.providers.base import ShareCredential
from geventpush.providers.credential import Credential
from geventpush.transport import tls

# Apple refuses a token older than 60 minutes, and a change within 20.
RENEW_AFTER_S = 45 * 60
MIN_CHANGE_INTERVAL_S = 20 * 60

_UNUSABLE_KEY = (ValueError, TypeError, UnsupportedAlgorithm)


class ProviderToken(Credential):
    """One JWT for all daemons, which outlives their restarts."""

    def __init__(self, key_file: Path, key_id: str, team_id: str, share: ShareCredential) -> None:
        super().__init__()
        try:
            key = serialization.load_pem_private_key(read_bytes(key_file, "key_file"), None)
        except _UNUSABLE_KEY:
            key = None
        if not isinstance(key, ec.EllipticCurvePrivateKey) or key.curve.name != "secp256r1":
            raise InputError(
                f"{key_file} is not an APNs signing key. Use the AuthKey .p8 file from Apple's"
                " developer site, under Keys; a .p12 or .pem certificate goes in `cert_file`."
            )
        self._key, self._key_id, self._team_id, self._share = key, key_id, team_id, share
        identity = f"{team_id}/{key_id}/{key.public_key().public_numbers().x}"
        self._name = f"apns:{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        self._forced_at = 0.0

    def _obtain(self, rejected: str | None) -> tuple[str, float]:
        now = clock.now()
        fresh = jwt.encode(
            {"iss": self._team_id, "iat": int(now)},
            self._key,
            algorithm="ES256",
            headers={"kid": self._key_id, "typ": None},
        )
        token = self._share(self._name, None, fresh)
        # If a new token was refused too, the clock is wrong and a third would not help.
        forced = token == rejected and now - self._forced_at >= MIN_CHANGE_INTERVAL_S
        if forced:
            self._forced_at = now
        if forced or abs(now - _issued_at(token)) >= RENEW_AFTER_S:
            token = self._share(self._name, token, fresh)
        return token, max(_issued_at(token) + RENEW_AFTER_S, now + 1)


def _issued_at(token: str) -> float:
    try:
        return float(jwt.decode(token, options={"verify_signature": False})["iat"])
    except jwt.InvalidTokenError:
        return 0


def load_certificate(context: ssl.SSLContext, path: Path, password: str | None) -> datetime:
    """Make it the context's identity, and return when it ends."""
    content = read_bytes(path, "cert_file")
    secret = password.encode() if password else None
    try:
        if b"-----BEGIN" in content:
            key: object = serialization.load_pem_private_key(
                content, secret if b"ENCRYPTED" in content else None
            )
            chain = x509.load_pem_x509_certificates(content)
        else:
            key, certificate, others = pkcs12.load_key_and_certificates(content, secret)
            chain = [certificate, *others] if certificate else others
    except _UNUSABLE_KEY:
        key, chain = None, []
    if not (chain and hasattr(key, "private_bytes")):
        raise InputError(
            f"Cannot open {path}. Check `cert_password`, and that it is a .p12 or .pem file with"
            " both the certificate and its private key. A .p8 key goes in `key_file`."
        )
    passing_password = secrets.token_hex(16).encode()  # the key is never on disk in the clear
    pem = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(passing_password),
    ) + b"".join(link.public_bytes(serialization.Encoding.PEM) for link in chain)
    try:
        tls.load_identity(context, pem, passing_password)
    except ssl.SSLError as error:
        raise InputError(
            f"Cannot use {path}: {first_line(error)}. Export the certificate with its own key."
        ) from None
    return chain[0].not_valid_after_utc
