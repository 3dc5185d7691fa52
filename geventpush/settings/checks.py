"""Checks the layout of the settings file: which sections exist, and what they are called.

No value is looked at here. Each section's struct checks its own, when the section is first read.
"""

import re
from pathlib import Path

from geventpush.documents import Table, check_keys
from geventpush.errors import InputError
from geventpush.settings.sections import SettingsFile

NAME = re.compile(r"\w[\w.-]{0,99}")
"""An app's name or a campaign's id.

It becomes part of Redis keys, where braces, colons and spaces would mean something.
"""
NAME_RULE = "up to 100 letters, digits, dots, dashes and underscores"


def check_layout(raw: Table, path: Path) -> None:
    check_keys(raw, SettingsFile, path)
    _check_tables(apps := raw.get("apps", {}), "apps", "shop.apns", path)
    for app, providers in apps.items():
        _check_tables(providers, f"apps.{app}", "apns", path)
    for key in ("databases", "segments", "goals"):
        _check_tables(raw.get(key, {}), key, "main", path)
    _check_tables(categories := raw.get("categories", {}), "categories", "marketing", path)
    for name in categories:
        if not NAME.fullmatch(name) or list(map(str.lower, categories)).count(name.lower()) > 1:
            raise InputError(f"{path}: rename the category {name!r}; use {NAME_RULE}, and once.")
    if not apps:
        raise InputError(f"{path} has no app. Add a section such as [apps.shop.apns].")
    for app, providers in apps.items():
        if not NAME.fullmatch(app):
            raise InputError(f"{path}: rename the app {app!r}; use {NAME_RULE}.")
        if not providers:
            raise InputError(f"{path}: add [apps.{app}.apns] or [apps.{app}.fcm].")


def _check_tables(section: object, at: str, example: str, path: Path) -> None:
    """Refuse a section that holds anything but further sections."""
    if not isinstance(section, dict):
        raise InputError(f"{path}: `{at}` must be a section, such as [{at}.main].")
    for name, value in section.items():
        if not isinstance(value, dict):
            raise InputError(
                f"{path}: `{at}.{name}` belongs in a section such as [{at}.{example}]."
            )
