"""What the engine asks of a provider. A provider knows nothing of Redis or campaigns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from msgspec import NODEFAULT, Meta, Struct
from msgspec.structs import fields

from geventpush.documents import Table, check_keys
from geventpush.errors import GeventpushError, InputError, UnreachableError
from geventpush.model.devices import Cell, Target
from geventpush.model.message import Message
from geventpush.model.outcome import Action, Verdict, Verdicts
from geventpush.model.personal import Fills, PayloadTemplate
from geventpush.providers.keys import KeyMaterial, clean_pem
from geventpush.settings import Settings
from geventpush.transport.proxy import choose_proxy
from geventpush.transport.tls import Dialer, Endpoint
from geventpush.transport.traffic import Traffic
from geventpush.units import UNLIMITED, Duration, Rate

ShareCredential = Callable[[str, str | None, str], str]
"""(name, stale, fresh): stores `fresh` if nothing or `stale` is stored; returns what is stored."""

CERTIFICATE_EXPIRED = "CertificateExpired"
EXPIRY_WARNING_DAYS = 30
MAX_TOKEN_LENGTH = 4096

Connections = Annotated[int, Meta(ge=1, le=500)]
T = TypeVar("T")
_fields: Callable[[type], Any] = cache(fields)


class InvalidTokenError(ValueError):
    """The message becomes a skipped row's reason, so it never quotes the token."""


class Options(Struct, frozen=True, kw_only=True):
    """The keys that every provider's section takes."""

    rate: Rate = UNLIMITED
    ramp: Duration = Duration(0)
    ca_file: str | None = None
    ca: str | None = None
    proxy: str | None = None
    proxy_password: str | None = None
    max_connections: Connections = 48

    def __post_init__(self) -> None:
        for key in self.__struct_fields__:
            # A plug-in opens its own files, and its error for a missing one might quote the key.
            if key.endswith("_file") and "PRIVATE KEY" in (getattr(self, key) or ""):
                inline = key.removesuffix("_file")
                hint = f". The content goes in `{inline}`" if hasattr(self, inline) else ""
                raise ValueError(f"`{key}` must be the path of the file, not its content{hint}")
        if self.ca and self.ca_file:
            raise ValueError("give either `ca_file` or `ca`, not both")
        try:
            proxy = self.proxy and choose_proxy("", self.proxy)
        except ValueError as error:
            raise ValueError(f'`proxy` {error}, or "none"') from None
        if proxy and self.proxy_password and not proxy.user:
            raise ValueError('`proxy_password` needs a user, as in "http://user@proxy:3128"')

    def __repr__(self) -> str:
        """Without the values, since several are secret."""
        return f"{type(self).__name__}(...)"


class HostedOptions(Options, frozen=True, kw_only=True):
    """Of a provider that has a fixed host."""

    endpoint: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.endpoint is not None:
            Endpoint.parse(self.endpoint)


@dataclass(frozen=True, slots=True)
class ProviderContext:
    app: str
    resolve: Callable[[str], Path]
    request_timeout: float
    share: ShareCredential
    traffic: Traffic = field(default_factory=Traffic)


@dataclass(frozen=True, slots=True)
class Envelope:
    message: Message
    collapse_id: str
    """Applies if the message has none."""
    target: Target = "token"


@dataclass(frozen=True, slots=True)
class Batch:
    tokens: list[str]
    envelopes: list[Envelope]
    """One for all, or one for each."""
    fills: list[Fills] | None = None
    """Each device's personal texts, for the marks in the one letter."""
    is_urgent: bool = False
    run: str = ""
    ids: list[Cell] = field(default_factory=list)
    user_ids: list[Cell] = field(default_factory=list)
    attempts: int = 0
    """How often these devices have failed while others passed."""

    def for_each(self, make: Callable[[Envelope], T]) -> list[T]:
        """What `make` gives for each device's envelope. Devices that share one share the result."""
        if len(self.envelopes) == 1:
            return [make(self.envelopes[0])] * len(self.tokens)
        identities = list(map(id, self.envelopes))
        distinct = dict(zip(identities, self.envelopes, strict=True))
        made = {identity: make(envelope) for identity, envelope in distinct.items()}
        return list(map(made.__getitem__, identities))


class Provider(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    options_type: ClassVar[type[Options]] = Options
    advice: ClassVar[dict[str, str]] = {}
    """By reason: the likely cause and the remedy, for when it stops a campaign."""
    assumed_per_s: ClassVar[int] = 25_000
    """What one daemon is taken to manage where no rate limits it; see docs/performance.md."""
    content_keys: ClassVar[tuple[str, ...]] = (
        "title", "body", "data", "image", "sound", "badge", "silent",
    )  # fmt: skip
    """The keys of [message] of which one is enough for a push. Its own section is enough too."""
    section_type: ClassVar[type | None] = dict
    """The type of its section of a message, for the OpenAPI document. None if it takes none."""
    section_tables: ClassVar[Table] = {}
    """The nested keys of its section that hold tables. There, PHP's [] is read as {}."""
    max_topic_bytes: ClassVar[int | None] = None
    """The limit on a message to a topic or a condition, where that is lower than a device's."""
    devices_per_request = 1
    probe_size = 1
    """Devices that try it when it is first backed off. Later, one does."""

    def __init__(self, options: Any, provider_context: ProviderContext) -> None:
        self.rate: Rate = options.rate
        self.ramp: Duration = options.ramp
        ca_file = provider_context.resolve(options.ca_file) if options.ca_file else None
        self.dialer = Dialer(ca_file, options.proxy, options.proxy_password, _ca_pem(options))
        self.credential_file = ""
        """The path of its key or certificate, or the setting that holds it. It is safe to log."""
        self.credential_ends: datetime | None = None

    @property
    def has_expired(self) -> bool:
        return self.credential_ends is not None and self.credential_ends < datetime.now(UTC)

    @classmethod
    def option(cls, settings: Settings, app: str, key: str) -> Any:
        """One of its settings, read without the secrets that stand beside it."""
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
        """The one spelling of a token, which is safe to put in a request as it is."""

    @classmethod
    def token_cleaner(cls, settings: Settings, app: str) -> Callable[[str | bytes], str]:
        """`clean_token`, with whatever the app's settings bar besides."""
        return cls.clean_token

    @classmethod
    def are_clean(cls, tokens: list[str]) -> bool:
        """A quick yes for a whole column that `clean_token` would leave unchanged."""
        return False

    @classmethod  # noqa: B027 (some have no rules of their own)
    def check_message(cls, message: Message) -> None:
        """Raise InputError if the provider would refuse it for every device, size apart."""

    @classmethod
    def skip_reason(cls, message: Message) -> str | None:
        """Why its devices are skipped, if they would get an empty push. The words are fixed."""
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
        """Sentences about what will be sent, but may go wrong."""
        warning = cls.size_warning(len(cls.measure(message)[0]))
        return [warning] if warning else []

    @classmethod
    def size_warning(cls, size: int) -> str | None:
        """A fixed sentence, if some devices may refuse a payload that is within the limit."""
        return None

    @classmethod
    def sample_headers(cls, settings: Settings, app: str, envelope: Envelope) -> dict[str, str]:
        """The request headers that the dry run shows. It needs no secret and returns none."""
        return {}

    @classmethod
    @abstractmethod
    def payload(cls, envelope: Envelope) -> bytes:
        """The JSON that a device is sent, without its token."""

    @classmethod
    @abstractmethod
    def measure(cls, message: Message) -> tuple[bytes, int]:
        """The JSON that counts against the provider's limit on size, and that limit."""

    @classmethod
    def check_size(cls, size: int, limit: int) -> None:
        if size > limit:
            raise InputError(
                f"The {cls.title} payload is {size} bytes in UTF-8, and the limit is {limit}."
                " Shorten the text or the data."
            )

    def payloads(self, batch: Batch) -> list[bytes]:
        if batch.fills is None:
            return batch.for_each(self.payload)
        templates = batch.for_each(lambda envelope: PayloadTemplate(self.payload(envelope)))
        return list(map(PayloadTemplate.fill, templates, batch.fills))

    def as_error(self, verdict: Verdict) -> GeventpushError:
        """For `check`."""
        advice = self.advice.get(verdict.reason, "Check the network, the firewall and the address.")
        fault = InputError if verdict.action is Action.HOLD else UnreachableError
        return fault(f"{verdict.detail or verdict.reason}. {advice}")

    def via(self, url: str) -> str:
        proxy = self.dialer.proxy_for(url)
        return f", through the proxy {proxy.address}" if proxy else ""

    @abstractmethod
    def send(self, batch: Batch, may_send: Callable[[], bool]) -> Verdicts:
        """Start no request once `may_send` says no."""

    @abstractmethod
    def check(self) -> str:
        """Try the credentials and the connection without sending; say what was found."""

    @abstractmethod
    def close(self) -> None: ...


def require_one(options: Options, *settings: str) -> None:
    """Raise ValueError unless exactly one of the settings has a value."""
    given = [f"`{setting}`" for setting in settings if getattr(options, setting)]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} cannot go together. Keep only one of them")
    if not given:
        if empty := [setting for setting in settings if getattr(options, setting) == ""]:
            raise ValueError(f"`{empty[0]}` is empty. Fill it in, or the variable that it names")
        raise ValueError("give either " + " or ".join(f"`{setting}`" for setting in settings))


def _ca_pem(options: Options) -> str | None:
    if not options.ca:
        return None
    layers = KeyMaterial("`ca`", options.ca.encode(errors="replace")).layers()
    for pem in filter(None, map(clean_pem, layers)):
        return pem.decode()
    raise InputError("`ca` must hold PEM certificates. A path goes in `ca_file`.")
