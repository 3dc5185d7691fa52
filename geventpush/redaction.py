"""Keeps secrets out of messages, even secrets that were put in the wrong setting.

Drivers, servers and the system quote what they are given. So the settings register each value that
might be a secret, and every error and log line passes through `redact`.
"""

import os
import re
from itertools import takewhile
from operator import eq
from pathlib import Path

NOT_SHOWN = "(not shown)"
_MAX_SECRETS = 2000
_SHORTEST_SECRET = 6
_RECOGNISED_START = 32
"""A secret is recognised by this many first characters, since a message may cut it short."""

_FILE_NAME = re.compile(
    r"[\w ./~+,()-]+\.(?:p8|p12|pfx|pem|crt|cer|der|key|json|toml|txt|[ct]sv|gz|db|sqlite3?)",
    re.IGNORECASE,
)
_KEY_OR_LOGIN = re.compile(r"-----BEGIN|:/+[^/@:]{0,100}:[^@]{1,200}@")
_IP_ADDRESS = re.compile(r"\d+(?:\.\d+){3}(?::\d+)?")
_LONG_WORD = re.compile(r"[\w+/=-]{16,}", re.ASCII)
_CHANGE_OF_KIND = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])")

_stand_ins: dict[str, str] = {}


def is_file_name(text: str) -> bool:
    return bool(_FILE_NAME.fullmatch(text))


def looks_secret(text: str) -> bool:
    """Whether the text is a PEM key, a URL with a password, or as mixed as a generated secret."""
    text = text[:10_000]
    is_mixed = any(len(_CHANGE_OF_KIND.findall(word)) > 2 for word in _LONG_WORD.findall(text))
    return bool(_KEY_OR_LOGIN.search(text)) or (is_mixed and not is_file_name(text))


def shown_path(path: Path) -> str:
    """Return the path for a message, hiding a part that does not exist and might be a secret."""
    found = next(each for each in (path, *path.parents, Path()) if os.path.lexists(each))
    missing = str(path.relative_to(found))
    is_secret = looks_secret(missing) or re.search(r"[\n\"=]", missing)
    return f"{found / NOT_SHOWN}" if is_secret else str(path)


def register(secret: str, stand_in: str) -> None:
    """Make `redact` replace the secret with `stand_in`.

    Short values, plain words and IP addresses are not hidden, since that would garble messages.
    """
    secret = secret.strip()
    if len(secret) < _SHORTEST_SECRET or _IP_ADDRESS.fullmatch(secret):
        return
    for spelling in (secret, secret.lower(), repr(secret)[1:-1]):
        is_word = len(spelling) < 16 and spelling.isalpha() and spelling.islower()
        if not is_word:
            _stand_ins[spelling] = stand_in
    while len(_stand_ins) > _MAX_SECRETS:
        del _stand_ins[next(iter(_stand_ins))]


def redact(text: str) -> str:
    found = [secret for secret in list(_stand_ins) if secret[:_RECOGNISED_START] in text]
    for secret in sorted(found, key=len, reverse=True):
        start, stand_in = secret[:_RECOGNISED_START], _stand_ins.get(secret, NOT_SHOWN)
        ends = [other.removeprefix(start) for other in found if other.startswith(start)]
        text, *pieces = text.split(start)
        for piece in pieces:
            quoted = max(sum(takewhile(bool, map(eq, piece, end))) for end in ends)
            text += stand_in + piece[quoted:]
    return text
