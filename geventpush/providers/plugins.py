"""The class that a plug-in extends, and `wrap`, which adapts a plug-in to a BatchProvider.

A plug-in does not extend BatchProvider itself, so that no name of ours can clash with its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from geventpush.errors import InputError
from geventpush.model.message import Message
from geventpush.model.outcome import Verdict, Verdicts
from geventpush.providers.base import InvalidTokenError, ProviderContext
from geventpush.providers.batch_provider import (
    PROVIDER_FAULT,
    BatchProvider,
    Push,
    Request,
    describe_exception,
)
from geventpush.providers.options import Options
from geventpush.transport.exchange import Reply

_SECTION_TYPES: dict[type, type] = {}


class Provider(ABC):
    """The base class of a plug-in. docs/plugins.md describes each member."""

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

    def __init_subclass__(cls, section: type | None = None, **others: Any) -> None:
        # An argument of the class, because a subclass may already use any name of a member.
        super().__init_subclass__(**others)
        if section:
            _SECTION_TYPES[cls] = section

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
        section_type = next(filter(None, map(_SECTION_TYPES.get, plugin.__mro__)), None)
        assumed_per_s = 1000

        def __init__(self, options: Options, context: ProviderContext) -> None:
            super().__init__(options, context)
            try:
                self._own = own = plugin()
                own.options, own.app, own.post = options, self.app, self.post
            except Exception as error:  # noqa: BLE001 (a plug-in may raise anything)
                raise InputError(
                    f"Starting it {describe_exception(error)}. Mend the plug-in."
                ) from None

        def request(self, pushes: list[Push], bearer: str | None) -> Request:
            return self._own.request(pushes, bearer)

        def judge(self, reply: Reply, pushes: list[Push]) -> Verdict | Verdicts | None:
            return self._own.judge(reply, pushes)

        def sign_in(self) -> tuple[str, float] | Verdict:
            return self._own.sign_in()

        @classmethod
        def check_message(cls, message: Message) -> None:
            if message.section(cls.name):
                _check_section(message, cls)

        @staticmethod
        def clean_token(cell: str | bytes) -> str:
            try:
                return BatchProvider.clean_token(plugin.clean_token(cell))
            except InvalidTokenError:
                raise
            except Exception as error:  # noqa: BLE001
                raise InvalidTokenError(f"`clean_token` {describe_exception(error)}") from None

    return Wrapped


def _check_section(message: Message, kind: type[BatchProvider]) -> None:
    key = f"message.{kind.name}"
    if kind.section_type is None:
        raise InputError(f"{kind.title} takes no section of its own. Remove `{key}`.", key)
    try:
        kind.read_section(message, kind.section_type)
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001 (from the section's own `__post_init__`)
        raise InputError(
            f"Checking `{key}` {describe_exception(error)}. Mend the plug-in.", key
        ) from None
