"""Huawei's replies, whose result is in the body: their verdicts, and the advice for each reason."""

from collections.abc import Mapping
from contextlib import suppress

import msgspec
from msgspec import Struct

from geventpush.model.outcome import Action, Verdict, Verdicts
from geventpush.providers.replies import action_by_status, parse_json, reason_or_status
from geventpush.transport.exchange import Reply

_SUCCESS, PARTIAL = "80000000", "80100000"
_CODES = {
    Action.SUSPECT: "80300007",
    Action.REAUTH: "80200001 80200003 80200005 HTTP_401",
    Action.HOLD: "80300002 80300011 80300013 80600003 HTTP_404",
    Action.RETRY: "80100017 81000001",
}
_ACTIONS = {code: action for action, codes in _CODES.items() for code in codes.split()}

_WRONG_APP = (
    "Take `client_id` and `client_secret` from the app in AppGallery Connect, not the project."
)
ADVICE = {
    **dict.fromkeys(["OAuthRefused", "80200001", "80600003", "HTTP_401", "HTTP_404"], _WRONG_APP),
    "80300007": "Huawei knows none of a request's tokens: they are gone, or another app's.",
    "80300002": "The app may not send. Enable Push Kit for it in AppGallery Connect.",
    "80300011": "The app may not use high priority. Remove `priority`, or apply for it.",
    "80300013": "Mend the receipt address of the app in AppGallery Connect.",
    "80100003": "Huawei refuses the message's structure. Check [message.huawei].",
    "80100016": "Huawei takes the text for sensitive content. Reword it.",
}


class _Body(Struct):
    code: str | int = ""
    msg: str = ""


class _Partial(Struct):
    illegal_tokens: list[str]


def judge(reply: Reply, tokens: list[str]) -> Verdict | Verdicts | None:
    code, said = read_result(reply)
    if reply.status == 200 and code == PARTIAL:
        return _judge_partial(said, tokens)
    return judge_whole(reply, code, _ACTIONS)


def read_result(reply: Reply) -> tuple[str, str]:
    """The `code` of a reply in any version of Huawei's API, and its `msg`."""
    body = parse_json(reply.body, _Body, strict=True)
    return reason_or_status(str(body.code), reply), body.msg


def judge_whole(reply: Reply, code: str, actions: Mapping[str, Action]) -> Verdict | None:
    """Judge a reply that lists no tokens, by one version's table of codes."""
    if reply.status in (429, 503):  # 503 is its flow control
        return Verdict(Action.THROTTLE, code)
    if reply.status == 200 and code == _SUCCESS:
        return None
    if code == "HTTP_200":
        return Verdict(Action.DOUBT, code, "the reply has no result")
    usual = Action.REAUTH if reply.status == 401 else action_by_status(reply.status)
    return Verdict(actions.get(code, usual), code)


def _judge_partial(said: str, tokens: list[str]) -> Verdict | Verdicts:
    """Judge a partial success. The valid tokens were sent, so no device is ever sent again."""
    with suppress(msgspec.DecodeError):
        illegal = set(msgspec.json.decode(said, type=_Partial).illegal_tokens)
        if illegal and illegal.issubset(tokens):
            dead = Verdict(Action.DEAD, PARTIAL)
            return {at: dead for at, token in enumerate(tokens) if token in illegal}
    return Verdict(Action.UNCLEAR, PARTIAL)
