"""Recognises tokens that an audience lists under the wrong platform, to warn of them."""

import re
from collections.abc import Iterator

_FCM_TOKEN = re.compile(r"([\w-]+:)?APA91")
_APNS_TOKEN = re.compile(r"[0-9a-fA-F]{64}")
_EXPO_STARTS = ("ExponentPushToken[", "ExpoPushToken[")


class MisplacedTokens:
    def __init__(self) -> None:
        self._fcm = self._apns = self._expo = 0

    def add_skipped(self, platform: str | None, tokens: list[str]) -> None:
        if platform != "fcm":
            self._fcm += sum(map(bool, map(_FCM_TOKEN.match, tokens)))
        if platform != "expo":
            self._add_expo(tokens)

    def add_queued(self, provider: str, tokens: list[str]) -> None:
        """Only FCM's rows can hold another's token here, since any word passes for one of FCM."""
        if provider == "fcm":
            self._apns += sum(map(bool, map(_APNS_TOKEN.fullmatch, tokens)))
            self._add_expo(tokens)

    def warnings(self) -> Iterator[str]:
        if self._fcm:
            yield (
                f"{self._fcm:,} skipped rows have what look like FCM tokens under another"
                " platform. An iPhone or a browser that registered through Firebase is sent to by"
                " FCM: select `'fcm' AS platform`, or write `fcm` in those rows."
            )
        if self._apns:
            yield (
                f"{self._apns:,} rows for FCM have what look like APNs tokens, which FCM"
                " refuses. Give those rows the platform `apns`."
            )
        if self._expo:
            yield (
                f"{self._expo:,} rows have what look like Expo tokens, which only Expo's"
                " service takes. Give those rows the platform `expo`, and the app an"
                " [apps.NAME.expo] section."
            )

    def _add_expo(self, tokens: list[str]) -> None:
        if "PushToken[" in "".join(tokens):
            self._expo += sum(token.startswith(_EXPO_STARTS) for token in tokens)
