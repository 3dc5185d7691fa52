"""A self-hosted push sender for phones and browsers.

The public Python surface is what `__all__` names, here and in `geventpush.plugin`.
Nothing is imported until it is used, because `__main__` must patch before `ssl` is loaded.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from geventpush.client import Client
    from geventpush.errors import GeventpushError, InputError, UnreachableError
    from geventpush.model.status import Status

__version__ = "0.4.0"
__all__ = ["Client", "GeventpushError", "InputError", "Status", "UnreachableError", "__version__"]

_MODULES = {"Client": "client", "Status": "model.status"}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'errors')}"), name)
