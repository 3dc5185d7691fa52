"""Throwaway keys and certificates, in the formats that the providers hand out."""

import base64
import ipaddress
import json
import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import NameOID

from geventpush.providers.keys import private_pem

KEY_ID = "SANDBOXKEY"
TEAM_ID = "SANDBOXTEA"
TOPIC = "com.example.shop"
HUAWEI_CLIENT_ID = "104512345"
HARMONY_PROJECT = "388421841221234567"
HARMONY_ACCOUNT = "110123456"
PROJECT = "sandbox-project"
CLIENT_EMAIL = f"push@{PROJECT}.example.com"

_YEAR = timedelta(days=365)


class Keyring:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ca_file = folder / "ca.pem"
        self.server_file = folder / "server.pem"
        self.apns_key_file = folder / f"AuthKey_{KEY_ID}.p8"
        self.service_account_file = folder / "firebase.json"
        self.harmony_account_file = folder / "harmony.json"
        self.vapid_key_file = folder / "vapid.pem"
        self.apns_key = ec.generate_private_key(ec.SECP256R1())
        self.google_key = rsa.generate_private_key(65537, 2048)
        self.vapid_key = ec.generate_private_key(ec.SECP256R1())
        self.browser_key = ec.generate_private_key(ec.SECP256R1())
        self.huawei_secret = secrets.token_hex(32)
        self.expo_access_token = secrets.token_urlsafe(30)
        self.xiaomi_secret = base64.b64encode(secrets.token_bytes(16)).decode()
        self.webhook_secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
        self._ca_key = ec.generate_private_key(ec.SECP256R1())

        authority = self._certificate("geventpush sandbox", self._ca_key, _YEAR)
        self.ca_file.write_bytes(authority.public_bytes(Encoding.PEM))
        key, certificate = self.issue("localhost")
        self.server_file.write_bytes(private_pem(key) + certificate.public_bytes(Encoding.PEM))
        self.apns_key_file.write_bytes(private_pem(self.apns_key))
        self.vapid_key_file.write_bytes(private_pem(self.vapid_key))

    def issue(
        self, name: str, ends_in: timedelta = _YEAR
    ) -> tuple[ec.EllipticCurvePrivateKey, x509.Certificate]:
        """A certificate for the server, or for an APNs client."""
        key = ec.generate_private_key(ec.SECP256R1())
        return key, self._certificate(name, key, ends_in)

    def write_service_account(self, token_uri: str) -> None:
        """Write Google's file and Huawei's. They share a key, since making one is slow."""
        account = {
            "type": "service_account",
            "project_id": PROJECT,
            "private_key_id": "sandbox",
            "private_key": private_pem(self.google_key).decode(),
            "client_email": CLIENT_EMAIL,
            "token_uri": token_uri,
        }
        self.service_account_file.write_text(json.dumps(account, indent=2))
        huawei = {"project_id": HARMONY_PROJECT, "key_id": KEY_ID, "sub_account": HARMONY_ACCOUNT}
        huawei["private_key"] = account["private_key"]
        self.harmony_account_file.write_text(json.dumps(huawei, indent=2))

    def _certificate(
        self, name: str, key: ec.EllipticCurvePrivateKey, ends_in: timedelta
    ) -> x509.Certificate:
        def named(text: str) -> x509.Name:
            return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])

        now, is_authority = datetime.now(UTC), key is self._ca_key
        usage = x509.KeyUsage(
            digital_signature=True,
            key_cert_sign=is_authority,
            crl_sign=is_authority,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        loopback = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
        subject = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._ca_key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(named(name))
            .issuer_name(named("geventpush sandbox"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _YEAR)
            .not_valid_after(now + ends_in)
            .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectAlternativeName(loopback), critical=False)
            .add_extension(subject, critical=False)
            .add_extension(issuer, critical=False)
            .sign(self._ca_key, hashes.SHA256())
        )
