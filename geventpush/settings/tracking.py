"""The [tracking] section of the settings."""

from typing import Annotated

from msgspec import Meta, Struct

from geventpush.settings.http import Address
from geventpush.units import Duration, Rate

MIN_SECRET_LENGTH = 16
MAX_SECRETS = 4
NO_SECRET = "Add [tracking] to the settings, with a `secret` from `openssl rand -hex 24`."


class TrackingSettings(Struct, frozen=True):
    secret: str | Annotated[list[str], Meta(min_length=1, max_length=MAX_SECRETS)]
    expires_after: Duration = Duration(7 * 86400)
    listen: str | int | None = None
    max_connections: Annotated[int, Meta(ge=1, le=10_000)] = 1024
    max_rate: Rate = Rate(10_000)

    def __post_init__(self) -> None:
        _ = self.address
        if min(map(len, self.secrets)) < MIN_SECRET_LENGTH:
            raise ValueError(
                f"`secret` is too short: it needs {MIN_SECRET_LENGTH} or more characters."
                " Make one with `openssl rand -hex 24`"
            )
        if self.expires_after < 1:
            raise ValueError('`expires_after` must be at least "1s"')

    def __repr__(self) -> str:
        """Leave out the secrets."""
        return "TrackingSettings(...)"

    @property
    def secrets(self) -> list[str]:
        """The first one signs, and all are accepted."""
        given = [self.secret] if isinstance(self.secret, str) else self.secret
        return [secret.strip() for secret in given]

    @property
    def address(self) -> Address | None:
        return None if self.listen is None else Address.parse(self.listen)
