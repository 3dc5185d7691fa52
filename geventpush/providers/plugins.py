"""The class that a plug-in extends, and the provider that is made from it.

They are apart so that no name of ours can ever clash with one of a plug-in's.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from geventpush.errors import InputError
from geventpush.model.outcome import Verdict, Verdicts
from geventpush.providers.base import InvalidTokenError, Options, ProviderContext
from geventpush.providers.batch_provider import (
    PROVIDER_FAULT,
    BatchProvider,
    Push,
    Request,
    what_raised,
)
from geventpush.transport.exchange import Reply


class Provider(ABC):
    """See docs/plugins.md."""

    name: ClassVar[str]
    title: ClassVar[str] = ""
    options_type: ClassVar[type[Options]] = Options
    advice: ClassVar[dict[str, str]] = {}
    devices_per_request: ClassVar[int] = 1
    groups_alike: ClassVar[bool] = False
    max_message_bytes: ClassVar[int] = 4096

    options: Any
    app: str
    post: Callable[[Request], Reply]

    @abstractmethod
    def request(self, pushes: list[Push], bearer: str | None) -> Request: ...

    @abstractmethod
    def judge(self, reply: Reply, pushes: list[Push]) -> Verdict | Verdicts | None: ...

    def sign_in(self) -> tuple[str, float] | Verdict:
        raise NotImplementedError

    @staticmethod
    def clean_token(cell: str | bytes) -> str:
        return BatchProvider.clean_token(cell)


def wrap(plugin: type[Provider]) -> type[BatchProvider]:
    class Wrapped(BatchProvider):
        name = plugin.name
        title = plugin.title or plugin.name
        options_type = plugin.options_type
        advice = {PROVIDER_FAULT: "Mend the plug-in."} | plugin.advice
        devices_per_request = plugin.devices_per_request
        groups_alike = plugin.groups_alike
        max_message_bytes = plugin.max_message_bytes
        signs_in = plugin.sign_in is not Provider.sign_in
        assumed_per_s = 1000

        def __init__(self, options: Options, provider_context: ProviderContext) -> None:
            super().__init__(options, provider_context)
            try:
                self._own = own = plugin()
                own.options, own.app, own.post = options, self.app, self.post
            except Exception as error:  # noqa: BLE001 (a plug-in may raise anything)
                raise InputError(f"Starting it {what_raised(error)}. Mend the plug-in.") from None

        def request(self, pushes: list[Push], bearer: str | None) -> Request:
            return self._own.request(pushes, bearer)

        def judge(self, reply: Reply, pushes: list[Push]) -> Verdict | Verdicts | None:
            return self._own.judge(reply, pushes)

        def sign_in(self) -> tuple[str, float] | Verdict:
            return self._own.sign_in()

        @staticmethod
        def clean_token(cell: str | bytes) -> str:
            try:
                return BatchProvider.clean_token(plugin.clean_token(cell))
            except InvalidTokenError:
                raise
            except Exception as error:  # noqa: BLE001
                raise InvalidTokenError(f"`clean_token` {what_raised(error)}") from None

    return Wrapped
