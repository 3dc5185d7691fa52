"""The base of providers that take one HTTP/2 request for each device: APNs and FCM."""

from abc import abstractmethod
from collections.abc import Callable

from geventpush.model.outcome import Action, Verdict, Verdicts
from geventpush.providers.base import Provider, ProviderContext
from geventpush.providers.credential import VerdictError
from geventpush.providers.envelopes import Batch, Envelope
from geventpush.providers.options import HostedOptions
from geventpush.providers.replies import unreachable
from geventpush.providers.resend import send_through_pool
from geventpush.transport.exchange import BuildRequests, Headers, MaySend, RefusedError, Reply
from geventpush.transport.pool import ConnectionPool
from geventpush.transport.tls import Endpoint

_WRAPPING_BYTES = 32
"""The most that a request's body holds besides the payload and the token."""

RequestBuilder = Callable[[str, bytes], tuple[Headers, bytes]]
"""A function from a token and its payload to the headers and the body of their request."""


class Http2Provider(Provider):
    goaway_wait_s: float = 0
    """How long `check` keeps its connection open, in case the server refuses it by GOAWAY."""

    def __init__(self, options: HostedOptions, context: ProviderContext, url: str) -> None:
        super().__init__(options, context)
        self.endpoint = Endpoint.parse(options.endpoint or url)
        _ = self.dialer.http2  # Reading the CAs later would block the loop.
        self._pools = [ConnectionPool(self.endpoint, self.dialer, self.refuses) for _ in range(2)]
        """Indexed by `is_urgent`, so that urgent pushes never queue behind a campaign."""

    @abstractmethod
    def request_builder(self, envelope: Envelope, bearer: str | None) -> RequestBuilder: ...

    @abstractmethod
    def judge(self, reply: Reply) -> Verdict:
        """Return the verdict on a reply whose status is not 200."""

    def refuses(self, goaway_data: bytes) -> bool:
        """Whether a GOAWAY's data blames the credential. If so, `judge` gets it as a reply."""
        return False

    def send(self, batch: Batch, may_send: MaySend) -> Verdicts:
        pool, tokens = self._pools[batch.is_urgent], batch.tokens
        payloads = self.payloads(batch)

        def builder(bearer: str | None) -> BuildRequests:
            builders = batch.for_each(lambda envelope: self.request_builder(envelope, bearer))
            return lambda chosen: [builders[at](tokens[at], payloads[at]) for at in chosen]

        # An upper bound, for flow control.
        body_bytes = max(map(len, payloads)) + max(map(len, tokens)) + _WRAPPING_BYTES
        positions = list(range(len(tokens)))
        return send_through_pool(
            pool, self.credential, positions, builder, body_bytes, self.judge, may_send
        )

    def _check_connection(self) -> str:
        try:
            self._pools[0].check(self.goaway_wait_s)
        except RefusedError as error:
            reason = self.judge(error.reply).reason
            detail = f"{self.title} ends the connection with {reason}"
            raise VerdictError(Verdict(Action.HOLD, reason, detail)) from None
        except OSError as error:
            raise VerdictError(unreachable(self.endpoint.authority, error)) from None
        return f"{self.endpoint.authority} answers over HTTP/2{self._proxy_note(self.endpoint.url)}"

    def close(self) -> None:
        super().close()
        for pool in self._pools:
            pool.close()
