"""What APNs and FCM share: one HTTP/2 request for each device, and a bearer token."""

from abc import abstractmethod
from collections.abc import Callable, Iterable

from geventpush.model.devices import picked
from geventpush.model.outcome import Action, Verdict, Verdicts
from geventpush.providers.base import Batch, Envelope, HostedOptions, Provider, ProviderContext
from geventpush.providers.credential import Credential, CredentialError
from geventpush.providers.replies import unreachable
from geventpush.providers.resend import send_in_rounds
from geventpush.transport.exchange import BuildRequests, Headers, RefusedError, Reply
from geventpush.transport.pool import ConnectionPool
from geventpush.transport.tls import Endpoint

_WRAPPING_BYTES = 32

RequestBuilder = Callable[[list[str], list[bytes]], Iterable[tuple[Headers, bytes]]]
"""Makes requests from tokens and their payloads."""


class Http2Provider(Provider):
    goaway_wait_s: float = 0
    """How long `check` keeps its connection open, in case the server refuses it by GOAWAY."""

    def __init__(self, options: HostedOptions, provider_context: ProviderContext, url: str) -> None:
        super().__init__(options, provider_context)
        self.endpoint = Endpoint.parse(options.endpoint or url)
        self.context = self.dialer.http2
        self.credential: Credential | None = None
        # Urgent pushes never queue behind a campaign's streams.
        self._pool, self._urgent_pool = (
            ConnectionPool(
                self.endpoint,
                self.dialer,
                provider_context.request_timeout,
                options.max_connections,
                provider_context.traffic,
                self.refuses,
            )
            for _ in range(2)
        )

    @abstractmethod
    def request_builder(self, envelope: Envelope, bearer: str | None) -> RequestBuilder: ...

    @abstractmethod
    def judge(self, reply: Reply) -> Verdict:
        """The provider's reply table, for anything but 200."""

    def refuses(self, goaway_data: bytes) -> bool:
        """Whether a GOAWAY's data blames the credential. If so, `judge` gets it as a reply."""
        return False

    def send(self, batch: Batch, may_send: Callable[[], bool]) -> Verdicts:
        pool, tokens = self._urgent_pool if batch.is_urgent else self._pool, batch.tokens
        payloads = self.payloads(batch)

        def builder(bearer: str | None) -> BuildRequests:
            builders = batch.for_each(lambda envelope: self.request_builder(envelope, bearer))
            if len(batch.envelopes) == 1:
                return lambda chosen: builders[0](picked(tokens, chosen), picked(payloads, chosen))
            return lambda chosen: [
                request for at in chosen for request in builders[at]([tokens[at]], [payloads[at]])
            ]

        # An upper bound, for flow control.
        body_bytes = max(map(len, payloads)) + max(map(len, tokens)) + _WRAPPING_BYTES
        positions = list(range(len(tokens)))
        return send_in_rounds(
            pool, self.credential, positions, builder, body_bytes, self.judge, may_send
        )

    def check(self) -> str:
        try:
            if self.credential:
                self.credential.current()
            self._pool.check(self.goaway_wait_s)
        except CredentialError as error:
            raise self.as_error(error.verdict) from None
        except RefusedError as error:
            reason = self.judge(error.reply).reason
            detail = f"{self.title} ends the connection with {reason}"
            raise self.as_error(Verdict(Action.HOLD, reason, detail)) from None
        except OSError as error:
            raise self.as_error(unreachable(self.endpoint.authority, error)) from None
        return f"{self.endpoint.authority} answers over HTTP/2{self.via(self.endpoint.url)}"

    def close(self) -> None:
        self._pool.close()
        self._urgent_pool.close()
