"""The two ways to authenticate to APNs: a signed token, or a client certificate."""

import hashlib
import secrets
import ssl
from contextlib import suppress
from datetime import datetime

import jwt
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import pkcs12

from geventpush.clock import clock
from geventpush.errors import InputError, first_line
from geventpush.providers.base import ShareCredential
from geventpush.providers.credential import Credential
from geventpush.providers.keys import KeyMaterial, clean_pem, private_pem
from geventpush.transport import tls

# Apple refuses a token older than 60 minutes, and a change within 20.
RENEW_AFTER_S = 45 * 60
MIN_CHANGE_INTERVAL_S = 20 * 60


class ProviderToken(Credential):
    """The JWT for APNs. All daemons share one, which outlives their restarts."""

    def __init__(
        self, material: KeyMaterial, key_id: str, team_id: str, share: ShareCredential
    ) -> None:
        super().__init__()
        key = material.private_key()
        if not isinstance(key, ec.EllipticCurvePrivateKey) or key.curve.name != "secp256r1":
            raise InputError(
                f"{material.name} is not an APNs signing key. Use the whole AuthKey .p8 file from"
                " Apple's developer site, under Keys: its path in `key_file`, or its content in"
                " `key`. A .p12 or .pem certificate goes in `cert_file` or `cert`."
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


def _open_certificate(
    material: KeyMaterial, secret: bytes | None
) -> tuple[PrivateKeyTypes, list[x509.Certificate]]:
    for layer in material.layers():
        with suppress(ValueError, TypeError, UnsupportedAlgorithm):
            key: PrivateKeyTypes | None
            if pem := clean_pem(layer):
                key = serialization.load_pem_private_key(
                    pem, secret if b"ENCRYPTED" in pem else None
                )
                chain = x509.load_pem_x509_certificates(pem)
            else:
                key, certificate, others = pkcs12.load_key_and_certificates(layer, secret)
                chain = [certificate, *others] if certificate else others
            if key and chain:
                return key, chain
    raise InputError(
        f"Cannot open {material.name}. Check `cert_password`, and that it is a .p12 or .pem with"
        " both the certificate and its private key. `cert` takes a .p12 in base64, and `cert_file`"
        " a path. A .p8 key goes in `key_file` or `key`."
    )


def load_certificate(
    context: ssl.SSLContext, material: KeyMaterial, password: str | None
) -> datetime:
    """Make it the context's client certificate, and return when it expires."""
    key, chain = _open_certificate(material, password.encode() if password else None)
    one_time_password = secrets.token_hex(16).encode()  # The key is never on disk in the clear.
    certificates = b"".join(link.public_bytes(serialization.Encoding.PEM) for link in chain)
    pem = private_pem(key, one_time_password) + certificates
    try:
        tls.load_identity(context, pem, one_time_password)
    except ssl.SSLError as error:
        raise InputError(
            f"Cannot use {material.name}: {first_line(error)}."
            " Export the certificate with its own key."
        ) from None
    return chain[0].not_valid_after_utc
