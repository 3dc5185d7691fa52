"""The settings that all providers share."""

from typing import Annotated

from msgspec import Meta, Struct

from geventpush.errors import InputError
from geventpush.providers.keys import KeyMaterial, clean_pem
from geventpush.transport.proxy import choose_proxy
from geventpush.transport.tls import Endpoint
from geventpush.units import UNLIMITED, Duration, Rate

Connections = Annotated[int, Meta(ge=1, le=500)]


class Options(Struct, frozen=True, kw_only=True):
    """The keys that every provider's section of the settings takes."""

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
        """Leave out the values, since several are secret."""
        return f"{type(self).__name__}(...)"


class HostedOptions(Options, frozen=True, kw_only=True):
    """The options of a provider that has a fixed host, which `endpoint` replaces."""

    endpoint: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.endpoint is not None:
            Endpoint.parse(self.endpoint)


def require_one(options: Options, *settings: str) -> None:
    """Raise ValueError unless exactly one of the settings has a value."""
    given = [f"`{setting}`" for setting in settings if getattr(options, setting)]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} cannot go together. Keep only one of them")
    if not given:
        if empty := [setting for setting in settings if getattr(options, setting) == ""]:
            raise ValueError(f"`{empty[0]}` is empty. Fill it in, or the variable that it names")
        raise ValueError("give either " + " or ".join(f"`{setting}`" for setting in settings))


def ca_pem(options: Options) -> str | None:
    if not options.ca:
        return None
    layers = KeyMaterial("`ca`", options.ca.encode(errors="replace")).layers()
    for pem in filter(None, map(clean_pem, layers)):
        return pem.decode()
    raise InputError("`ca` must hold PEM certificates. A path goes in `ca_file`.")
