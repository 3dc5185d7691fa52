"""Xiaomi's replies, whose result is in the body: their verdicts, and the advice for each reason."""

from msgspec import Struct

from geventpush.model.outcome import Action, Verdict, Verdicts
from geventpush.providers.batch_provider import Judgement
from geventpush.providers.replies import (
    action_by_status,
    parse_json,
    reason_or_status,
    until_next_day_s,
)
from geventpush.transport.exchange import Reply

_BEIJING = 8
_BAD_ID, _MALFORMED_ID = "BadRegId", "66007"
_PARTS = 10
_CODES = {
    Action.RETRY: "Minus1 1 10001 10002 10003 20607 22102 26003 65029",
    Action.THROTTLE: "10027 200002 HTTP_429",
    Action.QUOTA: "10034 200001",
    Action.HOLD: """21301 21302 22000 22006 22007 22022 10031 10036 27001
        HTTP_401 HTTP_403 HTTP_404""",
    Action.SUSPECT: f"10029 20301 {_MALFORMED_ID}",
}
_ACTIONS = {code: action for action, codes in _CODES.items() for code in codes.split()}

_WRONG_SECRET = "`app_secret` must be the app's AppSecret from Xiaomi's console, not its AppKey."
_WRONG_APP = (
    "Check that `package_name` is the app of `app_secret`, and that Xiaomi's console shows its"
    " push service as enabled."
)
ADVICE = {
    **dict.fromkeys(["21301", "21302", "HTTP_401", "HTTP_403"], _WRONG_SECRET),
    **dict.fromkeys(["22000", "22006", "22007", "22022", "10031", "10036"], _WRONG_APP),
    **dict.fromkeys(
        [_BAD_ID, *_CODES[Action.SUSPECT].split()],
        "Xiaomi knows none of a request's ids: they are gone, or another app's.",
    ),
    **dict.fromkeys(
        _CODES[Action.QUOTA].split(),
        "Send less marketing, or send service messages with a `template_id`.",
    ),
    "27001": "Set `channel_id` to a channel that Xiaomi has approved for the app.",
    "HTTP_404": "Check `endpoint`, which takes only a scheme, a host and a port.",
}


class _Data(Struct):
    bad_regids: str | None = None


class _Body(Struct):
    code: int | None = None
    data: _Data | None = None


def judge(reply: Reply, tokens: list[str]) -> Verdict | Verdicts | Judgement:
    body = parse_json(reply.body, _Body)
    if reply.status == 200 and body.code == 0:
        return _judge_bad_ids((body.data and body.data.bad_regids) or "", tokens)
    # A reason cannot start with a minus sign.
    code = reason_or_status(str(body.code or "").replace("-", "Minus"), reply)
    if code == "HTTP_200":
        return Verdict(Action.DOUBT, code, "the reply has no result")
    if code == _MALFORMED_ID and len(tokens) > 1:
        # One such id may fail a whole request, so the others go again in smaller ones.
        parts = (range(first, len(tokens), _PARTS) for first in range(min(_PARTS, len(tokens))))
        return Judgement(regrouped=list(map(list, parts)))
    usual = _ACTIONS.get(f"HTTP_{reply.status}") or action_by_status(reply.status)
    action = _ACTIONS.get(code, usual)
    wait_s = until_next_day_s(_BEIJING) if action is Action.QUOTA else None
    return Verdict(action, code, retry_after_s=wait_s)


def _judge_bad_ids(listed: str, tokens: list[str]) -> Verdicts:
    """Xiaomi gives no cause, so an id is dead only if another of the request has passed."""
    bad = set(map(str.strip, listed.split(",")))
    positions = [at for at, token in enumerate(tokens) if token in bad]
    action = Action.DEAD if len(positions) < len(tokens) else Action.SUSPECT
    return dict.fromkeys(positions, Verdict(action, _BAD_ID))
