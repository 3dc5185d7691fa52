"""The reference that a tracked push carries, and that its app sends back with each event.

A reference is two blocks of 16 bytes, in hex. The first is the same for a whole slice: digests of
the app's and the run's names, and the time. The second is one block of AES, which holds a keyed
hash of the first block and the digest of the device's token. Whoever changes a bit of either block,
or lacks the secret, hits the right hash once in 2**64 tries. One call of AES signs a whole slice.
"""

import hashlib
import hmac
import struct
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from xxhash import xxh3_64_digest

from geventpush.model.devices import DIGEST_BYTES
from geventpush.settings import Settings

REFERENCE_KEY = "gp_ref"
REFERENCE_LENGTH = 64

Sign = Callable[[str, int, bytes], list[bytes]]
"""`Signer.sign` for one app."""

_BLOCK_BYTES = 16
_APP_BYTES = 4
_HEAD = struct.Struct(f">{_APP_BYTES}s{DIGEST_BYTES}sI")


class Reference(NamedTuple):
    app: bytes
    run: bytes
    sent_s: int
    device: bytes


def digest_app(app: str) -> bytes:
    return digest_run(app)[:_APP_BYTES]


def digest_run(run: str) -> bytes:
    return xxh3_64_digest(run.encode())


class _Key:
    def __init__(self, secret: str) -> None:
        from cryptography.hazmat.primitives import ciphers  # noqa: PLC0415 (slow to load)

        both = hmac.digest(secret.encode(errors="replace"), REFERENCE_KEY.encode(), "sha512")
        self._hash_key = both[:32]
        # Each block is a message of its own, which is the one sound use of ECB.
        self._cipher = ciphers.Cipher(ciphers.algorithms.AES(both[32:]), ciphers.modes.ECB())
        self._decrypt = self._cipher.decryptor().update

    def seal(self, head: bytes, devices: bytes) -> bytes:
        blocks = array("Q", self._hash(head) * (2 * len(devices) // DIGEST_BYTES))
        blocks[1::2] = array("Q", devices)
        return self._cipher.encryptor().update(blocks.tobytes())

    def unseal(self, head: bytes, block: bytes) -> bytes | None:
        """Return the device, or None if this key did not seal the block with that head."""
        plain = self._decrypt(block)
        is_ours = hmac.compare_digest(plain[:DIGEST_BYTES], self._hash(head))
        return plain[DIGEST_BYTES:] if is_ours else None

    def _hash(self, head: bytes) -> bytes:
        return hashlib.blake2s(head, digest_size=DIGEST_BYTES, key=self._hash_key).digest()


class Signer:
    """Signs references with the first of the secrets, and accepts those of any."""

    def __init__(self, secrets: Sequence[str]) -> None:
        self._keys = list(map(_Key, secrets))

    def sign(self, app: str, run: str, now_ms: int, devices: bytes) -> list[bytes]:
        """Return a reference for each of the packed digests."""
        head = _HEAD.pack(digest_app(app), digest_run(run), min(now_ms // 1000, 2**32 - 1))
        blocks = self._keys[0].seal(head, devices).hex(" ", _BLOCK_BYTES).encode()
        start = head.hex().encode()
        return (start + blocks.replace(b" ", b" " + start)).split() if devices else []

    def verify(self, text: str) -> Reference | None:
        """Return what the reference says, or None if it is not one of ours."""
        try:
            whole = bytes.fromhex(text) if len(text) == REFERENCE_LENGTH else b""
        except ValueError:
            return None
        for key in self._keys if len(whole) == 2 * _BLOCK_BYTES else ():
            if device := key.unseal(head := whole[:_BLOCK_BYTES], whole[_BLOCK_BYTES:]):
                app, run, sent_s = _HEAD.unpack(head)
                return Reference(app, run, sent_s, device)
        return None


def sign_for(settings: Settings, app: str) -> Sign | None:
    """Return None if the settings have no [tracking]."""
    return partial(Signer(settings.tracking.secrets).sign, app) if settings.tracking else None
