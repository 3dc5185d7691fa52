"""The settings file: `reader` opens it, `checks` and `sections` say what it may hold."""

from geventpush.settings.reader import Settings
from geventpush.settings.sections import DatabaseSettings, SenderSettings

__all__ = ["DatabaseSettings", "SenderSettings", "Settings"]
