"""The replies for HarmonyOS NEXT: their verdicts, and the advice for each reason."""

from msgspec import Struct

from geventpush.model.outcome import Action, Verdict, Verdicts
from geventpush.providers.huawei.replies import PARTIAL, judge_whole, read_result
from geventpush.providers.replies import is_code, parse_json
from geventpush.transport.exchange import Reply

NO_APP_ID = Verdict(Action.HOLD, "NoAppId", "The message has a `template_id`")
_ALL_REFUSED = "80300007"
_CODES = {
    Action.REAUTH: "80200001 80200005 HTTP_401",
    Action.HOLD: "80300002 80300036 80300037 HTTP_404",
    Action.RETRY: "80300029 81000001",
}
_ACTIONS = {code: action for action, codes in _CODES.items() for code in codes.split()}

_WRONG_KEY = (
    "`service_account_file` or `service_account` must be a service account's key of the app's own"
    " project, from Huawei's API Console. Also check the clock of Redis's host."
)
_PENALTY = "Huawei has penalised the app. Settle that in AppGallery Connect."
_NO_RIGHT = "The app may not send this `push_type`. Apply for it in AppGallery Connect."
_ABOUT_THE_APP = {
    "noPushTypeRight": _NO_RIGHT,
    "noRightToSendThisLiveNotificationEvent": _NO_RIGHT,
    "disableSendHuaweiMsgBecauseOfPenalty": _PENALTY,
    "appinfoError": "Huawei does not know the app. Create it in AppGallery Connect.",
    "differentImgVerifyPolicy": "Have Huawei vet the image for this `push_type`.",
    "atomicUnableSendUnsubscribedMsg": "An atomic service may not send this `push_type`.",
    "notSupportPlayVoice": "The category PLAY_VOICE needs `push_type = 2`.",
}
"""The causes for refusing a token that blame the app or the message, each with its advice."""
_CAUSES = {
    **dict.fromkeys(["tokenFormatError", "tokenPlatformNotSupport"], Action.DEAD),
    "noRight": Action.SUSPECT,
}
ADVICE = {
    **_ABOUT_THE_APP,
    **dict.fromkeys(["80200001", "80200005", "80300036", "HTTP_401", "HTTP_404"], _WRONG_KEY),
    **dict.fromkeys(
        ["noRight", _ALL_REFUSED],
        "The tokens are of another project than the service account, or from before the phones"
        " were upgraded to HarmonyOS NEXT.",
    ),
    "80300002": "Enable Push Kit for the service account's project in AppGallery Connect.",
    "80300037": _PENALTY,
    NO_APP_ID.reason: "Set `app_id` to the atomic service's APP ID, from AppGallery Connect.",
    "80100003": "Huawei refuses the message's structure. Check [message.harmony].",
    "80100022": "Huawei has not vetted the `image`. Have that done, or remove it.",
}


class _Refused(Struct, rename="camel"):
    illegal_tokens: dict[str, list[str]] = {}


def judge(reply: Reply, tokens: list[str]) -> Verdict | Verdicts | None:
    code, said = read_result(reply)
    if code in (PARTIAL, _ALL_REFUSED):
        return _judge_by_cause(code, said, tokens)
    return judge_whole(reply, code, _ACTIONS)


def _judge_by_cause(code: str, said: str, tokens: list[str]) -> Verdict | Verdicts:
    """Judge the tokens that `msg` lists. After a partial success, the others were sent."""
    listed = parse_json(said.encode(), _Refused).illegal_tokens
    by_token: dict[str, Verdict] = {}
    for cause, refused in listed.items():
        by_token |= dict.fromkeys(refused, _verdict(cause if is_code(cause) else code, code))
    if code == _ALL_REFUSED:
        usual = Verdict(Action.SUSPECT, code)
        return {at: by_token.get(token, usual) for at, token in enumerate(tokens)} or usual
    if not by_token or not by_token.keys() <= set(tokens):
        return Verdict(Action.UNCLEAR, code)
    return {at: by_token[token] for at, token in enumerate(tokens) if token in by_token}


def _verdict(cause: str, code: str) -> Verdict:
    if cause in _ABOUT_THE_APP:
        # If others were sent, these are tokens of another app in the same project.
        return Verdict(Action.HOLD if code == _ALL_REFUSED else Action.FAIL, cause)
    return Verdict(_CAUSES.get(cause, Action.FAIL), cause)
