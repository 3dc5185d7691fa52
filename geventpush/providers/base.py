"""The base class of providers. A provider knows nothing of Redis or runs."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import msgspec
from msgspec import NODEFAULT
from msgspec.structs import fields, replace

from geventpush.documents import Table, check_keys, convert, suggest
from geventpush.errors import InputError, UnreachableError
from geventpush.model.message import MAX_COLLAPSE_ID_BYTES, Message
from geventpush.model.outcome import Action, Verdict, Verdicts
from geventpush.model.personal import PayloadTemplate, has_mark
from geventpush.providers.credential import Credential, VerdictError
from geventpush.providers.envelopes import Batch, Envelope
from geventpush.providers.keys import KeyMaterial
from geventpush.providers.options import Options, ca_pem
from geventpush.settings import Settings
from geventpush.transport.exchange import MaySend
from geventpush.transport.tls import Dialer
from geventpush.transport.traffic import Traffic
from geventpush.units import Duration, Rate

ShareCredential = Callable[[str, str | None, str], str]
"""A compare-and-set on a token that all daemons share, called with (name, stale, fresh). It stores
`fresh` if nothing or `stale` is stored, and returns what is stored afterwards."""

CERTIFICATE_EXPIRED = "CertificateExpired"
EXPIRY_WARNING_DAYS = 30
MAX_TOKEN_LENGTH = 4096

T = TypeVar("T")
_fields: Callable[[type], Any] = cache(fields)


class InvalidTokenError(ValueError):
    """A cell holds no valid token. The text becomes the row's reason, so it must not quote it."""


@dataclass(frozen=True, slots=True)
class ProviderContext:
    """What a provider is given besides its options."""

    app: str
    resolve: Callable[[str], Path]
    """Makes a path from the settings absolute."""
    request_timeout: float
    share: ShareCredential
    traffic: Traffic = field(default_factory=Traffic)


class Provider(ABC):
    """One app's way to send through one gateway.

    The class methods check and encode, and need no secret, so commands and dry runs call them too.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    options_type: ClassVar[type[Options]] = Options
    advice: ClassVar[dict[str, str]] = {}
    """By a verdict's reason: the likely cause and the remedy, shown when it stops a campaign."""
    feature: ClassVar[str | None] = None
    """The name in the gate of a provider that is newer than some daemons."""
    skip_tokens_after: ClassVar[tuple[str, ...]] = ()
    """Reasons of a SUSPECT verdict after which campaigns skip that token for 30 days."""
    assumed_per_s: ClassVar[int] = 25_000
    """The devices a second that forecasts assume for one daemon; see docs/performance.md."""
    content_keys: ClassVar[tuple[str, ...]] = (
        "title", "body", "data", "image", "sound", "badge", "silent",
    )  # fmt: skip
    """The keys of [message] of which one is enough for a push. Its own section is enough too."""
    section_type: ClassVar[type | None] = dict
    """The type of its section of a message, for the OpenAPI document. None if it takes none."""
    section_tables: ClassVar[Table] = {}
    """The nested keys of its section that hold tables. There, PHP's [] is read as {}."""
    max_message_bytes: ClassVar[int] = 4096
    max_topic_bytes: ClassVar[int | None] = None
    """The limit on a message to a topic or a condition, where that is lower than a device's."""
    check_texts: ClassVar["staticmethod[[bytes], None] | None"] = None
    """Given a device's payload, it raises InputError if one of the texts has a length over its own
    limit. None if the provider has no such limits."""
    has_channels: ClassVar[bool] = False
    has_calls: ClassVar[bool] = False
    """Whether it tells calls from other pushes, and stores none that lacks a `ttl`."""
    devices_per_request = 1
    probe_size = 1
    """How many devices the first probe of a back-off has. Later probes have one."""
    receipts_after_ms: int | None = None
    """How long after a push its receipt is fetched. None if there are no receipts to fetch."""
    receipts_per_request: ClassVar[int] = 1

    def __init__(self, options: Any, context: ProviderContext) -> None:
        self.options, self.app = options, context.app
        self.rate: Rate = options.rate
        self.ramp: Duration = options.ramp
        self.dialer = Dialer(
            context.resolve(options.ca_file) if options.ca_file else None,
            options.proxy,
            options.proxy_password,
            ca_pem(options),
            context.request_timeout,
            options.max_connections,
            context.traffic,
        )
        self.credential: Credential | None = None
        self.credential_file = ""
        """The path of its key or certificate, or the setting that holds it. It is safe to log."""
        self.credential_ends: datetime | None = None
        self.is_closed = False

    @property
    def has_expired(self) -> bool:
        return self.credential_ends is not None and self.credential_ends < datetime.now(UTC)

    @classmethod
    def option(cls, settings: Settings, app: str, key: str) -> Any:
        """Read one of its settings. The others are not read, so their secrets may be missing."""
        declared = next(each for each in _fields(cls.options_type) if each.name == key)
        if key in settings.raw("apps", app, cls.name):
            return settings.section(declared.type, "apps", app, cls.name, key)
        return declared.default_factory() if declared.default is NODEFAULT else declared.default

    @classmethod
    def check_keys(cls, settings: Settings, app: str) -> None:
        raw = settings.raw("apps", app, cls.name)
        check_keys(raw, cls.options_type, settings.path, f"apps.{app}.{cls.name}")

    @staticmethod
    @abstractmethod
    def clean_token(cell: str | bytes) -> str:
        """Return the canonical token, which needs no escaping, or raise InvalidTokenError."""

    @classmethod
    def token_cleaner(cls, settings: Settings, app: str) -> Callable[[str | bytes], str]:
        """Return a `clean_token` that also refuses whatever the app's settings forbid."""
        return cls.clean_token

    @staticmethod
    def are_clean(tokens: list[str]) -> bool:
        """A fast path: True if `clean_token` would change no token, and False if unsure."""
        return False

    @classmethod  # noqa: B027 (some have no rules of their own)
    def check_message(cls, message: Message) -> None:
        """Raise InputError if the provider would refuse it for every device, size apart."""

    @classmethod
    def read_section(cls, message: Message, shape: type[T]) -> T:
        """Convert its section of the message, or raise InputError. Only text may be a template."""
        try:
            section = message.section(cls.name)
            return convert(section, shape, cls.title, f"message.{cls.name}", strict=True)
        except InputError as error:
            if has_mark(str(error)):
                words = f"{cls.title}: `{error.field}` cannot be a template. Write it out."
                raise InputError(words, error.field) from None
            raise

    @classmethod
    def _check_section_keys(cls, message: Message, *may_be_text: str) -> None:
        """For a section that has only the keys of `section_tables`, each of which is a table."""
        for key, value in message.section(cls.name).items():
            if key not in cls.section_tables:
                hint = suggest(key, cls.section_tables)
                raise InputError(f"Unknown key `message.{cls.name}.{key}`. {hint}")
            if key not in may_be_text and not isinstance(value, dict):
                raise InputError(f"`message.{cls.name}.{key}` must be a table.")

    @classmethod
    def skip_reason(cls, message: Message) -> str | None:
        """Why its devices are skipped, if they would get an empty push. It is a fixed sentence."""
        values = (getattr(message, key) for key in cls.content_keys)
        if (
            any(values)
            or message.section(cls.name)
            or (message.badge == 0 and "badge" in cls.content_keys)
        ):
            return None
        return f"the message has nothing for {cls.title}"

    @classmethod
    def message_warnings(cls, message: Message) -> list[str]:
        """Warnings about a message that will be sent, but that may fail."""
        warning = cls.size_warning(len(cls.measure(message)[0]))
        return [warning] if warning else []

    @classmethod
    def size_warning(cls, size: int) -> str | None:
        """A fixed warning, if some devices may refuse this size although it is within the limit."""
        return None

    @classmethod
    def sample_headers(cls, settings: Settings, app: str, envelope: Envelope) -> dict[str, str]:
        """The request headers that the dry run shows. It needs no secret and returns none."""
        return {}

    @classmethod
    @abstractmethod
    def payload_table(cls, envelope: Envelope) -> Table:
        """The message in the provider's format, without the device's token."""

    @classmethod
    def with_data(cls, message: Message, data: Table) -> Message:
        """Return the message with more keys in the data that the device's app gets."""
        return replace(message, data=message.data | data)

    @classmethod
    def payload(cls, envelope: Envelope) -> bytes:
        return msgspec.json.encode(cls.payload_table(envelope))

    @classmethod
    def measure(cls, message: Message) -> tuple[bytes, int]:
        """Return the JSON that counts against the provider's limit on size, and that limit."""
        return cls.payload(Envelope(message, "x" * MAX_COLLAPSE_ID_BYTES)), cls.max_message_bytes

    @classmethod
    def check_size(cls, size: int, limit: int) -> None:
        if size > limit:
            raise InputError(
                f"The {cls.title} payload is {size} bytes in UTF-8, and the limit is {limit}."
                " Shorten the text or the data."
            )

    def payloads(self, batch: Batch) -> list[bytes]:
        """The payload of each device, with its personal texts filled in."""
        if not batch.fills:
            return batch.for_each(self.payload)
        texts = len(batch.fills[0])
        fillers = batch.for_each(lambda each: PayloadTemplate(self.payload(each)).filler(texts))
        return list(map(operator.call, fillers, batch.fills))

    @abstractmethod
    def send(self, batch: Batch, may_send: MaySend) -> Verdicts:
        """Send to every device, and wait for the replies. Start nothing once `may_send` says no."""

    def receipts(self, tickets: list[str]) -> dict[str, Verdict | None]:
        """Fetch the receipts that are ready. None means success. Raises VerdictError."""
        raise NotImplementedError

    def check(self) -> str:
        """Try the credentials and the connection without sending a push. Return what was found."""
        try:
            if self.credential:
                self.credential.current()
            return self._check_connection()
        except VerdictError as error:
            verdict = error.verdict
        advice = self.advice.get(verdict.reason, "Check the network, the firewall and the address.")
        fault = InputError if verdict.action is Action.HOLD else UnreachableError
        raise fault(f"{verdict.detail or verdict.reason}. {advice}")

    def close(self) -> None:
        """Start no more requests. Those in flight still get their replies."""
        self.is_closed = True

    @abstractmethod
    def _check_connection(self) -> str:
        """The rest of `check`, after `credential` has worked. Raises VerdictError."""

    def _read_key(self, setting: str, context: ProviderContext) -> KeyMaterial:
        """Read the option `setting` if it is given, or else the file that `setting`_file names."""
        if value := getattr(self.options, setting):
            material = KeyMaterial(f"`{setting}`", value.encode(errors="replace"))
        else:
            path = context.resolve(getattr(self.options, f"{setting}_file"))
            material = KeyMaterial.from_file(path, f"{setting}_file")
        self.credential_file = material.name
        return material

    def _proxy_note(self, url: str) -> str:
        proxy = self.dialer.proxy_for(url)
        return f", through the proxy {proxy.address}" if proxy else ""
