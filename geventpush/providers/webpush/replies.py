"""The push services' replies: what each calls for, and what to tell a person."""

import re
from contextlib import suppress

import msgspec

from geventpush.model.outcome import Action, Verdict
from geventpush.providers.replies import action_by_status, reason_or_status, retry_after
from geventpush.transport.exchange import Reply

_STATUSES = {
    401: Action.SUSPECT,
    403: Action.SUSPECT,
    404: Action.DEAD,
    406: Action.DELAY,  # Microsoft's 429
    410: Action.DEAD,
    429: Action.DELAY,
}
_REASONS = {"IdleTimeout": Action.RESEND, "VapidPkHashMismatch": Action.SUSPECT}
_NOT_TAKEN = {
    "dropped": Verdict(Action.FAIL, "Dropped"),
    "channelthrottled": Verdict(Action.DELAY, "ChannelThrottled"),
}
"""By `X-WNS-Status`, with which Microsoft qualifies a 201."""
_VARYING = re.compile(r"\S*\d\d\S*|\S{30,}|[^ -~]+")  # numbers, tokens, and what is not plain text
_MAX_EXPLANATION = 120
_WRONG_KEY = "`vapid_key_file` or `vapid_key` must be the key that these browsers subscribed with."
ADVICE = {
    **dict.fromkeys(["HTTP_401", "HTTP_403", "VapidPkHashMismatch"], _WRONG_KEY),
    "BadJwtToken": f"{_WRONG_KEY} Apple also refuses a `subject` that is not public.",
    "HTTP_413": "Shorten the text or the data. Firefox on Android takes about 2,900 bytes.",
    "Dropped": "Microsoft drops a push for an offline device if `ttl` is 0, or if it is blocked.",
    "HostNotAllowed": "Add the push service to `allowed_hosts`, if you trust it.",
}


class _Body(msgspec.Struct):
    reason: str | None = None
    """Only Apple gives one."""
    errno: int | None = None
    """Only Mozilla gives one, with a `message`."""
    message: str | None = None


_decode = msgspec.json.Decoder(_Body).decode


def judge(reply: Reply) -> Verdict | None:
    if 200 <= reply.status < 300:
        status = reply.header("x-wns-status") or reply.header("x-wns-notificationstatus") or ""
        return _NOT_TAKEN.get(status.lower())
    body = _Body()
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        body = _decode(reply.body)
    reason = reason_or_status(body.reason, reply)
    action = _REASONS.get(reason) or _STATUSES.get(reply.status) or action_by_status(reply.status)
    if action is not Action.DEAD and (words := _explanation(reply, body)):
        reason = f"{reason}: {words}"
    return Verdict(action, reason, retry_after_s=retry_after(reply))


def _explanation(reply: Reply, body: _Body) -> str:
    """Microsoft's or Mozilla's words. Reasons are counted and logged, so what varies is cut out."""
    if body.errno is None:
        return _steady(reply.header("x-wns-error-description") or "")
    return f"errno {body.errno}, {_steady(body.message or '')}".removesuffix(", ")


def _steady(words: str) -> str:
    return _VARYING.sub("...", words[:300].strip().removesuffix("."))[:_MAX_EXPLANATION]
