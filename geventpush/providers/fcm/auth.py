"""OAuth access tokens for a Google service account."""

import re
import time
from dataclasses import replace
from datetime import UTC
from types import SimpleNamespace
from typing import Any

from geventpush.clock import clock
from geventpush.errors import InputError, first_line
from geventpush.model.message import is_header_value
from geventpush.model.outcome import Action, Verdict
from geventpush.providers.credential import Credential, VerdictError, usable_for
from geventpush.providers.keys import KeyMaterial, plain_text, read_account
from geventpush.providers.replies import unreachable
from geventpush.transport.exchange import Reply
from geventpush.transport.tls import Dialer
from geventpush.transport.traffic import Traffic

SCOPE = "https://www.googleapis.com/auth/firebase.messaging"
WHERE_TO_GET_ONE = (
    "In the Firebase console, open Project settings > Service accounts, generate a new private"
    " key, and give that JSON file's path in `service_account_file`, or its whole content in"
    " `service_account`."
)
LEGACY_KEY = (
    f"Google shut down GCM and the legacy FCM API, and server keys with them. {WHERE_TO_GET_ONE}"
)
LOOKS_LIKE_SERVER_KEY = re.compile(r"\s*(key=)?(AAAA[\w-]{7}:[\w-]+|AIza[\w-]{35})\s*")
_ASSERTION_LIFE_S = 3600


class AccessToken(Credential):
    def __init__(self, material: KeyMaterial, dialer: Dialer) -> None:
        # Imported here because they are slow, and `status` or `pause` never needs them.
        from google.oauth2.service_account import Credentials  # noqa: PLC0415

        from geventpush.transport.poster import Poster  # noqa: PLC0415

        super().__init__()
        # With its own counters, so that the metrics count only pushes.
        self._poster, self._deadline = Poster(replace(dialer, traffic=Traffic())), dialer.deadline
        if LOOKS_LIKE_SERVER_KEY.fullmatch(plain_text(material.content)):
            raise InputError(f"{material.name} holds a legacy server key. {LEGACY_KEY}")
        account = read_account(material)
        try:
            self._account = Credentials.from_service_account_info(account, scopes=[SCOPE])  # type: ignore[no-untyped-call]
            self.project: str = account["project_id"]
            is_usable = bool(re.fullmatch(r"[\w.:-]+", self.project, re.ASCII))
        except Exception:  # noqa: BLE001 (google-auth raises many kinds, and may quote the key)
            is_usable = False
        if not is_usable:
            is_app_file = "project_info" in account
            what = "the app's google-services.json" if is_app_file else "damaged or something else"
            raise InputError(
                f"{material.name} is not a service account key: it is {what}. {WHERE_TO_GET_ONE}"
            )

    def _obtain(self, rejected: str | None) -> tuple[str, float]:
        from google.auth import exceptions  # noqa: PLC0415

        now = int(clock.now())  # google-auth would sign with the host's time
        account = self._account.with_claims({"iat": now, "exp": now + _ASSERTION_LIFE_S})
        try:
            with self._deadline():
                account.refresh(self._post)
        except exceptions.RefreshError as error:
            raise VerdictError(_judge_refusal(error, error.retryable)) from None
        except (exceptions.GoogleAuthError, OSError, ValueError, TypeError) as error:
            cause = error if isinstance(error, OSError) else OSError(first_line(error))
            raise VerdictError(unreachable("Google's token service", cause)) from None
        finally:
            self._poster.close()  # The next request is an hour away.
        token, expiry = account.token, account.expiry
        if not (isinstance(token, str) and is_header_value(token)):
            detail = "Google's token service gave no usable token"
            raise VerdictError(Verdict(Action.UNREACHABLE, "Unreachable", detail))
        life = max(1, expiry.replace(tzinfo=UTC).timestamp() - time.time()) if expiry else 3600
        return token, clock.now() + usable_for(life)

    def _post(self, url: str, body: bytes, headers: dict[str, str], **_: Any) -> object:
        """Send a request for google-auth, which takes this function as its transport."""
        if not isinstance(reply := self._poster.post(url, body, headers), Reply):
            raise ConnectionError("no reply came")
        return SimpleNamespace(status=reply.status, headers={}, data=reply.body)


def _judge_refusal(error: Exception, is_temporary: bool) -> Verdict:
    answer = error.args[1] if len(error.args) > 1 else None
    # Without an OAuth error object it is some gateway's page, which says nothing of the key.
    if is_temporary or not (isinstance(answer, dict) and "error" in answer):
        return Verdict(Action.UNREACHABLE, "Unreachable", "Google's token service is failing")
    detail = f"Google refuses the service account ({first_line(error.args[0])})"
    return Verdict(Action.HOLD, "OAuthRefused", detail)
