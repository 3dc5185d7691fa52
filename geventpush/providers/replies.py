"""Helpers with which every provider turns replies and network errors into verdicts."""

import re
import ssl
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TypeVar

import msgspec

from geventpush.clock import clock
from geventpush.errors import first_line
from geventpush.model.outcome import Action, Verdict
from geventpush.transport.exchange import NoReply, Reply

MAX_RETRY_AFTER_S = 3600
DAY_S = 86_400
_PAST_MIDNIGHT_S = 300
UNREACHABLE = "Unreachable"
_REASON = re.compile(r"[A-Za-z0-9][A-Za-z0-9_]{0,63}")
_CLIENT_CERTIFICATE_REFUSED = re.compile(r"ALERT_(\w*CERTIFICATE|UNKNOWN_CA)")

T = TypeVar("T")


def parse_json(body: bytes, shape: type[T], *, strict: bool = False) -> T:
    """Decode a reply's body. If it is not such JSON, return the shape with its defaults."""
    try:
        return msgspec.json.decode(body, type=shape, strict=strict)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return shape()


def is_code(reason: object) -> bool:
    """Whether it is a short, plain code. Only such a reason is safe to count and to log."""
    return isinstance(reason, str) and bool(_REASON.fullmatch(reason))


def reason_or_status(reason: object, reply: Reply) -> str:
    return str(reason) if is_code(reason) else f"HTTP_{reply.status}"


def action_by_status(status: int) -> Action:
    """The action for a reply that its provider's table does not list. It never retires a token."""
    return Action.RETRY if status == 429 or status >= 500 else Action.FAIL


def retry_after(reply: Reply) -> float | None:
    value = (reply.header("retry-after") or "").strip()
    if re.fullmatch(r"[0-9]{1,10}", value):
        return min(int(value), MAX_RETRY_AFTER_S)
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(value)
        wait = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - clock.now()
        return min(max(wait, 0), MAX_RETRY_AFTER_S)
    return None


def until_next_day_s(utc_offset_h: int) -> float:
    """The wait for a daily quota. It ends at 00:05, in case the provider's clock is behind ours."""
    return DAY_S - (clock.now() + utc_offset_h * 3600 - _PAST_MIDNIGHT_S) % DAY_S


def without_reply(problem: NoReply) -> Verdict:
    action = Action.FAIL if problem is NoReply.MALFORMED else Action.DOUBT
    when = " within `request_timeout`" if problem is NoReply.TIMED_OUT else ""
    return Verdict(action, problem.value, f"requests left and no reply came{when}")


def unreachable(whom: str, error: OSError) -> Verdict:
    words = first_line(error.strerror or error)
    if isinstance(error, ssl.SSLCertVerificationError):
        words = f"its certificate is not trusted ({error.verify_message}); see `ca_file`"
    elif _CLIENT_CERTIFICATE_REFUSED.search(words):
        return Verdict(Action.HOLD, "BadCertificate", f"The TLS handshake was refused: {words}")
    return Verdict(Action.UNREACHABLE, UNREACHABLE, f"Cannot reach {whom}: {words}")
