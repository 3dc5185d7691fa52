"""The push services' replies: their verdicts, and the advice for each reason."""

import re

import msgspec

from geventpush.model.outcome import Action, Verdict
from geventpush.providers.replies import action_by_status, parse_json, reason_or_status, retry_after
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
"""By the header `X-WNS-Status`, with which Microsoft says that a 201 was no acceptance."""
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


def judge(reply: Reply) -> Verdict | None:
    if 200 <= reply.status < 300:
        status = reply.header("x-wns-status") or reply.header("x-wns-notificationstatus") or ""
        return _NOT_TAKEN.get(status.lower())
    body = parse_json(reply.body, _Body, strict=True)
    reason = reason_or_status(body.reason, reply)
    action = _REASONS.get(reason) or _STATUSES.get(reply.status) or action_by_status(reply.status)
    if action is not Action.DEAD and (words := _explanation(reply, body)):
        reason = f"{reason}: {words}"
    return Verdict(action, reason, retry_after_s=retry_after(reply))


def _explanation(reply: Reply, body: _Body) -> str:
    """Microsoft's or Mozilla's explanation, less the parts that vary, since reasons are counted."""
    if body.errno is None:
        return _without_varying_parts(reply.header("x-wns-error-description") or "")
    return f"errno {body.errno}, {_without_varying_parts(body.message or '')}".removesuffix(", ")


def _without_varying_parts(words: str) -> str:
    return _VARYING.sub("...", words[:300].strip().removesuffix("."))[:_MAX_EXPLANATION]
