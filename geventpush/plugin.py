"""What a plug-in imports to add a provider. docs/plugins.md says which members are public."""

from geventpush.model.outcome import Action, Verdict
from geventpush.providers.base import InvalidTokenError
from geventpush.providers.batch_provider import Push, Request
from geventpush.providers.options import Options
from geventpush.providers.plugins import Provider
from geventpush.transport.exchange import Reply

__all__ = [
    "Action",
    "InvalidTokenError",
    "Options",
    "Provider",
    "Push",
    "Reply",
    "Request",
    "Verdict",
]
