"""Reads keys and certificates from a file or a setting, as people and hosts really store them.

A key that passes through an environment variable often loses its line breaks, or gains quotes,
backslashes or a layer of base64. Nothing here quotes the content, in an error or in a repr.
"""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from geventpush.documents import Table, read_bytes
from geventpush.errors import InputError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

MAX_KEY_BYTES = 2**20
_MAX_BASE64_LAYERS = 2
_FROM_URL_SAFE = str.maketrans("-_", "+/")
_ESCAPE = re.compile(r"""(?<!\\)\\++([nrt"'/])""")
_WHITESPACE_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_PEM_BLOCK = re.compile(
    r"-----BEGIN\s*+([A-Z\d\s]{1,40})-----"
    r"\s*+(?:Proc-Type:\s*+4,ENCRYPTED\s*+DEK-Info:\s*+([\w-]+,\w+))?"  # OpenSSL's older form
    r"([\w+/=\s]*+)-----END",
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class KeyMaterial:
    name: str
    """What messages call it: the path of its file, or its setting."""
    content: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if len(self.content) > MAX_KEY_BYTES:
            raise InputError(f"{self.name} is over 1 MB, which no key is. Give the key alone.")

    @classmethod
    def from_file(cls, path: Path, setting: str) -> Self:
        return cls(str(path), read_bytes(path, setting))

    def layers(self) -> Iterator[bytes]:
        """Yield the content, and then the content after each round of base64 decoding."""
        content = self.content
        yield content
        with suppress(ValueError):
            for _ in range(_MAX_BASE64_LAYERS):
                digits = "".join(plain_text(content).split()).rstrip("=").translate(_FROM_URL_SAFE)
                content = base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
                yield content

    def private_key(self) -> "PrivateKeyTypes | None":
        """The unencrypted key that it holds as PEM or DER, if any."""
        # Imported here because they are slow, and every command loads this file.
        from cryptography.exceptions import UnsupportedAlgorithm  # noqa: PLC0415
        from cryptography.hazmat.primitives import serialization as s  # noqa: PLC0415

        # Checking an RSA key is slow, and the libraries that sign with one do it anyway.
        for layer in self.layers():
            with suppress(ValueError, TypeError, UnsupportedAlgorithm):
                pem = clean_pem(layer)
                load = s.load_pem_private_key if pem else s.load_der_private_key
                return load(pem or layer, None, unsafe_skip_rsa_key_validation=True)
        return None


def read_account(material: KeyMaterial) -> Table:
    """A service account's JSON, with its private key as clean PEM. Empty if there is no object."""
    for layer in material.layers():
        with suppress(ValueError, RecursionError):
            # Not strict, since the key's line breaks are real ones by now.
            account = json.loads(plain_text(layer), strict=False)
            if not isinstance(account, dict):
                continue
            written = str(account.get("private_key")).encode(errors="replace")
            if key := KeyMaterial(material.name, written).private_key():
                account["private_key"] = private_pem(key).decode()
            return account
    return {}


def private_pem(key: "PrivateKeyTypes", password: bytes | None = None) -> bytes:
    from cryptography.hazmat.primitives import serialization as s  # noqa: PLC0415 (it is slow)

    encryption = s.BestAvailableEncryption(password) if password else s.NoEncryption()
    return key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, encryption)


def plain_text(content: bytes) -> str:
    """The text without a BOM, surrounding quotes or backslash escapes, however often escaped."""
    text = content.decode(json.detect_encoding(content), errors="replace")
    text = _ESCAPE.sub(lambda found: _WHITESPACE_ESCAPES.get(found[1], found[1]), text)
    return text.strip("\"'` \t\r\n\ufeff")


def clean_pem(content: bytes) -> bytes:
    """Return the content's PEM blocks with proper line breaks, or b"" if it has none."""
    lines = []
    for words, cipher, body in _PEM_BLOCK.findall(plain_text(content)):
        label = " ".join(words.split())
        lines.append(f"-----BEGIN {label}-----")
        lines += ["Proc-Type: 4,ENCRYPTED", f"DEK-Info: {cipher}", ""] if cipher else []
        lines += [*re.findall(".{1,64}", "".join(body.split())), f"-----END {label}-----"]
    return "".join(f"{line}\n" for line in lines).encode()
