"""APNs device tokens, in the spellings that apps really store."""

import base64
import re

from geventpush.providers.addresses import are_spelled_with
from geventpush.providers.base import InvalidTokenError

MAX_HEX_DIGITS = 512
_KNOWN_BYTE_LENGTHS = (32, 80)
_HEX = re.compile(rf"(?:[0-9a-f]{{2}}){{1,{MAX_HEX_DIGITS // 2}}}")
_WRAPPERS = re.compile(
    r"""(?:optional\()? ["'<]?                 # Swift's Optional(...); NSData's <...> before iOS 13
        (?:\{length=\d+,bytes=)?               # NSData's description since iOS 13
        (?:0x|\\x)?                            # a binary column, exported
        (?P<digits>[0-9a-f]+ | [0-9a-f]{2}(?:[-:][0-9a-f]{2})+)
        \}? ["'>]? \)?""",
    re.VERBOSE,
)
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{43}=|[A-Za-z0-9+/_-]{107}=")


def are_clean(tokens: list[str]) -> bool:
    return are_spelled_with(tokens, b"0123456789abcdef", range(2, MAX_HEX_DIGITS + 1, 2))


def clean_token(cell: str | bytes) -> str:
    """Return it in lower-case hex. Apple says not to assume a length, so none is demanded."""
    if isinstance(cell, bytes):
        is_text = cell.isascii() and len(cell) not in _KNOWN_BYTE_LENGTHS
        cell = cell.decode() if is_text else cell.hex()
    text = "".join(cell.split())
    if _BASE64.fullmatch(text):
        return base64.b64decode(text.replace("-", "+").replace("_", "/")).hex()
    match = _WRAPPERS.fullmatch(text.lower())
    digits = match["digits"].replace("-", "").replace(":", "") if match else ""
    if _HEX.fullmatch(digits):
        return digits
    if text.startswith("{length=") and "..." in text:
        raise InvalidTokenError("the app stored a shortened description of the APNs token")
    raise InvalidTokenError("not an APNs token, which is an even number of hex digits")
