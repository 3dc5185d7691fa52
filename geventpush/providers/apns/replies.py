"""Apple's replies: their verdicts, and the advice for each reason."""

import msgspec

from geventpush.model.outcome import Action, Verdict
from geventpush.providers.base import CERTIFICATE_EXPIRED
from geventpush.providers.replies import action_by_status, parse_json, reason_or_status, retry_after
from geventpush.transport.exchange import Reply

_REASONS = {
    Action.SUSPECT: "BadDeviceToken DeviceTokenNotForTopic",
    Action.FAIL: """BadCollapseId BadExpirationDate BadMessageId BadPriority InvalidPushType
        DuplicateHeaders MissingDeviceToken PayloadEmpty BadPath MethodNotAllowed
        PayloadTooLarge ChannelNotRegistered BadChannelId MissingChannelId""",
    Action.HOLD: """BadTopic MissingTopic TopicDisallowed InvalidProviderToken MissingProviderToken
        BadCertificate BadCertificateEnvironment BadEnvironmentKeyIdInToken
        BadEnvironmentKeyInToken Forbidden FeatureNotEnabled CannotCreateChannelConfig
        TopicMismatch""",
    Action.RESEND: "IdleTimeout",
    Action.RESEND_THEN_HOLD: "UnrelatedKeyIdInToken",
    Action.REAUTH: "ExpiredProviderToken",
    Action.DEAD: "Unregistered ExpiredToken",
    Action.DELAY: "TooManyRequests",
    Action.RETRY: "TooManyProviderTokenUpdates InternalServerError ServiceUnavailable Shutdown",
}
ACTIONS = {reason: action for action, reasons in _REASONS.items() for reason in reasons.split()}
ABOUT_THE_CREDENTIAL = (Action.HOLD, Action.RESEND_THEN_HOLD, Action.REAUTH)
SERVER_FAULT_WAIT_S = 15 * 60

_WRONG_TOPIC = "`topic` must be the bundle id of the app that these tokens came from."
_WRONG_KEY = (
    "Check that `key_id` and `team_id` belong to `key_file` or `key`, and that it is not revoked."
)
ADVICE = {
    "BadDeviceToken": (
        "The likely cause is the wrong `environment`: builds from Xcode have"
        ' "sandbox" tokens, and TestFlight and App Store builds have "production" ones.'
    ),
    **dict.fromkeys(["BadTopic", "MissingTopic", "TopicMismatch"], _WRONG_TOPIC),
    "DeviceTokenNotForTopic": f"{_WRONG_TOPIC} Calls and Live Activities have tokens of their own.",
    "FeatureNotEnabled": (
        "Turn on Broadcast Capability under Push Notifications, for the app's identifier on"
        " Apple's developer site."
    ),
    "CannotCreateChannelConfig": "The app has 10,000 channels. Delete those that are over.",
    **dict.fromkeys(
        ["ChannelNotRegistered", "BadChannelId"],
        "The channel was deleted, or is of the other `environment`. See `channels list`.",
    ),
    "TopicDisallowed": f"The key or certificate may not send to this topic. {_WRONG_TOPIC}",
    **dict.fromkeys(["InvalidProviderToken", "UnrelatedKeyIdInToken", "Forbidden"], _WRONG_KEY),
    "MissingProviderToken": "Apple saw no credential. Set `key_file`, or a valid `cert_file`.",
    "ExpiredProviderToken": "Apple calls a new token expired. Set the clock of Redis's host right.",
    "BadCertificate": (
        "Apple refuses `cert_file` or `cert`. Make a new push certificate, or use a .p8 key."
    ),
    "BadCertificateEnvironment": (
        "The certificate in `cert_file` or `cert` is for the other `environment`. Change either."
    ),
    # Apple's manual has the first spelling, and its servers send the second.
    **dict.fromkeys(
        ["BadEnvironmentKeyIdInToken", "BadEnvironmentKeyInToken"],
        "The key in `key_file` or `key` is for the other `environment`. Change either.",
    ),
    CERTIFICATE_EXPIRED: "Replace it, or use a .p8 key, which never expires.",
}


class _Body(msgspec.Struct):
    reason: str | None = None
    timestamp: int | None = None


def action_for(status: int, reason: str) -> Action:
    """Look up the action for one of Apple's reasons. Only a 410 retires a token."""
    action = ACTIONS.get(reason)
    if action is None or (action is Action.DEAD and status != 410):
        return action_by_status(status)
    return action


def judge(reply: Reply) -> Verdict:
    body = parse_json(reply.body, _Body)
    reason = reason_or_status(body.reason, reply)
    action = action_for(reply.status, reason)
    if action is Action.DEAD:
        is_instant = body.timestamp is not None and 0 < body.timestamp < 10**14
        return Verdict(action, reason, dead_since_ms=body.timestamp if is_instant else None)
    if reason == "Shutdown":
        reply.retire_connection()
    advised_s = SERVER_FAULT_WAIT_S if reply.status >= 500 else 0
    return Verdict(action, reason, retry_after_s=retry_after(reply), advised_delay_s=advised_s)
